# A user of Hotfuse.jl. Base, on the same code, gives the expected values.
using Hotfuse

expect(holds, what) = holds || error("wrong: $what")

x = Float32[0.25 -0.5 0.75; 1.5 0.125 -2.25]
y, rate = copy(x), 0.5f0
@fuse begin
    squares = x .^ 2
    y .-= rate .* tanh.(squares)
end
expect(y ≈ x .- rate .* tanh.(x .^ 2), "@fuse")

rows(a, b) = sum(a * b'; dims=2)
expect(jit(rows)(x, y) ≈ rows(x, y), "jit")

cube(a) = sum(a .^ 3)
value, (slope,) = value_and_gradient(cube, x)
expect(value ≈ cube(x) && slope ≈ 3 .* x .^ 2, "value_and_gradient")
forward = Hotfuse.custom_jvp(round, (a, da) -> 2 * da)
backward = Hotfuse.custom_vjp(round, a -> (round(a), a), (a, g) -> (3 * g,))
expect(gradient(a -> forward(a) + backward(a) + Hotfuse.stop_gradient(a), 0.25) == (5,), "rules")

adam = Hotfuse.adam(0.1; b1=0.9, b2=0.999, eps=1e-8)
state = Hotfuse.update(adam, Hotfuse.init(adam, (w=x,)), (w=x,))
Hotfuse.update!(adam, state, (w=x,))
expect(state.params.w ≈ x .- 0.2f0 .* sign.(x) && state.step[] == 2, "adam")

solution = Hotfuse.tsit5((t, u) -> -u, [1.0], [0.0, 1.0]; rtol=1e-10, atol=1e-10)
expect(solution.ys ≈ [1 exp(-1)] && solution.status == 0, "tsit5")

d = DeviceArray(x, first(Hotfuse.devices()))
@fuse d .= d .+ 1
Hotfuse.synchronize(d)
expect(Array(d) == x .+ 1 && Hotfuse.device(d) == "cpu", "DeviceArray")

function failure(f)
    try
        f()
    catch cause
        return cause
    end
end
expect(failure(() -> jit(a -> a > 0 ? a : -a)(1.0)) isa Hotfuse.TraceError, "TraceError")
expect(failure(() -> Hotfuse.set_option(:threads, -1)) isa Hotfuse.Error, "Error")

Hotfuse.load_bundle(joinpath(@__DIR__, "scaled.hfb"))
Hotfuse.set_option(:threads, 1)
Hotfuse.wait_for_compiles()
expect(Hotfuse.get_option(:threads) == "1", "settings")
expect(Hotfuse.profile_range(Hotfuse.stats, "epoch").launches > 0, "stats")
