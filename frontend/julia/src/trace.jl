# The graph that is being built, and its nodes. The library keeps a trace for each thread, and the
# user's code may yield, so only one task traces at a time, and it stays on its thread meanwhile.

mutable struct Trace
    const task::Task
    const subject::Any  # What is traced, for messages.
    const scope::Scope
    const callbacks::Vector{Any}
    const types::Base.IdSet{Any}  # Of the traced numbers and arrays so far.
    const is_profiled::Bool
    lanes::Vector{Int}  # While a scalar function is broadcast, the size that its numbers stand for.
    failure::Any  # What a callback threw.
    overlap::Bool  # Whether memory was used after another view of it was written.
end

const TRACING = ReentrantLock()
const CURRENT = Ref{Union{Trace,Nothing}}(nothing)

function is_tracing()::Bool
    trace = CURRENT[]
    return trace !== nothing && trace.task === current_task()
end

refuse_leaked() = refuse("a traced value was used after its function returned, or in another task")

current()::Trace = is_tracing() ? CURRENT[] : refuse_leaked()

@untyped function with_trace(body, subject)
    task = current_task()
    was_sticky = task.sticky
    scope = Scope()
    trace = Trace(task, subject, scope, [], Base.IdSet{Any}(),
        info(apply!(scope, "is_profiled")).integer != 0, Int[], nothing, false)
    lock(TRACING)
    try
        task.sticky = true
        CURRENT[] = trace
        return body(trace)
    finally
        CURRENT[] = nothing
        foreach(release, trace.scope)
        task.sticky = was_sticky
        unlock(TRACING)
    end
end

"An array in the graph, or a `known` number, which gets a handle once its type is settled."
struct Node
    handle::Handle
    type::DataType
    dims::Vector{Int}
    known::Any
    trace::Trace
end

function Node(handle::Handle)
    found = info(handle)
    dims = Int[unsafe_load(found.shape, i) for i in Int(found.count):-1:1]
    return Node(handle, DTYPES[found.dtype], dims, nothing, current())
end

@untyped known(x)::Node = Node(C_NULL, typeof(x), Int[], x, current())
is_known(x::Node)::Bool = x.known !== nothing

function handle_of(x::Node)::Handle
    x.trace === current() || refuse("a traced value was kept from an earlier call")
    return is_known(x) ? cast(x, x.type).handle : x.handle
end

@untyped function call(callee, arguments...)::Handle
    trace = current()
    try
        return apply!(trace.scope, callee, arguments...)
    catch
        failure, trace.failure = trace.failure, nothing
        failure === nothing ? rethrow() : throw(failure)
    end
end

@untyped op(name::String, arguments...)::Node = Node(call(name, arguments...))

items(list::Handle)::Vector{Handle} = items!(current().scope, list)
nodes(list::Handle)::Vector{Node} = Node[Node(item) for item in items(list)]

@untyped function element_type(T::Type)::DataType
    haskey(DTYPE_CODES, T) || refuse("a kernel cannot compute with ", T)
    return T
end

"No node is weak: every type is chosen here, by Julia's rules. Integers wrap and floats saturate."
@untyped function cast(x::Node, T::Type)::Node
    element_type(T)
    is_known(x) || return x.type === T ? x : op("astype", x, T)
    T <: AbstractFloat && return op("asarray", Float64(convert(T, x.known))::Float64, T)
    value = x.known isa Integer ? x.known : convert(T, x.known)
    return cast(op("asarray", rem(value, Int64)::Int64, Int64), T)
end

reshaped(x::Node, dims::Vector{Int})::Node = x.dims == dims ? x : op("reshape", x, reverse(dims))

stretched(x::Node, dims::Vector{Int})::Node =
    x.dims == dims ? x : op("broadcast_to", x, reverse(dims))

"The library's axis for dimension `dim` of `x`."
axis(x::Node, dim::Int)::Int = length(x.dims) - dim

"`x`, with dimensions of size 1 added until it has `rank`."
padded(x::Node, rank::Int)::Node = reshaped(x, vcat(x.dims, fill(1, max(rank - length(x.dims), 0))))

function set_location(location::LineNumberNode)::Nothing
    file = location.file
    file isa Symbol || return
    return check(@ccall LIBRARY.hotfuse_set_location(file::Cstring, location.line::UInt32)::Int32)
end

mutable struct Callback
    const body::Any
    const lanes::Vector{Int}
end

function enter_callback(context::Ptr{Cvoid}, given::Ptr{Handle}, ::Ptr{Cstring}, count::Csize_t,
    result::Ptr{Handle})::Int32
    callback, trace = unsafe_pointer_to_objref(context)::Callback, CURRENT[]::Trace
    outer, trace.lanes = trace.lanes, callback.lanes
    try
        arguments = Handle[own!(trace.scope, retain(unsafe_load(given, i))) for i in 1:Int(count)]
        unsafe_store!(result, retain(handle!(trace.scope, callback.body(arguments))))
        return 0
    catch error
        trace.failure = explained(error, trace.subject)
        return @ccall LIBRARY.hotfuse_fail(STATUS_STOPPED::Int32, "Julia threw"::Cstring)::Int32
    finally
        trace.lanes = outer
    end
end

"A function of the library that calls `body(::Vector{Handle})`. It serves until the trace ends."
@untyped function callback(body)::Handle
    trace = current()
    context = Callback(body, trace.lanes)
    push!(trace.callbacks, context)
    entry = @cfunction(enter_callback, Int32,
        (Ptr{Cvoid}, Ptr{Handle}, Ptr{Cstring}, Csize_t, Ptr{Handle}))
    return own!(trace.scope,
        @receive hotfuse_make_function(entry::Ptr{Cvoid}, C_NULL::Ptr{Cvoid}, context::Any))
end

"Returns `body()`, unless it draws random numbers, which a kernel would repeat for ever."
@untyped function without_draws(body)
    state = current_task().rngState0
    result = body()
    state == current_task().rngState0 ||
        refuse("it draws random numbers, which would be drawn only once; pass them in an array")
    return result
end
