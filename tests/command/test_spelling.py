"""Programs, flags and paths as people type, paste and save them."""

import json
import os
import shutil

import numpy as np
from harness import COMMAND, CommandTest, figure

PROGRAM = """fuse 1
# Doubles x, à la carte.
input x: float32[2] = [1.5, 2]
output y = nn.mean_squared_error(2 * x, 0, reduction="sum")
"""
# A space, UTF-8, and a byte of Latin-1.
ODD = "a ü " + os.fsdecode(b"\xe9")


class Spelling(CommandTest):
    def hotfuse(self, *arguments, **options):
        return super().hotfuse(*arguments, errors="surrogateescape", **options)

    def save(self, content, name="p.fuse"):
        (self.folder / name).write_bytes(content)
        return name

    def assert_right(self, *arguments, **options):
        done = self.hotfuse(*arguments, **options)
        self.assertEqual(figure("y", done.stdout), 25)
        self.assertNotIn("warning", done.stderr)

    def test_a_program_runs_however_it_was_saved(self):
        for content in [
            PROGRAM.replace("\n", "\r\n").encode("utf-8-sig"),
            PROGRAM.replace("\n", "\r").encode("latin-1"),
            PROGRAM.replace("\n", "\r\n").encode("utf-16"),
            PROGRAM.replace(" ", "\t").encode(),
            PROGRAM.replace(" ", "\N{NO-BREAK SPACE}").encode(),
        ]:
            with self.subTest(content):
                self.assert_right("run", self.save(content), env={"HOTFUSE_COMPILE": "off"})

    def test_what_a_word_processor_changed_is_pointed_at(self):
        for typed, pasted, encoding, cause in [
            ('"sum"', "\u201csum\u201d", "utf-8", "4:54: unexpected character U+201C"),
            ('"sum"', "\u201csum\u201d", "cp1252", "4:54: unexpected byte 0x93"),
            ("1.5", "\N{MINUS SIGN}1.5", "utf-8", "3:24: unexpected character U+2212"),
            ("1.5", "1,05", "utf-8", "3:26: an integer cannot begin with 0"),
        ]:
            self.refused(cause, "run", self.save(PROGRAM.replace(typed, pasted).encode(encoding)))

    def test_names_in_flags_may_have_any_case_and_spaces(self):
        program = self.save(PROGRAM.encode())
        plain = self.hotfuse("explain", program, "--target", "sm_90,x86-64", "--show", "launches")
        typed = self.hotfuse("explain", program, "--target", "SM_90, X86-64", "--show", "Launches")
        self.assertEqual(typed.stdout, plain.stdout)
        self.hotfuse("profile", program, "--max-first-step", "600 S")

    def test_an_ending_may_be_in_capitals(self):
        program = self.save(PROGRAM.encode(), "P.FUSE")
        self.hotfuse("precompile", "-o", "A.HFB", program)
        self.hotfuse("precompile", "-o", "b.hfb", "A.HFB")
        self.assert_right("run", program, env={"HOTFUSE_BUNDLE": "b.hfb"})
        self.assert_right("profile", program, "--json", "P.JSON")
        self.assertIn("Profile of", self.hotfuse("profile", "P.JSON").stdout)

    def test_a_script_with_windows_line_ends_is_told_so(self):
        program = self.save(PROGRAM.encode())
        cause = "'out' is followed by a carriage return"
        self.refused(cause, "run", program, "--output", "out\r", status=2)

    def test_a_bundle_that_was_copied_as_text_or_never_fetched_is_named(self):
        self.hotfuse("precompile", "-o", "app.hfb", self.save(PROGRAM.encode()))
        whole = (self.folder / "app.hfb").read_bytes()
        for content, cause in [
            (whole.replace(b"\n", b"\r\n"), "as a binary file"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ]:
            self.refused(cause, "inspect", self.save(content, "bad.hfb"))

    def test_every_path_may_hold_spaces_and_any_bytes(self):
        prefix = self.folder / ODD
        (prefix / "bin").mkdir(parents=True)
        (prefix / "libexec").symlink_to(COMMAND.parents[1] / "libexec")
        moved = {"program": shutil.copy(COMMAND, prefix / "bin")}
        source = self.save(PROGRAM.encode(), f"{ODD}/{ODD}.fuse")
        np.save(prefix / "x.npy", np.float32([2, 1.5]))
        job = [source, "--input", f"x={ODD}/x.npy"]
        self.cache = prefix / "cache"

        traced = {"HOTFUSE_COMPILE": "wait", "HOTFUSE_TRACE": f"{ODD}/trace.json"}
        self.assert_right("run", *job, "--output", f"{ODD}/out", env=traced, **moved)
        self.assertEqual(self.output("y", f"{ODD}/out"), 25)
        self.assertTrue(json.loads((prefix / "trace.json").read_text("utf-8"))["traceEvents"])
        self.assert_right("run", *job, env={"HOTFUSE_COMPILE": "forbid"})

        self.hotfuse("precompile", "-o", f"{ODD}/app.hfb", *job, **moved)
        self.hotfuse("cache", "clear")
        shipped = {"HOTFUSE_COMPILE": "forbid", "HOTFUSE_BUNDLE": f"{ODD}/app.hfb"}
        self.assert_right("run", *job, env=shipped)

        self.hotfuse("profile", *job, "--json", f"{ODD}/p.json", "--html", f"{ODD}/p.html")
        saved = json.loads((prefix / "p.json").read_text("utf-8"))
        self.assertIn(PROGRAM.splitlines()[-1], [line["text"] for line in saved["lines"]])
        self.assertIn("a ü \ufffd.fuse", (prefix / "p.html").read_text("utf-8"))
        self.hotfuse("explain", source, "--draw", f"{ODD}/plan.dot")
        self.assertIn("digraph", (prefix / "plan.dot").read_text("utf-8"))
