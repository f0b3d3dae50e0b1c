# Parts of traced arrays. A few single elements are allowed, as the field of a small ODE needs, but
# nothing that would walk a whole array: Base's fallbacks end here, with an error.

const MAX_ELEMENTS_USED = 256

refuse_loop() = refuse("it goes through a traced array one element at a time; use a broadcast, ",
    "a reduction or a matrix product")

Base.iterate(::TracedArray, state...) = refuse_loop()
Base.eachindex(::IndexCartesian, ::TracedArray) = refuse_loop()
Base.eachindex(::IndexLinear, ::TracedArray) = refuse_loop()
Base.eachindex(::TracedVector) = refuse_loop()
Base.eachindex(::IndexLinear, ::TracedVector) = refuse_loop()
Base.firstindex(::TracedArray) = 1
Base.lastindex(x::TracedArray) = length(x)
Base.first(x::TracedArray) = x[1]
Base.only(x::TracedArray) = length(x) == 1 ? x[1] : throw(ArgumentError("$x has not one element"))
Base.indexed_iterate(x::TracedArray, i::Int, state=1) = (x[i], i + 1)
Base.Array(::TracedArray) = refuse("a traced array has no elements to put in an Array; use copy")

"One index as the library's `slice` takes it. One that needs a gather keeps the whole dimension."
@untyped function slice_of(index)
    index isa Integer && return Int(index) - 1
    index isa OrdinalRange{<:Integer} || return Any[]
    isempty(index) && return [0, 0]
    stop = Int(last(index)) - 1 + sign(Int(step(index)))
    return Any[Int(first(index))-1, stop < 0 ? nothing : stop, Int(step(index))]
end

@untyped is_slice(index)::Bool = index isa Union{Integer,Colon,OrdinalRange{<:Integer}}

struct Part
    dims::Vector{Int}  # Of the array, with one for each index.
    indices::Vector{Any}
    slices::Vector{Any}
end

@untyped function Part(x::TracedArray, given::Tuple)
    indices = Any[]
    for index in given
        index isa CartesianIndex ? append!(indices, Tuple(index)) : push!(indices, index)
    end
    count = length(indices)
    dims = count == 1 ? Int[length(x)] : Int[size(x, i) for i in 1:count]
    prod(dims) == length(x) || throw(BoundsError(x, given))
    for (index, extent) in zip(indices, dims)
        T = index isa Traced ? index.node.type : index isa Colon ? Int : eltype(index)
        T <: Integer && T !== Bool || refuse("an index must hold integers, not ", T,
            "; in place of a mask, use ifelse")
        is_tracer(index) || checkindex(Bool, 1:extent, index isa Colon ? (1:extent) : index) ||
            throw(BoundsError(x, given))
    end
    if all(index -> index isa Union{Integer,Traced}, indices)
        (x.cell.elements_used += 1) > MAX_ELEMENTS_USED && refuse_loop()
    end
    return Part(dims, indices, reverse!(Any[slice_of(index) for index in indices]))
end

function read_part(x::Node, part::Part)::Node
    x = op("slice", reshaped(x, part.dims), part.slices...)
    dim = 1
    for index in part.indices
        if is_slice(index)
            dim += !(index isa Integer)
            continue
        end
        positions = cast(node_of(index), Int)
        # The library counts a negative position from the end, and reads zero past the end.
        positions = select(op("less", positions, 1), known(x.dims[dim]),
            op("subtract", positions, 1))
        x = op("take", x, positions, axis(x, dim))
        dim += length(positions.dims)
    end
    return x
end

function write_part(x::Node, value::Node, part::Part)::Node
    all(is_slice, part.indices) || refuse("only integers and ranges can index a part to write")
    return reshaped(op("slice_update", reshaped(x, part.dims), value, part.slices...), x.dims)
end

Base.getindex(x::TracedArray, indices...) = traced(read_part(node_of(x), Part(x, indices)))

function Base.view(x::TracedArray, indices...)
    part = Part(x, indices)
    return traced_view(node -> read_part(node, part), (old, new) -> write_part(old, new, part), x)
end

function Base.setindex!(x::TracedArray, value, indices...)
    cell = view(x, indices...).cell
    node = node_of(value)
    filter(!=(1), node.dims) == filter(!=(1), cell.node.dims) || throw(DimensionMismatch(
        "cannot assign the size $(Tuple(node.dims)) to $(Tuple(cell.node.dims))"))
    assign!(cell, reshaped(node, cell.node.dims))
    return x
end
