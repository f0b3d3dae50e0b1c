"""Past a limit of docs/limits.md, the command and Python refuse clearly and cheaply."""

import io
import json
import resource
import subprocess
import zipfile

import numpy as np
import pytest
from helpers import BUILD, IS_FULL, ROOT, run_python

import hotfuse as hf

COMMAND = BUILD / "bin/hotfuse"
# A sanitizer needs much more of both.
IS_CAPPED = b"san_init" not in COMMAND.read_bytes()
BYTES, SECONDS = 1 << 30, 20


def hotfuse(folder, *arguments, most_bytes=BYTES):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))

    return subprocess.run(
        [COMMAND, *arguments],
        cwd=folder,
        env={"HOTFUSE_COMPILE": "off", "HOTFUSE_CACHE_SIZE": "0", "HOTFUSE_THREADS": "1"},
        preexec_fn=cap if IS_CAPPED else None,
        capture_output=True,
        text=True,
    )


def assert_refused(cause, folder, *arguments, **options):
    done = hotfuse(folder, *arguments, **options)
    assert (done.returncode, done.stdout) == (1, ""), done.stderr
    assert cause in done.stderr and len(done.stderr) < 2000


def looped(depth):
    return "output y = " + "scan(lambda c, _: (" * depth + "1" + ", None), 1, length=1)[0]" * depth


# For each limit, a program just inside it that gives 1, and one past it.
PROGRAMS = {
    "limit of 32": ("output y = sum(ones([1] * 32))", "output y = sum(ones([1] * 33))"),
    "limit of 2^48 elements": (
        "output y = broadcast_to(1, [2**24, 2**24])[5, 7]",
        "output y = broadcast_to(1, [2**24 + 1, 2**24])[5, 7]",
    ),
    "out of memory: asked for": ("output y = 1", "input x: float64[2**47]\noutput y = x"),
    "limit of 8": (looped(8), looped(9)),
    "limit of 64 levels": ("output y = " + "(" * 60 + "1" + ")" * 60, "y = " + "(" * 10**6),
    "limit of 256 levels": (
        "f = lambda n: 1 if n == 0 else f(n - 1)\noutput y = f(40)",
        "f = lambda n: f(n + 1)\noutput y = f(0)",
    ),
    "limit of 200 characters": (f"{'x' * 200} = 1\noutput y = {'x' * 200}", "x" * 201 + " = 1"),
    "limit of 10000000 items": (
        "x = [1]\nfor i in range(21):\nx = [x, x]\nend\noutput y = 1",
        "x = [1]\nfor i in range(60):\nx = [x, x]\nend\noutput y = 1",
    ),
    "limit of 10000000 steps": (
        "r = range(999)\nfor i in r:\nfor j in r:\nend\nend\noutput y = 1",
        "r = range(9999)\nfor i in r:\nfor j in r:\nfor k in r:\nend\nend\nend\noutput y = 1",
    ),
}


@pytest.mark.parametrize("cause", PROGRAMS)
def test_a_program_runs_inside_a_limit_and_is_refused_past_it(cause, tmp_path):
    inside, past = PROGRAMS[cause]
    (tmp_path / "p.fuse").write_text(f"fuse 1\n{inside}\n")
    done = hotfuse(tmp_path, "run", "p.fuse")
    assert done.stdout.split()[:3] == ["y", "=", "1"], done.stderr
    (tmp_path / "p.fuse").write_text(f"fuse 1\n{past}\n")
    assert_refused(cause, tmp_path, "run", "p.fuse")


def test_derivatives_that_multiply_a_graph_end_at_the_limit_of_nodes_or_of_memory(tmp_path):
    source = "f = lambda x: tanh(x * x)\nfor i in range(40):\nf = grad(f)\nend\noutput y = f(1.0)"
    (tmp_path / "p.fuse").write_text(f"fuse 1\n{source}\n")
    if IS_CAPPED:
        assert_refused("out of memory", tmp_path, "run", "p.fuse", most_bytes=200 << 20)
    if IS_FULL:
        assert_refused("limit of 10000000 nodes", tmp_path, "run", "p.fuse", most_bytes=4 << 30)


def sparse(path, size, start):
    with open(path, "wb") as file:
        file.write(start)
        file.truncate(size)


def test_a_program_has_64_mebibytes(tmp_path):
    sparse(tmp_path / "p.fuse", 64 << 20, b"fuse 1\noutput y = 1\n#")
    assert hotfuse(tmp_path, "run", "p.fuse").stdout.split()[:3] == ["y", "=", "1"]
    for size in (64 << 20) + 1, 1 << 36:
        sparse(tmp_path / "p.fuse", size, b"fuse 1\noutput y = 1\n#")
        assert_refused("limit of 64 MiB", tmp_path, "run", "p.fuse")
    assert_refused("limit of 64 MiB", tmp_path, "run", "/dev/zero")


