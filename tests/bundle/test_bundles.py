"""precompile, inspect and cache import, and programs that run on a bundle with no compiler."""

import os
import shutil
import sys

import numpy as np
from harness import COMMAND, EXAMPLES, IS_FULL, CommandTest, figure

STANDINS = os.environ["HOTFUSE_STANDINS"]
DEVICES = {
    "host": {"HOTFUSE_DEVICE": "cpu"},
    **{
        chip: {"HOTFUSE_DEVICE": device, "STANDIN_ARCH": chip, "LD_LIBRARY_PATH": STANDINS}
        for device, chips in [("cuda:0", ["sm_61", "sm_90"]), ("hip:0", ["gfx906", "gfx1100"])]
        for chip in chips
    },
}
SQUARES = "input x: float32[3] = [1, 2, 3]\noutput y = x * x"


class BundleTest(CommandTest):
    def precompile(self, *source, targets="host", output="app.hfb", **options):
        return self.hotfuse("precompile", "--target", targets, "-o", output, *source, **options)

    def deployed(self, target="host", bundle="app.hfb", **settings):
        """No compiler, and a cache that is empty and read-only."""
        empty = self.folder / "empty"
        shutil.rmtree(empty, ignore_errors=True)
        empty.mkdir(mode=0o500)
        return {
            "HOTFUSE_BUNDLE": bundle,
            "HOTFUSE_COMPILE": "forbid",
            "HOTFUSE_COMPILER": str(self.folder / "no compiler"),
            "HOTFUSE_CACHE_DIR": str(empty),
            **DEVICES[target],
            **settings,
        }

    def bytes(self, name="app.hfb"):
        return (self.folder / name).read_bytes()


class Examples(BundleTest):
    def short_inputs(self, name):
        """Few rows, and only some of the inputs, unlike what was precompiled."""
        normal = np.random.default_rng(0).standard_normal
        if name == "mlp_adam":
            return [*self.inputs(x=normal((90, 2), np.float32)), "--batch", 40]
        if name == "softmax_loss":
            return self.inputs(x=normal((300, 50), np.float32))
        if name == "logit_grad":
            return self.inputs(w=normal(100, np.float32))
        if name == "small_ode":
            return self.inputs(times=np.linspace(0, 1, 20, dtype=np.float32))
        return [*self.inputs(labels=np.arange(6, dtype=np.uint8)), "--batch", 3]

    def check(self, names, targets):
        self.precompile(*(EXAMPLES / f"{name}.fuse" for name in names), targets=",".join(targets))
        for name in names:
            run = ["run", EXAMPLES / f"{name}.fuse", "--epochs", 1]
            self.assertEqual(figure("compiles", self.hotfuse(*run, env=self.deployed()).stderr), 0)
            run += self.short_inputs(name)
            self.hotfuse(*run, "--output", name, env={"HOTFUSE_DEVICE": "cpu"})
            for target in targets:
                with self.subTest(name, target=target):
                    done = self.hotfuse(*run, "--output", "out", env=self.deployed(target))
                    self.assertEqual(figure("compiles", done.stderr), 0)
                    for file in (self.folder / name).iterdir():
                        slack = 0 if target == "host" else 2e-3
                        np.testing.assert_allclose(
                            self.output(file.stem), np.load(file), rtol=slack, atol=slack
                        )

    def test_one_bundle_runs_them_on_every_device(self):
        names = ["logit_grad", "softmax_loss", "mlp_adam", "small_ode", "ode_classifier"]
        if IS_FULL:
            self.check(names, list(DEVICES))
        else:
            self.check(names, ["host"])
            self.check(["mlp_adam"], ["host", "sm_90", "gfx906"])

    def test_a_bundle_recorded_from_c_plus_plus_serves_other_batch_sizes(self):
        targets = list(DEVICES) if IS_FULL else ["host", "sm_61"]
        self.precompile("--", COMMAND.with_name("mlp_adam"), targets=",".join(targets))
        for batch in [7, 64, 1000, 20000]:
            expected = self.hotfuse(batch, 40000, 1, program="mlp_adam").stdout
            found = self.hotfuse(batch, 40000, 1, program="mlp_adam", env=self.deployed()).stdout
            self.assertEqual(
                found.splitlines()[-1].split()[1], expected.splitlines()[-1].split()[1]
            )
        for target in targets[1:]:
            self.hotfuse(40, 80, 1, program="mlp_adam", env=self.deployed(target))


