# Arrays in a device's memory. All their work is queued on the library's own stream, in order.

"""
    DeviceArray(x::AbstractArray, device = the default)
    DeviceArray{T}(undef, dims...; device = the default)

An array on a device such as `"cuda:0"`. `Array(x)` brings it back. `@fuse`, `jit` and `gradient`
run where their arrays are, and so do broadcasts, reductions and products of such arrays.
"""
struct DeviceArray{T,N} <: AbstractArray{T,N}
    owner::Value
    data::Ptr{Cvoid}
    dims::Vector{Int}
    strides::Vector{Int}
    device::Device
end

Base.size(x::DeviceArray{<:Any,N}) where {N} = ntuple(i -> x.dims[i], Val(N))

text_of(value::Handle)::String = unsafe_string(info(value).string)

default_device()::String = with_scope(scope -> text_of(apply!(scope, "default_device")))

"The names of the CPU and of every GPU that a driver reports."
devices()::Vector{String} =
    with_scope(scope -> map(text_of, items!(scope, apply!(scope, "devices"))))

"The name of the device that holds `x`."
device(x::DeviceArray)::String = device_name(x.device)
device(::AbstractArray)::String = "cpu"

"Waits for the work that is queued on the device of `x`."
function synchronize(x::DeviceArray)::Nothing
    GC.@preserve x with_scope(scope -> apply!(scope, "block_until_ready", x.owner.handle))
    return
end

dense_strides(dims::Vector{Int})::Vector{Int} = Int[prod(dims[1:i-1]) for i in eachindex(dims)]

device_array(T::DataType, owner::Value, data::Ptr{Cvoid}, dims::Vector{Int}, strides::Vector{Int},
    device::Device) =
        construct(DeviceArray{T,length(dims)}, Any[owner, data, dims, strides, device])

"Julia's collector does not see device memory, so it is asked to run after this many bytes."
const COLLECTION_INTERVAL = 256 << 20
const UNCOLLECTED_BYTES = Threads.Atomic{Int}(0)

"Wraps the dense array that `make(scope)` gives. If memory is short, it collects and tries again."
@untyped function allocated(make, T::DataType, dims::Vector{Int})
    haskey(DTYPE_CODES, T) || throw(ArgumentError("a DeviceArray cannot hold $T"))
    if Threads.atomic_add!(UNCOLLECTED_BYTES, sizeof(T) * prod(dims)) > COLLECTION_INTERVAL
        UNCOLLECTED_BYTES[] = 0
        GC.gc(false)
    end
    owner = with_scope() do scope
        array = try
            make(scope)::Handle
        catch error
            error isa Error && error.status == STATUS_MEMORY || rethrow()
            GC.gc()
            make(scope)::Handle
        end
        return Value(retain(array))
    end::Value
    memory = memory_of(owner.handle)
    return device_array(T, owner, memory.data, dims, dense_strides(dims), memory.device)
end

allocated(T::DataType, dims::Vector{Int}, device::String) =
    allocated(scope -> apply!(scope, "empty", reverse(dims), T, device), T, dims)

DeviceArray{T}(::UndefInitializer, dims::Dims; device::AbstractString=default_device()) where {T} =
    allocated(T, collect(Int, dims), String(device))
DeviceArray{T}(::UndefInitializer, dims::Integer...; options...) where {T} =
    DeviceArray{T}(undef, Dims(dims); options...)

Base.similar(x::DeviceArray, T::Type, dims::Dims) = allocated(T, collect(Int, dims), device(x))

function borrowed(data::Ptr{Cvoid}, T::DataType, dims::Vector{Int}, strides::Vector{Int},
    device::Device, owner::Handle)::Handle
    shape, steps = reverse(dims), reverse(strides)
    done = owner == C_NULL ? C_NULL : cglobal((:hotfuse_release, LIBRARY))
    GC.@preserve shape steps begin
        buffer = Buffer(sizeof(Buffer), data, DTYPE_CODES[T], length(dims), pointer(shape),
            pointer(steps), device, C_NULL)
        array = @receive hotfuse_array_borrow(buffer::Ref{Buffer}, 0::Cint, done::Ptr{Cvoid},
            owner::Handle)
    end
    retain(owner)
    return array
end

"A value over the memory of `x`, which keeps that alive."
borrowed(x::DeviceArray)::Handle =
    GC.@preserve x borrowed(x.data, eltype(x), x.dims, x.strides, x.device, x.owner.handle)

function DeviceArray(x::AbstractArray, device::AbstractString=default_device())
    is_tracer(x) && refuse("a traced array cannot change its device")
    host, T, dims, name = x isa Array ? x : Array(x), eltype(x), dims_of(x), String(device)
    return GC.@preserve host allocated(T, dims) do scope
        data = Ptr{Cvoid}(pointer(host))
        source = own!(scope, borrowed(data, T, dims, dense_strides(dims), CPU, C_NULL))
        moved = apply!(scope, "to_device", source, name)
        memory_of(moved).device == CPU || return moved
        copy = apply!(scope, "empty", reverse(dims), T, name)
        Libc.memcpy(memory_of(copy).data, data, sizeof(host)::Int)
        return copy
    end
