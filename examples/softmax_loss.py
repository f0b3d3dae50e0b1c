"""The mean softmax cross-entropy of a linear classifier, and gradient descent on it."""

import hotfuse as hf
from hotfuse import Array, nn, random

x = random.normal(random.key(0), (50_000, 50))
labels = nn.one_hot(nn.dense(50, 10, seed=1)(x).argmax(1), 10)


@hf.jit
def descend(layer: nn.Dense) -> tuple[nn.Dense, Array]:
    loss, grads = hf.value_and_grad(lambda f: nn.softmax_cross_entropy(f(x), labels))(layer)
    return hf.tree_map(lambda p, g: p - 5 * g, layer, grads), loss


layer = nn.Dense(hf.zeros((50, 10)), hf.zeros(10))
for step in range(51):
    before = hf.stats()["launches"]
    layer, loss = descend(layer)
    if step % 10 == 0:
        print(f"step {step}: loss {loss:.4f}, {hf.stats()['launches'] - before} launches")
