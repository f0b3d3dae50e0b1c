# Each scalar function on edge cases, for pairs of types. HOTFUSE_TEST_FULL=1 takes all the pairs.
const TYPES = Any[Bool, Int8, Int32, Int64, UInt8, UInt64, Float16, Float32, Float64]
const FULL = get(ENV, "HOTFUSE_TEST_FULL", "") == "1"

samples(::Type{Bool}) = [false, true]
samples(T::Type{<:Integer}) =
    T[0, 1, 2, 7, 65, -1 % T, -7 % T, typemin(T), typemax(T), (2^53 + 1) % T]
samples(T::Type{<:AbstractFloat}) =
    T[0, -0.0, 1, -1, 0.3, 2.5, -3.5, 7, 2^53, 2.0^63, Inf, -Inf, NaN]

"Where Base's result is an accident: `(-0.0)^7` is 0.0, and `0xff^-1` is 255."
function is_accident(f, x, n=0)
    f === (^) || return false
    n isa Integer || return iszero(x) && isodd(n) && (x isa Float64 || n isa Float64)
    return x isa Float64 ? iszero(x) || !isfinite(x) : x isa Unsigned && n < 0
end

"Compares all that Base computes without an exception. The interpreter runs the kernels."
function compare_with_base(f, arrays...)
    @nospecialize
    found = jit((arrays...) -> f.(arrays...))(arrays...)
    wrong = []
    for (i, operands) in enumerate(Iterators.product(Any[Vector{Any}(vec(x)) for x in arrays]...))
        is_accident(f, operands...) && continue
        expected = try
            f(operands...)
        catch error
            error isa Union{DomainError,DivideError,InexactError,OverflowError} ? continue :
                rethrow()
        end
        same_zero = !(expected isa AbstractFloat && iszero(expected)) || isequal(found[i], expected)
        agree(found[i], expected) && same_zero || push!(wrong, (f, operands, expected, found[i]))
    end
    @test wrong == []
end

mode = Hotfuse.get_option(:compile)
Hotfuse.set_option(:compile, "off")

some(items, count) = FULL ? items : shuffle(items)[1:min(end, count)]
is_whole(T) = T <: Integer

for f in Any[+, -, abs, abs2, sign, signbit, inv, float, sqrt, exp, exp2, exp10, expm1, log, log1p,
    log2,
        log10, sin, cos, tan, asin, acos, atan, sinh, cosh, tanh, asinh, acosh, atanh, floor, ceil,
            trunc,
        round, isnan, isinf, isfinite, iszero, iseven, isodd, isinteger, deg2rad, Float32, zero,
            one],
    T in some(TYPES, 2)
    compare_with_base(f, samples(T))
end

for f in Any[x -> x^0, x -> x^2, x -> x^3, x -> x^-1, x -> x^-2, x -> x^4, x -> x * π, x ->
    x < π, x -> ℯ^x,
        x -> x == 0.3, x -> 0.3f0 >= x, x -> x <= 2^53 + 1, x -> max(x, 0), x -> min(0.0, x),
        x -> clamp(x, -1, 2.5), x -> muladd(x, 2, 1f0), x -> round(Int8, x), x ->
            oftype(x, 1) + Int8(x > 0)],
    T in some(TYPES[2:end], 2)
    compare_with_base(f, samples(T))
end

let pairs = vec([(A, B) for A in TYPES, B in TYPES])
    across(f, (A, B)) = compare_with_base(f, samples(A), permutedims(samples(B)))
    for f in Any[+, -, *, /, ^, ==, !=, <, <=, >, max, min, atan, hypot, copysign, isless, isequal],
        pair in some(pairs, 4)
        across(f, pair)
    end
    divisible = filter(pair -> !(UInt64 in pair && any(T -> T <: Signed, pair)), pairs)
    for f in Any[div, fld, cld, rem, mod], pair in some(divisible, 4)
        across(f, pair)
    end
    for f in Any[&, |, xor, <<, >>, >>>],
        pair in some(filter(pair -> all(is_whole, pair), pairs), 3)
        across(f, pair)
    end
    across(*, (Bool, Float32))
    across(<, (Int64, Float64))
    across(max, (Float32, Float32))
end

Hotfuse.set_option(:compile, mode)
