"""Faults are planted in programs, and the report must name them and their lines."""

import json
import re
import subprocess
import sys
import time

import pytest
from helpers import BUILD
from profiling import BIN, MLP_ADAM, PYTHON, SMALL, flowed, only, seconds_in

UNITS = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}


def kinds(saved):
    return [advice["kind"] for advice in saved["advice"]]


def assert_is_one_screen(screen):
    lines = screen[screen.index("Profile of") :].splitlines()
    assert len(lines) <= 50, screen
    assert max(len(line) for line in lines if "hotfuse precompile" not in line) <= 100, screen


def test_each_cause_of_retracing_is_named_with_its_line(place):
    script = place.script("""
        x = hf.ones(64)
        scale = hf.jit(lambda x, rate: x * rate, static_argnums=1)
        for i in range(6):
            scale(x, 0.1 * (i + 1))  # static

        @hf.jit
        def double(values):
            return values + values

        double(x)
        double(np.ones(64))  # dtype
        for n in range(100, 105):
            double(np.ones(n))  # shape

        def negate(x):
            return -x

        for _ in range(4):
            hf.jit(negate)(x)  # anew
    """)
    screen, saved = place.saved(*PYTHON, script)
    causes = saved["processes"][0]["causes"]
    for reason, kind, mark, what, count in [
        ("static argument", "static-argument", "# static", "rate", 5),
        ("dtype", "dtype", "# dtype", "values", 1),
        ("shape", "shape", "# shape", "values", 5),
    ]:
        cause = only(causes, event="trace", reason=reason)
        assert (cause["what"], cause["count"]) == (what, count)
        advice = only(saved["advice"], kind=kind)
        assert what in advice["text"]
        assert advice["source"]["line"] == cause["source"]["line"] == place.line(mark)
        assert f"job.py:{place.line(mark)}: {advice['text']}" in flowed(screen)
        assert mark in only(saved["lines"], line=place.line(mark))["text"]
    assert "'negate' was traced again 3 times" in only(saved["advice"], kind="new-function")["text"]
    assert_is_one_screen(screen)


def test_a_slow_compile_leads_the_list_with_its_line(place):
    script = place.script("""
        @hf.jit
        def quick(x):
            return x + 1

        @hf.jit
        def unrolled(x):
            for i in range(120):
                x = hf.sin(x) * hf.exp(-x * i)  # slow
            return x

        x = np.ones(64, np.float32)
        quick(x), unrolled(x)
    """)
    screen, saved = place.saved(*PYTHON, script)
    slowest = max(saved["processes"][0]["kernels"], key=lambda kernel: kernel["compile_seconds"])
    assert slowest["name"].startswith("unrolled")
    assert slowest["sources"][0]["line"] == place.line("# slow")
    assert re.search(rf"by compile time.*\n  unrolled.* job.py:{place.line('# slow')}\n", screen)

    # Whether it is slow enough for advice depends on the machine, so the saved time is set.
    for seconds, is_advised in [(0.3, False), (3, True)]:
        for kernel in saved["processes"][0]["kernels"]:
            kernel["compile_seconds"] = seconds if kernel is slowest else 0.01
        shown = flowed(place.profile(place.write("edited.json", json.dumps(saved))).stdout)
        advice = rf"job.py:{place.line('# slow')}: The kernel 'unrolled.*' took .* to compile"
        assert bool(re.search(advice, shown)) == is_advised


def test_a_damaged_entry_is_named_and_a_warm_run_gets_no_advice(place):
    program = place.write("p.fuse", SMALL)
    assert kinds(place.saved(program)[1]) == ["precompile"]
    screen, warm = place.saved(program)
    assert (kinds(warm), warm["summary"]["counts"]["compiles"]) == ([], 0)
    assert "Advice: none" in screen
    kernel = only(warm["processes"][0]["kernels"], sources=[{"file": "p.fuse", "line": 3}])
    assert kernel["level"] == "disk"
    # 64 floats are read, and 64 written.
    assert (kernel["compiled"]["launches"], kernel["compiled"]["bytes"]) == (1, 512)

    [entry] = place.cache.glob(kernel["id"] + "*.hfk")
    entry.write_bytes(entry.read_bytes()[:-1] + b"?")
    screen, saved = place.saved(program)
    cause = only(saved["processes"][0]["causes"], reason="damaged")
    assert (cause["kernel"], cause["source"]["line"]) == (kernel["id"], 3)
    assert "p.fuse:3: 1 kernel missed the cache because of a damaged entry" in flowed(screen)

    entry.unlink()
    assert kinds(place.saved(program)[1]) == ["evicted", "precompile"]
    assert "no-cache" in kinds(place.saved(program, HOTFUSE_CACHE_SIZE=0)[1])