def npy_header(count):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (count,)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


def test_an_array_file_is_limited_by_its_header_and_by_memory(tmp_path):
    (tmp_path / "p.fuse").write_text("fuse 1\ndim n\ninput x: float32[n]\noutput y = x[0]\n")
    cases = [
        ("past the limit of 1048576", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", 1 << 33),
        ("limit of 2^48 elements", npy_header(2**62), 999),
        ("cut short", npy_header(2**48), 999),
    ]
    if IS_CAPPED:
        cases.append(("out of memory: asked for 64.0 GiB", npy_header(2**34), 1 << 37))
    for cause, start, size in cases:
        sparse(tmp_path / "x.npy", size, start)
        assert_refused(cause, tmp_path, "run", "p.fuse", "--input", "x=x.npy")


def test_a_profile_has_a_gibibyte_and_64_levels(tmp_path):
    sparse(tmp_path / "p.json", (1 << 30) + 1, b'{"format": ')
    assert_refused("limit of 1 GiB", tmp_path, "profile", "p.json")
    (tmp_path / "p.json").write_text("[" * (32 << 20))
    assert_refused("limit of 64 levels", tmp_path, "profile", "p.json")

    saved = json.loads((ROOT / "tests/profile_command/version_1.json").read_text())
    saved["later"] = json.loads("[" * 63 + json.dumps('\\"' + "[" * 99) + "]" * 63)
    (tmp_path / "p.json").write_text(json.dumps(saved))
    assert hotfuse(tmp_path, "profile", "p.json").returncode == 0


def test_a_bundle_that_cannot_be_mapped_is_refused(tmp_path):
    sparse(tmp_path / "app.hfb", 1 << 36, b"HOTFUSEB")
    assert_refused(
        "app.hfb: " + ("Cannot allocate" if IS_CAPPED else "it is damaged"),
        tmp_path,
        "inspect",
        "app.hfb",
    )


def checkpoint(path, tree, member):
    """A file of `save`, packed again, whose one array has the bytes `member`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("hotfuse.json", json.dumps({"version": 1, "tree": tree}))
        archive.writestr("0.npy", member)


def test_a_saved_tree_may_be_compressed_but_cannot_stand_for_any_amount(tmp_path):
    path, array = tmp_path / "state.npz", {"array": "0.npy", "dtype": "float32"}
    zeros = npy_header(1 << 20) + bytes(4 << 20)
    checkpoint(path, array, zeros)
    np.testing.assert_array_equal(hf.load(path), np.zeros(1 << 20, np.float32), strict=True)

    # The last entry of the directory states the unpacked size.
    packed = bytearray(path.read_bytes())
    size_at = packed.rindex(b"PK\x01\x02") + 24
    packed[size_at : size_at + 4] = (2**30 + 1).to_bytes(4, "little")
    path.write_bytes(packed)
    with pytest.raises(ValueError, match="past the limit of 100 times its size"):
        hf.load(path)

    checkpoint(path, {"list": [array] * 100_000}, zeros)
    with pytest.raises(ValueError, match=r"names 0\.npy twice"):
        hf.load(path)


def test_python_refuses_and_goes_on():
    source = f"""
        import functools, resource
        import numpy as np
        import hotfuse as hf

        if {IS_CAPPED}:
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + {BYTES},) * 2)
            resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS},) * 2)

        def wrapped(wrap, times, inner=1.0):
            return functools.reduce(lambda x, _: wrap(x), range(times), inner)

        def refused(kind, cause, function, *arguments):
            try:
                function(*arguments)
            except kind as error:
                assert cause in str(error), error
            else:
                raise AssertionError(cause)

        same = hf.jit(lambda tree: tree)
        spread = np.broadcast_to(np.float32(1), 2**40)
        itself = []
        itself.append(itself)
        refused(ValueError, "limit of 32", hf.zeros, [1] * 33)
        refused(ValueError, "more than 32 deep", hf.asarray, itself)
        refused(ValueError, "limit of 2^48 elements", hf.zeros, (2**32, 2**32))
        refused(MemoryError, "asked for 1024.0 TiB", hf.zeros, 2**48)
        refused(ValueError, "limit of 10000000 arrays", hf.unstack, spread)
        refused(ValueError, "limit of 10000000 items", same, wrapped(lambda x: [x, x], 60))
        refused(RecursionError, "in a tree", same, itself)
        refused(RecursionError, "", wrapped(hf.grad, 2000, hf.sin), 1.0)
        if {IS_CAPPED}:
            refused(MemoryError, "", hf.asarray, range(2**40))
        print(hf.tree_leaves(same(wrapped(lambda x: [x], 500)))[0].item())
    """
    assert run_python(source, HOTFUSE_COMPILE="off", HOTFUSE_THREADS=1) == "1.0\n"
