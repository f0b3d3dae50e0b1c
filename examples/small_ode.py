"""A small network learns the differential equation behind one trajectory of two oscillators."""

import hotfuse as hf
from hotfuse import Array, nn, ode, optim

ITERATIONS = 300
adam = optim.adam(optim.cosine_decay(0.02, ITERATIONS))


def misfit(layers: list[nn.Dense], times: Array, observed: Array) -> Array:
    def field(t: Array, y: Array) -> Array:
        for layer in layers[:-1]:
            y = nn.swish(layer(y))
        return layers[-1](y)

    return hf.sum((ode.rk4(field, observed[0], times).ys - observed) ** 2)


@hf.jit(donate_argnums=0)
def step(state: optim.State, times: Array, observed: Array) -> tuple[optim.State, Array]:
    loss, grads = hf.value_and_grad(misfit)(state.params, times, observed)
    return adam.update(state, grads), loss


times = hf.linspace(0, 1, 3001)
values = hf.stack(
    [hf.exp(-0.2 * a) * wave(a) for a in (3 * times, 6 * times) for wave in (hf.cos, hf.sin)], 1
)
observed = (values - values.mean(0)) / values.std(0)

state = adam.init(nn.dense_layers([4, 32, 16, 8, 4], seed=1, init="lecun"))
for i in range(1, ITERATIONS + 1):
    before = hf.stats()["launches"]
    state, loss = step(state, times, observed)
    launches = hf.stats()["launches"] - before
    if i == 1 or i % 25 == 0:
        print(f"iteration {i}: mean squared error {loss / observed.size:.3g}, {launches} launches")
