"""The command line itself, and `explain` and `doctor`."""

import re

import numpy as np
from harness import EXAMPLES, CommandTest, figure

TWO_LAUNCHES = "input x: float32[3000, 70]\ncentre = mean(x)\noutput y = exp(x - centre)"


class Usage(CommandTest):
    def test_help_and_version_succeed(self):
        self.assertRegex(self.hotfuse("--version").stdout, r"^hotfuse \d+\.\d+\.\d+\n$")
        self.assertIn("doctor", self.hotfuse("--help").stdout)
        self.assertIn("--epochs", self.hotfuse("run", "--help").stdout)

    def test_wrong_usage_has_status_2(self):
        program = self.program("output y = 1")
        for cause, *arguments in [
            ["Usage"],
            ["train", "train"],
            ["FILE", "run"],
            ["--fast", "run", program, "--fast"],
            ["found '0'", "run", program, "--batch", 0],
            ["found '1.5'", "run", program, "--epochs", 1.5],
            ["found '-1'", "run", program, "--seed", -1],
            ["NAME=FILE.npy", "run", program, "--input", "x.npy"],
            ["twice", "run", program, "--input", "x=a", "--input", "x=b"],
            ["sm_90", "explain", program, "--target", "sm_1"],
            ["stats", "cache"],
        ]:
            self.refused(cause, *arguments, status=2)

    def test_a_failure_has_status_1(self):
        self.refused("none.fuse: No such file", "run", "none.fuse")
        self.refused(
            "p.fuse:3:14: add: ", "run", self.program("x = ones(2)\noutput y = x + ones(3)")
        )
        self.refused("no results", "run", self.program("y = 1"))
        self.refused("p.fuse/out", "run", self.program("output y = 1"), "--output", "p.fuse/out")
        self.refused("no input named 'z'", "run", "p.fuse", *self.inputs(z=np.ones(1)))

    def test_a_path_may_hold_any_character(self):
        name = "[a, b]=é $(x).npy"
        np.save(self.folder / name, np.float32(4))
        done = self.hotfuse(
            "run", "--input", f"x={name}", self.program("input x: float32\noutput x")
        )
        self.assertEqual(figure("x", done.stdout), 4)


class Explain(CommandTest):
    def test_a_cut_has_its_reason_and_its_line(self):
        text = self.hotfuse("explain", self.program(TWO_LAUNCHES)).stdout
        self.assertRegex(text, r"at p\.fuse:3\n +because: \w.*\n +\| centre = mean\(x\)")
        self.assertIn("# Kernel 1", text)

    def test_its_launches_are_those_of_a_run(self):
        program = EXAMPLES / "mlp_adam.fuse"
        explained = re.findall(
            r"^launch \d+:", self.hotfuse("explain", program).stdout, re.MULTILINE
        )
        ran = self.hotfuse("run", program, "--epochs", 1).stderr
        self.assertIn(f"({len(explained)} per step)", ran)

    def test_its_graph_runs_to_the_same_bits(self):
        program = self.program(TWO_LAUNCHES)
        graph = self.hotfuse("explain", program, "--show", "graph").stdout
        (self.folder / "graph.fuse").write_text(graph, encoding="utf-8")
        self.hotfuse("run", program, "--output", "out")
        self.hotfuse("run", "graph.fuse", "--output", "again")
        self.assertEqual(self.output("y").tobytes(), self.output("y", "again").tobytes())

    def test_code_for_every_family_needs_no_device(self):
        program = self.program(TWO_LAUNCHES)
        for target, sign, extension, start in [
            ("x86-64-v3", "ymm", "bin", b""),
            ("aarch64", ".4s", "bin", b""),
            ("SM_90", ".target sm_90", "ptx", b"//"),
            ("gfx906", "s_endpgm", "hsaco", b"\x7fELF"),
        ]:
            done = self.hotfuse("explain", program, "--target", target, "--output", target)
            self.assertIn(sign, done.stdout)
            code = next((self.folder / target).glob(f"0-*.{extension}")).read_bytes()
            self.assertTrue(len(code) > 100 and code.startswith(start), code[:20])


class Doctor(CommandTest):
    def test_every_kind_of_kernel_is_right_on_each_target_that_runs_here(self):
        text = self.hotfuse("doctor", "--check", env={"HOTFUSE_COMPILE": "off"}).stdout
        self.assertRegex(text, r"compiles for: .*sm_90.*gfx906")
        for target in re.search(r"this CPU runs (.*)\)", text).group(1).split(", "):
            self.assertRegex(text, rf"check {target}: (\d+) of \1 kinds")

    def test_it_says_why_something_is_missing(self):
        (self.folder / "file").touch()
        broken = {"HOTFUSE_COMPILER": "/no/such/worker", "HOTFUSE_CACHE_DIR": "file/cache"}
        text = self.hotfuse("doctor", "--check", env=broken, status=1).stdout
        self.assertRegex(text, r"compiler: not usable: .*/no/such/worker")
        self.assertRegex(text, r"cache: not usable: .*file/cache")
        self.assertIn("FAILED", text)
