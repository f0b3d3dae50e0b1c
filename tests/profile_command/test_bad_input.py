"""Commands that end badly, wrong usage, and files that are not what they should be."""

import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import ROOT
from profiling import BIN, ODD, PYTHON, SMALL, only, seconds_in

# Saved by the first release that had the format. It must never be made again.
VERSION_1 = Path(__file__).with_name("version_1.json")
THREE_STEPS = """
step = hf.jit(lambda x: x * 2)
for _ in range(3):
    step(np.ones(8, np.float32))
"""


def launches(saved):
    return [process["counts"]["launches"] for process in saved["processes"]]


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(7)", 7), ("os.kill(os.getpid(), 9)", 137)]
)
def test_a_command_that_fails_has_its_profile_and_its_status(place, ending, status):
    script = place.script(THREE_STEPS + ending)
    screen, saved = place.saved("--max-compiles", "0", *PYTHON, script, status=status)
    assert (launches(saved), saved["exit_status"]) == ([3], status)
    assert f"exit status {status}" in screen
    place.profile("p.json")


@pytest.mark.parametrize(
    ("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)]
)
def test_an_interrupted_command_has_its_profile(place, send, number):
    script = place.script(THREE_STEPS + "print(flush=True); time.sleep(600)")
    running = place.start("--json", "p.json", "--trace", "t.json", *PYTHON, script)
    running.stdout.readline()
    send(running.pid, number)
    assert "3 launches" in place.finish(running, 128 + number).stdout
    assert launches(place.read()) == [3]
    assert place.read("t.json")["traceEvents"]


def test_ctrl_c_at_a_terminal_interrupts_the_command_once(place):
    script = place.script(
        THREE_STEPS
        + """
import signal
heard = []
signal.signal(signal.SIGINT, lambda *_: heard.append(1))
print("ready", flush=True)
while not heard:
    time.sleep(0.01)
time.sleep(0.5)
sys.exit(10 + len(heard))
"""
    )
    ours, theirs = os.openpty()
    command = ["setsid", "--ctty", BIN / "hotfuse", "profile", *PYTHON, script]
    streams = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    running = subprocess.Popen(command, cwd=place.folder, env=place.environment(), **streams)
    running.stdout.readline()
    os.write(ours, b"\x03")
    assert "3 launches" in place.finish(running, 11).stdout
    os.close(ours), os.close(theirs)


def test_the_commands_own_trace_has_nothing_of_the_profiler(place):
    _, saved = place.saved(place.write("p.fuse", SMALL), HOTFUSE_TRACE="t.json")
    traced = {event["pid"] for event in place.read("t.json")["traceEvents"]}
    assert traced == {saved["processes"][0]["pid"]}


def test_a_command_that_never_used_hotfuse_is_told_so(place):
    screen, saved = place.saved("--html", "p.html", "--target", "sm_90", "--", "true")
    assert "never used Hotfuse" in screen
    assert saved["processes"] == []
    assert "never used Hotfuse" in place.profile("--", "sh", "-c", "exit 3", status=3).stdout
    assert "never used Hotfuse" in place.profile("--compare", VERSION_1, "p.json").stdout
    for budget in (["--max-compiles", "9"], ["--max-first-step", "9s"]):
        assert "cannot be checked" in place.profile(*budget, "--", "true", status=1).stderr


def test_each_child_process_has_a_record_of_its_own(place):
    place.write("p.fuse", SMALL)
    script = place.script(
        THREE_STEPS
        + """
import subprocess
others = [subprocess.Popen(["hotfuse", "run", "p.fuse", "--epochs", n]) for n in ("100", "200")]
if os.fork() == 0:
    for _ in range(5):
        step(np.ones(8, np.float32))
    os._exit(0)
for _ in range(3):
    os.wait()
"""
    )
    screen, saved = place.saved("--trace", "t.json", *PYTHON, script)
    steps = [process["functions"][0]["later"]["count"] + 1 for process in saved["processes"]]
    assert sorted(steps) == [3, 5, 100, 200]
    assert saved["summary"]["counts"]["launches"] == sum(launches(saved))
    traced = {event["pid"] for event in place.read("t.json")["traceEvents"]}
    assert traced == {process["pid"] for process in saved["processes"]}
    assert f" {saved['processes'][0]['pid']}, shown below" in screen


def test_a_child_that_ends_without_a_word_is_not_charged_for_the_rest_of_the_run(place):
    script = place.script("""
        def doomed(x):
            if os.fork() == 0:
                time.sleep(1)
                os._exit(0)
            time.sleep(0.2)
            os.kill(os.getpid(), 9)

        began = time.monotonic()
        if os.fork() == 0:
            hf.jit(doomed)(np.ones(3))
        os.wait()
        print(time.monotonic() - began)
        time.sleep(1.5)
        """)
    screen, saved = place.saved(*PYTHON, script)
    [child] = (each for each in saved["processes"] if each["functions"])
    assert 0.2 <= seconds_in(child["whole"], "trace") < float(screen.split()[0]) + 0.5


def test_odd_names_stay_text(place):
    name = ODD + "\x1b[31m\n"
    script = place.script(
        f"""
        def step(x):
            return x * 2
        step.__name__ = step.__qualname__ = {name!r}
        with hf.ProfileRange({name!r}):
            hf.jit(step)(np.ones(8, np.float32))
        """,
        name=ODD + ".py",
    )
    screen, saved = place.saved("--trace", "t.json", *PYTHON, script, name=ODD + ".json")
    [process] = saved["processes"]
    assert process["ranges"][0]["name"] == process["functions"][0]["name"] == name
    assert process["kernels"][0]["sources"][0]["file"].endswith(script)
    assert only(saved["lines"], line=place.line("x * 2", script))["text"].strip() == "return x * 2"
    assert name in [event["name"] for event in place.read("t.json")["traceEvents"]]
    assert all(line.isprintable() for line in screen.split("\n"))
    assert not (place.folder / "bad").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("", 2, "profile needs one of"),
        ("--", 2, "profile needs one of"),
        ("p.fuse -- touch ran", 2, "profile needs one of"),
        ("python train.py", 2, "put -- before a command"),
        ("a.json b.json", 2, "--compare before an earlier profile"),
        ("--epochs 2 -- touch ran", 2, "are for .fuse programs"),
        ("--cold a.json", 2, "not a saved profile"),
        ("--target sm_9 -- touch ran", 2, "sm_90"),
        ("--compiler vendor -- touch ran", 2, "--compiler is for --target"),
        ("--target sm_90 --compiler gcc -- touch ran", 2, "gcc"),
        ("--max-compiles -1 -- touch ran", 2, "expected a whole number"),
        ("--max-first-step 50 -- touch ran", 2, "such as 50ms"),
        ("--max-first-step nans -- touch ran", 2, "such as 50ms"),
        ("--json - -- touch ran", 2, "--json needs a file"),
        ("--json a --html ./a -- touch ran", 2, "name the same file"),
        ("--html p.fuse p.fuse", 2, "would replace p.fuse"),
        ("--html none/p.html -- touch ran", 1, "cannot write none/p.html: No such file"),
        ("--compare none.json -- touch ran", 1, "cannot read none.json"),
        ("--target sm_90 --compiler vendor -- touch ran", 1, "NVRTC is turned off"),
        ("-- ./none", 1, "cannot run ./none: No such file"),
        ("none.fuse", 1, "none.fuse"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(place, arguments, status, cause):
    place.write("p.fuse", SMALL)
    done = place.profile(*arguments.split(), status=status, HOTFUSE_NVRTC="off")
    assert cause in done.stderr
    assert done.stdout == ""
    assert not (place.folder / "ran").exists()


def test_an_output_that_cannot_be_written_spares_the_others(place):
    done = place.profile("--json", "/dev/full", "--trace", "t.json", VERSION_1, status=1)
    assert "cannot write /dev/full: No space left" in done.stderr
    assert "Wall time" in done.stdout
    assert place.read("t.json")["traceEvents"]


def test_a_profile_of_version_1_loses_nothing(place):
    def assert_holds(now, then):
        if isinstance(then, dict):
            for key in then:
                assert_holds(now[key], then[key])
        elif isinstance(then, list):
            for pair in zip(now, then, strict=True):
                assert_holds(*pair)
        else:
            assert now == then

    first = json.loads(VERSION_1.read_text())
    screen, again = place.saved(VERSION_1)
    assert_holds(again, {k: v for k, v in first.items() if k not in ("version", "advice")})

    # As a later release might add to it, and an editor on Windows save it.
    first["processes"][0]["later_field"] = first["later_field"] = {"a": [1]}
    first["processes"][0]["counts"]["compiles"] *= 1.0
    text = "\ufeff" + json.dumps(first, indent=2).replace("\n", "\r\n")
    assert place.profile(place.write("edited.json", text)).stdout == screen


def test_every_field_is_documented(place):
    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    saved = place.saved(VERSION_1)[1]
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "profile-format.md").read_text()))
    assert keys(saved) - set(saved["code"]) <= documented


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        ("version", 2, "has version 2, and this Hotfuse reads version 1; open it with a later"),
        ("format", "other", 'not a profile, which has "format": "hotfuse-profile"'),
        ("seconds", "1.5", 'seconds should be a number of seconds, but is "1.5"'),
        ("processes", {}, "processes should be an array, but is an object"),
        ("processes.0.counts.compiles", ..., "processes[0].counts.compiles is missing"),
        ("processes.0.counts.compiles", -1, "compiles should be a count, but is -1"),
        ("processes.0.counts.compiles", 0.5, "compiles should be a count, but is 0.5"),
        ("processes.0.counts.compiles", 2**64, "compiles should be a count"),
        ("processes.0.kernels.0.name", None, "kernels[0].name should be a string, but is null"),
        ("processes.0.lanes.0.spans.name", [], "lanes[0].spans has columns of different lengths"),
        ("processes.0.lanes.0.spans.name.0", 9999, "a span whose name, phase or kernel"),
        ("processes.0.lanes.0.spans.kernel.0", 9999, "a span whose name, phase or kernel"),
        ("processes.0.lanes.0.spans.duration_ns.0", -5, "a span with an impossible time"),
    ],
)
def test_a_damaged_profile_is_refused_by_field(place, path, value, cause):
    saved = holder = json.loads(VERSION_1.read_text())
    *way, last = [int(key) if key.isdigit() else key for key in path.split(".")]
    for key in way:
        holder = holder[key]
    if value is ...:
        del holder[last]
    else:
        holder[last] = value
    done = place.profile(place.write("bad.json", json.dumps(saved)), status=1)
    assert done.stderr.startswith("hotfuse: bad.json: ")
    assert cause in done.stderr


def test_a_file_that_is_no_profile_is_refused(place):
    text = VERSION_1.read_text()
    for content, cause in [
        (b"", "the file is empty"),
        (text[:500].encode(), "not whole and valid JSON"),
        (text.encode("utf-16"), "UTF-16"),
        (b'{"traceEvents": []}', "this is a trace"),
        (b"[" * 200_000 + b"]" * 200_000, "not a profile"),
        (b'{"format": "hotfuse-profile", "version": 1e999}', "overflow"),
    ]:
        (place.folder / "bad.json").write_bytes(content)
        assert cause in place.profile("bad.json", status=1).stderr
