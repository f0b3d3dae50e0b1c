"""The time from a graph to code for a GPU, in a fresh process. No GPU is needed."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from contender import HOTFUSE, ContenderError, Places, run_tool
from measure import noting_failure
from results import Result, Series
from workloads import Workload

SOONER = 5  # Than through the vendor's compiler.
NVIDIA, AMD = "sm_90", "gfx906"


def time_compile(workload: Workload, series: Series, places: Places, cubin: bool = False) -> None:
    """The series' form is the target."""
    if series.problem:
        return
    settings = {"HOTFUSE_GPU_COMPILER": "llvm" if series.system == HOTFUSE else "vendor"}
    if not cubin:
        settings["HOTFUSE_NVJITLINK"] = "off"
    with noting_failure(series):
        command = [places.program.with_name("gpu_compile"), workload.name, series.form]
        seconds, *made = run_tool(command, dataclasses.replace(places, settings=settings)).split()
        if cubin and not made:
            raise ContenderError("no CUBIN was made; `hotfuse doctor` says if nvJitLink is found")
        series.seconds.append(float(seconds))


def beside_vendors(workload: Workload, places: Places, rounds: int) -> Iterator[Result]:
    for code, target, vendor in (("PTX", NVIDIA, "nvrtc"), ("AMDGCN", AMD, "hiprtc")):
        pair = [Series(HOTFUSE, target), Series(vendor, target)]
        for number, series in itertools.product(range(rounds), pair):
            if series.is_due(number):
                time_compile(workload, series, places)
        yield Result(workload, f"to {code}", pair, SOONER)


def to_cubin(workload: Workload, peers: Sequence[Series], places: Places, rounds: int) -> Result:
    """It must be sooner than the peers' cold start on the CPU."""
    ours = Series(HOTFUSE, NVIDIA)
    for _ in range(rounds):
        time_compile(workload, ours, places, cubin=True)
    return Result(workload, "to CUBIN", [ours, *peers], 1)
