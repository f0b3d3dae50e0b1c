# The arguments of one call, described as the library takes them. A frame is used again, so a steady
# call allocates nothing. Only `add!` and `describe!` are compiled for the types of the arguments.

@enum Holder::Int NUMBER STRIDED COPIED ON_DEVICE

"Where a leaf is."
struct Place
    holder::Holder
    data::Ptr{Cvoid}  # Of a number, its bits.
    dtype::Int32
    rank::Int32
    axes::Int  # Where its shape and then its strides begin in the frame's `axes`, from 0.
    device::Device
end

"The bytes that the leaf of that number lies in."
struct Span
    start::UInt
    stop::UInt
    leaf::Int
end

mutable struct Frame
    const flat::Flat  # Its leaves keep the memory alive.
    const signature::Vector{Int}  # The types and sizes of the leaves, and then their overlaps.
    const places::Vector{Place}
    const axes::Vector{Int}
    const spans::Vector{Span}
    const buffers::Vector{Buffer}
    const options::Base.RefValue{RunOptions}
    stage::Any  # Of a block, for messages.
    is_inline::Bool  # Inside a trace, `flat.leaves` are just the arguments as they came.
    keeps_views::Bool  # If not, a view is kept by its parent, which needs no allocation.
end

Frame() =
    Frame(Flat(), Int[], Place[], Int[], Span[], Buffer[], Ref{RunOptions}(), nothing, false, false)

function clear!(frame::Frame)::Frame
    # Unlike empty!, this keeps the room.
    resize!(frame.flat.words, 0)
    resize!(frame.flat.statics, 0)
    resize!(frame.flat.leaves, 0)
    resize!(frame.signature, 0)
    resize!(frame.places, 0)
    resize!(frame.axes, 0)
    resize!(frame.spans, 0)
    return frame
end

const ELEMENT_BYTES = map(sizeof, DTYPES)

"Records a leaf whose `rank` sizes and strides, last to first, have just been put on `frame.axes`."
@noinline function place!(frame::Frame, holder::Holder, data::Ptr{Cvoid}, dtype::Int32, rank::Int,
    device::Device)::Nothing
    at = length(frame.axes) - 2rank
    push!(frame.places, Place(holder, data, dtype, rank, at, device))
    push!(frame.signature, Int(holder) | Int(dtype) << 8 | rank << 16)
    below, above, is_empty = 0, 1, false
    @inbounds for i in 1:rank
        extent = frame.axes[at+i]
        push!(frame.signature, extent)
        reach = (extent - 1) * frame.axes[at+rank+i]
        reach < 0 ? (below += reach) : (above += reach)
        is_empty |= extent == 0
    end
    (holder == NUMBER || is_empty) && return
    start, stop = data + below * ELEMENT_BYTES[dtype], data + above * ELEMENT_BYTES[dtype]
    push!(frame.spans, Span(UInt(start), UInt(stop), length(frame.places)))
    return
end

@noinline push_axis!(frame::Frame, value::Int)::Nothing = (push!(frame.axes, value); nothing)

@specialize

function describe!(frame::Frame, x::Element)::Nothing
    bits = x isa AbstractFloat ? reinterpret(Unsigned, x) : x
    return place!(frame, NUMBER, Ptr{Cvoid}(bits % UInt), dtype(x), 0, CPU)
end

function describe!(frame::Frame, x::StridedArray{T,N}, holder::Holder=STRIDED)::Nothing where {T,N}
    for values in (size(x), strides(x)), i in N:-1:1
        push_axis!(frame, values[i])
    end
    return place!(frame, holder, Ptr{Cvoid}(pointer(x)::Ptr), dtype(zero(T)), N, CPU)
end

"Adds one argument."
@noinline function add!(frame::Frame, x::Union{Element,StridedArray{<:Element}})::Nothing
    frame.is_inline && return keep!(frame, x)
    x isa Number || isbitstype(eltype(x)) || return add_tree!(frame, x)
    push!(frame.flat.words, Int(LEAF))
    if x isa SubArray && !frame.keeps_views
        keep!(frame, parent(x))
    else
        keep!(frame, x isa Number ? nothing : x)
    end
    return describe!(frame, x)
end

@nospecialize

@untyped function add!(frame::Frame, x)::Nothing
    frame.is_inline && return keep!(frame, x)
    Base.issingletontype(typeof(x)) && return push_static!(frame.flat, x)
    words = length(frame.flat.words)
    try
        return add_tree!(frame, x)
    catch error
        error isa Untraceable || rethrow()
        resize!(frame.flat.words, words)
        stage = frame.stage::Stage
        source = stage.operands[length(templates(frame.flat))+1]
        throw(TraceError(string(source), stage.statements[1].location, error.cause))
    end
