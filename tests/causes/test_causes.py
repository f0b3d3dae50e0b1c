"""Planted causes of traces and misses, and the source lines that a profile gives."""

import json
import warnings

import numpy as np
import pytest
from profiles import COMMAND, HERE, Profile, at, of_cpp, of_fuse, of_python, place, run

import hotfuse as hf

CPP = HERE / "planted.cpp"
ONES = np.ones(3, np.float32)


def here(word):
    return at(__file__, word)


def profiled(work):
    with hf.Profiler() as profiler:
        work()
    return Profile(profiler.json())


def told(cause):
    return cause["what"], cause["detail"], place(cause["source"])


class TestLines:
    def test_python_lines_survive_every_transform(self):
        def row(x):
            def body(carry, item):
                return hf.tanh(carry + item), None  # at: body

            last, _ = hf.scan(body, hf.zeros(4), x)  # at: scan
            hf.cos(last)  # Nothing uses it.
            return hf.sum(hf.nn.softplus(last))  # at: library

        def outer(xs):
            return hf.vmap(hf.grad(row))(xs)  # at: transforms

        lines = profiled(lambda: hf.jit(outer)(np.ones((3, 5, 4), np.float32))).lines("outer")
        wanted = {here("body"), here("scan"), here("library")}
        assert wanted <= lines <= wanted | {here("transforms")}

    def test_each_kernel_has_only_its_own_lines(self):
        def two(x):
            total = hf.sum(hf.sinh(x) * 2)  # at: first
            return hf.erf(x * 2 + total)  # at: second

        step = hf.jit(two)
        x = np.zeros(100_000, np.float32)
        step(x)  # Traced before the profile.
        kernels = {k["name"]: k["sources"] for k in profiled(lambda: step(x)).kernels}
        assert list(map(place, kernels.pop("two: erf, add, multiply"))) == [here("second")]
        assert kernels
        for sources in kernels.values():
            assert list(map(place, sources)) == [here("first")]

    def test_a_call_outside_jit_has_its_line(self):
        x = hf.asarray(ONES)
        (kernel,) = profiled(lambda: hf.erfc(x)).kernels  # at: eager
        assert (kernel["name"], place(kernel["sources"][0])) == ("erfc", here("eager"))

    def test_a_stated_line_holds_until_it_is_taken_back(self):
        def stated(x):
            hf._core.set_source('mo"del <é>.py', 41)
            x = hf.log1p(x)
            hf._core.set_source("", 0)
            return hf.log10(x)  # at: unstated

        lines = profiled(lambda: hf.jit(stated)(ONES)).lines("stated")
        assert lines == {('mo"del <é>.py', 41), here("unstated")}

    @pytest.mark.parametrize("level", [0, 2])
    def test_cpp_lines_come_from_the_debug_information(self, tmp_path, level):
        lines = of_cpp(tmp_path, "lines", level=level, HOTFUSE_COMPILE="off").lines("slope")
        assert lines >= {at(CPP, word) for word in ["body", "scan", "operator"]}
        assert {file for file, _ in lines} == {"planted.cpp"}

    def test_moving_and_renaming_compiles_nothing(self, tmp_path):
        first = of_fuse(tmp_path, "input x: float32[9]\noutput y = exp(x)")
        moved = of_fuse(tmp_path, "\n\ninput u: float32[9]\noutput v = exp(u)", name="é <q>.fuse")
        assert first.lines("p.fuse") == {("p.fuse", 3)}
        assert moved.lines("é <q>.fuse") == {("é <q>.fuse", 5)}
        assert (first.counts["compiles"], moved.counts["cache_misses"]) == (1, 0)


