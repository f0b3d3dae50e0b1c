"""Judges GPU code with no GPU: Hotfuse's through LLVM and through NVRTC, beside plain CUDA.

Each runs once on the stand-in driver, which counts PTX instructions and bytes of global memory.
Registers are those that ptxas gives it. The exit status is 1 if the three disagree.
"""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import by_hand
import numpy as np

TARGET = "sm_90"
WAYS = ("by hand", "llvm", "vendor")
GAP = 1.2

# What one multiprocessor of the target has.
REGISTERS, SHARED_BYTES, WARPS = 65536, 228 << 10, 64
SHARED_BYTES_RESERVED = 1 << 10  # For each block.

Shapes = Sequence[tuple[int, ...]]


@dataclass(frozen=True)
class Job:
    shapes: Shapes
    ours: Callable[..., Sequence[Any]]  # Takes `hotfuse` first. Its first result is compared.
    theirs: Callable[..., Any]
    kernels: Sequence[str]


def updated(hf: Any, params: Any, grads: Any, means: Any, squares: Any) -> Any:
    state = hf.optim.State(params, [means, squares], hf.zeros((), dtype=hf.int64))
    state = hf.optim.adam(1e-3).update(state, grads)
    return hf.tree_leaves([state.moments, state.params])


def mlp_adam(hf: Any, x: Any, y: Any, *state: Any) -> Any:
    def loss(params: Any) -> Any:
        h = x
        for weight, bias in zip(params[:-2:2], params[1:-2:2], strict=True):
            h = hf.nn.relu(h @ weight + bias)
        return hf.nn.mean_squared_error(h @ params[-2] + params[-1], y)

    third = len(state) // 3
    params, means, squares = (list(state[i * third :][:third]) for i in range(3))
    return updated(hf, params, hf.grad(loss)(params), means, squares)


def rows_job(name: str, shapes: Shapes, function: Callable[..., Any]) -> Job:
    return Job(shapes, lambda *given: [function(*given)], partial(by_hand.by_rows, name), [name])


ROWS, ROW = (256, 1024), (1024,)
LAYERS = [s for i, o in itertools.pairwise([2, *[10] * 7, 1]) for s in ((i, o), (o,))]
JOBS = {
    "adam": Job([(1 << 18,)] * 4, updated, by_hand.adam, ["adam"]),
    "chain": rows_job(
        "chain", [ROWS, ROW, ROW, ROWS], lambda hf, x, a, b, r: hf.nn.gelu(x * a + b) + r
    ),
    "softmax": rows_job("softmax", [ROWS], lambda hf, x: hf.nn.softmax(x)),
    "layer_norm": rows_job("layer_norm", [ROWS, ROW, ROW], lambda hf, *a: hf.nn.layer_norm(*a)),
    "mlp_adam": Job(
        [(500, 2), (500, 1), *LAYERS * 3],
        mlp_adam,
        by_hand.mlp_adam,
        ["mlp_gradients", "mlp_update"],
    ),
}


def run_once(name: str, way: str, folder: Path) -> None:
    """Leaves its answer in `folder`, and for Hotfuse its program."""
    job, random = JOBS[name], np.random.default_rng(0)
    inputs = [random.random(shape, np.float32) / 4 for shape in job.shapes]
    if way == "by hand":
        answer = job.theirs(by_hand.Device((folder.parent / "by_hand.ptx").read_text()), *inputs)
    else:
        import hotfuse as hf

        function = partial(job.ours, hf)
        answer = hf.jit(function)(*map(hf.asarray, inputs))[0]
        (folder / "program.fuse").write_text(hf.to_fuse(function, *inputs))
    np.save(folder / "answer.npy", np.asarray(answer))


