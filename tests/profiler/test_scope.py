import json
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import BUILD, counting, run, run_python

import hotfuse as hf


def process_of(profiler):
    return json.loads(profiler.json())["processes"][0]


def phases(time):
    return {each["phase"]: each for each in time["phases"]}


def launches(process):
    return sum(
        k[tier]["launches"] for k in process["kernels"] for tier in ("compiled", "interpreted")
    )


@pytest.fixture
def cold(tmp_path):
    before = hf.options()
    hf.set_options(cache_dir=tmp_path / "cache")
    yield
    hf.set_options(**before)


def test_a_first_step_shows_each_phase_and_the_counts_are_those_of_stats(cold):
    def loss(w):
        return hf.sum(hf.tanh(w * 1.2345) ** 3)

    step, w = hf.jit(hf.grad(loss)), np.ones(1000, np.float32)
    began = time.perf_counter()
    with counting() as rise, hf.Profiler() as profiler:
        entered = time.perf_counter()
        time.sleep(0.3)
        for _ in range(5):
            step(w)
        inside = time.perf_counter() - entered
    outside = time.perf_counter() - began
    process = process_of(profiler)
    assert process["counts"] == rise
    assert launches(process) == rise["launches"]
    assert inside <= sum(p["seconds"] for p in process["whole"]["phases"]) <= outside
    assert phases(process["first_result"])["outside"]["seconds"] >= 0.3

    [function] = process["functions"]
    assert set(phases(function["first"])) >= {
        "trace", "derivatives", "simplify", "cut", "fuse", "schedule", "memory plan",
        "launch table", "memory cache", "disk cache", "lowering", "llvm", "assemble",
        "module load", "launch",
    }  # fmt: skip
    assert function["steady"]["count"] == 4
    assert set(phases(function["steady"])) <= {"call", "launch", "allocation"}
    [kernel] = process["kernels"]
    assert (kernel["level"], kernel["compiler"], kernel["compiles"]) == ("compiled", "llvm", 1)
    assert kernel["compiled"]["bytes"] == 5 * 2 * w.nbytes
    assert {"file": __file__, "line": loss.__code__.co_firstlineno + 1} in kernel["sources"]
    assert "tanh" in kernel["graph"]
    assert kernel["ir"]


def test_a_function_planned_before_the_scope_is_still_named():
    def earlier(x):
        return hf.exp(x)

    step, x = hf.jit(earlier), np.ones(10, np.float32)
    step(x)
    with hf.Profiler() as outer:
        step(x)
        with hf.Profiler() as inner:
            step(x)
    for profiler, count in (outer, 2), (inner, 1):
        [kernel] = process_of(profiler)["kernels"]
        assert "earlier" in kernel["name"]
        assert (kernel["level"], kernel["compiled"]["launches"]) == ("memory", count)


def test_ranges_may_overlap_and_end_on_another_thread():
    with hf.Profiler() as profiler:
        a, b = hf.ProfileRange("a"), hf.ProfileRange('<b> "é"')
        for _ in range(3):
            a.__enter__()
            b.__enter__()
            hf.exp(np.ones(3))
            a.__exit__()
            ender = threading.Thread(target=b.__exit__)
            ender.start()
            ender.join()
    ranges = process_of(profiler)["ranges"]
    assert [(r["name"], r["later"]["count"]) for r in ranges] == [("a", 2), ('<b> "é"', 2)]
    assert ranges[0]["later"]["counts"]["launches"] == 2
    events = json.loads(profiler.trace())["traceEvents"]
    assert sum(e["name"] == '<b> "é"' for e in events) == 6


def test_a_step_that_is_overtaken_is_still_the_first_and_counts_only_its_own_launches():
    def overtaken(x):
        if x.shape == (3,):
            other = threading.Thread(target=lambda: [step(np.ones(4)) for _ in range(20)])
            other.start()
            other.join()
            time.sleep(0.2)
        return hf.exp(x)

    step = hf.jit(overtaken)
    with hf.Profiler() as profiler, hf.ProfileRange("all"):
        step(np.ones(3))
    process = process_of(profiler)
    [function], [marked] = process["functions"], process["ranges"]
    assert phases(function["first"])["trace"]["seconds"] >= 0.2
    steps = function["first"], function["later"], marked["first"]
    assert [each["counts"]["launches"] for each in steps] == [1, 20, 21]


def test_misuse_is_named():
    with pytest.raises(RuntimeError, match="`with` statement"):
        hf.Profiler().summary()
    with pytest.raises(TypeError, match="must be a str, not int"):
        hf.ProfileRange(3)


PROFILED = """
import numpy as np, hotfuse as hf
with hf.Profiler() as profiler:
    step = hf.jit(lambda x: hf.tanh(x) - hf.mean(x))
    x = hf.asarray(np.ones(100_000, np.float32))
    for _ in range(3):
        np.asarray(step(x))
    hf.wait_for_compiles()
    step(x)
print(profiler.json())
"""


def profiled(**variables):
    return json.loads(run_python(PROFILED, **variables))["processes"][0]


