# Reductions of traced arrays. Base's sum, prod, maximum and minimum all come through mapreduce.

const REDUCTIONS = IdDict{Any,String}(Base.add_sum => "sum", (+) => "sum", Base.mul_prod => "prod",
    (*) => "prod", max => "max", min => "min", (&) => "all", (|) => "any")

@untyped mapped(f, x)::Node = node_of(f === identity ? x : broadcast_traced(f, Any[x]))

"With `dims`, the result keeps them with size 1."
@untyped function reduced(name::String, x::Node, dims, options...)
    keeps = !(dims isa Colon)
    axes = Keyword(:axis, axes_of(x, dims))
    result = op(name, x, axes, Keyword(:keepdims, keeps), options...)
    return keeps ? traced_array(result) : traced_number(result)
end

"The type in which `sum` and `prod` count."
widened(T::DataType)::DataType = T <: AbstractFloat ? T : T <: Unsigned ? UInt : Int

@untyped function reduce_traced(f, operation, x::TracedArray, dims, init)
    name = get(REDUCTIONS, operation, "")
    isempty(name) && refuse("a reduction takes +, *, max, min, & or |, not ", operation)
    node = mapped(f, x)
    name in ("all", "any") && node.type !== Bool && refuse(name, " takes Bools, not ", node.type)
    if init !== nothing
        start = single_node(init)
        node = dims isa Colon ? cast(node, common(node, start)) : converted(node, start.type)
    end
    if name in ("sum", "prod")
        widens = operation === Base.add_sum || (operation === Base.mul_prod && node.type !== Bool)
        T = widens ? widened(node.type) : name == "sum" ? counting(node.type) : node.type
        result = reduced(name, cast(node, T), dims, Keyword(:dtype, T))
    elseif init !== nothing && dims isa Colon && 0 in node.dims
        return init
    else
        result = reduced(name, node, dims)
    end
    init === nothing && return result
    return broadcast_traced(name == "sum" ? (+) : name == "prod" ? (*) :
        operation, Any[init, result])
end

Base.mapreduce(f, operation, x::TracedArray; dims=:, init=nothing) =
    reduce_traced(f, operation, x, dims, init)

for (f, operation) in (:any => |, :all => &)
    @eval Base.$f(x::TracedArray; dims=:) = reduce_traced(identity, $operation, x, dims, nothing)
    @eval Base.$f(f::Function, x::TracedArray; dims=:) =
        reduce_traced(f, $operation, x, dims, nothing)
end

Base.count(x::TracedArray; dims=:) = count(identity, x; dims)
function Base.count(f, x::TracedArray; dims=:)
    node = mapped(f, x)
    node.type === Bool || refuse("count takes Bools, not ", node.type)
    return reduced("sum", cast(node, Int), dims)
end

Base.extrema(x::TracedArray) = (minimum(x), maximum(x))

for f in (:argmax, :argmin)
    @eval Base.$f(x::TracedVector) = traced_number(op("add", op($(string(f)), node_of(x)), 1))
end

function Base.cumsum(x::TracedArray; dims::Integer=x isa TracedVector ? 1 :
    throw(UndefKeywordError(:dims)))
    node = node_of(x)
    node, axes = cast(node, widened(node.type)), axes_of(node, dims)
    return traced_array(isempty(axes) ? node : op("cumsum", node, axes[1]))
end

as_float(x::Node)::Node = cast(x, floating(x.type))

for (A, B) in
    ((TracedArray, TracedArray), (TracedArray, AbstractArray), (AbstractArray, TracedArray))
    @eval Base.:(==)(a::$A, b::$B) = size(a) == size(b) && all(broadcast_traced(==, Any[a, b]))
end
