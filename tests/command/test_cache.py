"""The disk cache under whole processes, and `hotfuse cache`.

tests/cache/ injects the faults that need a system call to fail, such as ENOSPC and ESTALE.
"""

import ctypes
import os
import re
import shutil
import signal
import subprocess
import time

import numpy as np
from harness import COMMAND, EXAMPLES, CommandTest, figure

PROGRAM = "input x: float32[3000, 70]\ncentre = mean(x)\noutput y = exp(x - centre)"
WORKER = COMMAND.parents[1] / "libexec/hotfuse/hotfuse-compiler"
BLOCK = 4096
X = np.linspace(-1, 2, 3000 * 70, dtype=np.float32).reshape(3000, 70)
MODES = ("wait", "background")


def obey_file_modes():
    """The next program lacks root's rights to ignore them. Other users have none to drop."""
    capbset_drop, dac_override, dac_read_search = 24, 1, 2
    for right in dac_override, dac_read_search:
        ctypes.CDLL(None).prctl(capbset_drop, right, 0, 0, 0)


class CacheTest(CommandTest):
    def setUp(self):
        super().setUp()
        self.arguments = ["run", self.program(PROGRAM), *self.inputs(x=X)]

    def compute(self, mode="wait", env=None, **options):
        """Runs the program and checks its answer. Returns what it said."""
        shutil.rmtree(self.folder / "out", ignore_errors=True)
        env = {"HOTFUSE_COMPILE": mode, **(env or {})}
        done = self.hotfuse(*self.arguments, "--output", "out", env=env, **options)
        self.check_answer("out")
        return done.stderr

    def check_answer(self, folder):
        np.testing.assert_allclose(self.output("y", folder), np.exp(X - 0.5), rtol=1e-5)

    def start(self, name, mode="wait", **env):
        process = subprocess.Popen(
            [COMMAND, *self.arguments, "--output", name],
            cwd=self.folder,
            env=self.environment({"HOTFUSE_COMPILE": mode, **env}),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def fill(self):
        """Returns the entries that a first run leaves."""
        compiles = figure("compiles", self.compute())
        self.assertEqual(len(self.entries()), compiles)
        self.assertGreaterEqual(compiles, 2)
        return self.entries()

    def entries(self):
        return sorted(self.cache.glob("*.hfk"))

    def script(self, body):
        path = self.folder / "compiler"
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o700)
        return str(path)

    def assert_hits(self, env=None, **options):
        self.assertNotIn("warning", self.compute("forbid", env, **options))

    def assert_one_warning(self, cause, said):
        self.assertEqual(said.count("warning"), 1, said)
        self.assertRegex(said, f"warning: .*{cause}")


