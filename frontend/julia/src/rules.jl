# Base's scalar functions on nodes, with Base's result types and edge cases. A rule does what its
# function does to each element. Where Base would throw, a kernel cannot: see docs/julia.md.

is_float(x::Node)::Bool = x.type <: AbstractFloat
is_integer(x::Node)::Bool = x.type <: Integer

common(a::Node, b::Node)::DataType = element_type(promote_type(a.type, b.type))
counting(T::DataType)::DataType = T === Bool ? Int : T
floating(T::DataType)::DataType = T <: AbstractFloat ? T : Float64

binary(name::String, a::Node, b::Node, T::DataType)::Node = op(name, cast(a, T), cast(b, T))
select(condition::Node, a::Node, b::Node)::Node = op("where", condition, a, b)
constant(value::Int, T::DataType)::Node = cast(known(value), T)
is_negative(x::Node)::Node = is_float(x) ? op("signbit", x) : op("less", x, 0)

function integers(operands::Node...)::Nothing
    all(is_integer, operands) || refuse("it takes integers")
    return
end

"As `convert`, which is refused where it would mostly be inexact."
@untyped function converted(x::Node, T::Type)::Node
    is_known(x) && return cast(known(convert(element_type(T), x.known)), T)
    if T === Bool ? x.type !== Bool : T <: Integer && is_float(x)
        refuse("converting ", x.type, " to ", T, " may be inexact; use round(T, x), trunc(T, x) ",
            "or a comparison")
    end
    return cast(x, T)
end

# `false` is a strong zero: it absorbs NaN, and keeps the sign of a zero that it is added to.
function add(a::Node, b::Node)::Node
    b.type === Bool && is_float(a) && return add(b, a)
    a.type === Bool && is_float(b) && return select(a, op("add", b, 1), b)
    return binary("add", a, b, counting(common(a, b)))
end

function multiply(a::Node, b::Node)::Node
    b.type === Bool && is_float(a) && return multiply(b, a)
    a.type === Bool && is_float(b) &&
        return select(a, b, op("copysign", constant(0, b.type), op("stop_gradient", b)))
    return binary("multiply", a, b, common(a, b))
end

subtract(a::Node, b::Node)::Node = binary("subtract", a, b, counting(common(a, b)))
negate(a::Node)::Node = op("negative", cast(a, counting(a.type)))
divide(a::Node, b::Node)::Node = binary("divide", a, b, floating(common(a, b)))
invert(a::Node)::Node = divide(known(true), a)

function power(a::Node, b::Node)::Node
    a.known === ℯ && return op("exp", cast(b, floating(b.type)))
    is_integer(b) || return binary("pow", a, b, floating(common(a, b)))
    is_integer(a) && return cast(binary("pow", a, b, b.type <: Signed ? Int64 : UInt64), a.type)
    # A large exponent is rounded on its way to a float, but must keep its parity.
    size = op("pow", op("abs", cast(a, Float64)), cast(b, Float64))
    flips = op("logical_and", is_negative(cast(a, Float64)),
        cast(op("bitwise_and", cast(b, Int64), 1), Bool))
    return cast(select(flips, negate(size), size), floating(a.type))
end

"`x^n` for a literal `n`."
function literal_power(x::Node, n::Int)::Node
    n < 0 && !is_float(x) && return literal_power(cast(x, Float64), n)
    n == 0 && return constant(1, x.type)
    n in 1:3 && return n == 1 ? x : multiply(literal_power(x, n - 1), x)
    n in -2:-1 && return literal_power(invert(x), -n)
    return is_float(x) ? cast(binary("pow", x, known(n), Float64), x.type) : power(x, known(n))
end

