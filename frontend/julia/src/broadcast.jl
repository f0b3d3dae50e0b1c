# Broadcasts of traced values. Each dot is traced at once, since the library does the fusing, and so
# Julia compiles nothing for the shape of the expression.

struct TracedStyle <: Broadcast.AbstractArrayStyle{Any} end

Broadcast.BroadcastStyle(::Type{<:Union{Traced,TracedArray}}) = TracedStyle()
Broadcast.broadcastable(x::Union{Traced,TracedArray}) = x
Broadcast.broadcasted(::TracedStyle, f, arguments...) = broadcast_traced(f, Any[arguments...])

Broadcast.materialize!(x::TracedArray, source) = write_traced(x, source)
Broadcast.materialize!(x::TracedArray, source::Broadcasted) = write_traced(x, source)
Broadcast.materialize!(::Array, ::Union{Traced,TracedArray}) = refuse_plain_destination()

refuse_plain_destination() = refuse("it writes traced values to a plain array; make that an ",
    "argument, or create it with similar")

@untyped function write_traced(destination, source)
    value = evaluated(source)
    if destination isa TracedArray
        assign!(destination.cell, node_of(value isa Ref ? value[] : value))
    else
        is_tracer(value) ? refuse_plain_destination() : Broadcast.materialize!(destination, value)
    end
    return destination
end

@untyped evaluated(x) = x isa Broadcasted ? broadcast_traced(x.f, Any[x.args...]) : x

@untyped is_collection(x)::Bool = x isa AbstractArray || x isa Tuple

function combined(dims::Vector{Int}, other::Vector{Int})::Vector{Int}
    return map(1:max(length(dims), length(other))) do i
        a, b = get(dims, i, 1), get(other, i, 1)
        a == b || a == 1 || b == 1 || throw(
            DimensionMismatch("cannot broadcast the sizes $(Tuple(dims)) and $(Tuple(other))"))
        return a == 1 ? b : a
    end
end

"`f.(arguments...)`"
@untyped function broadcast_traced(f, arguments::Vector{Any})
    for i in eachindex(arguments)
        arguments[i] = evaluated(arguments[i])
    end
    if !any(x -> is_tracer(x) || x isa DeviceArray, arguments)
        return without_draws(() -> broadcast(f, arguments...))
    end
    trace, dims, has_arrays = current(), Int[], any(is_collection, arguments)
    for (i, x) in enumerate(arguments)
        if is_collection(x) || (has_arrays && x isa Traced)
            node = node_of(x)
            dims = combined(dims, node.dims)
            arguments[i] = traced_number(node)
        elseif x isa Ref
            arguments[i] = x[]
        end
    end
    has_arrays || return call_scalar(f, arguments)
    outer, trace.lanes = trace.lanes, dims
    try
        return traced(stretched(number_node(call_scalar(f, arguments)), dims))
    finally
        trace.lanes = outer
    end
end

"Calls `f` on traced numbers. Base's own functions go straight to their rules."
@untyped function call_scalar(f, arguments::Vector{Any})
    count = length(arguments)
    f === Broadcast.andand && return call_scalar(&, arguments)
    f === Broadcast.oror && return call_scalar(|, arguments)
    if count > 2 && (f === (+) || f === (*))
        first = call_scalar(f, arguments[1:end-1])
        return call_scalar(f, Any[first, arguments[end]])
    end
    any(is_tracer, arguments) || return f(arguments...)
    if count in 1:3 && haskey(RULES[count], f) && all(x -> x isa Real, arguments)
        return by_rule(f, arguments...)
    end
    if f === Base.literal_pow && arguments[1] === (^) && arguments[3] isa Val
        exponent = typeof(arguments[3]).parameters[1]
        return traced_number(literal_power(number_node(arguments[2]), exponent))
    end
    f isa Type && f <: Element && count == 1 &&
        return traced_number(converted(number_node(arguments[1]), f))
    f === convert && count == 2 && return call_scalar(arguments[1], arguments[2:2])
    f === isa && count == 2 && arguments[1] isa Traced &&
        return arguments[1].node.type <: arguments[2]
    (f === (===) || f === (!==)) && all(x -> x isa Number, arguments) &&
        refuse("a traced number has no identity; use == or isequal")
    return without_draws(() -> f(arguments...))
end

function Base.map(f, x::TracedArray, others::AbstractArray...)
    foreach(other -> same_size(x, other), others)
    result = broadcast_traced(f, Any[x, others...])
    return all(is_row, others) ? like_row(result, x) : result
end
Base.map!(f, x::TracedArray, source::AbstractArray) =
    (same_size(x, source); write_traced(x, broadcast_traced(f, Any[source])))

for f in (:+, :-), (A, B) in
    ((TracedArray, TracedArray), (TracedArray, AbstractArray), (AbstractArray, TracedArray))
    @eval Base.$f(a::$A, b::$B) = (same_size(a, b); like_row(broadcast_traced($f, Any[a, b]), a))
end
Base.:+(x::TracedArray) = copy(x)
Base.:-(x::TracedArray) = like_row(broadcast_traced(-, Any[x]), x)
Base.:*(a::Number, x::TracedArray) = like_row(broadcast_traced(*, Any[a, x]), x)
Base.:*(x::TracedArray, a::Number) = like_row(broadcast_traced(*, Any[x, a]), x)
Base.:/(x::TracedArray, a::Number) = like_row(broadcast_traced(/, Any[x, a]), x)
Base.float(x::TracedArray) = eltype(x) <: AbstractFloat ? x : map(float, x)