end

"Adds an argument whose value is part of the plan."
@untyped add_static!(frame::Frame, x)::Nothing =
    !frame.is_inline && x isa Union{Integer,Tuple{Vararg{Union{Integer,Colon}}}} ?
    push_static!(frame.flat, x) : add!(frame, x)

@untyped keep!(frame::Frame, x)::Nothing = (push!(frame.flat.leaves, x); nothing)

@untyped function add_tree!(frame::Frame, tree)::Nothing
    leaves = frame.flat.leaves
    known = length(leaves)
    flatten!(frame.flat, tree)
    for i in known+1:length(leaves)
        describe!(frame, leaves[i])
    end
    return
end

describe!(::Frame, ::Union{Traced,TracedArray}) = refuse_leaked()

@untyped function describe!(frame::Frame, x::DeviceArray)::Nothing
    append!(frame.axes, Iterators.reverse(x.dims), Iterators.reverse(x.strides))
    return place!(frame, ON_DEVICE, x.data, DTYPE_CODES[eltype(x)], length(x.dims), x.device)
end

"For an array with no strides. Its span is that of the array that it views, whose writes it misses."
@untyped function describe!(frame::Frame, x::AbstractArray)::Nothing
    copy, root = Array(x), root_of(x)
    describe!(frame, copy, COPIED)
    leaf = length(frame.places)
    frame.flat.leaves[leaf] = copy
    if root isa Array && !isempty(copy)
        start = UInt(pointer(root))
        frame.spans[end] = Span(start, start + sizeof(root), leaf)
    end
    return
end

@untyped root_of(x::AbstractArray) = parent(x) === x ? x : root_of(parent(x))

type_record(frame::Frame, place::Place)::Record = Record(["dtype", "shape"],
    Any[DTYPES[place.dtype], frame.axes[place.axes+1:place.axes+place.rank]])

function is_same_view(frame::Frame, a::Place, b::Place)::Bool
    a.holder == b.holder && a.data == b.data && a.dtype == b.dtype && a.rank == b.rank ||
        return false
    for i in 1:2a.rank
        frame.axes[a.axes+i] == frame.axes[b.axes+i] || return false
    end
    return true
end

"""
Appends two words to the signature for each pair of leaves that share memory: their numbers, the
second of them negative if it is the very same view as the first. Returns where those words begin.
"""
function find_overlaps!(frame::Frame)::Int
    spans, from = frame.spans, length(frame.signature) + 1
    sort!(spans, 1, length(spans), QuickSort, Base.Order.By(span -> (span.start, span.leaf)))
    for i in eachindex(spans)
        for j in i+1:length(spans)
            spans[j].start < spans[i].stop || break
            a, b = minmax(spans[i].leaf, spans[j].leaf)
            is_same = is_same_view(frame, frame.places[a], frame.places[b])
            push!(frame.signature, a, is_same ? -b : b)
        end
    end
    return from
end

"The device of the first `DeviceArray`, preferring a GPU, or `nothing` if there is none."
function device_of(frame::Frame)::Union{Device,Nothing}
    found = nothing
    for place in frame.places
        place.holder == ON_DEVICE || continue
        place.device == CPU || return place.device
        found = CPU
    end
    return found
end

"Calls the library's `jitted` on the leaves of those numbers."
function run_frame(frame::Frame, jitted::Value, inputs::Vector{Int}, outputs::Vector{Int})::Nothing
    isempty(outputs) && return
    places, axes, buffers, options = frame.places, frame.axes, frame.buffers, frame.options
    resize!(buffers, 0)
    GC.@preserve frame jitted begin
        for leaves in (outputs, inputs), leaf in leaves
            place = places[leaf]
            data = place.holder == NUMBER ? pointer(places, leaf) + fieldoffset(Place, 2) :
                place.data
            shape = pointer(axes) + place.axes * sizeof(Int)
            push!(buffers, Buffer(sizeof(Buffer), data, place.dtype, place.rank, shape,
                shape + place.rank * sizeof(Int), place.device, C_NULL))
        end
        options[] = RunOptions(sizeof(RunOptions), own_stream(buffers[1].device))
        written, given = pointer(buffers), pointer(buffers) + length(outputs) * sizeof(Buffer)
        settings = Base.unsafe_convert(Ptr{RunOptions}, options)
        check(@ccall gc_safe = true LIBRARY.hotfuse_run(jitted.handle::Handle, given::Ptr{Buffer},
            length(inputs)::Csize_t, written::Ptr{Buffer}, length(outputs)::Csize_t,
            settings::Ptr{RunOptions})::Int32)
    end
end

own_stream(device::Device)::Ptr{Cvoid} =
    device == CPU ? C_NULL : @receive hotfuse_own_stream(device::Device)