"Exact, whatever the two types."
@untyped function compare(name::String, f, a::Node, b::Node)::Node
    is_integer(a) && is_integer(b) && return op(name, a, b)
    is_float(a) && is_float(b) && return binary(name, a, b, common(a, b))
    if is_known(a) || is_known(b)
        x, number = is_known(a) ? (b, a.known) : (a, b.known)
        if is_float(x) || !(number isa AbstractFloat)
            T = floating(x.type)
            near = convert(T, number)
            rounded = binary(name, a, b, T)
            near == number && return rounded
            at_tie = is_known(a) ? f(number, near) : f(near, number)
            return select(binary("equal", x, known(near), T), known(at_tie), rounded)
        end
    end
    whole, real = is_integer(a) ? (a, cast(b, Float64)) : (b, cast(a, Float64))
    sizeof(whole.type) < 8 && return binary(name, a, b, Float64)
    # Where the rounded integer equals the float, that is an integer too, or just past the last.
    tie = binary("equal", whole, real, Float64)
    fits = op("logical_and", tie, op("less", real, Float64(typemax(whole.type))))
    near = select(tie, constant(0, Float64), cast(whole, Float64))
    ordered(x::Node, y::Node) = is_integer(a) ? op(name, x, y) : op(name, y, x)
    return select(fits, ordered(whole, cast(real, whole.type)), ordered(near, real))
end

"Of two zeros the library takes the second, where Base puts -0.0 below 0.0."
function extreme(name::String, a::Node, b::Node)::Node
    T = common(a, b)
    T <: AbstractFloat || return binary(name, a, b, T)
    is_known(a) && return extreme(name, b, a)
    wins_negative = name == "minimum"
    if is_known(b)
        return signbit(b.known) == wins_negative ? binary(name, a, b, T) : binary(name, b, a, T)
    end
    x, y = cast(a, T), cast(b, T)
    of_equals = wins_negative ? select(is_negative(x), x, y) : select(is_negative(x), y, x)
    return select(op("equal", x, y), of_equals, op(name, x, y))
end

function choose(condition::Node, a::Node, b::Node)::Node
    condition.type === Bool || refuse("the condition of ifelse is ", condition.type, ", not Bool")
    T = common(a, b)
    return select(condition, cast(a, T), cast(b, T))
end

clamped(x::Node, low::Node, high::Node)::Node =
    choose(compare("greater", >, x, high), high, choose(compare("less", <, x, low), low, x))

function sign_copied(a::Node, b::Node)::Node
    is_float(a) && is_float(b) && return op("copysign", a, cast(b, a.type))
    return choose(op("not_equal", is_negative(a), is_negative(b)), negate(a), a)
end

"`div`, `fld`, `cld`, `rem` and `mod`."
@untyped function quotient(f, a::Node, b::Node)::Node
    T = R = common(a, b)
    if T <: Integer
        R = element_type(typeof(f(one(a.type), one(b.type))))
        signed = a.type <: Signed ? a : b
        if signed.type <: Signed && (a.type === UInt64 || b.type === UInt64)
            is_known(signed) && signed.known >= 0 ||
                refuse("it divides UInt64 and a signed integer")
        elseif T !== UInt64 && (a.type !== b.type || T === Bool)
            T = Int64
        end
    end
    x, y = cast(a, T), cast(b, T)
    rest = op("remainder", x, y)
    f === mod && return cast(rest, R)
    T <: AbstractFloat && return float_quotient(f, x, y, rest)
    down, inexact = op("floor_divide", x, y), op("not_equal", rest, 0)
    f === fld && return cast(down, R)
    rises = f === cld ? inexact : op("logical_and", inexact, op("less", op("bitwise_xor", x, y), 0))
    return cast(f === rem ? select(rises, subtract(rest, y), rest) : add(down, rises), R)
end

@untyped function float_quotient(f, x::Node, y::Node, modulus::Node)::Node
    if f !== rem && x.type !== Float64
        ratio = binary("divide", x, y, x.type === Float32 ? Float64 : Float32)
        return cast(op(f === fld ? "floor" : f === cld ? "ceil" : "trunc", ratio), x.type)
    end
    rest = f === fld ? modulus :
           f === cld ? op("remainder", x, negate(y)) :
           op("copysign", op("remainder", op("abs", x), op("abs", y)), x)
    return f === rem ? rest : op("round", divide(subtract(x, rest), y))
end

