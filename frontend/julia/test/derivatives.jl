"Central differences of `f`, by each element of `x`."
differences(f, x) = map(CartesianIndices(x)) do i
    up, down = copy(x), copy(x)
    up[i] += 1e-6
    down[i] -= 1e-6
    return (f(up) - f(down)) / 2e-6
end

@testset "gradient" begin
    W, b, x = randn(3, 4), randn(3), randn(4, 5)
    function loss(net, x)
        z = tanh.(net.W * x .+ net.b)
        return mean(log.(sum(exp, z; dims=1)) .- z[1:1, :]) + norm(net.b) + sum((z .> 0) .* z)
    end
    value, (by_net, by_x) = value_and_gradient(loss, (; W, b), x)
    @test value ≈ loss((; W, b), x)
    @test by_net.W ≈ differences(W -> loss((; W, b), x), W) rtol = 1e-6
    @test by_net.b ≈ differences(b -> loss((; W, b), x), b) rtol = 1e-6
    @test by_x ≈ differences(x -> loss((; W, b), x), x) rtol = 1e-6
    @test agree(jit((net, x) -> gradient(loss, net, x)[2])((; W, b), x), by_x)

    @test gradient((x, n) -> x^n, 2f0, 3) === (12f0, 0)
    @test gradient(x -> gradient(sin, x)[1], 1.0)[1] ≈ -sin(1)
    @test jit(x -> (y -> gradient(sin, y)[1]).(x))(b) ≈ cos.(b)
    @test gradient(x -> x * Hotfuse.stop_gradient(x), 3.0) === (3.0,)
    scaled_sum(y) = sum(y .* b)
    gradient(scaled_sum, ones(3))
    b .= 1:3
    @test gradient(scaled_sum, ones(3)) == ([1, 2, 3],)
    @test contains(refusal(() -> gradient(x -> 2x, b)), "one float")
    @test contains(refusal(() -> gradient(x -> sum(x .*= 2), b)), "may not write")
end

@testset "custom rules" begin
    straight = Hotfuse.custom_jvp((x, s) -> s * round(x), (x, s, dx, ds) -> s * dx + round(x) * ds)
    @test straight(1.4, 2) === 2.0
    @test value_and_gradient((x, s) -> sum(straight.(x, s)), [1.4, 2.6], 2.0) == (8, ([2, 2], 4))
    clipped = Hotfuse.custom_vjp((x, limit) -> x, (x, limit) -> (x, limit),
        (limit, g) -> (clamp.(g, -limit, limit), 0))
    @test gradient(x -> sum(clipped(x, 3.0) .^ 2) + sum(clipped(x, 0.5)), [1.0, 5]) == ([2.5, 3.5],)
    lopsided = Hotfuse.custom_vjp(identity, x -> (x, nothing), (_, g) -> g)
    @test_throws "same structure" gradient(x -> sum(lopsided(x)), [1.0])
end
