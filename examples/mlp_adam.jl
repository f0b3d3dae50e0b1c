# Fits sin(x1 * x2) with a small ReLU network and Adam.
using Hotfuse, Random, Statistics

relu(x) = max(x, 0)

function mse(layers, x, y)
    for layer in layers[1:end-1]
        x = relu.(layer.W * x .+ layer.b)
    end
    return mean(abs2, layers[end].W * x .+ layers[end].b .- y)
end

const adam = Hotfuse.adam(1e-3)

step! = jit() do state, x, y
    loss, (slopes,) = value_and_gradient(layers -> mse(layers, x, y), state.params)
    Hotfuse.update!(adam, state, slopes)
    return loss
end

dense(from, to) = (W=(2rand(Float32, to, from) .- 1) * sqrt(6f0 / from), b=zeros(Float32, to))

Random.seed!(1)
x = randn(Float32, 2, 100_000)
y = sin.(x[1:1, :] .* x[2:2, :])
batches = Iterators.partition(1:100_000, 500)
widths = [2; fill(10, 7); 1]
state = Hotfuse.init(adam, map(dense, widths, widths[2:end]))

for epoch in 1:10
    before, start = Hotfuse.stats().launches, time_ns()
    total = Hotfuse.profile_range("epoch") do
        sum(batch -> @views(step!(state, x[:, batch], y[:, batch])), batches)
    end
    milliseconds = round((time_ns() - start) / 200e6; digits=4)
    launches = (Hotfuse.stats().launches - before) / 200
    loss = round(total / 200; digits=4)
    println("epoch $epoch: loss $loss, $milliseconds ms and $launches launches")
end