class TestTraces:
    def test_python_names_the_argument_and_both_values(self):
        def step(params, x, mode="a"):  # at: step
            return params["w"][1] * x

        f = hf.jit(step, static_argnames="mode", donate_argnums=1)
        w = {"b": None, "w": [ONES, ONES]}

        def work():
            f(w, 1.0, mode="a")
            f(w, 2.0, mode="b")  # at: static
            f({"b": None, "w": [ONES, np.ones(3)]}, 1.0, mode="b")  # at: dtype
            f({"b": None, "w": [ONES, ONES[:2]]}, 1.0, mode="a")  # at: shape
            f({"b": None, "w": [ONES[::-1], ONES]}, 1.0, mode="a")  # at: layout
            f({"b": ONES, "w": [ONES, ONES]}, 1.0, mode="a")  # at: structure

        profile = profiled(work)
        assert place(profile.trace("step", "first")["source"]) == here("step")
        assert profile.counts["traces"] == len(profile.traces) == 6
        for reason, what, detail in [
            ("static argument", "mode", "mode was 'a', and is now 'b'"),
            ("dtype", "params", "params['w'][1] was float32(3,), and is now float64(3,)"),
            ("shape", "params", "params['w'][1] was float32(3,), and is now float32(2,)"),
            ("layout", "params", "params['w'][0] was dense, and is now a view with strides (-1,)"),
            ("structure", "params", "params held 2 arrays, and now holds 3"),
        ]:
            assert told(profile.trace("step", reason)) == (what, detail, here(reason.split()[0]))

    def test_an_option_is_named_and_a_secret_is_not_shown(self):
        def double(x):
            return x + x

        f, before = hf.jit(double), hf.options()

        def work():
            f(ONES)
            hf.set_options(remote_cache_secret="hunter2")
            f(ONES)
            hf.set_options(remote_cache_secret=before["remote_cache_secret"], flush_subnormals=True)
            f(ONES)

        try:
            traces = profiled(work).traces
        finally:
            hf.set_options(**before)
        assert [cause["what"] for cause in traces] == [
            "",
            "remote_cache_secret",
            "flush_subnormals",
        ]
        assert {cause["reason"] for cause in traces[1:]} == {"option"}
        assert "hunter2" not in json.dumps(traces)

    def test_a_jit_inside_a_loop_is_told_from_a_first_call(self):
        profile = profiled(lambda: [hf.jit(lambda x: -x)(ONES) for _ in range(4)])  # at: anew
        cause = profile.trace("<lambda>", "new function")
        assert (cause["count"], place(cause["source"])) == (3, here("anew"))

    @pytest.mark.filterwarnings("ignore:.*has been traced again")
    def test_a_plan_that_was_dropped_is_told_from_a_new_value(self):
        def pick(x, n):
            return x

        f = hf.jit(pick, static_argnums=1)
        profile = profiled(lambda: [f(ONES, n) for n in [*range(258), 0, 1]])
        assert profile.trace("pick", "static argument")["count"] == 257
        assert profile.trace("pick", "evicted")["count"] == 2

    def test_endless_tracing_gets_one_warning_with_no_profile(self):
        def decay(x, rate):  # at: decay
            return x

        def bucketed(x):
            return x

        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            f, g = hf.jit(decay, static_argnums=1), hf.jit(bucketed)
            for i in range(100):
                f(np.ones(max(i - 30, 1)), min(i, 30) / 8)
                g(np.ones(i % 20))
        (warning,) = caught
        file, line = here("decay")
        assert f"{file}:{line}) has been traced again 16 times because of rate" in str(
            warning.message
        )
        assert "rate was 1.875, and is now 2.0" in str(warning.message)

    @pytest.mark.parametrize("level", [0, 2])
    def test_cpp_names_the_argument_and_the_call(self, tmp_path, level):
        profile = of_cpp(tmp_path, "retraces", level=level, HOTFUSE_COMPILE="off")
        assert place(profile.trace("scale", "first")["source"]) == at(CPP, "scale")
        assert told(profile.trace("scale", "static argument")) == (
            "argument 1",
            "argument 1 was 1, and is now 2",
            at(CPP, "static"),
        )
        assert told(profile.trace("scale", "dtype")) == (
            "argument 0",
            "argument 0 was float32(3,), and is now float64(3,)",
            at(CPP, "dtype"),
        )
        unnamed = "{}:{}".format(*at(CPP, "layer"))
        assert told(profile.trace(unnamed, "static argument")) == (
            "argument 0",
            "argument 0 held the static value 0, and now holds 0.25",
            at(CPP, "member"),
        )
        (warning,) = profile.errors.splitlines()
        assert f"{unnamed} has been traced again 16 times because of argument 0" in warning

    def test_a_binding_gives_its_own_names_through_the_c_api(self, tmp_path):
        profile = of_cpp(tmp_path, "c", HOTFUSE_COMPILE="off")
        assert place(profile.trace("wave", "first")["source"]) == ("host.jl", 7)
        assert profile.lines("wave") == {("host.jl", 8)}
        detail = "phase was float32(3,), and is now float32(5,)"
        assert told(profile.trace("wave", "shape")) == ("phase", detail, at(CPP, "c"))

    def test_a_short_last_batch_names_the_declaration(self, tmp_path):
        program = (
            "dim N = 10\nstate s = zeros(2)\ndata x: float32[N, 2]\nnext s = s + sum(x, axis=0)"
        )
        cause = of_fuse(tmp_path, program, "--batch", 4).trace("p.fuse", "shape")
        assert told(cause) == ("x", "x was float32(4, 2), and is now float32(2, 2)", ("p.fuse", 4))


class Kernel:
    """One kernel in one language, run by a new process each time."""

    def __init__(self, folder, language="fuse"):
        self.folder = folder
        self.language = language
        self.line = {
            "fuse": ("p.fuse", 3),
            "cpp": at(CPP, "kernel"),
            "python": at(HERE / "planted.py", "kernel"),
        }[language]

    def run(self, dtype="float32", length=100, **variables):
        if self.language == "cpp":
            return of_cpp(self.folder, "kernel", dtype, length, **variables)
        if self.language == "python":
            return of_python(self.folder, dtype, length, **variables)
        program = f"input x: {dtype}[{length}]\noutput y = exp(x) * tanh(x)"
        return of_fuse(self.folder, program, **variables)

    def miss(self, reason, *arguments, **variables):
        profile = self.run(*arguments, **variables)
        (miss,) = [miss for miss in profile.misses if "exp, tanh" in miss["subject"]]
        assert (miss["reason"], place(miss["source"])) == (reason, self.line), miss
        assert miss["kernel"] in [kernel["id"] for kernel in profile.kernels]
        return miss

    def entries(self):
        return list(self.folder.glob("cache/*.hfk"))