"A negative count shifts the other way."
function shift(leftwards::Bool, a::Node, count::Node)::Node
    integers(a, count)
    x = cast(a, counting(a.type))
    n = cast(clamped(count, known(Int8(-64)), known(Int8(64))), Int8)
    count.type <: Unsigned && (n = cast(extreme("minimum", count, known(0x40)), Int8))
    by = cast(op("abs", n), x.type)
    left, right = op("bitwise_left_shift", x, by), op("bitwise_right_shift", x, by)
    return leftwards ? select(is_negative(n), right, left) : select(is_negative(n), left, right)
end

function logical_shift(a::Node, count::Node)::Node
    integers(a)
    T = counting(a.type)
    return cast(shift(false, cast(a, unsigned(T)), count), T)
end

function not(a::Node)::Node
    a.type === Bool || refuse("! takes a Bool, not ", a.type)
    return op("logical_not", a)
end

"The rules for one, two and three operands, by the function."
const RULES = (IdDict{Any,Function}(), IdDict{Any,Function}(), IdDict{Any,Function}())

let (one_of, two_of, three_of) = RULES
    for f in (sqrt, exp, expm1, log, log1p, log2, log10, sin, cos, tan, asin, acos, atan, sinh,
        cosh,
        tanh, asinh, acosh, atanh)
        name = string(f)
        one_of[f] = (a::Node) -> op(name, cast(a, floating(a.type)))
    end
    for f in (abs, floor, ceil, trunc, round, isnan, isinf, isfinite)
        name = string(f)
        one_of[f] = (a::Node) -> op(name, a)
    end
    for (f, base) in (exp2 => 2, exp10 => 10)
        one_of[f] = (a::Node) -> binary("pow", known(base), a, floating(a.type))
    end
    one_of[+] = (a::Node) -> cast(a, counting(a.type))
    one_of[-] = negate
    one_of[!] = not
    one_of[~] = (a::Node) -> op("bitwise_invert", a)
    one_of[inv] = invert
    one_of[abs2] = (a::Node) -> multiply(a, a)
    one_of[sign] = (a::Node) -> a.type === Bool ? a : select(op("equal", a, 0), a, op("sign", a))
    one_of[signbit] = is_negative
    one_of[float] = (a::Node) -> cast(a, floating(a.type))
    one_of[iseven] = (a::Node) -> op("equal", quotient(mod, a, known(2)), 0)
    one_of[isodd] = (a::Node) -> op("equal", quotient(mod, a, known(2)), 1)

    for (f, rule) in ((+) => add, (-) => subtract, (*) => multiply, (/) => divide, (^) => power,
        copysign => sign_copied, (>>>) => logical_shift)
        two_of[f] = rule
    end
    for (f, name) in ((==) => "equal", (!=) => "not_equal", (<) => "less", (<=) => "less_equal")
        two_of[f] = (a::Node, b::Node) -> compare(name, f, a, b)
    end
    for (f, name) in ((&) => "bitwise_and", (|) => "bitwise_or", xor => "bitwise_xor")
        two_of[f] = (a::Node, b::Node) -> (integers(a, b); binary(name, a, b, common(a, b)))
    end
    two_of[atan] = (a::Node, b::Node) ->
        binary("atan2", a, b, promote_type(floating(a.type), floating(b.type)))
    two_of[hypot] = (a::Node, b::Node) -> binary("hypot", a, b, floating(common(a, b)))
    for (f, name) in (max => "maximum", min => "minimum")
        two_of[f] = (a::Node, b::Node) -> extreme(name, a, b)
    end
    for f in (div, fld, cld, rem, mod)
        two_of[f] = (a::Node, b::Node) -> quotient(f, a, b)
    end
    for f in (<<, >>)
        leftwards = f === (<<)
        two_of[f] = (a::Node, b::Node) -> shift(leftwards, a, b)
    end
    two_of[flipsign] = (a::Node, b::Node) -> choose(is_negative(b), negate(a), a)

    three_of[ifelse] = choose
    three_of[clamp] = clamped
    three_of[muladd] = (a::Node, b::Node, c::Node) -> add(multiply(a, b), c)
end