def test_a_background_compile_is_shown_apart_and_the_next_process_hits_the_disk(tmp_path):
    settings = {"HOTFUSE_COMPILE": "background", "HOTFUSE_CACHE_DIR": tmp_path}
    process = profiled(**settings)
    assert "llvm" not in phases(process["first_result"])
    assert {"worker start", "llvm"} <= {each["phase"] for each in process["background"]}
    assert {lane["kind"] for lane in process["lanes"]} == {"thread", "background", "compiler"}
    assert sum(k["compiles"] for k in process["kernels"]) == process["counts"]["compiles"] > 0
    interpreted = sum(k["interpreted"]["launches"] for k in process["kernels"])
    assert interpreted == process["counts"]["interpreted_launches"]
    process = profiled(**settings)
    assert {k["level"] for k in process["kernels"] if k["name"].startswith("<lambda>")} == {"disk"}


@pytest.mark.parametrize(
    ("device", "choice", "compiler"),
    [("cuda:0", "llvm", "llvm"), ("cuda:0", "vendor", "nvrtc"), ("hip:0", "vendor", "hiprtc")],
    ids=["from_llvm", "from_nvrtc", "from_hiprtc"],
)
def test_every_launch_and_copy_on_a_gpu_is_timed_by_events(device, choice, compiler, tmp_path):
    process = profiled(
        HOTFUSE_DEVICE=device,
        HOTFUSE_GPU_COMPILER=choice,
        HOTFUSE_CACHE_DIR=tmp_path,
        LD_LIBRARY_PATH=BUILD / "tests/standins",
    )
    [gpu] = (lane for lane in process["lanes"] if lane["kind"] == "gpu")
    assert gpu["name"] == device
    assert len(gpu["spans"]["name"]) == launches(process) == process["counts"]["launches"]
    assert {k["compiler"] for k in process["kernels"]} == {compiler, ""}
    [back] = (k for k in process["kernels"] if k["name"] == "copy from the GPU")
    assert back["compiled"]["bytes"] == 3 * 400_000
    assert {"start-up", compiler, "module load", "copy"} <= set(phases(process["whole"]))


def spans_nest(events):
    ends = {}
    for event in (e for e in events if e["ph"] == "X"):
        stack = ends.setdefault((event["pid"], event["tid"]), [])
        begin, end = (
            round(event["ts"] * 1000),
            round(event["ts"] * 1000) + round(event["dur"] * 1000),
        )
        while stack and stack[-1] <= begin:
            stack.pop()
        if stack and end > stack[-1]:
            return False
        stack.append(end)
    return True


FAMILY = """
import os, subprocess, sys, numpy as np, hotfuse as hf
def work(name):
    with hf.ProfileRange(name):
        hf.jit(hf.exp)(np.ones(3))
work(sys.argv[1])
if sys.argv[1] == "parent":
    children = [subprocess.Popen([sys.executable, __file__, name]) for name in ("one", "two")]
    if os.fork() == 0:
        work("forked")
        sys.exit()
    for _ in range(3):
        os.wait()
"""


def test_the_processes_of_a_job_share_one_trace_and_a_later_job_replaces_it(tmp_path):
    script, trace = tmp_path / "family.py", tmp_path / 'a "trace" é.json'
    script.write_text(FAMILY)

    def ranges_of_job(name):
        run("setsid", "--wait", sys.executable, script, name, HOTFUSE_TRACE=trace)
        events = json.loads(trace.read_text())["traceEvents"]
        assert spans_nest(events)
        return {e["name"]: e["pid"] for e in events if e["ph"] == "b"}

    found = ranges_of_job("parent")
    assert sorted(found) == ["forked", "one", "parent", "two"]
    assert len(set(found.values())) == 4
    time.sleep(0.05)  # The system tells a process's start to a hundredth of a second.
    assert list(ranges_of_job("alone")) == ["alone"]


def test_the_trace_is_written_when_the_setting_changes_and_a_bad_path_only_warns(tmp_path):
    hf.set_options(trace=tmp_path / "trace.json")
    hf.exp(np.ones(3))
    hf.set_options(trace=tmp_path / "absent" / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(e.get("cat") == "launch" for e in events) == 1
    with pytest.warns(RuntimeWarning, match="absent/trace.json: No such file"):
        hf.set_options(trace="")


MARKED = """
import numpy as np, hotfuse as hf
def step(x):
    return x + 1
with hf.ProfileRange("epoch"):
    hf.jit(step)(np.ones(3))
"""


@pytest.mark.parametrize(
    ("variable", "library"),
    [
        ("NVTX_INJECTION64_PATH", "libnvtx3interop.so.1"),
        ("ROCPROF_MARKER_API_TRACE", "librocprofiler-sdk-roctx.so.1"),
        ("ROCP_TOOL_LIB", "libroctx64.so.4"),
    ],
)
def test_a_vendors_profiler_gets_ranges_only_if_it_started_the_process(variable, library, tmp_path):
    run("cc", "-shared", "-fPIC", Path(__file__).with_name("markers.c"), "-o", tmp_path / library)
    assert run_python(MARKED, LD_LIBRARY_PATH=tmp_path) == ""
    calls = run_python(MARKED, LD_LIBRARY_PATH=tmp_path, **{variable: 1}).splitlines()
    assert (calls[0], calls[-1]) == ("start epoch", "stop it")
    assert {"push call step", "push trace", "push fuse"} <= set(calls)
    assert any(call.startswith("push launch step") for call in calls)
    assert sum(call.startswith("push") for call in calls) == calls.count("pop ")