class Failures(CacheTest):
    def test_damaged_entries_cost_one_warning_and_are_replaced(self):
        entries = self.fill()
        sound = [entry.read_bytes() for entry in entries]
        for cause, damaged in [
            ("cut short", [b""] * len(sound)),
            ("cut short", [good[: len(good) // 2] for good in sound]),
            ("checksum", [good[:-99] + bytes([good[-99] ^ 8]) + good[-98:] for good in sound]),
            ("another key", sound[1:] + sound[:1]),
        ]:
            for mode in MODES:
                for entry, bad in zip(entries, damaged, strict=True):
                    entry.write_bytes(bad)
                self.assert_one_warning(cause, self.compute(mode))
                self.compute()  # An exit need not wait for a slow compiler.
                self.assertEqual([entry.read_bytes() for entry in entries], sound)

    def test_without_home_there_is_one_warning(self):
        nowhere = dict.fromkeys(["HOTFUSE_CACHE_DIR", "XDG_CACHE_HOME", "HOME"])
        for mode in MODES:
            self.assert_one_warning("HOME is not set", self.compute(mode, nowhere))

    def test_a_read_only_folder_gives_what_it_has(self):
        lost, *kept = self.fill()
        self.cache.chmod(0o500)
        self.assert_hits(preexec_fn=obey_file_modes)
        self.cache.chmod(0o700)
        lost.unlink()
        self.cache.chmod(0o500)
        said = self.compute(preexec_fn=obey_file_modes)
        self.assert_one_warning("Permission denied", said)
        self.assertEqual((figure("compiles", said), self.entries()), (1, kept))

    def test_a_compiler_that_dies_stores_nothing_and_says_the_same_each_time(self):
        for name, cause in ("ABRT", "aborted"), ("KILL", "was killed"):
            dying = {"HOTFUSE_COMPILER": self.script(f"ulimit -c 0; kill -{name} $$")}
            waiting = {**dying, "HOTFUSE_COMPILE": "wait"}
            first, second = (self.hotfuse(*self.arguments, env=waiting, status=1) for _ in "12")
            self.assertRegex(first.stderr, rf"kernel \w+ for .*: the compiler {cause}")
            self.assertEqual(first.stderr, second.stderr)
            self.assert_one_warning(cause, self.compute("background", dying))
            self.assertEqual(list(self.cache.glob("*")), [])
        self.fill()


class Processes(CacheTest):
    def test_thirty_two_share_an_empty_cache_while_another_prunes_it(self):
        users = [self.start(f"out{i}", MODES[i % 2], HOTFUSE_THREADS="1") for i in range(32)]
        while any(user.poll() is None for user in users):
            self.hotfuse("cache", "prune", env={"HOTFUSE_CACHE_SIZE": "1K"})
            self.hotfuse("cache", "verify")
        for i, user in enumerate(users):
            said = user.stderr.read()
            self.assertEqual(user.returncode, 0, said)
            self.assertNotIn("warning", said)
            self.check_answer(f"out{i}")

    def test_one_that_is_stopped_or_killed_while_it_compiles_holds_up_no_other(self):
        started = self.folder / "started"
        stalling = self.script("touch started; exec cat >/dev/null")
        for fate in signal.SIGSTOP, signal.SIGKILL:
            self.hotfuse("cache", "clear")
            started.unlink(missing_ok=True)
            stalled = self.start("stalled", HOTFUSE_COMPILER=stalling)
            while not started.exists():
                self.assertIsNone(stalled.poll())
                time.sleep(0.01)
            stalled.send_signal(fate)
            self.fill()
            self.assert_hits()


class Key(CacheTest):
    def test_what_changes_the_code_is_a_miss(self):
        targets = re.search(r"this CPU runs (.*)\)", self.hotfuse("doctor").stdout)[1].split(", ")
        changes = [{"HOTFUSE_CPU_TARGET": target} for target in targets]
        for env in [*changes, {"HOTFUSE_FAST_MATH": "1"}, {"HOTFUSE_FLUSH_SUBNORMALS": "1"}]:
            before = len(self.entries())
            said = self.compute(env=env)
            self.assertGreater(figure("compiles", said), 0)
            self.assertIn("(0 cache hits)", said)
            self.assertEqual(len(self.entries()), before + figure("compiles", said))

    def test_another_build_of_the_compiler_is_a_miss(self):
        count = len(self.fill())
        build = re.search(r"compiler: .*build (\w+)", self.hotfuse("cache", "list", "-v").stdout)[1]
        other = self.folder / "other"
        env = self.environment({"HOTFUSE_COMPILE": "wait", "HOTFUSE_COMPILER": f"{other}/worker"})
        other.mkdir()
        for new_build, compiles in (build, 0), (build[::-1], count):
            for name, original in ("command", COMMAND), ("worker", WORKER):
                code = original.read_bytes().replace(build.encode(), new_build.encode())
                (other / name).write_bytes(code)
                (other / name).chmod(0o700)
            command = [other / "command", *self.arguments]
            done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
            self.assertEqual(figure("compiles", done.stderr), compiles, done.stderr)

    def test_another_folder_name_locale_or_thread_count_is_a_hit(self):
        self.fill()
        self.cache = self.cache.rename(self.folder / "moved")
        (self.folder / "far").mkdir()
        renamed = PROGRAM.replace("centre", "middle").replace("\n", "\n\n# A note.\n")
        (self.folder / "far/q.fuse").write_text(f"fuse 1\n{renamed}")
        self.arguments[1] = "far/q.fuse"
        for locale, threads in ("C", "1"), ("C.UTF-8", "5"):
            self.assert_hits({"LC_ALL": locale, "HOTFUSE_THREADS": threads})


class Caps(CacheTest):
    def test_training_goes_on_with_kernels_that_were_evicted(self):
        train = ["run", EXAMPLES / "mlp_adam.fuse", "--epochs", 1]
        roomy = self.hotfuse(*train, env={"HOTFUSE_COMPILE": "wait"})
        cap = max(entry.stat().st_size for entry in self.entries()) + BLOCK
        self.hotfuse("cache", "clear")
        tight = self.hotfuse(
            *train, env={"HOTFUSE_COMPILE": "wait", "HOTFUSE_CACHE_SIZE": str(cap)}
        )
        self.assertEqual(tight.stdout, roomy.stdout)
        self.assertNotIn("warning", tight.stderr)
        self.assertEqual(figure("compiles", tight.stderr), figure("compiles", roomy.stderr))
        self.assertLess(len(self.entries()), figure("compiles", tight.stderr))
        self.assertLessEqual(sum(file.stat().st_size for file in self.cache.iterdir()), cap)


class Privacy(CacheTest):
    def test_a_folder_that_others_can_write_to_is_used_only_if_sharing_was_chosen(self):
        entries = self.fill()
        self.cache.chmod(0o777)
        said = self.compute()
        self.assert_one_warning("HOTFUSE_CACHE_SHARED", said)
        self.assertEqual(figure("compiles", said), len(entries))
        self.assertIn("not in use", self.hotfuse("cache", "stats").stdout)
        for entry in entries:
            entry.chmod(0o666)
        self.hotfuse("cache", "verify")
        self.assert_hits({"HOTFUSE_CACHE_SHARED": "1"})

    def test_an_entry_that_others_can_write_to_is_not_called_sound(self):
        exposed, *others = self.fill()
        exposed.chmod(0o666)
        self.assertIn("another user can write", self.hotfuse("cache", "verify", status=1).stdout)
        self.assertEqual(self.entries(), others)


class Maintenance(CacheTest):
    def said(self, *words, **options):
        return self.hotfuse("cache", *words, **options).stdout

    def assert_reports_the_disk(self):
        kib = sum(max(1, -(-entry.stat().st_size // BLOCK)) for entry in self.entries()) * 4
        stats = self.said("stats")
        self.assertEqual(figure("entries", stats), len(self.entries()))
        self.assertEqual(figure("size", stats), kib)
        keys = sorted(line.split()[0] for line in self.said("list").splitlines())
        self.assertEqual(keys, [entry.stem for entry in self.entries()])

    def test_it_reports_the_disk_whoever_changed_it(self):
        self.assert_reports_the_disk()
        self.assertFalse(self.cache.exists())
        first, second, *_ = self.fill()
        self.assert_reports_the_disk()
        self.said("verify")

        copy = first.rename(first.with_stem("a" * 32))
        second.write_bytes(b"damaged")
        self.assert_reports_the_disk()
        self.assertEqual(self.said("list").count("damaged: "), 2)
        self.assertIn("2 damaged", self.hotfuse("doctor").stdout)
        verified = self.said("verify", status=1)
        self.assertIn(f"removed {copy.stem}: it belongs to another key", verified)
        self.assertIn(f"removed {second.stem}: it is cut short", verified)
        self.assertFalse(copy.exists() or second.exists())
        self.assert_reports_the_disk()

    def test_it_reports_and_removes_what_a_killed_writer_left(self):
        count = len(self.fill())
        old, new = (self.cache / f"{number:032}.1-2.hftmp" for number in (1, 2))
        for file in old, new:
            file.write_bytes(b"half")
        os.utime(old, (0, 0))
        self.assertEqual(figure("temporary files", self.said("stats")), 2)
        self.assertRegex(self.said("prune"), "^removed 0 entries .* and 1 temporary file\n")
        self.assertEqual(list(self.cache.glob("*.hftmp")), [new])
        self.assertRegex(self.said("clear"), f"^removed {count} entries .* and 1 temporary file\n")
        self.assertEqual(list(self.cache.iterdir()), [])

    def test_it_removes_only_its_own_files(self):
        entries = self.fill()
        key, every = entries[0].stem, f"{len(entries)} entries"
        mine = ["notes.txt", "notes.hfk", f"{key}.hfk.bak", f"{key}.txt", f"{1:032}.hfk/{key}.hfk"]
        for name in mine:
            (self.cache / name).parent.mkdir(exist_ok=True)
            (self.cache / name).write_text("mine")
            os.utime(self.cache / name, (0, 0))
        mine.append(f"{2:032}.hfk")
        (self.cache / mine[-1]).symlink_to("notes.txt")

        self.assertIn(every, self.said("verify"))
        self.assertIn("removed 0 entries", self.said("prune"))
        self.assertIn(f"removed {every}", self.said("prune", env={"HOTFUSE_CACHE_SIZE": "1K"}))
        self.compute()
        self.assertIn(f"removed {every}", self.said("clear"))
        left = {str(f.relative_to(self.cache)): f for f in self.cache.rglob("*") if f.is_file()}
        self.assertEqual({k: f.read_text() for k, f in left.items()}, dict.fromkeys(mine, "mine"))
