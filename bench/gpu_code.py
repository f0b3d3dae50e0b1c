"""Judges GPU code with no GPU: Hotfuse's through LLVM and through NVRTC, beside plain CUDA.

Each runs once on the stand-in driver, which counts the PTX instructions that warps issue, and the
bytes of global memory that they ask for. Bytes moved count a sector once for each block, as a
first-level cache would. Registers are those of the CUBIN. The exit status is 1 if answers differ.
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
    said = (folder / "by_hand.log").read_text()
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


@dataclass(frozen=True)
class Figures:
    answer: Any
    instructions: int
    bytes_asked: int
    bytes_moved: int
    registers: int
    warps: int  # Resident on one multiprocessor.

    def beside(self, base: "Figures") -> str:
        """A row of the table, and what it misses."""
        ratios = {
            "instructions": self.instructions / base.instructions,
            "bytes": self.bytes_moved / base.bytes_moved,
            "occupancy": base.warps / self.warps,
        }
        counts = [
            (self.instructions, base.instructions),
            (self.bytes_asked, base.bytes_asked),
            (self.bytes_moved, base.bytes_moved),
        ]
        cells = "".join(f"{f'{n:,} ({n / b:.2f}x)':>20}" for n, b in counts)
        missed = ", ".join(name for name, ratio in ratios.items() if ratio > GAP)
        verdict = "  WRONG ANSWER" if not self.agrees(base) else missed and f"  MISSED: {missed}"
        return f"{cells}{self.registers:>11}{self.warps / WARPS:>11.0%}{verdict}"

    def agrees(self, base: "Figures") -> bool:
        return np.allclose(self.answer, base.answer, rtol=1e-4, atol=1e-6)


def measure(name: str, way: str, scratch: Path, build: Path) -> Figures:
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
    return Figures(
        np.load(folder / "answer.npy"),
        stats["instructions"],
        stats["bytes_read"] + stats["bytes_written"],
        stats["bytes_moved"],
        max(registers for registers, _ in usage),
        min(itertools.starmap(resident_warps, usage)),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    build = Path(__file__).resolve().parent.parent / "build"
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)} (all)")
    parser.add_argument("--build", type=Path, default=build, help="as ./dev bench leaves it")
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.one:
        run_once(arguments.one[0], arguments.one[1], Path(arguments.one[2]))
        return 0
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {min(unknown)}")
    status = 0
    heads = "".join(f"{head:>20}" for head in ("instructions", "bytes asked for", "bytes moved"))
    print(f"{TARGET:<20}{heads}{'registers':>11}{'occupancy':>11}")
    with tempfile.TemporaryDirectory(prefix="hotfuse-bench-") as scratch:
        for suffix, text in zip(("ptx", "log"), by_hand.compile_for(TARGET), strict=True):
            Path(scratch, f"by_hand.{suffix}").write_text(text)
        for name in arguments.jobs or JOBS:
            rows = [measure(name, way, Path(scratch), arguments.build.resolve()) for way in WAYS]
            for way, figures in zip(WAYS, rows, strict=True):
                status |= not figures.agrees(rows[0])
                print(f"{name:<12}{way:<8}{figures.beside(rows[0])}")
    return status


if __name__ == "__main__":
    sys.exit(main())