end

function Base.Array(x::DeviceArray)
    host = Array{eltype(x)}(undef, size(x))
    array, data, bytes = borrowed(x), Ptr{Cvoid}(pointer(host)), sizeof(host)::Int
    status = GC.@preserve host @ccall gc_safe = true LIBRARY.hotfuse_array_read(
        array::Handle, data::Ptr{Cvoid}, bytes::Csize_t)::Int32
    release(array)
    check(status)
    return host
end

Base.collect(x::DeviceArray) = Array(x)

function Base.view(x::DeviceArray, indices...)
    all(is_slice, indices) ||
        throw(ArgumentError("only integers and ranges can index a DeviceArray"))
    checkbounds(x, indices...)
    length(indices) == 1 && ndims(x) != 1 && return view(vec(x), indices...)
    offset, dims, strides = 0, Int[], Int[]
    for (i, given) in enumerate(indices)
        index, stride = given isa Colon ? axes(x, i) : given, get(x.strides, i, 1)
        isempty(index) || (offset += (first(index) - 1) * stride)
        index isa Integer || (push!(dims, length(index)); push!(strides, stride * step(index)))
    end
    return device_array(eltype(x), x.owner, x.data + offset * sizeof(eltype(x)), dims, strides,
        x.device)
end

function Base.reshape(x::DeviceArray, dims::Dims)
    prod(dims) == length(x) || throw(DimensionMismatch("cannot reshape $(size(x)) to $dims"))
    all((x.strides .== dense_strides(x.dims)) .| (x.dims .== 1)) ||
        throw(ArgumentError("a view of a DeviceArray with gaps cannot be reshaped; copy it"))
    to = collect(Int, dims)
    return device_array(eltype(x), x.owner, x.data, to, dense_strides(to), x.device)
end

refuse_element() = refuse("a DeviceArray is not used one element at a time; call Array on it")

function Base.getindex(x::DeviceArray, indices...)
    any(is_tracer, indices) && return traced_array(node_of(x))[indices...]
    all(index -> index isa Union{Integer,CartesianIndex}, indices) && refuse_element()
    return copy(view(x, indices...))
end

Base.setindex!(::DeviceArray, value, indices...) = refuse_element()

Base.show(io::IO, x::DeviceArray) = print(io, "DeviceArray(", Array(x), ", ", repr(device(x)), ")")

function Base.show(io::IO, ::MIME"text/plain", x::DeviceArray)
    println(io, summary(x), " on ", device(x), ":")
    Base.print_array(io, Array(x))
end

# What is done to such arrays outside a trace is a jitted call of its own.

struct DeviceStyle <: Broadcast.AbstractArrayStyle{Any} end

Broadcast.BroadcastStyle(::Type{<:Union{DeviceArray,AdjOrTrans{<:Any,<:DeviceArray}}}) =
    DeviceStyle()
Broadcast.BroadcastStyle(::TracedStyle, ::DeviceStyle) = TracedStyle()
Broadcast.materialize(source::Broadcasted{DeviceStyle}) = run_jitted(evaluated, source)
Broadcast.materialize!(x::DeviceArray, source::Broadcasted) = run_jitted(write_device, x, source)

function write_device(x, source)
    x isa TracedArray || refuse_plain_destination()
    return write_traced(x, source)
end

Base.copy(x::DeviceArray) = is_tracing() ? traced_array(node_of(x)) : run_jitted(copy, x)
Base.deepcopy_internal(x::DeviceArray, seen::IdDict) = get!(() -> copy(x), seen, x)
Base.fill!(x::DeviceArray, value) = x .= convert(eltype(x), value)
Base.map(f, x::DeviceArray) = f.(x)

function Base.copyto!(x::DeviceArray, source::AbstractArray)
    is_tracing() && refuse_plain_destination()
    return run_jitted(copyto!, x, source)
end

Base.copyto!(x::Array, source::DeviceArray) = copyto!(x, Array(source))

reduce_device(f, operation, x, ::Val{dims}, init) where {dims} =
    reduce_traced(f, operation, x isa TracedArray ? x : traced_array(node_of(x)), dims, init)

Base.mapreduce(f, operation, x::DeviceArray; dims=:, init=nothing) =
    run_jitted(reduce_device, f, operation, x, Val(dims), init)

for B in (DeviceArray{<:Any,1}, DeviceArray{<:Any,2})
    @eval Base.:*(a::DeviceArray{<:Any,2}, b::$B) = run_jitted(product, a, b)
end
