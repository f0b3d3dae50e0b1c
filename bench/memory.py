"""The peak memory of the mlp_adam example, with that of the compilers that it starts."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

from contender import ContenderError, Places, environment
from measure import empty_caches
from results import Bound

COLD_MIB = 120
WARM_MIB = 30


def read_peaks(pid: int, peaks: dict[int, int]) -> None:
    """Notes the KiB of a process and of its descendants. The last reading counts, since a child
    shows its parent's memory until it has started."""
    with contextlib.suppress(OSError):  # It, or a thread of it, has ended.
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text()):
            peaks[pid] = int(peak[1])
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                read_peaks(int(child), peaks)


def peak_mib(places: Places) -> float:
    """The sum of each process's own peak. That is an upper bound: shared pages count in each."""
    example = places.build / "bin" / "mlp_adam"
    if not Path("/proc/thread-self/children").exists():
        raise ContenderError("this kernel does not list a process's children")
    peaks: dict[int, int] = {}
    with subprocess.Popen([example], env=environment(places), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            read_peaks(process.pid, peaks)
            time.sleep(0.001)
    if process.returncode != 0 or not peaks:
        raise ContenderError(f"{example} ended with status {process.returncode}")
    return sum(peaks.values()) / 1024


def memory_bounds(lasting: Places, rounds: int) -> list[Bound]:
    """Each is the most of any round."""
    peaks = []
    for _ in range(rounds):
        with empty_caches(lasting) as places:
            peaks.append((peak_mib(places), peak_mib(places)))
    cold, warm = map(max, zip(*peaks, strict=True))
    return [
        Bound("mlp_adam, cold: peak memory, with its compilers", cold, COLD_MIB, "MiB"),
        Bound("mlp_adam, warm: peak memory", warm, WARM_MIB, "MiB"),
    ]
