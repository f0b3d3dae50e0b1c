"""The command as a build without LLVM has it, beside the one with LLVM."""

import os
from pathlib import Path

import numpy as np
from harness import EXAMPLES, CommandTest, figure

TESTS = Path(os.environ["HOTFUSE_BUILD"]).resolve() / "tests"
TRAINING = ("run", EXAMPLES / "mlp_adam.fuse", "--batch", 100, "--epochs", 1, "--output", "out")


class WithoutLlvm(CommandTest):
    def lean(self, *arguments, **options):
        return self.hotfuse(*arguments, program=TESTS / "without_llvm/bin/hotfuse", **options)

    def train(self, command, **settings):
        x = np.random.default_rng(0).standard_normal((400, 2), np.float32)
        report = command(*TRAINING, *self.inputs(x=x), env=settings).stderr
        return report, b"".join(path.read_bytes() for path in sorted(self.folder.glob("out/*")))

    def test_the_cpu_interprets_to_the_same_bits_and_says_so_once(self):
        _, expected = self.train(self.hotfuse, HOTFUSE_COMPILE="wait")
        for mode in ("background", "wait", "off"):
            report, state = self.train(self.lean, HOTFUSE_COMPILE=mode)
            self.assertEqual(figure("compiles", report), 0)
            self.assertEqual(report.count("built without LLVM"), int(mode != "off"))
            self.assertEqual(state, expected)

    def test_it_runs_another_builds_bundle_and_can_make_none_for_a_cpu(self):
        precompile = ("precompile", "--target", "host", "-o", "app.hfb", TRAINING[1])
        self.assertIn("LLVM", self.lean(*precompile, status=1).stderr)
        self.lean(*TRAINING, env={"HOTFUSE_COMPILE": "forbid"}, status=1)
        self.hotfuse(*precompile)
        _, state = self.train(self.lean, HOTFUSE_COMPILE="forbid", HOTFUSE_BUNDLE="app.hfb")
        self.assertEqual(state, self.train(self.hotfuse)[1])

    def run_on(self, device):
        x = np.arange(100, dtype=np.float32)
        program = self.program("input x: float32[100]\noutput y = x * x - 1")
        env = {"LD_LIBRARY_PATH": str(TESTS / "standins"), "HOTFUSE_DEVICE": device}
        done = self.lean("run", program, *self.inputs(x=x), "--output", device, env=env)
        self.assertEqual(figure("compiles", done.stderr), 1)
        np.testing.assert_array_equal(self.output("y", device), x * x - 1)

    def test_an_nvidia_gpu_runs_code_from_nvrtc(self):
        self.run_on("cuda:0")

    def test_an_amd_gpu_runs_code_from_hiprtc(self):
        self.run_on("hip:0")

    def test_the_doctor_says_what_it_lacks_and_is_content(self):
        self.assertIn("compiler: no LLVM", self.lean("doctor").stdout)