def test_phases_agree_with_an_outside_clock_and_counts_with_stats(place):
    script = place.script("""
        @hf.jit
        def step(x):
            time.sleep(1)
            return hf.tanh(x @ x)

        time.sleep(3)
        x = step(np.ones((8, 8), np.float32))
        print("first", flush=True)
        for _ in range(3):
            with hf.ProfileRange("epoch"):
                for _ in range(20):
                    x = step(x)
        time.sleep(1)
        print(json.dumps(hf.stats()), flush=True)
        os._exit(0)
    """)
    began = time.monotonic()
    running = place.start("--json", "p.json", *PYTHON, script)
    assert running.stdout.readline() == "first\n"
    to_first = time.monotonic() - began
    stats = json.loads(running.stdout.readline())
    to_end = time.monotonic() - began
    screen = place.finish(running).stdout

    [process] = place.read()["processes"]
    for stretch, outside_clock in [(process["first_result"], to_first), (process["whole"], to_end)]:
        added = sum(phase["seconds"] for phase in stretch["phases"])
        assert added == pytest.approx(outside_clock, rel=0.05)
        assert added == pytest.approx(stretch["seconds"], rel=1e-6)
    assert seconds_in(process["first_result"], "trace") >= 1
    assert seconds_in(process["first_result"], "outside") >= 3
    assert process["counts"] == place.read()["summary"]["counts"] == stats
    runs = [kernel[tier] for kernel in process["kernels"] for tier in ("compiled", "interpreted")]
    assert sum(each["launches"] for each in runs) == stats["launches"]
    assert sum(kernel["compiles"] for kernel in process["kernels"]) == stats["compiles"]
    step, epoch = process["functions"][0], only(process["ranges"], name="epoch")
    assert (step["name"], step["later"]["count"], epoch["later"]["count"]) == ("step", 60, 2)

    # The screen's first column adds up too, to its three digits.
    table = screen[screen.index("\nPhase") : screen.index("\nLaunches")]
    rows = re.findall(r"^( *\S+(?: \S+)*)  +(?:([\d.]+) (\w+)|-)", table, re.MULTILINE)
    cells = {label: float(number) * UNITS[unit] for label, number, unit in rows if number}
    phases = sum(seconds for label, seconds in cells.items() if label.startswith(" "))
    assert phases == pytest.approx(cells["In Hotfuse"], rel=0.01)
    assert phases + cells["Outside Hotfuse"] == pytest.approx(cells["Wall time"], rel=0.01)
    assert cells["Wall time"] == pytest.approx(to_first, rel=0.055)
    assert re.search(r"Phase +result +step +step +epoch +epoch +run", screen)


def test_a_small_helper_that_is_called_more_often_is_not_taken_for_the_step(place):
    script = place.script("""
        @hf.jit
        def helper(x):
            return x + 1

        @hf.jit
        def step(x):
            return hf.tanh(x @ x)

        helper(np.ones(1))
        for _ in range(20):
            helper(np.ones(1)), step(np.ones((700, 700), np.float32))
    """)
    functions = place.saved(*PYTHON, script)[1]["processes"][0]["functions"]
    assert [(f["name"], f["later"]["count"]) for f in functions] == [("step", 19), ("helper", 20)]


def test_launches_outside_jit_and_fallbacks_get_advice(place):
    script = place.script("""
        x = hf.ones(8)
        for _ in range(2000):
            x = hf.tanh(x)  # eager
        hf._core.note_fallback("aten.convolution", "it has no lowering", "model.py", 7)
    """)
    _, saved = place.saved(*PYTHON, script)
    fallback = only(saved["advice"], kind="fallback")
    assert "ran 1 operation itself: aten.convolution." in fallback["text"]
    assert fallback["source"] == {"file": "model.py", "line": 7}

    for seconds, is_bound in [(1e-6, True), (1e-3, False)]:
        for kernel in saved["processes"][0]["kernels"]:
            kernel["compiled"]["seconds"] = seconds * kernel["compiled"]["launches"]
        shown = flowed(place.profile(place.write("edited.json", json.dumps(saved))).stdout)
        assert (
            f"job.py:{place.line('# eager')}: The run is bound by launches" in shown
        ) == is_bound


