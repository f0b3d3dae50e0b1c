"""How PyTorch should rewrite the operations that have no lowering into those that have one."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import _decomp

from ._lowerings import LOWERINGS

# Core ATen keeps these whole, but they are only elementwise work and reductions.
_ALSO = """
    _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training native_batch_norm
    _batch_norm_no_update _batch_norm_with_update_functional batch_norm_backward
    logaddexp2 dist narrow_copy view_copy permute_copy unbind_copy hardshrink_backward
    softshrink_backward
"""

# PyTorch's kernels for these beat the gathers and scatters that they would become. The random ones
# would draw other numbers than eager mode does, and `linspace` would round integers otherwise.
_WHOLE = """
    bernoulli rrelu_with_noise rrelu_with_noise_ _fused_moving_avg_obs_fq_helper
    avg_pool2d_backward col2im im2col max_unpool2d max_unpool3d unfold_backward unfold_copy isin
    upsample_linear1d upsample_bilinear2d upsample_trilinear3d upsample_nearest2d_backward
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward
    _embedding_bag mvlgamma special_log_ndtr view_as_complex _reshape_alias resize_as linspace
    logspace cudnn_batch_norm cudnn_batch_norm_backward miopen_batch_norm_backward
"""


def _packets(names: str) -> list[Any]:
    return [packet for name in names.split() if (packet := getattr(torch.ops.aten, name, None))]


@functools.cache
def decompositions() -> dict[Any, Any]:
    # `core_aten_decompositions` adds every composite operation to this, which takes long to list
    # and which autograd has already taken apart.
    table = _decomp._core_aten_decompositions_post_autograd()
    table |= _decomp.get_decompositions(_packets(_ALSO))
    _decomp.remove_decompositions(table, [*_packets(_WHOLE), *LOWERINGS])
    return dict(table)
