# The array that a traced function computes with. The graph is functional, so a write gives the
# array a new node, and a view reads and writes through its parent.

mutable struct Cell
    node::Node  # Of a view, only the type and size count.
    parent::Union{Cell,Nothing}
    read::Any  # Of a view: from the parent's node to its own.
    write::Any  # Of a view: from the parent's node and its own new one to the parent's new one.
    overlapping::Vector{Cell}  # Other arguments in the same memory.
    frozen::String  # Why it may not be written, if so.
    is_row::Bool  # The adjoint of a vector.
    is_written::Bool
    is_stale::Bool  # One of `overlapping` has been written.
    elements_used::Int
end

Cell(node::Node) = Cell(node, nothing, nothing, nothing, Cell[], "", false, false, false, 0)

"""
    TracedArray{T,N} <: AbstractArray{T,N}

Stands for an array while a function is traced.
"""
struct TracedArray{T,N} <: AbstractArray{T,N}
    cell::Cell
end

const TracedVector = TracedArray{<:Any,1}
const TracedMatrix = TracedArray{<:Any,2}

traced_array(cell::Cell) = new_tracer(
    TracedArray{element_type(cell.node.type),length(cell.node.dims)}, cell.node.trace, Any[cell])
traced_array(node::Node) = traced_array(Cell(node))

"A number for no dimensions, as Base's broadcasts and reductions give."
traced(node::Node) = isempty(node.dims) ? traced_number(node) : traced_array(node)

function note_use(cell::Cell)::Nothing
    cell.is_stale || return
    isempty(cell.frozen) ||
        refuse("it reads a view that is not strided after its memory is written")
    current().overlap = true
    return
end

function contents(cell::Cell)::Node
    note_use(cell)
    note_line()
    parent = cell.parent
    return parent === nothing ? cell.node : cell.read(contents(parent))
end

"As `.=`."
function assign!(cell::Cell, value::Node)::Nothing
    isempty(cell.frozen) || refuse(cell.frozen)
    isempty(current().lanes) || refuse("a function that is broadcast may not write to an array")
    dims = cell.node.dims
    if !all(i -> value.dims[i] == 1 || value.dims[i] == get(dims, i, 1), eachindex(value.dims))
        throw(DimensionMismatch(
            "cannot write the size $(Tuple(value.dims)) to an array of size $(Tuple(dims))"))
    end
    trimmed = reshaped(value, value.dims[1:min(end, length(dims))])
    fitted = stretched(converted(trimmed, cell.node.type), dims)
    parent = cell.parent
    parent === nothing || return assign!(parent, cell.write(contents(parent), fitted))
    note_use(cell)
    cell.node, cell.is_written = fitted, true
    foreach(other -> other.is_stale = true, cell.overlapping)
    return
end

@untyped function traced_view(read, write, x::TracedArray)
    cell = Cell(read(contents(x.cell))::Node)
    cell.parent, cell.read, cell.write = x.cell, read, write
    return traced_array(cell)
end

@untyped dims_of(x)::Vector{Int} = collect(Int, size(x))

"A number that does not stand for the elements of a broadcast."
@untyped function single_node(x)::Node
    node = number_node(x)
    isempty(node.dims) ||
        refuse("a function that is broadcast may not put its arguments together with arrays")
    return node
end

"The node of any array or number. A plain array becomes a constant, as it is now."
@untyped function node_of(x)::Node
    x isa TracedArray && return contents(x.cell)
    x isa DeviceArray && return Node(own!(current().scope, borrowed(x)))
    x isa AdjOrTrans && return transposed(padded(node_of(parent(x)), 2))
    x isa Tuple && return stacked(Any[x...], [length(x)])
    x isa AbstractArray || return single_node(x)
    if !(eltype(x) <: Element && isconcretetype(eltype(x)))
        return stacked(copyto!(Vector{Any}(undef, length(x)), x), dims_of(x))
    end
    elements = x isa Array ? x : Array(x)::Array
    copy = call("empty", reverse(dims_of(x)), eltype(x), "cpu")
    GC.@preserve elements begin
        Libc.memcpy(memory_of(copy).data, Ptr{Cvoid}(pointer(elements)), sizeof(elements)::Int)
    end
    return Node(copy)
end

function stacked(numbers::Vector{Any}, dims::Vector{Int})::Node
    parts = Node[single_node(x) for x in numbers]
    return reshaped(op("stack", promoted(parts)), dims)
end

function promoted(parts::Vector{Node})::Vector{Node}
    T = Union{}
    for part in parts
        T = promote_type(T, part.type)
    end
    return Node[cast(part, T) for part in parts]
end

transposed(x::Node)::Node = op("transpose", x)

@specialize
Base.size(x::TracedArray{<:Any,N}) where {N} = ntuple(i -> x.cell.node.dims[i], Val(N))
@nospecialize

Base.show(io::IO, x::TracedArray) = print(io, "traced ", eltype(x), " array of size ", size(x))
Base.show(io::IO, ::MIME"text/plain", x::TracedArray) = show(io, x)

Base.similar(::TracedArray, T::Type, dims::Dims) = traced_array(
    op("zeros", reverse(collect(Int, dims)), element_type(T <: Traced ? T.parameters[1] : T)))
