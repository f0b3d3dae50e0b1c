# A hand-written Adam update, with Julia's own broadcasts or under @fuse. from_julia.py runs it.
#
#     adam.jl first base|fused   Prints the seconds to define the update and apply it to a matrix
#                                and then to a vector, and the sum of the parameters' squares.
#     adam.jl steady ROUNDS      Prints for each size: the elements, the median seconds of a call
#                                with Base and with @fuse, and the bytes that the latter allocates.
ARGS == ["first", "base"] || using Hotfuse

const STATEMENTS = """begin
    m .= β1 .* m .+ (1 - β1) .* g
    v .= β2 .* v .+ (1 - β2) .* g .^ 2
    p .-= η .* (m ./ (1 - β1^t)) ./ (sqrt.(v ./ (1 - β2^t)) .+ ϵ)
end"""

definition(name, prefix) = Meta.parse("""function $name(p, g, m, v, t)
    η, β1, β2, ϵ = 1f-3, 0.9f0, 0.999f0, 1f-8
    $prefix $STATEMENTS
    return
end""")

"The parameters, gradients and moments. No broadcast makes them, since Julia would keep its code."
function arrays(dims...)
    p, g, m, v = ntuple(_ -> zeros(Float32, dims), 4)
    for i in eachindex(p)
        p[i], g[i] = sin(i), cos(3i)
    end
    return p, g, m, v
end

function first_update(side)
    matrix, vector = arrays(128, 784), arrays(128)
    code = quote
        start = time_ns()
        eval($(QuoteNode(definition(:adam!, side == "fused" ? "@fuse" : ""))))
        invokelatest(invokelatest(getglobal, Main, :adam!), $(matrix...), 1)
        invokelatest(invokelatest(getglobal, Main, :adam!), $(vector...), 1)
        (time_ns() - start) / 1e9
    end
    println(eval(code), " ", sum(abs2, matrix[1]) + sum(abs2, vector[1]))
end

function seconds_per_call(update!, (p, g, m, v), calls)
    start = time_ns()
    for t in 1:calls
        update!(p, g, m, v, t)
    end
    return (time_ns() - start) / 1e9 / calls
end

bytes_per_call(update!, (p, g, m, v)) = @allocated update!(p, g, m, v, 1)
median(times) = sort(times)[(end+1)÷2]

function steady(base!, fused!, rounds)
    for dims in ((128,), (1024,), (64, 64), (128, 784), (2048, 2048))
        theirs, ours, calls = arrays(dims...), arrays(dims...), max(2_000_000 ÷ prod(dims), 2)
        seconds_per_call(base!, theirs, 3)
        seconds_per_call(fused!, ours, 3)
        theirs == ours || error("the two updates differ for the size $dims")
        Hotfuse.wait_for_compiles()
        pairs = [(seconds_per_call(base!, theirs, calls),
            seconds_per_call(fused!, ours, calls)) for _ in 1:rounds]
        println(prod(dims), " ", median(first.(pairs)), " ", median(last.(pairs)), " ",
            bytes_per_call(fused!, ours))
    end
end

if ARGS[1] == "first"
    first_update(ARGS[2])
else
    invokelatest(steady, eval(definition(:base!, "")), eval(definition(:fused!, "@fuse")),
        parse(Int, ARGS[2]))
end
