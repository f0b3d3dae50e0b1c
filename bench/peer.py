"""`peer.py NAME` serves the table in peer_NAME.py, in the protocol that contender.py describes.

Such a module has VERSION, `convert` from a list of NumPy arrays to a list of its own, and FORMS,
which maps a workload's name, or the part before its last slash, to its forms by name. A form takes
the inputs and returns a Case. `convert` puts the arrays on the device that HOTFUSE_DEVICE names, or
fails. Its TOOLS, if it has any, are the forms of portable.py's programs.
"""

import gc
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from portable import POINTS

# Does the work once, waits for it, and returns the outputs. Nothing is traced until the first call.
Case = Callable[[], Sequence[Any]]
Form = Callable[..., Case]

LONG_CALL_SECONDS = 1  # Such a call warms itself up.

DEVICE_KIND, _, DEVICE_INDEX = os.environ.get("HOTFUSE_DEVICE", "cpu").partition(":")


def load_arrays(folder: Path) -> list[Any]:
    return [np.load(folder / f"{index}.npy") for index in range(len(list(folder.glob("*.npy"))))]


def time_calls(case: Case, budget: float) -> float:
    times: list[float] = []
    clock = time.perf_counter
    deadline = clock() + budget
    while not times or clock() < deadline:
        start = clock()
        case()
        times.append(clock() - start)
    return statistics.median(times)


def forms_of(peer: Any, workload: str) -> dict[str, Form]:
    if point := POINTS.get(workload):
        tools = getattr(peer, "TOOLS", {})
        return {
            name: partial(point.bind, each) for name, each in tools.items() if point.suits(each)
        }
    return dict(peer.FORMS.get(workload) or peer.FORMS.get(workload.rpartition("/")[0], {}))


def answer(peer: Any, cases: dict[str, Case], request: list[str]) -> Sequence[object]:
    match request:
        case ["version"]:
            return [peer.VERSION]
        case ["forms", workload]:
            return list(forms_of(peer, workload))
        case ["load", workload, form, calls]:
            case = forms_of(peer, workload)[form](*peer.convert(load_arrays(Path("inputs"))))
            cases[form] = case
            start = time.perf_counter()
            outputs = case()
            seconds = time.perf_counter() - start
            for _ in range(1, int(calls)):
                outputs = case()
            for index, output in enumerate(outputs):
                on_host = output.detach().cpu() if hasattr(output, "cpu") else output
                np.save(f"outputs/{index}.npy", np.asarray(on_host))
            return [seconds]
        case ["time", form, budget]:
            # A first stretch, not counted, wakes the threads and fills the caches.
            first = time_calls(cases[form], float(budget))
            return [first if first > LONG_CALL_SECONDS else time_calls(cases[form], float(budget))]
        case ["clear"]:
            cases.clear()
            gc.collect()
            return []
    raise ValueError(f"there is no request {request}")


def main() -> None:
    # What a peer prints must not pass for a reply.
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    peer = importlib.import_module(f"peer_{sys.argv[1]}")
    cases: dict[str, Case] = {}
    for line in sys.stdin:
        try:
            reply = ["ok", *answer(peer, cases, line.split())]
        except Exception as error:
            reply = ["error", f"{type(error).__name__}:", *str(error).split()[:60]]
        print(*reply, file=replies, flush=True)


if __name__ == "__main__":
    main()