class Making(BundleTest):
    def test_the_children_of_a_command_are_recorded(self):
        run = ["run", self.program(SQUARES)]
        script = "import subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
        done = self.precompile("--", sys.executable, "-c", script, COMMAND, *run, targets="gfx906")
        self.assertIn("y = [1, 4, 9]", done.stdout)
        self.assertRegex(done.stderr, r"compiling \[#+\] (\d+)/\1\n")
        self.assertIn("y = [1, 4, 9]", self.hotfuse(*run, env=self.deployed("gfx906")).stdout)

    def test_what_is_recorded_on_a_gpu_serves_the_cpu(self):
        run = ["run", self.program(SQUARES)]
        self.precompile("--", COMMAND, *run, env=DEVICES["sm_90"])
        self.assertIn("y = [1, 4, 9]", self.hotfuse(*run, env=self.deployed()).stdout)

    def test_large_products_work_with_a_library_and_without(self):
        a = np.random.default_rng(0).integers(-4, 5, (170, 170)).astype(np.float32)
        program = self.program("input a: float32[170, 170]\noutput y = a @ a.T + 1")
        self.precompile(program, targets="sm_90")
        for fault in [{}, {"STANDIN_FAIL": "cublasCreate:1"}]:
            env = self.deployed("sm_90", **fault)
            self.hotfuse("run", program, *self.inputs(a=a), "--output", "out", env=env)
            np.testing.assert_array_equal(self.output("y"), a @ a.T + 1)

    def test_the_file_depends_on_nothing_but_its_source_and_targets(self):
        program = self.program(SQUARES)
        self.precompile(program, targets="host,sm_90,gfx906")
        self.hotfuse("run", program, env=DEVICES["sm_90"])
        for env in [{}, {"HOTFUSE_CACHE_SIZE": "0", "HOTFUSE_THREADS": "1"}]:
            self.precompile(
                self.folder / program, targets="gfx906, SM_90,host", output="b", env=env
            )
            self.assertEqual(self.bytes("b"), self.bytes())

    def test_a_bundle_is_compiled_again_for_another_target(self):
        program = self.program(SQUARES)
        self.precompile(program, targets="gfx1100", output="direct.hfb")
        self.precompile(program)
        self.precompile("app.hfb", targets="gfx1100")
        self.assertEqual(self.bytes(), self.bytes("direct.hfb"))

    def test_a_failure_leaves_the_old_file(self):
        (self.folder / "app.hfb").write_bytes(b"old")
        (self.folder / "bad.fuse").write_text("fuse 1\noutput y = z")
        (self.folder / "tmp").mkdir()
        program = self.program(SQUARES)
        for cause, status, source, env in [
            ("bad.fuse:2:12: ", 1, [program, "bad.fuse"], {}),
            ("none.fuse: No such file", 1, ["none.fuse"], {}),
            ("app.hfb: it is not a Hotfuse bundle", 1, ["app.hfb"], {}),
            ("false failed, with the status 1", 1, ["--", "false"], {}),
            ("sh was ended by signal 9", 1, ["--", "sh", "-c", "kill -9 $$"], {}),
            ("true ran no kernel", 1, ["--", "true"], {}),
            ("cannot run no such: No such file", 1, ["--", "no such"], {}),
            (
                "compile: ",
                1,
                [program],
                {"HOTFUSE_COMPILER": "/no/such", "HOTFUSE_CACHE_SIZE": "0"},
            ),
            ("'sm_1' is not known; the targets are", 2, ["--target", "sm_1", program], {}),
            ("put -- before a command", 2, ["python", "train.py"], {}),
            ("needs a .fuse program", 2, ["--"], {}),
            ("are for .fuse programs", 2, ["--batch", 3, "--", "true"], {}),
        ]:
            with self.subTest(cause):
                env["TMPDIR"] = str(self.folder / "tmp")
                self.refused(cause, "precompile", "-o", "app.hfb", *source, status=status, env=env)
                self.assertEqual(self.bytes(), b"old")
        self.refused("would replace the program", "precompile", "-o", program, program, status=2)
        self.refused("names a program", "precompile", "-o", "mine.fuse", program, status=2)
        self.refused("cannot write no/a.hfb: No such", "precompile", "-o", "no/a.hfb", program)
        self.assertEqual([*self.folder.glob(".*"), *self.folder.glob("tmp/*")], [])


