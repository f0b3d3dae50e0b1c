"""A contender is a child process that times workloads when asked, and otherwise sleeps.

A request is a line of words. The reply is a line too: `ok` and some words, or `error` and why.
Arrays pass as inputs/N.npy and outputs/N.npy, under the child's working directory.

    version                   Gives its version.
    forms WORKLOAD            Gives the names of its ways to write the workload, if it has any.
    load WORKLOAD FORM CALLS  Reads the inputs, makes so many calls and writes the outputs.
                              Gives the seconds that the first call took.
    time FORM SECONDS         Calls a loaded form for so long. Gives the median call's seconds.
    clear                     Drops the loaded forms.

Hotfuse also writes the inputs, on `inputs WORKLOAD`. It adds the first call's compiles and
interpreted launches to the reply to `load`, and its launches in a call to that to `time`. main.cpp
and peer.py are the children's side.
"""

import contextlib
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

HOTFUSE = "hotfuse"
FROM_PYTHON = "python"  # Hotfuse again, by peer_python.py.
PEERS = ("jax", "torch", "numba", "numpy")

REPLY_SECONDS = 900  # A cold torch.compile takes minutes on a small machine.

# With these, glibc keeps a large freed block, so the next output needs no fresh pages.
TUNED_MALLOC = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_TOP_PAD_": "268435456",
    "MALLOC_ARENA_MAX": "1",
}

# By how their names begin. These would slow a peer, or make a cold start warm.
NOT_INHERITED = ("OPENBLAS_", "MALLOC_", "HOTFUSE_BUNDLE", "HOTFUSE_REMOTE_CACHE", "HOTFUSE_CACHE_")


class ContenderError(Exception):
    """A contender refused a request, or died."""


@dataclass(frozen=True)
class Places:
    build: Path
    scratch: Path  # Holds inputs/ and outputs/.
    caches: Path  # Of compiled code.
    settings: Mapping[str, str] = field(default_factory=dict)  # Further environment variables.
    instruction_set: Mapping[str, str] = field(default_factory=dict)  # More, for every start.

    @property
    def program(self) -> Path:
        """Hotfuse's side."""
        return self.build / "bench" / "workloads"

    @property
    def command(self) -> Path:
        return self.build / "bin" / "hotfuse"


def environment(places: Places, tuned_malloc: bool = False) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(NOT_INHERITED)}
    caches = places.caches
    return {
        **inherited,
        **(TUNED_MALLOC if tuned_malloc else {}),
        # Two of OpenMP's threads that wake on one core spin against each other for milliseconds.
        "OMP_PROC_BIND": "true",
        "PYTHONPATH": str(places.build / "python"),
        "HOTFUSE_COMPILE": "background",
        "HOTFUSE_CACHE_DIR": str(caches / "hotfuse"),
        "JAX_COMPILATION_CACHE_DIR": str(caches / "jax"),
        # By default JAX does not store small programs.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # Else JAX takes most of a GPU's memory.
        "NUMBA_CACHE_DIR": str(caches / "numba"),
        "TORCHINDUCTOR_CACHE_DIR": str(caches / "torch"),
        # With no bytecode, what a peer imports during its first call would be parsed on its time.
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(places.build / "bench" / "caches" / "python"),
        **places.instruction_set,
        **places.settings,
    }


def run_tool(command: Sequence[object], places: Places, text: str = "") -> str:
    """Gives `text` to a program of Hotfuse's, and returns what it prints."""
    try:
        done = subprocess.run(
            list(map(str, command)),
            cwd=places.scratch,
            env=environment(places),
            input=text,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except OSError as error:
        raise ContenderError(str(error)) from None
    if done.returncode != 0:
        raise ContenderError(" ".join(done.stderr.split()) or f"status {done.returncode}")
    return done.stdout


class Contender:
    def __init__(self, module: str, places: Places, tuned_malloc: bool = False) -> None:
        self.system = HOTFUSE if module == FROM_PYTHON else module
        self._module = module
        self.tuned_malloc = tuned_malloc
        self._places = places
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = self._start()

    def _start(self) -> subprocess.Popen[str]:
        if self._module == HOTFUSE:
            command = [str(self._places.program), "--serve"]
        else:
            command = [sys.executable, str(Path(__file__).resolve().with_name("peer.py"))]
            command.append(self._module)
        return subprocess.Popen(
            command,
            cwd=self._places.scratch,
            env=environment(self._places, self.tuned_malloc),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            errors="replace",
        )

    def ask(self, *words: object) -> list[str]:
        """Returns the reply's words, once the child has gone back to sleep."""
        if self._process.poll() is not None:
            self._stop()
            self._process = self._start()  # A crash in one workload need not cost the others.
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        with contextlib.suppress(BrokenPipeError):
            print(*words, file=requests, flush=True)
        if not select.select([replies], [], [], REPLY_SECONDS)[0]:
            self._stop()
            raise ContenderError(f"no reply in {REPLY_SECONDS} s")
        status, _, rest = replies.readline().strip().partition(" ")
        if not status:
            raise ContenderError(f"it ended with status {self._process.wait()}: {self._said()}")
        if status != "ok":
            raise ContenderError(rest)
        self._await_sleep()
        return rest.split()

    def close(self) -> None:
        self._stop()
        self._log.close()

    def _stop(self) -> None:
        try:
            self._process.communicate(timeout=10)
        except (subprocess.TimeoutExpired, ValueError):
            self._process.kill()
            self._process.wait()

    def _said(self) -> str:
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "no message"

    def _await_sleep(self) -> None:
        """A thread pool spins for a while after its work, which would slow the next contender."""
        deadline = time.monotonic() + 0.5
        while self._is_running() and time.monotonic() < deadline:
            time.sleep(0.002)

    def _is_running(self) -> bool:
        try:
            threads = Path(f"/proc/{self._process.pid}/task").glob("*/stat")
            return any(stat.read_text().rpartition(") ")[2].startswith("R") for stat in threads)
        except OSError:  # A thread ended meanwhile.
            return True
