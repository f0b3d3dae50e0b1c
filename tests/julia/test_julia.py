"""Hotfuse.jl as a user meets it: added to another folder's project, with a depot of its own."""

import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from harness import EXAMPLES, CommandTest

PACKAGE = EXAMPLES.parent / "frontend" / "julia"
JULIA = [os.environ["HOTFUSE_TEST_JULIA"], "--startup-file=no", "--optimize=0"]
STANDINS = {"LD_LIBRARY_PATH": os.environ["HOTFUSE_STANDINS"]}

APP = """using Hotfuse
halve(x) = x / 2
decay!(x, rate) = @fuse x .= halve.(x) .- rate
function total(x, ::Val{n}) where {n}
    return n * sum(abs2, x)
end
const jitted = jit(total)
x = DeviceArray(Float32[8, 16, 24])
for epoch in 1:2
    Hotfuse.profile_range(() -> decay!(x, 1f0), "epoch")
end
println(Array(x), " ", jitted(x, Val(1)), " ", jitted(x, Val(2)), " ", jitted(view(x, 1:2), Val(2)))
println("compiles: ", Hotfuse.stats().compiles)
"""
RESULTS = "Float32[0.5, 2.5, 4.5] 26.75 53.5 13.0\n"


class Julia(CommandTest):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="hotfuse é ")
        cls.addClassCleanup(scratch.cleanup)
        depot, project = Path(scratch.name) / "depot", Path(scratch.name) / "project"
        # With no registry at all, Pkg would try to download one.
        (depot / "registries" / "Empty").mkdir(parents=True)
        (depot / "registries" / "Empty" / "Registry.toml").write_text(
            'name = "Empty"\nuuid = "00000000-0000-4000-8000-000000000000"\n[packages]\n'
        )
        project.mkdir()
        cls.settings = {
            "JULIA_DEPOT_PATH": f"{depot}:",
            "JULIA_PROJECT": str(project),
            "JULIA_LOAD_PATH": "@:@stdlib",
            "JULIA_PKG_OFFLINE": "true",
            "JULIA_PKG_SERVER": "",
        }
        develop = "using Pkg; Pkg.develop(path=ARGS[1]); Pkg.precompile()"
        command = [*JULIA, "-e", develop, PACKAGE]
        subprocess.run(command, cwd=project, env=os.environ | cls.settings, check=True)

    def setUp(self):
        super().setUp()
        (self.folder / "app.jl").write_text(APP)

    def environment(self, changes=None):
        return super().environment(self.settings | (changes or {}))

    def julia(self, *arguments, **options):
        return self.hotfuse(*JULIA[1:], *arguments, program=JULIA[0], **options)

    def test_the_packages_own_tests_pass_on_every_device(self):
        # With the flags that it was precompiled for, so that this is not done again.
        flags = '["--check-bounds=auto", "--optimize=0", "--threads=2"]'
        code = f'using Pkg; Pkg.test("Hotfuse"; julia_args={flags})'
        done = self.julia("-e", code, env=STANDINS)
        for device in "cpu", "cuda:0", "hip:0":
            self.assertRegex(done.stderr, rf"{device} +\| +\d+")
        self.assertNotIn("hotfuse: warning", done.stderr)

    def test_a_second_process_finds_its_kernels_in_the_cache(self):
        self.assertRegex(self.julia("app.jl").stdout, re.escape(RESULTS) + "compiles: [1-9]")
        self.assertEqual(self.julia("app.jl").stdout, RESULTS + "compiles: 0\n")

    def test_a_precompiled_bundle_serves_with_no_compiler(self):
        self.hotfuse(
            "precompile", "--target", "host,sm_90", "-o", "app.hfb", "--", *JULIA, "app.jl"
        )
        bare = {"HOTFUSE_COMPILE": "forbid", "HOTFUSE_CACHE_SIZE": "0"}
        self.assertIn("Hotfuse.Error", self.julia("app.jl", env=bare, status=1).stderr)
        expected = RESULTS + "compiles: 0\n"
        on_gpu = bare | STANDINS | {"HOTFUSE_BUNDLE": "app.hfb", "HOTFUSE_DEVICE": "cuda:0"}
        self.assertEqual(self.julia("app.jl", env=on_gpu).stdout, expected)
        loading = 'using Hotfuse; Hotfuse.load_bundle("app.hfb"); include("app.jl")'
        self.assertEqual(self.julia("-e", loading, env=bare).stdout, expected)

    def test_a_profile_has_julias_names_lines_and_reasons(self):
        self.hotfuse("profile", "--json", "app.json", "--", *JULIA, "app.jl")
        (process,) = json.loads((self.folder / "app.json").read_text())["processes"]
        self.assertEqual([each["name"] for each in process["ranges"]], ["epoch"])
        names = {each["name"] for each in process["functions"]}
        self.assertLessEqual({"@fuse at app.jl:3", "total"}, names)
        lines = [line for kernel in process["kernels"] for line in kernel["sources"]]
        self.assertEqual(
            {(Path(x["file"]).name, x["line"]) for x in lines}, {("app.jl", 3), ("app.jl", 5)}
        )
        details = "\n".join(cause["detail"] for cause in process["causes"])
        self.assertIn("argument 2 was Val{1}(), and is now Val{2}()", details)
        self.assertIn("x was float32(3,), and is now float32(2,)", details)

    def test_a_global_that_keeps_changing_is_named_once(self):
        code = """using Hotfuse
        scaled = jit(x -> rate .* x)
        for i in 1:40
            global rate = i
            scaled([1]) == [i] || exit(1)
        end"""
        warnings = self.julia("-e", code, env={"HOTFUSE_COMPILE": "off"}).stderr
        self.assertEqual(warnings.count("because of the global rate"), 1, warnings)

    def test_a_users_package_may_run_blocks_while_it_is_precompiled(self):
        (self.folder / "Mine.jl").write_text("""module Mine
            using Hotfuse
            twice!(x) = @fuse x .*= 2
            const total = jit(sum)
            total(twice!([1.0]))
            end""")
        code = 'push!(LOAD_PATH, "."); using Mine; print(Mine.total(Mine.twice!([4.0])))'
        self.assertEqual(self.julia("-e", code).stdout, "8.0")

    def test_a_missing_library_is_explained(self):
        done = self.julia("-e", "using Hotfuse", env={"HOTFUSE_LIBRARY": "/absent.so"}, status=1)
        self.assertIn("set HOTFUSE_LIBRARY", done.stderr)

    def example(self, name, pattern):
        text = self.julia(EXAMPLES / f"{name}.jl").stdout
        return [tuple(map(float, found)) for found in re.findall(pattern, text)]

    def test_the_manuals_samples(self):
        manual = (EXAMPLES.parent / "docs" / "julia.md").read_text()
        samples = re.findall(r"```julia\n(.*?)```", manual, re.DOTALL)
        self.assertEqual(len(samples), 3)
        self.julia("-e", "\n".join(samples), env=STANDINS)

    def test_the_program_of_each_release_runs_and_the_public_names_are_those_listed(self):
        programs = sorted(EXAMPLES.parent.glob("tests/compatibility/*/program.jl"))
        self.assertTrue(programs)
        code = """foreach(program -> Base.include(Module(), program), ARGS)
        using Hotfuse
        for name in names(Hotfuse)
            println(Base.isexported(Hotfuse, name) ? "export " : "public ", name)
        end"""
        done = self.julia("-e", code, *programs)
        self.assertEqual(done.stdout, (PACKAGE / "names.txt").read_text())

    def test_logit_grad(self):
        rows = self.example("logit_grad", r"Float(\d+) .*: (\d+) launch, at most (\S+)")
        self.assertEqual([launches for _, launches, _ in rows], [1] * 6)
        for bits, _, error in rows:
            self.assertLess(error, 1e-6 if bits == 32 else 1e-14)

    def test_softmax_loss(self):
        rows = self.example("softmax_loss", r"loss (\S+), (\d+) launches")
        self.assertAlmostEqual(rows[0][0], 2.302585, places=5)  # log(10)
        self.assertLess(rows[-1][0], 0.3)
        self.assertEqual({launches for _, launches in rows}, {2})

    def test_mlp_adam(self):
        rows = self.example("mlp_adam", r"loss (\S+), .* and (\S+) launches")
        self.assertLess(rows[-1][0], 0.01)
        self.assertEqual({launches for _, launches in rows}, {2})