class Using(BundleTest):
    def setUp(self):
        super().setUp()
        self.run_it = ["run", self.program(SQUARES)]
        self.precompile("p.fuse", targets="host,sm_90,gfx906")

    def test_inspect_lists_it_and_extracts_its_code(self):
        text = self.hotfuse("inspect", "app.hfb", "--extract", "code").stdout
        self.assertRegex(text, r"targets: .*gfx906, sm_90")
        self.assertIn("function p\n  input x: float32(3,)\n  output y: float32(3,)\n", text)
        for suffix, mark in [
            ("ptx", b".target sm_90"),
            ("cubin", b"\x7fELF"),
            ("hsaco", b"gfx906"),
            ("bin", b""),
        ]:
            files = list(self.folder.glob(f"code/*.{suffix}"))
            self.assertEqual(len(files), text.count(f" {suffix} "))
            self.assertTrue(files and all(mark in file.read_bytes() for file in files), suffix)

    def test_a_bad_file_is_named_with_its_cause_and_is_a_miss(self):
        whole = self.bytes()
        flipped = bytearray(whole)
        for at in range(whole.index(b"multiply"), len(whole), 97):
            flipped[at] ^= 1
        for cause, content in [
            ("it is empty", b""),
            ("it is not a Hotfuse bundle", b"fuse 1\n"),
            ("it is cut short", whole[: len(whole) // 2]),
            ("it is damaged", whole + b"\n"),
            ("it is damaged: the checksum of", bytes(flipped)),
            ("it has the newer format version 2", whole[:8] + b"\2" + whole[9:]),
        ]:
            with self.subTest(cause):
                (self.folder / "bad.hfb").write_bytes(content)
                message = f"bad.hfb: {cause}"
                self.refused(message, "inspect", "bad.hfb")
                self.refused(message, "cache", "import", "bad.hfb")
                self.refused(message, *self.run_it, env=self.deployed(bundle="bad.hfb"))
                done = self.hotfuse(*self.run_it, env=self.deployed(bundle="bad.hfb:app.hfb"))
                self.assertEqual(done.stderr.count(message), 1)
                self.assertIn("y = [1, 4, 9]", done.stdout)

    def test_a_missing_kernel_or_target_is_a_miss(self):
        text = self.hotfuse(*self.run_it, env=self.deployed("gfx1100"), status=1).stderr
        self.assertRegex(text, r"kernel \w+ for gfx1100.*app.hfb has code for .*none for gfx1100")
        self.program("input x: float32[3] = [1, 2, 3]\noutput y = -x")
        text = self.hotfuse(*self.run_it, env=self.deployed("sm_90"), status=1).stderr
        self.assertRegex(text, r"kernel \w+negative for sm_90.*app.hfb .* but not this kernel")
        done = self.hotfuse(*self.run_it, env={"HOTFUSE_BUNDLE": "app.hfb"})
        self.assertIn("y = [-1, -2, -3]", done.stdout)

    def test_it_needs_no_vendor_compiler_even_where_that_is_chosen(self):
        env = self.deployed("sm_90", HOTFUSE_GPU_COMPILER="vendor", HOTFUSE_NVRTC="/no/such")
        self.assertIn("y = [1, 4, 9]", self.hotfuse(*self.run_it, env=env).stdout)

    def test_imported_kernels_serve_with_no_bundle(self):
        self.cache = self.folder / "new"
        self.assertRegex(self.hotfuse("cache", "import", "app.hfb").stdout, r"imported \d+ kernels")
        for target in ["host", "sm_90", "gfx906"]:
            env = self.deployed(target, bundle="", HOTFUSE_CACHE_DIR=str(self.cache))
            self.assertIn("y = [1, 4, 9]", self.hotfuse(*self.run_it, env=env).stdout)
        self.refused("kept 0 of", "cache", "import", "app.hfb", env={"HOTFUSE_CACHE_SIZE": "0"})

    def test_a_driver_assembles_a_bundle_s_ptx_only_once(self):
        log = self.folder / "calls"
        env = self.deployed("sm_90", HOTFUSE_CACHE_DIR=str(self.cache), STANDIN_LOG=str(log))
        for assembles in [True, False]:
            log.write_text("")
            self.hotfuse(*self.run_it, env=env)
            self.assertEqual("cuLinkComplete" in log.read_text(), assembles)
