"""What the backend did with the graphs that it was given."""

import contextlib
import dataclasses
from unittest import mock

import torch

import hotfuse as hf
from hotfuse.torch import _backend
from hotfuse.torch._origins import operation_name
from hotfuse.torch._partition import Region

# Beside other tests, OpenMP's threads would mostly spin.
torch.set_num_threads(1)


@dataclasses.dataclass
class Watch:
    graphs: int = 0
    regions: int = 0
    lowered: set = dataclasses.field(default_factory=set)
    in_torch: dict = dataclasses.field(default_factory=dict)  # From a name to the reason.
    counts: dict = dataclasses.field(default_factory=dict)  # How much `stats()` rose.


@contextlib.contextmanager
def watching():
    watch, partition, before = Watch(), _backend.partition, hf.stats()

    def record(graph):
        parts = partition(graph)
        regions = [step for step in parts.steps if isinstance(step, Region)]
        watch.graphs += 1
        watch.regions += len(regions)
        watch.lowered |= {node.target for region in regions for node in region.nodes}
        watch.in_torch |= {operation_name(node): why for node, why in parts.refusals.items()}
        return parts

    with mock.patch.object(_backend, "partition", record):
        yield watch
    watch.counts = {name: count - before[name] for name, count in hf.stats().items()}
