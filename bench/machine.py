"""The machine under the benchmark: what it is, what it can do, and how it is held back."""

import contextlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from contender import Places, run_tool

# What keeps each contender, and the libraries under it, to AVX2.
AVX2 = {
    "HOTFUSE_CPU_TARGET": "x86-64-v3",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}


@dataclass(frozen=True)
class Limits:
    bytes_per_second: float
    flops: float

    def __str__(self) -> str:
        return f"{self.bytes_per_second / 1e9:.1f} GB/s, {self.flops / 1e9:.0f} GFLOP/s"


def measure_limits(places: Places) -> Limits:
    return Limits(*map(float, run_tool([places.build / "bench" / "limits"], places).split()))


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"


def keep_cpus(count: int) -> None:
    """Every contender inherits them, and sizes its pool by them."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


@contextlib.contextmanager
def kept_busy() -> Iterator[None]:
    """Another process spins on each CPU, until its parent is gone."""
    spin = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: pass"
    spinners = [subprocess.Popen([sys.executable, "-c", spin]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
