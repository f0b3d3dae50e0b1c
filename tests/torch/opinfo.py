"""Runs one of PyTorch's OpInfo samples eagerly and through the backend, and compares the two."""

import torch
from torch._subclasses import fake_tensor
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree
from watching import watching

import hotfuse.torch

OPS = {op.full_name: op for op in op_db}
DTYPES = [
    getattr(torch, name)
    for name in ("float32", "float64", "float16", "bfloat16", "int64", "int8", "uint8", "bool")
]
# Relative to each element, and to the largest one, since sums cancel.
TOLERANCES = {
    torch.float64: (1e-11, 1e-12),
    torch.float32: (2e-5, 2e-6),
    torch.float16: (4e-3, 2e-3),
    torch.bfloat16: (3e-2, 2e-2),
}
# Dynamo ends a graph at such an operation, so no backend is given it.
BREAKS_THE_GRAPH = (
    fake_tensor.DataDependentOutputException,
    fake_tensor.DynamicOutputShapeException,
)


def samples_of(op, dtype):
    torch.manual_seed(0)
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    differentiates = has_gradient and dtype.is_floating_point
    return list(op.sample_inputs("cpu", dtype, requires_grad=differentiates))


class Sample(torch.nn.Module):
    """A sample as a function of its tensors alone, which is what Dynamo gives a backend."""

    def __init__(self, op, sample):
        super().__init__()
        self.op = op
        self.leaves, self.tree = _pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
        self.tensors = [leaf for leaf in self.leaves if torch.is_tensor(leaf)]
        self.views = None

    def forward(self, *tensors):
        given = iter(tensors)
        filled = [next(given) if torch.is_tensor(leaf) else leaf for leaf in self.leaves]
        first, args, kwargs = _pytree.tree_unflatten(filled, self.tree)
        results = _pytree.tree_leaves(self.op(first, *args, **kwargs))
        results = [
            x.zero_() if "empty" in self.op.name else x for x in results if torch.is_tensor(x)
        ]
        if self.views is None:
            self.views = [place for place, x in enumerate(results) if x._is_view()]
        # PyTorch itself makes a view that is returned, so a region is made to read it too.
        return (*results, *[results[place].detach().clone() for place in self.views])


def outcome(function, tensors, dtype):
    """The results, the arguments afterwards, and the gradients."""
    # Some operations update an argument, such as batch norm's statistics.
    tensors = [x if x.requires_grad else torch.clone(x) for x in tensors]
    torch.manual_seed(42)  # The seed that OpInfo itself sets, in eager mode alone.
    results = list(function(*tensors))
    outputs = [y for y in results if y.requires_grad]
    if not outputs:
        return results, tensors, []
    torch.manual_seed(0)
    weights = [torch.randn(y.shape).to(dtype).to(y.dtype) for y in outputs]
    inputs = [x for x in tensors if x.requires_grad]
    gradients = torch.autograd.grad(outputs, inputs, weights, materialize_grads=True)
    return results, tensors, list(gradients)


def assert_close(found, expected, coarsest, each_alone):
    rtol, atol = TOLERANCES.get(expected.dtype, (0, 0))
    if rtol:
        rtol, atol = max((rtol, atol), TOLERANCES.get(coarsest, (0, 0)))
        sizes = expected.detach().abs().nan_to_num(0, 0, 0)
        atol *= max(1, sizes.max().item()) if sizes.numel() and not each_alone else 1
    torch.testing.assert_close(found, expected, rtol=rtol, atol=atol, equal_nan=True)


def check(op, given, dtype, each_alone=False):
    """Returns what the backend did, and how many gradients were compared.

    Where eager mode's own rounding is beyond the tolerance, its float64 result decides. With
    `each_alone`, a large element does not widen the tolerance of the others.
    """
    sample = Sample(op, given)
    expected = outcome(sample, sample.tensors, dtype)
    with watching() as watch:
        found = outcome(hotfuse.torch.backend(sample, sample.tensors), sample.tensors, dtype)
    for part, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        for place, (one, other) in enumerate(zip(ours, theirs, strict=True)):
            assert (one.dtype, one.shape) == (other.dtype, other.shape)
            try:
                assert_close(one, other, dtype, each_alone)
            except AssertionError:
                if not (one.is_floating_point() and dtype.is_floating_point):
                    raise
                doubles = [x.double() if x.is_floating_point() else x for x in sample.tensors]
                exact = outcome(sample, doubles, dtype)[part][place]
                assert_close(one, exact.to(one.dtype), dtype, each_alone)
    return watch, len(expected[2])