def test_growing_memory_and_a_run_that_stays_interpreted_get_advice(place):
    script = place.script("""
        step = hf.jit(lambda x: x + 1)
        kept = [step(np.ones(100_000, np.float32)) for _ in range(120)]
    """)
    saved = place.saved(*PYTHON, script, HOTFUSE_COMPILE="off")[1]
    [process] = saved["processes"]
    for share, is_advised in [(0.5, True), (0.05, False)]:
        process["whole"]["seconds"], process["kernels"][0]["interpreted"]["seconds"] = (
            10,
            10 * share,
        )
        shown = flowed(place.profile(place.write("edited.json", json.dumps(saved))).stdout)
        assert ("Kernels that were never compiled ran for" in shown) == is_advised
    advice = only(place.saved(*PYTHON, script)[1]["advice"], kind="allocations")
    assert "119 steady steps of '<lambda>' made 119 allocations" in advice["text"]


def test_a_step_of_many_short_launches_is_bound_by_them(place):
    script = place.script("""
        @hf.jit
        def step(x):
            for _ in range(30):
                x = hf.tanh(x)
            return x

        for _ in range(10):
            step(np.ones(8, np.float32))
    """)
    _, saved = place.saved(*PYTHON, script, HOTFUSE_FUSION=0)
    for seconds, is_bound in [(60e-6, True), (6e-3, False)]:
        steady = saved["processes"][0]["functions"][0]["steady"]
        steady["seconds"] = seconds * steady["count"]
        shown = flowed(place.profile(place.write("edited.json", json.dumps(saved))).stdout)
        assert ("'step' is bound by launches: a steady step has 30 in" in shown) == is_bound

    # On a GPU a step is as quick whether the kernels that it queues are short or long.
    steady["seconds"] = 150e-6 * steady["count"]
    for seconds, is_bound in [(5e-6, True), (5e-3, False)]:
        for kernel in saved["processes"][0]["kernels"]:
            kernel["target"] = "sm_90"
            kernel["compiled"]["seconds"] = seconds * kernel["compiled"]["launches"]
        shown = flowed(place.profile(place.write("edited.json", json.dumps(saved))).stdout)
        assert ("bound by launches" in shown) == is_bound


@pytest.mark.parametrize("language", ["fuse", "c++"])
def test_the_advised_command_removes_every_compile(place, language):
    source = {
        "fuse": [MLP_ADAM, "--batch", "400", "--epochs", "2"],
        "c++": ["--", BIN / "mlp_adam", "500", "2000", "2"],
    }[language]
    screen, cold = place.saved("--cold", *source)
    assert not place.cache.exists()
    assert_is_one_screen(screen)
    [process] = cold["processes"]
    assert only(process["ranges"], name="epoch")["later"]["count"] == 1
    busiest = max(process["kernels"], key=lambda kernel: kernel["compiled"]["launches"])
    assert any("mlp_adam." in source["file"] for source in busiest["sources"])

    command = only(cold["advice"], kind="precompile")["command"]
    assert f"      {command}\n" in screen
    subprocess.run(["sh", "-c", command], cwd=place.folder, env=place.environment(), check=True)
    changes = place.profile(
        "--cold", "--max-compiles", "0", "--compare", "p.json", *source, HOTFUSE_BUNDLE="app.hfb"
    ).stdout
    compiles = cold["summary"]["counts"]["compiles"]
    assert re.search(rf"^compiles +{compiles} +0 +-{compiles} \(-100%\)$", changes, re.MULTILINE)
    assert re.search(r"^launches +([\d,]+) +\1 +same$", changes, re.MULTILINE)