class TestMisses:
    @pytest.mark.parametrize("language", ["fuse", "cpp", "python"])
    def test_each_planted_cause_is_named_with_the_kernels_line(self, tmp_path, language):
        kernel = Kernel(tmp_path, language)
        kernel.miss("first")
        for entry in kernel.entries():
            entry.write_bytes(entry.read_bytes()[:-1] + b"?")
        assert "its checksum is wrong" in kernel.miss("damaged")["detail"]
        run(tmp_path, COMMAND, "cache", "prune", HOTFUSE_CACHE_SIZE="1K")
        assert kernel.miss("evicted")["what"] == "cache_size"
        miss = kernel.miss("dtype", "float64")
        assert (
            miss["detail"]
            == "the nearest kernel in the cache is for the dtype float32, not float64"
        )
        assert kernel.miss("option", HOTFUSE_FAST_MATH="1")["what"] == "fast_math"

    def test_a_shape_a_target_an_edit_and_a_deletion(self, tmp_path):
        kernel = Kernel(tmp_path)
        kernel.run()
        assert "the shape (100,), not (1,)" in kernel.miss("shape", "float32", 1)["detail"]
        assert kernel.miss("target", HOTFUSE_CPU_TARGET="x86-64")["detail"].endswith("not x86-64")
        edited = of_fuse(tmp_path, "input x: float32[100]\noutput y = exp(x) * tanh(x) + x")
        assert [miss["reason"] for miss in edited.misses] == ["structure"]
        unfused = kernel.run(HOTFUSE_FUSION="0").misses
        assert {(miss["reason"], miss["what"]) for miss in unfused} == {("option", "fusion")}
        for entry in kernel.entries():
            entry.unlink()
        assert "no longer has its entry" in kernel.miss("evicted")["detail"]

    def test_another_compiler(self, tmp_path):
        kernel = Kernel(tmp_path)
        gpu = {"LD_LIBRARY_PATH": str(COMMAND.parents[1] / "tests/standins")}
        kernel.run(HOTFUSE_DEVICE="cuda:0", **gpu)
        miss = kernel.miss(
            "compiler", HOTFUSE_DEVICE="cuda:0", HOTFUSE_GPU_COMPILER="vendor", **gpu
        )
        assert miss["detail"].endswith("gpu_compiler llvm, not vendor")

    def test_a_cache_that_is_off_or_not_private(self, tmp_path):
        kernel = Kernel(tmp_path)
        assert "size is 0" in kernel.miss("no cache", HOTFUSE_CACHE_SIZE="0")["detail"]
        (tmp_path / "cache").mkdir()
        (tmp_path / "cache").chmod(0o777)
        assert "another user can write" in kernel.miss("no cache")["detail"]
        assert not list(tmp_path.glob("cache/*"))

    def test_the_nearest_may_be_of_this_process(self):
        def flip(x):
            return hf.atan2(x, hf.log2(x))

        f = hf.jit(flip)
        before = hf.options()
        hf.set_options(cache_size=0)
        try:
            f(ONES)
            (miss,) = profiled(lambda: f(np.ones(3))).misses
        finally:
            hf.set_options(**before)
        assert miss["detail"].endswith("in this process is for the dtype float32, not float64")

    def test_a_damaged_journal_costs_only_its_damaged_lines(self, tmp_path):
        kernel = Kernel(tmp_path)
        kernel.run()
        notes = tmp_path / "cache/.hotfuse-notes"
        sound = notes.read_bytes()
        notes.write_bytes(
            b"\xff\0\t\n" + sound + sound.replace(b"float32", b"float16") + sound[:40]
        )
        assert "float32, not float64" in kernel.miss("dtype", "float64")["detail"]

    def test_journals_stay_small_and_a_hit_writes_none(self, tmp_path):
        outputs = [f"output y{n} = " + "sqrt(" * n + "x" + ")" * n for n in range(1, 21)]
        notes = tmp_path / "cache/.hotfuse-notes"
        for output in outputs:
            (tmp_path / "p.fuse").write_text(f"fuse 1\ninput x: float32[3]\n{output}")
            run(tmp_path, COMMAND, "run", "p.fuse", HOTFUSE_CACHE_SIZE="64K")
        before = notes.read_bytes()
        run(tmp_path, COMMAND, "run", "p.fuse", HOTFUSE_CACHE_SIZE="64K")
        assert notes.read_bytes() == before
        sizes = [file.stat().st_size for file in tmp_path.glob("cache/.hotfuse-notes*")]
        assert len(sizes) == 2 and max(sizes) < 3000