def resident_warps(registers: int, shared_bytes: float) -> int:
    block = by_hand.THREADS // 32
    by_registers = REGISTERS // (-(-registers // 8) * 8 * by_hand.THREADS)
    by_memory = int(SHARED_BYTES // (shared_bytes + SHARED_BYTES_RESERVED))
    return block * min(by_registers, by_memory, WARPS // block)


def usage_by_hand(job: Job, folder: Path) -> list[tuple[int, float]]:
    """The registers and shared bytes of each kernel."""
    command = ["ptxas", "-v", f"-arch={TARGET}", "by_hand.ptx", "-o", "by_hand.cubin"]
    said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    found = re.findall(r"(?s)function '(\w+)'.*?Used (\d+) registers([^\n]*)", said)
    return [
        (int(registers), sum(map(int, re.findall(r"(\d+) bytes smem", rest))))
        for name, registers, rest in found
        if name in job.kernels
    ]


def usage_of_ours(folder: Path, build: Path, settings: dict[str, str]) -> list[tuple[int, float]]:
    command = [str(build / "bin/hotfuse"), "explain", "program.fuse", "--show=resources"]
    said = subprocess.check_output(
        [*command, "--target", TARGET], cwd=folder, env=settings, text=True
    )
    found = re.findall(r"(?m)^ +\d+ +\d+ +(\d+) +\S+ \w*B +(\S+) (\w*B) ", said)
    return [
        (int(count), float(size) * (1024 if unit == "KiB" else 1)) for count, size, unit in found
    ]


def measure(name: str, way: str, scratch: Path, build: Path) -> tuple[Any, list[float]]:
    """The answer; and instructions, bytes, registers and resident warps."""
    folder = scratch / f"{name} {way}"
    folder.mkdir()
    settings = os.environ | {
        "PYTHONPATH": str(build / "python"),
        "HOTFUSE_CACHE_DIR": str(scratch / "cache"),
        "HOTFUSE_GPU_COMPILER": "vendor" if way == "vendor" else "llvm",
    }
    on_stand_in = settings | {
        "HOTFUSE_DEVICE": "cuda:0",
        "LD_LIBRARY_PATH": str(build / "tests/standins"),
        "STANDIN_ARCH": TARGET,
        "STANDIN_STATS": str(folder / "stats.json"),
    }
    subprocess.run(
        [sys.executable, __file__, "--one", name, way, folder], env=on_stand_in, check=True
    )
    stats = json.loads((folder / "stats.json").read_text())
    usage = (
        usage_by_hand(JOBS[name], scratch)
        if way == "by hand"
        else usage_of_ours(folder, build, settings)
    )
    return np.load(folder / "answer.npy"), [
        stats["instructions"],
        stats["bytes_read"] + stats["bytes_written"],
        max(registers for registers, _ in usage),
        min(itertools.starmap(resident_warps, usage)),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(__file__).resolve().parent.parent / "build"
    parser.add_argument("--build", type=Path, default=build, help="with the tests built (build)")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        run_once(arguments.one[0], arguments.one[1], Path(arguments.one[2]))
        return 0
    status = 0
    print(f"{TARGET:<22}{'instructions':>22}{'bytes':>22}{'registers':>11}{'occupancy':>11}")
    with tempfile.TemporaryDirectory(prefix="hotfuse-bench-") as scratch:
        Path(scratch, "by_hand.ptx").write_text(by_hand.to_ptx(TARGET))
        for name in JOBS:
            rows = [measure(name, way, Path(scratch), arguments.build.resolve()) for way in WAYS]
            expected, base = rows[0]
            for way, (answer, (*counts, registers, warps)) in zip(WAYS, rows, strict=True):
                cells = "".join(
                    f"{f'{n:,} ({n / b:.2f}x)':>22}" for n, b in zip(counts, base, strict=False)
                )
                worst = max(counts[0] / base[0], counts[1] / base[1], base[3] / warps)
                agrees = np.allclose(answer, expected, rtol=1e-4, atol=1e-6)
                status |= not agrees
                verdict = "  WRONG ANSWER" if not agrees else "  MISSED" if worst > GAP else ""
                print(f"{name:<12}{way:<10}{cells}{registers:>11}{warps / WARPS:>11.0%}{verdict}")
    return status


if __name__ == "__main__":
    sys.exit(main())
