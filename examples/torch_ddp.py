"""Data-parallel training of a PyTorch model, with Hotfuse's backend and optimizer.

GLOO_SOCKET_IFNAME=lo torchrun --nproc-per-node 2 --master-addr 127.0.0.1 torch_ddp.py

Set HOTFUSE_REMOTE_CACHE or HOTFUSE_BUNDLE, and the ranks share their kernels.
"""

import argparse
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

import hotfuse
import hotfuse.torch

BATCH = 512  # Of all ranks together.


def make_model() -> Any:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 1)
    )


def make_batch(step: int) -> tuple[Any, Any]:
    x = torch.randn(BATCH, 2, generator=torch.Generator().manual_seed(step))
    return x, torch.sin(x[:, :1] * x[:, 1:])


def main() -> None:
    parser = argparse.ArgumentParser(description="Fits sin(x0 * x1). Run it under torchrun.")
    parser.add_argument("--steps", type=int, default=500, help="how many batches (500)")
    parser.add_argument("--save", type=Path, help="a folder for each rank's weights")
    arguments = parser.parse_args()
    if not distributed.is_torchelastic_launched():
        parser.error("run it under torchrun")

    distributed.init_process_group("gloo")
    rank, ranks = distributed.get_rank(), distributed.get_world_size()
    model = make_model()
    parallel = nn.parallel.DistributedDataParallel(torch.compile(model, backend="hotfuse"))
    optimizer = hotfuse.torch.Adam(model.parameters(), lr=1e-2)

    for step in range(arguments.steps):
        x, y = (whole[rank::ranks].contiguous() for whole in make_batch(step))
        optimizer.zero_grad()
        # DistributedDataParallel averages the ranks' gradients, whose shares may differ in size.
        loss = nn.functional.mse_loss(parallel(x), y, reduction="sum") * ranks / BATCH
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 100 == 99:
            print(f"step {step + 1}: loss {loss.item():.4f}")

    hotfuse.wait_for_compiles()
    counts = hotfuse.stats()
    # One write, so that the ranks' lines do not mix.
    line = f"rank {rank}: {counts['compiles']} compiles, {counts['cache_hits']} cache hits\n"
    print(line, end="", flush=True)
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
        torch.save(model.state_dict(), arguments.save / f"rank{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    main()