def test_the_advised_command_gives_a_shell_the_same_words(place):
    words = ["", "a b", "it's", '"$HOME"', "*", "~", "!1", "é漢", "a\nb\t\x1b[0m\\", "\udcff", "--"]
    script = place.script("hf.ones(3) + 1")
    _, saved = place.saved(*PYTHON, script, *words)
    command = only(saved["advice"], kind="precompile")["command"]
    assert command.isprintable()
    echo = f"hotfuse() {{ printf '%s\\0' \"$@\"; }}; {command}"
    seen = subprocess.run(["bash", "-c", echo], capture_output=True, check=True).stdout
    seen = seen.decode(errors="surrogateescape").split("\0")[:-1]
    assert seen[seen.index("--") + 1 :] == [sys.executable, script, *words]


def test_other_targets_compile_what_a_run_on_them_would(place):
    text = "fuse 1\ndefault batch = 32\ndim N = 64\ndata x: float32[N]\noutput y = sum(exp(x))\n"
    program = place.write("p.fuse", text)
    options = ["--target", "sm_90,gfx906,SM_90,aarch64", "--compiler", "llvm,vendor"]
    screen, saved = place.saved(*options, program)
    assert [(trial["target"], trial["compiler"]) for trial in saved["trials"]] == [
        ("sm_90", "llvm"),
        ("sm_90", "nvrtc"),
        ("gfx906", "llvm"),
        ("gfx906", "hiprtc"),
        ("aarch64", "llvm"),
    ]
    assert re.search(r"^  gfx906 +hiprtc +\d", screen, re.MULTILINE)
    assert len(list(place.cache.glob("*.hfk"))) == saved["summary"]["counts"]["compiles"]

    standins = {"LD_LIBRARY_PATH": BUILD / "tests" / "standins", "HOTFUSE_DEVICE": "cuda:0"}
    _, on_gpu = place.saved(program, **standins)
    compiled = [k for k in on_gpu["processes"][0]["kernels"] if k["target"] == "sm_90"]
    assert all(".entry" in on_gpu["code"][kernel["id"]] for kernel in compiled)
    assert "sm_90" in only(on_gpu["advice"], kind="precompile")["command"]
    for trial in saved["trials"][:2]:
        names = sorted(kernel["name"].split(": ")[-1] for kernel in compiled)
        assert sorted(kernel["name"] for kernel in trial["kernels"]) == names != []
    for trial in saved["trials"]:
        assert all(k["seconds"] > 0 and k["bytes"] > 0 and not k["error"] for k in trial["kernels"])


def test_a_command_is_tried_for_other_targets_too(place):
    _, saved = place.saved("--target", "sm_90", *PYTHON, place.script("hf.tanh(np.ones(64))"))
    assert [kernel["name"] for kernel in saved["trials"][0]["kernels"]] == ["tanh"]
    options = ["--target", "sm_90", "--compiler", "vendor", *PYTHON, "job.py"]
    failed = place.profile(*options, status=1, HOTFUSE_NVRTC=BIN / "hotfuse")
    assert "kernel tanh for sm_90" in failed.stderr
    assert "Wall time" in failed.stdout


def test_budgets_set_the_exit_status(place):
    program = place.write("p.fuse", SMALL)
    saved = place.saved(program)[1]
    compiles, first = (
        saved["summary"]["counts"]["compiles"],
        saved["processes"][0]["functions"][0]["first"],
    )
    first_step = first["seconds"] - seconds_in(first, "profiler")
    # However long the profiler itself took, no budget is charged for it.
    first["seconds"] += 10
    only(first["phases"], phase="profiler")["seconds"] += 10
    place.write("p.json", json.dumps(saved))
    place.profile("--max-compiles", str(compiles), "p.json")
    over = place.profile("--max-compiles", str(compiles - 1), "p.json", status=1)
    assert f"over budget: {compiles} compile" in over.stderr
    assert "Wall time" in over.stdout
    for unit in ("s", "ms", "us"):
        place.profile("--max-first-step", f"{first_step * 1.01 / UNITS[unit]}{unit}", "p.json")
        tight = f"{first_step * 0.99 / UNITS[unit]} {unit}"
        over = place.profile("--max-first-step", tight, "p.json", status=1)
        assert "over budget: the first step took" in over.stderr
    place.profile("--max-compiles", "0", program)
    place.profile("--cold", "--max-compiles", "0", program, status=1)
