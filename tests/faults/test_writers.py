"""Each writer of a user's file, killed at any point or short of room, leaves the old file or the
whole new one.

Files change only in system calls, so a writer is stepped through those and killed at one.
"""

import ctypes
import io
import json
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import traceback
from pathlib import Path

import numpy as np
import pytest
from helpers import BUILD, IS_FULL, ROOT, run

import hotfuse as hf

COMMAND = BUILD / "bin/hotfuse"
PROGRAM = """fuse 1
input x: float32[3000] = arange(3000, dtype=float32)
output doubled = x * 2
output top = max(x)
"""
X = np.arange(3000, dtype=np.float32)
OLD = b"the old file"
KILLS = 1000 if IS_FULL else 25
PTRACE_TRACEME, PTRACE_SYSCALL = 0, 24
ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes = [ctypes.c_long] * 4


def start(write, folder, is_traced=False, most_bytes=None):
    """Forks a child that calls `write(folder)`. What it says goes to the file `said` beside it."""
    said = os.open(folder.parent / "said", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    if child := os.fork():
        os.close(said)
        return child
    try:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(said, 2)
        if most_bytes is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, most_bytes))
        if is_traced:
            assert ptrace(PTRACE_TRACEME, 0, 0, 0) == 0
            os.kill(os.getpid(), signal.SIGSTOP)
        write(folder)
        os._exit(0)
    except BaseException:
        os.write(2, traceback.format_exc(limit=0).encode())
    finally:
        os._exit(1)


def finish(child, folder):
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return status, (folder.parent / "said").read_text()


def stops(write, folder):
    """Yields a writer's id each time that it enters or leaves a system call. Closing kills it."""
    child = start(write, folder, is_traced=True)
    while os.WIFSTOPPED(status := os.waitpid(child, 0)[1]):
        try:
            yield child
        except GeneratorExit:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            raise
        ptrace(PTRACE_SYSCALL, child, 0, 0)
    assert status == 0, (folder.parent / "said").read_text()


def has_open(child, folder):
    return any(
        link.readlink().is_relative_to(folder) for link in Path(f"/proc/{child}/fd").iterdir()
    )


def kill_points(write, folder):
    """Random stops, from just before the writer first opens `folder` to just after it last does."""
    busy = [i for i, child in enumerate(stops(write, folder)) if has_open(child, folder)]
    points = range(busy[0] - 2, busy[-1] + 3)
    return [points[0], points[-1], *random.Random(1).choices(points, k=KILLS - 2)]


def kill_at(point, write, folder):
    writer = stops(write, folder)
    for _ in zip(range(point + 1), writer, strict=False):
        pass
    writer.close()


def command(*arguments, **variables):
    """A writer that is the command, in whose words {} stands for the folder."""

    def write(folder):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        changes = {name: value.format(folder) for name, value in variables.items()}
        # The leak checker cannot work in a process that is traced.
        changes["ASAN_OPTIONS"] = os.environ.get("ASAN_OPTIONS", "") + ":detect_leaks=0"
        words = [str(word).replace("{}", str(folder)) for word in arguments]
        os.execve(COMMAND, ["hotfuse", *words], {**os.environ, "HOTFUSE_THREADS": "1", **changes})

    return write


def holds(expected):
    return lambda path: np.array_equal(np.load(path), expected)


def has_field(name):
    return lambda path: name in json.loads(path.read_text())


def runs_from_bundle(path):
    printed = run(
        COMMAND, "run", "p.fuse", HOTFUSE_BUNDLE=path, **NO_COMPILER, HOTFUSE_CACHE_SIZE=0
    )
    return "top = 2999" in printed


NO_COMPILER = {"HOTFUSE_COMPILE": "forbid"}
PROFILE = ROOT / "tests/profile_command/version_1.json"

