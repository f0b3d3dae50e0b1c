"""examples/torch_ddp.py under torchrun, over gloo on loopback."""

import contextlib
import copy
import re
import runpy
import socket
import subprocess
import sys
import time

import pytest
import torch
from helpers import BUILD, IS_FULL, ROOT, counting, run

EXAMPLE = ROOT / "examples" / "torch_ddp.py"
STEPS = 30


@contextlib.contextmanager
def free_port():
    """Bound and not listening, it keeps the port from others, and a server can still use it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@pytest.fixture
def redis(tmp_path):
    with free_port() as port:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
            try:
                with socket.socket() as client:
                    while client.connect_ex(("127.0.0.1", port)):
                        assert server.poll() is None
                        time.sleep(0.01)
                yield f"redis://127.0.0.1:{port}?timeout=60s&wait=60s"
            finally:
                server.kill()


def launch(folder, *before, **settings):
    """With empty caches of its own. Returns each rank's compiles, cache hits and weights."""
    with free_port() as port:
        output = run(
            *before,
            *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
            *("--master-addr=127.0.0.1", f"--master-port={port}"),
            *(EXAMPLE, "--steps", STEPS, "--save", folder),
            GLOO_SOCKET_IFNAME="lo",
            HOTFUSE_CACHE_DIR=folder / "cache",
            TORCHINDUCTOR_CACHE_DIR=folder / "torch",
            **settings,
        )
    counts = re.findall(r"(\d+) compiles, (\d+) cache hits", output)
    compiles, hits = ([int(count) for count in each] for each in zip(*counts, strict=True))
    return compiles, hits, [torch.load(folder / f"rank{rank}.pt") for rank in range(2)]


def train_alone():
    """In eager PyTorch and float64, on the joined batch."""
    example = runpy.run_path(str(EXAMPLE))
    model = example["make_model"]().double()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for step in range(STEPS):
        x, y = example["make_batch"](step)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(x.double()), y.double()).backward()
        optimizer.step()
    return model.float().state_dict()


def test_two_ranks_train_as_one_process_and_a_second_launch_compiles_nothing(tmp_path, redis):
    bundle = tmp_path / "app.hfb"
    record = [BUILD / "bin" / "hotfuse", "precompile", "-o", bundle, "--"] if IS_FULL else []
    shared = {"HOTFUSE_REMOTE_CACHE": redis, "HOTFUSE_COMPILE": "wait"}
    compiles, _, weights = launch(tmp_path / "first", *record, **shared)
    assert sum(compiles) > 0
    torch.testing.assert_close(weights[0], weights[1], rtol=0, atol=0)
    torch.testing.assert_close(weights[0], train_alone(), rtol=0, atol=2e-5)

    sources = {"redis": shared}
    if IS_FULL:
        sources["bundle"] = {"HOTFUSE_BUNDLE": bundle, "HOTFUSE_COMPILE": "forbid"}
    for name, settings in sources.items():
        compiles, hits, again = launch(tmp_path / name, **settings)
        assert compiles == [0, 0] and min(hits) >= 3  # Forward, backward and the update.
        torch.testing.assert_close(again, weights, rtol=0, atol=0)


def test_a_graph_that_is_cut_at_each_bucket_of_gradients(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        layers = (torch.nn.Linear(512, 512, dtype=torch.float64) for _ in range(3))
        model, x = torch.nn.Sequential(*layers), torch.randn(4, 512, dtype=torch.float64)
        eager, compiled = copy.deepcopy(model), torch.compile(model, backend="hotfuse")
        parallel = torch.nn.parallel.DistributedDataParallel(compiled, bucket_cap_mb=1)
        with counting() as rise:
            parallel(x).sum().backward()
    finally:
        torch.distributed.destroy_process_group()
    assert rise["traces"] > 2
    eager(x).sum().backward()
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (model, eager)))
