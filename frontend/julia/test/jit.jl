A, B, v, cube =
    rand(3, 4) .+ 1, rand(Float32, 4, 2) .+ 1, rand(4) .+ 1, rand(Int8(1):Int8(9), 2, 3, 4)
softplus(x::Real) = max(x, 0) + log1p(exp(-abs(x)))

@testset "arrays" begin
    for f in Any[
        (A, B, v, c) ->
            (softplus.(A .- v'), map(softplus, v), 2A - A / 3, -v + v, ifelse.(v .> 1.5, v, 0.0)),
        (A, B, v, c) ->
            (sum(c), sum(c; dims=2), sum(abs2, A; dims=(1, 3)), prod(c; dims=1), sum(v; init=1)),
        (A, B, v, c) ->
            (maximum(c; dims=(1, 3)), minimum(A), mean(c; dims=3), std(v), var(A; dims=2)),
        (A, B, v, c) ->
            (count(>(4), c), any(c .> 8), all(>(0), A; dims=1), argmax(v), cumsum(c; dims=2)),
        (A, B, v, c) ->
            (A * B, A * v, B' * A', v' * v, v * v', (v' * B)', dot(v, v), norm(B), norm(v)),
        (A, B, v, c) -> (zero(v') * v, map(abs2, v') * v, float(c[:, 1, 1]') * c[:, 2, 1]),
        (A, B, v, c) -> (ones(2, 3) * A, A * ones(4), (A * A' + [9 0 0; 0 9 0; 0 0 9]) \ A,
            c[:, :, 1] * c[1, :, :]),
        (A, B, v, c) ->
            (A[2, 3], A[5], A[:, end], c[2, 3:-1:1, 1:2:4], A[[3, 1], 2:3], v[end:0], v[argmin(v)]),
        (A, B, v, c) -> (reshape(c, 4, :), vec(A), permutedims(c, (3, 1, 2)), reverse(A; dims=2),
            circshift(v, 1)),
        (A, B, v, c) ->
            ([A; v'[:, :]], [B v], vcat(v, 1), [v[1], v[2] * 2], dropdims(sum(A; dims=1); dims=1)),
    ]
        @test agree(jit(f)(A, B, v, cube), f(A, B, v, cube))
    end
end

@testset "writes" begin
    function scribble!(x, y)
        x .*= 2
        column = view(x, :, 2)
        column .+= 1
        x[1, :] = y
        x'[3, 3] = -1
        z = similar(y)
        z .= y .+ x[2, 2]
        mul!(view(y, 1:3), x, z)
        return x, z
    end
    ours, theirs = (copy(A), copy(v)), (copy(A), copy(v))
    found = jit(scribble!)(ours...)
    @test agree(found, scribble!(theirs...)) && agree(ours, theirs) && found[1] === ours[1]
    x = [1.0, 2]
    @test jit(a -> (deepcopy(a) .= 0; 2a'))(x)::Adjoint == [2 4]
    @test jit((a, b) -> (a .+= 1; b .* 2))(x, x) == [4, 6]
    @test jit(a -> @fuse(a .= a .* 2))(x) === x == [4, 6]
end

struct Layer{W,F}
    weight::W
    activation::F
    width::Int
end
struct Closed
    weight::Vector{Float64}
end
mutable struct Counter{T}
    total::T
end

@testset "trees, and one trace for each kind of arguments" begin
    calls = 0
    f = jit() do layers, table, s, n
        calls += 1
        return (; out=layers[1].activation.(layers[1].weight) .* s .+ table[:bias], n=n + 1, layers)
    end
    for (s, n, size, expected) in
        ((2.0, 1, 3, 1), (3.0, 2, 3, 1), (3.0f0, 2, 3, 2), (1.0, 2, 4, 3), (5.0, 9, 3, 3))
        layers = [Layer(fill(4.0, size), sqrt, size)]
        found = f(layers, Dict(:bias => 1.0), s, n)
        @test found.out == fill(2s + 1, size) && found.n === n + 1 && calls == expected
        @test typeof(found.layers) == typeof(layers) && found.layers[1].weight === layers[1].weight
    end
    repeated(x, ::Val{n}; by=1) where {n} = foldl((y, _) -> y .* x, 2:n; init=x) .* by
    power = jit(repeated)
    @test (power([2], Val(3)), power([2], Val(4); by=0.5)) == ([8], [8.0])
    @test counted(() -> jit(x -> exp.(x .- maximum(x; dims=1)) ./ 2)(A), :launches) == 1
end

function looping(x)
    total = 0.0
    for element in x
        total += element
    end
    return total
end

@testset "what cannot be traced is named" begin
    @test contains(refusal(() -> jit(looping)(v)), "`for element in x` at $(@__FILE__):")
    @test contains(refusal(() -> jit(x -> sum(x[i] for i in 1:length(x)))(ones(999))),
        "one element at a time")
    @test contains(refusal(() -> jit(x -> sum(x) > 0 ? x : -x)(v)), "sum(x) > 0 ? x : -x")
    @test contains(refusal(() -> jit((x, n) -> reshape(x, n, :))(v, 2)), "Val")
    @test contains(refusal(() -> jit(x -> x[x .> 1])(v)), "mask")
    @test contains(refusal(() -> jit(x -> zeros(4) .= x)(v)), "similar")
    @test contains(refusal(() -> jit(x -> x .+ rand(4))(v)), "random")
    @test contains(refusal(() -> jit(det)(ones(2, 2))), "det")
    @test contains(refusal(() -> jit(c -> c.weight)(Closed(v))), "the field weight of")
    @test contains(refusal(() -> jit(c -> c.total += 1)(Counter(1.0))), "changes a field")
    x = ones(4)
    @test contains(refusal(() -> jit((a, b) -> (a .= 0; b .+ 1))(x, view(x, 1:2))),
        "shares its memory")
    @test x == ones(4)
    leaked = Ref{Any}()
    jit(x -> leaked[] = x)(v)
    @test contains(refusal(() -> jit(x -> x .+ leaked[])(v)), "earlier call")
    @test_throws "after its function returned" leaked[] .+ 1
    @test_throws DimensionMismatch jit(*)(A, A)
    @test_throws BoundsError jit(x -> x[5])(v)
    @test_throws "my own" jit(x -> gradient(_ -> error("my own"), x))(v)
end

@testset "a unary plus copies, and rows join to a row" begin
    cleared(x) = (y = +x; y .= 0; x)
    @test jit(cleared)([1.0, 2]) == cleared([1.0, 2])
    joined(x) = hcat(x', 3.0, x') * vcat(x, 1.0, x)
    @test jit(joined)([1.0, 2]) === joined([1.0, 2])
end