# Each writer, and for each of its files a test that it is right.
WRITERS = {
    "run": (
        command("run", "p.fuse", "--output", "{}", HOTFUSE_COMPILE="off"),
        {"doubled.npy": holds(2 * X), "top.npy": holds(2999)},
    ),
    "precompile": (
        command("precompile", "-o", "{}/app.hfb", "p.hfb"),
        {"app.hfb": runs_from_bundle},
    ),
    "profile": (
        command("profile", "--json={}/p.json", "--html={}/p.html", "--trace={}/t.json", PROFILE),
        {
            "p.json": has_field("summary"),
            "p.html": lambda path: path.read_text().rstrip().endswith("</html>"),
            "t.json": has_field("traceEvents"),
        },
    ),
    "trace": (
        command("run", "p.fuse", HOTFUSE_COMPILE="off", HOTFUSE_TRACE="{}/trace.json"),
        {"trace.json": has_field("traceEvents")},
    ),
    "save": (
        lambda folder: hf.save(folder / "state.npz", {"x": X, "y": -X}),
        {"state.npz": lambda path: np.array_equal(hf.load(path)["y"], -X)},
    ),
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    (folder / "p.fuse").write_text(PROGRAM)
    run(
        COMMAND,
        "precompile",
        "-o",
        "p.hfb",
        "p.fuse",
        cwd=folder,
        HOTFUSE_CACHE_DIR=folder / "cache",
    )
    return folder


@pytest.fixture
def folder(sources, tmp_path, monkeypatch):
    monkeypatch.chdir(sources)
    monkeypatch.setenv("HOTFUSE_CACHE_DIR", str(sources / "cache"))
    (tmp_path / "out").mkdir(0o700)
    return tmp_path.resolve() / "out"


def put_old(folder, names):
    for name in names:
        (folder / name).write_bytes(OLD)
        os.utime(folder / name, (0, 0))  # Or a trace would be taken for one of the same job.


@pytest.mark.parametrize("writer", WRITERS)
def test_a_killed_writer_leaves_old_or_whole_files_and_nothing_piles_up(writer, folder):
    write, files = WRITERS[writer]
    put_old(folder, files)
    contents = {OLD}
    survivors = set()
    for point in kill_points(write, folder):
        put_old(folder, files)
        kill_at(point, write, folder)
        for name, is_right in files.items():
            content = (folder / name).read_bytes()
            assert content in contents or is_right(folder / name), (point, name)
            contents.add(content)
            survivors.add(content == OLD)
        assert len(os.listdir(folder)) <= 2 * len(files), point
    assert survivors == {True, False}, "the kills must fall on both sides of the change"

    put_old(folder, files)
    assert finish(start(write, folder), folder)[0] == 0
    assert sorted(os.listdir(folder)) == sorted(files)
    assert all(is_right(folder / name) for name, is_right in files.items())


@pytest.mark.parametrize("writer", ["run", "save"])
def test_a_writer_killed_as_it_makes_a_new_file_leaves_that_whole_or_nothing(writer, folder):
    write, files = WRITERS[writer]
    for point in kill_points(write, folder)[:100]:
        for path in folder.iterdir():
            path.unlink()
        kill_at(point, write, folder)
        for path in folder.iterdir():
            assert path.name in files and files[path.name](path), point


def test_a_killed_import_leaves_only_sound_entries_and_the_next_one_finishes(folder):
    write = command("cache", "import", "p.hfb", HOTFUSE_CACHE_DIR="{}")
    points = kill_points(write, folder)
    whole = {path.name: path.read_bytes() for path in folder.glob("*.hfk")}
    counts = set()
    for point in points:
        shutil.rmtree(folder)
        folder.mkdir(0o700)
        kill_at(point, write, folder)
        left = {path.name: path.read_bytes() for path in folder.glob("[!.]*")}
        assert left.items() <= whole.items(), point
        counts.add(len(left))
    assert len(counts) > 1
    assert finish(start(write, folder), folder)[0] == 0
    assert "top = 2999" in run(COMMAND, "run", "p.fuse", HOTFUSE_CACHE_DIR=folder, **NO_COMPILER)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_writer_that_runs_out_of_room_says_so_and_keeps_the_old_file(writer, folder):
    write, files = WRITERS[writer]
    assert finish(start(write, folder), folder)[0] == 0
    largest = max(folder.iterdir(), key=lambda path: path.stat().st_size)
    size = largest.stat().st_size
    put_old(folder, files)
    status, said = finish(start(write, folder, most_bytes=size * 3 // 4), folder)
    # A trace is only a by-product of its run.
    assert status == (0 if writer == "trace" else 1), said
    assert "File too large" in said and str(largest) in said
    assert largest.read_bytes() == OLD
    assert sorted(os.listdir(folder)) == sorted(files)


def test_writers_of_one_file_at_once_all_succeed_and_a_reader_sees_only_whole_ones(folder):
    def write(folder):
        for _ in range(20):
            hf.save_npy(folder / "x.npy", np.full(3000, os.getpid()))
            assert len(np.unique(np.load(folder / "x.npy"))) == 1

    children = [start(write, folder) for _ in range(8)]
    assert [finish(child, folder) for child in children] == [(0, "")] * 8
    assert os.listdir(folder) == ["x.npy"]


@pytest.mark.parametrize("save", [hf.save, hf.save_npy])
def test_a_link_is_followed_even_to_a_new_file_and_permissions_are_kept(save, folder):
    link, target = folder / "latest", folder / "runs/first"
    target.parent.mkdir()
    link.symlink_to("runs/first")
    save(link, X)
    target.chmod(0o640)
    save(link, -X)
    assert link.is_symlink() and target.stat().st_mode & 0o777 == 0o640
    np.testing.assert_array_equal((hf.load if save is hf.save else np.load)(target), -X)


@pytest.mark.parametrize("save", [hf.save, hf.save_npy])
def test_a_replaced_file_keeps_its_owner_and_group(save, folder):
    # Only root can give a file away. Others can give it to their last group.
    owner = (
        (1234, 1235) if os.geteuid() == 0 else (os.geteuid(), [os.getegid(), *os.getgroups()][-1])
    )
    save(folder / "x", X)
    os.chown(folder / "x", *owner)
    save(folder / "x", -X)
    assert ((folder / "x").stat().st_uid, (folder / "x").stat().st_gid) == owner


@pytest.mark.parametrize("save", [hf.save, hf.save_npy])
def test_swapped_arguments_and_a_missing_folder_get_pythons_own_errors(save, folder):
    with pytest.raises(TypeError, match="PathLike"):
        save(hf.asarray(X), "x")
    with pytest.raises(FileNotFoundError):
        save(folder / "no/x", X)


@pytest.mark.parametrize("mode", ["ab", "wb"])
def test_a_log_that_is_named_by_its_descriptor_is_added_to(mode, folder):
    with open(folder / "log", mode, buffering=0) as log:
        log.write(OLD)
        for x in (X, -X):
            hf.save_npy(f"/dev/fd/{log.fileno()}", x)
        log.write(b"end")
    with open(folder / "log", "rb") as log:
        assert log.read(len(OLD)) == OLD
        for x in (X, -X):
            np.testing.assert_array_equal(np.load(log), x)
        assert log.read() == b"end"


def test_a_socket_that_is_named_by_its_descriptor_is_written_to():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        hf.save_npy(f"/dev/fd/{ours.fileno()}", np.arange(5))
        np.testing.assert_array_equal(np.load(io.BytesIO(theirs.recv(4096))), np.arange(5))


def test_a_pipe_that_does_not_block_gets_more_than_it_can_hold():
    x = np.arange(1 << 18)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["wc", "-c"], **pipes) as reader:
        os.set_blocking(reader.stdin.fileno(), False)
        hf.save_npy(f"/dev/fd/{reader.stdin.fileno()}", x)
        assert int(reader.communicate()[0]) == 128 + x.nbytes


@pytest.mark.parametrize(
    "script",
    [f'"$0" profile "{PROFILE}" --json /dev/stdout', 'HOTFUSE_TRACE=/dev/stderr "$0" run p.fuse'],
    ids=["profile", "trace"],
)
def test_output_to_a_standard_stream_spares_the_log_behind_it(script, folder):
    (folder / "log").write_bytes(OLD)
    run("sh", "-c", f'{script} >> "$1" 2>&1', COMMAND, folder / "log")
    written = (folder / "log").read_bytes()
    assert written.startswith(OLD) and (b'"summary"' in written or b'"traceEvents"' in written)
