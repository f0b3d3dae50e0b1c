# The number that a traced function computes with.

"""
    Traced{T} <: Real

Stands for a number of type `T` while a function is traced. In a broadcast it stands for all the
elements at once, so the function is called a single time.
"""
struct Traced{T} <: Real
    node::Node
    Traced{T}(node::Node) where {T} = new{T}(node)
end

"`new`, for a type that is known only at run time, with no constructor to compile."
construct(T::DataType, fields::Vector{Any}) =
    ccall(:jl_new_structv, Any, (Any, Ptr{Any}, UInt32), T, fields, length(fields))

function new_tracer(T::DataType, trace::Trace, fields::Vector{Any})
    push!(trace.types, T)
    return construct(T, fields)
end

traced_number(node::Node) = new_tracer(Traced{element_type(node.type)}, node.trace, Any[node])

@untyped function number_node(x)::Node
    x isa Traced && return x.node
    x isa Real || refuse("a ", typeof(x), " is not a real number")
    return known(x)
end

@untyped function by_rule(f, operands...)
    note_line()
    rule = RULES[length(operands)][f]
    return traced_number(rule(Node[number_node(x) for x in operands]...)::Node)
end

for f in keys(RULES[1])
    @eval Base.$(nameof(f))(a::Traced) = by_rule($f, a)
end

for f in keys(RULES[2])
    name = nameof(f)
    @eval Base.$name(a::Traced, b::Traced) = by_rule($f, a, b)
    # Base has methods of its own for a Real beside some of these.
    others = f === (^) ? (Real, Integer, Rational, Irrational{:ℯ}) :
             f in (==, <, <=) ? (Real, AbstractIrrational) :
             f in (copysign, flipsign) ? (Real, Signed, Float16, Float32, Float64, Rational) :
             f in (<<, >>, >>>) ? (Integer,) : (Real,)
    for Other in others
        @eval Base.$name(a::Traced, b::$Other) = by_rule($f, a, b)
        @eval Base.$name(a::$Other, b::Traced) = by_rule($f, a, b)
    end
end

Base.ifelse(condition::Traced, a, b) = by_rule(ifelse, condition, a, b)
Base.clamp(x::Traced, low::Real, high::Real) = by_rule(clamp, x, low, high)
Base.muladd(a::Traced, b::Traced, c::Traced) = by_rule(muladd, a, b, c)
Base.isless(a::Traced, b::Traced) =
    (a < b) | (isnan(b) & !isnan(a)) | ((a == b) & signbit(a) & !signbit(b))
Base.isless(a::Traced, b::Element) = isless(a, traced_number(known(b)))
Base.isless(a::Element, b::Traced) = isless(traced_number(known(a)), b)
Base.isequal(a::Traced, b::Traced) = !isless(a, b) & !isless(b, a)
Base.isequal(a::Traced, b::Element) = !isless(a, b) & !isless(b, a)
Base.isequal(a::Element, b::Traced) = isequal(b, a)
Base.hash(::Traced, ::UInt) = refuse("a traced number cannot be a key")
Base.to_index(::Traced) = refuse("a traced number can index only a traced array")
Base.deepcopy_internal(x::Traced, ::IdDict) = x
Base.isinteger(x::Traced) = x - trunc(x) == 0
Base.minmax(a::Traced, b::Traced) = (min(a, b), max(a, b))
Base.sincos(x::Traced) = (sin(x), cos(x))
Base.deg2rad(x::Traced) = float(x) * deg2rad(one(floating(x.node.type)))
Base.rad2deg(x::Traced) = float(x) * rad2deg(one(floating(x.node.type)))
Base.fma(::Traced, ::Traced, ::Traced) = refuse("a kernel has no exact fma; use muladd")

Base.literal_pow(::typeof(^), x::Traced, n::Val) =
    traced_number(literal_power(x.node, typeof(n).parameters[1]))

for f in (:floor, :ceil, :trunc, :round)
    @eval Base.$f(T::Type{<:Integer}, x::Traced) = traced_number(cast($f(x).node, T))
    @eval Base.$f(::Type{Bool}, x::Traced) = traced_number(converted(x.node, Bool))
end
Base.rem(x::Traced, T::Type{<:Integer}) =
    (integers(x.node); T === Bool ? isodd(x) : traced_number(cast(x.node, T)))

for T in Base.uniontypes(Element)
    @eval Core.$(nameof(T))(x::Traced) = traced_number(converted(x.node, $T))
    T <: AbstractFloat && @eval Base.convert(::Type{$T}, x::Traced) = $T(x)
end

Traced{T}(x::Traced) where {T} = traced_number(converted(x.node, T))
Traced{T}(x::Union{Element,AbstractIrrational,Rational}) where {T} = traced_number(known(T(x)))

Base.promote_rule(::Type{Traced{T}}, ::Type{S}) where {T,S<:Union{Element,Rational}} =
    Traced{promote_type(T, S)}
Base.promote_rule(::Type{Traced{T}}, ::Type{Traced{S}}) where {T,S} = Traced{promote_type(T, S)}
Base.eltype(::Type{Traced{T}}) where {T} = T
Base.sizeof(x::Traced) = sizeof(x.node.type)
Base.float(::Type{Traced{T}}) where {T} = Traced{float(T)}

for f in (:eps, :typemin, :typemax, :floatmin, :floatmax)
    @eval Base.$f(::Type{Traced{T}}) where {T} = $f(T)
end

Base.show(io::IO, x::Traced) = print(io, "traced ", x.node.type)
