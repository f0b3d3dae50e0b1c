"""The command as a build without LLVM has it, beside the one with LLVM."""

import os
from pathlib import Path

import numpy as np
from harness import CommandTest, figure

TESTS = Path(os.environ["HOTFUSE_BUILD"]).resolve() / "tests"


class WithoutLlvm(CommandTest):
    def lean(self, *arguments, **options):
        return self.hotfuse(*arguments, program=TESTS / "without_llvm/bin/hotfuse", **options)

    def test_gpus_use_their_vendors_compilers(self):
        x = np.arange(100, dtype=np.float32)
        program = self.program("input x: float32[100]\noutput y = x * x - 1")
        for device in ("cuda:0", "hip:0"):
            env = {"LD_LIBRARY_PATH": str(TESTS / "standins"), "HOTFUSE_DEVICE": device}
            done = self.lean("run", program, *self.inputs(x=x), "--output", device, env=env)
            self.assertEqual(figure("compiles", done.stderr), 1)
            np.testing.assert_array_equal(self.output("y", device), x * x - 1)

    def test_the_doctor_says_what_it_lacks_and_is_content(self):
        self.assertIn("compiler: no LLVM", self.lean("doctor").stdout)
