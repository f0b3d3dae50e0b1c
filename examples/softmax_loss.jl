# The mean softmax cross-entropy of a linear classifier, and gradient descent on it.
using Hotfuse

function loss(layer, x, labels)
    logits = layer.W * x .+ layer.b
    shifted = logits .- Hotfuse.stop_gradient(maximum(logits; dims=1))
    return sum(labels .* (log.(sum(exp, shifted; dims=1)) .- shifted)) / size(x, 2)
end

descend! = jit() do layer, x, labels
    value, (slopes,) = value_and_gradient(layer -> loss(layer, x, labels), layer)
    layer.W .-= 5 .* slopes.W
    layer.b .-= 5 .* slopes.b
    return value
end

x = randn(Float32, 50, 50_000)
scores = randn(Float32, 10, 50) * x
labels = Float32.(scores .== maximum(scores; dims=1))
layer = (W=zeros(Float32, 10, 50), b=zeros(Float32, 10))

for step in 0:50
    before = Hotfuse.stats().launches
    value = descend!(layer, x, labels)
    step % 10 == 0 &&
        println("step $step: loss $value, $(Hotfuse.stats().launches - before) launches")
end