Base.similar(x::TracedArray, T::Type=eltype(x)) = like_row(similar(x, T, size(x)), x)
Base.copy(x::TracedArray) = like_row(traced_array(node_of(x)), x)
Base.deepcopy_internal(x::TracedArray, seen::IdDict) = get!(() -> copy(x), seen, x)
Base.collect(x::TracedArray) = traced_array(node_of(x))
Base.zero(x::TracedArray) = similar(x)
Base.fill!(x::TracedArray, value) = (assign!(x.cell, single_node(value)); x)
Base.fill(x::Traced, dims::Dims) = traced_array(stretched(single_node(x), collect(Int, dims)))
Base.fill(x::Traced, ::Tuple{}) = traced_array(single_node(x))

function Base.copyto!(x::TracedArray, source::AbstractArray)
    count = length(source)
    assign!(view(vec(x), 1:count).cell, reshaped(node_of(source), [count]))
    return x
end

Base.copy!(x::TracedArray, source::AbstractArray) = (same_size(x, source); copyto!(x, source))
Base.copy!(x::TracedVector, source::AbstractVector) = (same_size(x, source); copyto!(x, source))

@untyped function same_size(a, b)::Nothing
    first, second = dims_of(a), dims_of(b)
    all(i -> get(first, i, 1) == get(second, i, 1), 1:max(length(first), length(second))) ||
        throw(DimensionMismatch("the sizes $(size(a)) and $(size(b)) differ"))
    return
end

function Base.reshape(x::TracedArray, dims::Dims)
    to = collect(Int, dims)
    prod(to) == length(x) || throw(DimensionMismatch("cannot reshape $(size(x)) to $dims"))
    return traced_view(node -> reshaped(node, to), (old, new) -> reshaped(new, old.dims), x)
end

@untyped is_row(x)::Bool =
    x isa TracedArray ? x.cell.is_row : x isa LinearAlgebra.AdjOrTransAbsVec

@untyped function like_row(result, model)
    result isa TracedMatrix && (result.cell.is_row = is_row(model))
    return result
end

function Base.adjoint(x::Union{TracedVector,TracedMatrix})
    is_row(x) && return vec(x)
    x isa TracedMatrix && return traced_view(transposed, (_, new) -> transposed(new), x)
    row = reshape(x, (1, length(x)))
    row.cell.is_row = true
    return row
end

Base.transpose(x::Union{TracedVector,TracedMatrix}) = adjoint(x)

function Base.permutedims(x::TracedArray, order)
    node = node_of(x)
    length(order) == ndims(x) && isperm(order) ||
        throw(ArgumentError("$order is not a permutation of $(ndims(x)) dimensions"))
    return traced_array(op("permute_dims", node, reverse(Int[axis(node, dim) for dim in order])))
end

Base.reverse(x::TracedArray; dims=:) = flipped(x, dims)
Base.reverse(x::TracedVector; dims=:) = flipped(x, dims)

@untyped function flipped(x::TracedArray, dims)
    node = node_of(x)
    return traced_array(op("flip", node, Keyword(:axis, axes_of(node, dims))))
end

"The library's axes for a `dims` argument. Those past the last dimension are left out."
@untyped function axes_of(x::Node, dims)::Vector{Int}
    dims isa Colon && return collect(0:length(x.dims)-1)
    any(is_tracer, dims) && refuse("dims must not be traced; pass it in a Val")
    chosen = unique!(vec(collect(Int, dims))::Vector{Int})
    all(>(0), chosen) || throw(ArgumentError("a dimension must be at least 1, not $dims"))
    return Int[axis(x, dim) for dim in chosen if dim <= length(x.dims)]
end

function Base.circshift(x::TracedArray, shifts::Base.DimsInteger)
    node, count = node_of(x), min(length(shifts), ndims(x))
    return traced_array(op("roll", node, Int[shifts[i] for i in 1:count], axes_of(node, 1:count)))
end

@untyped function joined(dim::Int, arrays...)
    parts = promoted(Node[node_of(x) for x in arrays])
    rank = max(dim, maximum(part -> length(part.dims), parts))
    parts = Node[padded(part, rank) for part in parts]
    allequal(part -> part.dims[1:rank.!=dim], parts) || throw(DimensionMismatch(
        "cannot join the sizes $(join((Tuple(part.dims) for part in parts), ", ")) along $dim"))
    result = traced_array(op("concat", parts, rank - dim))
    result.cell.is_row = dim == 2 && all(x -> x isa Number || is_row(x), arrays)
    return result
end

# With a plain array first, a traced one is found in the second place.
for types in ((TracedArray,), (Union{Array,Number}, TracedArray))
    names = [Symbol(:x, i) for i in eachindex(types)]
    first = [:($name::$T) for (name, T) in zip(names, types)]
    @eval Base.vcat($(first...), rest::Union{TracedArray,Array,Number}...) =
        joined(1, $(names...), rest...)
    @eval Base.hcat($(first...), rest::Union{TracedArray,Array,Number}...) =
        joined(2, $(names...), rest...)
    @eval Base.cat($(first...), rest::Union{TracedArray,Array,Number}...; dims::Integer) =
        joined(Int(dims), $(names...), rest...)
end
