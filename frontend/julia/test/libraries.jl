@testset "optimizers" begin
    # From the parameter, its gradient, the moments and the step to the change and the moments.
    adam(p, g, m, v, t) = let m = 0.8m + 0.2g, v = 0.999v + 0.001g^2
        (m / (1 - 0.8^t) / (sqrt(v / (1 - 0.999^t)) + 1e-8), m, v)
    end
    for (optimizer, rule) in Any[
        Hotfuse.sgd(0.1) => (p, g, m, v, t) -> (g, m, v),
        Hotfuse.sgd(0.1; momentum=0.5, nesterov=true) => (p, g, m, v, t) ->
            (g + (m / 2 + g) / 2, m / 2 + g, v),
        Hotfuse.sgd(step -> 0.1 / (step + 1)) => (p, g, m, v, t) -> (g / t, m, v),
        Hotfuse.rmsprop(0.1) => (p, g, m, v, t) ->
            (g / (sqrt(0.9v + 0.1g^2) + 1e-8), m, 0.9v + 0.1g^2),
        Hotfuse.adagrad(0.1) => (p, g, m, v, t) -> (g / (sqrt(v + g^2) + 1e-10), m, v + g^2),
        Hotfuse.adam(0.1; b1=0.8) => adam,
        Hotfuse.adamw(0.1; b1=0.8, weight_decay=0.3) => (p, rest...) ->
            adam(p, rest...) .+ (0.3p, 0, 0),
        Hotfuse.lion(0.1) => (p, g, m, v, t) -> (sign(0.9m + 0.1g), 0.99m + 0.01g, v),
    ]
        params = (w=ones(2, 2), b=[ones(Float32, 3)])
        state, (p, m, v) = Hotfuse.init(optimizer, params), (1.0, 0.0, 0.0)
        for (t, g) in enumerate((0.5, -2.0, 0.25))
            slopes = (w=fill(g, 2, 2), b=[fill(Float32(g), 3)])
            t == 1 ? (state = Hotfuse.update(optimizer, state, slopes)) :
                Hotfuse.update!(optimizer, state, slopes)
            change, m, v = rule(p, g, m, v, t)
            p -= 0.1change
        end
        @test agree(state.params.w, fill(p, 2, 2)) && agree(state.params.b[1], fill(Float32(p), 3))
        @test state.step[] == 3 && params.w == ones(2, 2)
    end
    state = Hotfuse.init(Hotfuse.adam(0.1), (w=ones(2), b=ones(2)))
    slopes = (w=ones(2), b=ones(2))
    Hotfuse.update!(Hotfuse.adam(0.1), state, slopes)
    @test counted(() -> Hotfuse.update!(Hotfuse.adam(0.2), state, slopes), :traces) == 0
    @test_throws "same structure" Hotfuse.update(Hotfuse.adam(0.1), state, (b=ones(2), w=ones(2)))
    @test_throws DimensionMismatch Hotfuse.update(Hotfuse.adam(0.1), state, (w=ones(1), b=ones(2)))
end

@testset "ODE solvers" begin
    times = 0:0.5:2
    rotation(t, (x, y)) = [-y, x]
    circle = [cos.(times)'; sin.(times)']
    @test Hotfuse.rk4(rotation, [1.0, 0], times; steps=20).ys ≈ circle rtol = 1e-7
    @test Hotfuse.tsit5(rotation, [1.0, 0], times; rtol=1e-9, atol=1e-9).ys ≈ circle rtol = 1e-7
    bell = exp.(-times .^ 2 / 2)
    @test Hotfuse.rodas4((t, y) -> -y * t, 1.0, times; rtol=1e-8).ys ≈ bell rtol = 1e-5
    decayed(k) = Hotfuse.rk4((t, y) -> -k * y, [3.0], [0, 2]; steps=50).ys[end]
    @test gradient(decayed, 0.5)[1] ≈ -6exp(-1) rtol = 1e-6
    @test_throws "max_steps" Hotfuse.tsit5(rotation, [1.0, 0], times; max_steps=1, rtol=1e-9,
        atol=1e-9)
    @test_throws DimensionMismatch Hotfuse.rk4((t, y) -> sum(y), [1.0, 0], times)
end
