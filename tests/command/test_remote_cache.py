"""Whole processes that share a real Redis server."""

import hashlib
import hmac
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from harness import EXAMPLES, CommandTest, figure

PASSWORD = "open-sesame"
SECRET = "sesame seeds"


class RemoteCache(CommandTest):
    def setUp(self):
        super().setUp()
        # Bound and not listening, it keeps the port from others, and Redis can still use it.
        holder = self.enterContext(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = holder.getsockname()[1]
        settings = {"bind": "127.0.0.1", "port": self.port, "save": "", "requirepass": PASSWORD}
        flags = [word for name, value in settings.items() for word in (f"--{name}", str(value))]
        self.server = self.enterContext(
            subprocess.Popen(["redis-server", *flags], cwd=self.folder, stdout=subprocess.DEVNULL)
        )
        self.addCleanup(self.server.kill)
        while self.redis("PING") != b"PONG":
            self.assertIsNone(self.server.poll())
            time.sleep(0.01)
        self.settings = {
            "HOTFUSE_REMOTE_CACHE": f"redis://:{PASSWORD}@127.0.0.1:{self.port}/2?timeout=60s",
            "HOTFUSE_REMOTE_CACHE_SECRET": SECRET,
            "HOTFUSE_COMPILE": "wait",
        }

    def redis(self, *words):
        place = ["-h", "127.0.0.1", "-p", str(self.port), "-a", PASSWORD, "-n", "2", "--raw"]
        done = subprocess.run(["redis-cli", *place, *words], capture_output=True, check=False)
        return done.stdout.removesuffix(b"\n")

    def machine(self, name, *arguments, status=0, **settings):
        """Runs the command with the disk cache of that name."""
        env = {**self.settings, "HOTFUSE_CACHE_DIR": name, **settings}
        done = self.hotfuse(*arguments, env=env, status=status)
        self.assertNotIn("sesame", done.stdout + done.stderr)
        return done

    def train(self, name, **settings):
        program = EXAMPLES / "mlp_adam.fuse"
        return self.machine(name, "run", program, "--epochs", 1, **settings)

    def test_an_empty_disk_cache_and_a_warm_server_compile_nothing(self):
        first = self.train("first")
        self.assertGreater(figure("compiles", first.stderr), 0)
        second = self.train("second", HOTFUSE_COMPILER="/no/such/worker")
        self.server.kill()
        from_its_disk = self.train("second", HOTFUSE_COMPILER="/no/such/worker")
        for done in second, from_its_disk:
            self.assertEqual(figure("compiles", done.stderr), 0)
            self.assertEqual(done.stdout, first.stdout)
            self.assertNotIn("warning", done.stderr)

    def test_a_warm_server_serves_every_mode(self):
        first = self.train("first")
        for mode in "background", "forbid":
            done = self.train(mode, HOTFUSE_COMPILE=mode, HOTFUSE_COMPILER="/no/such/worker")
            self.assertEqual((done.stdout, figure("compiles", done.stderr)), (first.stdout, 0))
            self.assertNotIn("warning", done.stderr)

    def test_machines_that_start_together_compile_each_kernel_once(self):
        self.settings["HOTFUSE_REMOTE_CACHE"] += "&wait=1m"
        with ThreadPoolExecutor(8) as pool:
            runs = list(pool.map(self.train, "01234567"))
        kernels = len(list((self.folder / "0").glob("*.hfk")))
        self.assertEqual(sum(figure("compiles", done.stderr) for done in runs), kernels)
        self.assertEqual(len({done.stdout for done in runs}), 1)

    def test_a_value_is_the_disk_entry_and_its_signature(self):
        self.train("first")
        files = list((self.folder / "first").glob("*.hfk"))
        self.assertEqual(len(self.redis("KEYS", "hotfuse:" + "?" * 32).split()), len(files))
        self.assertTrue(files)
        for file in files:
            name, entry = f"hotfuse:{file.stem}", file.read_bytes()
            signature = hmac.digest(SECRET.encode(), name.encode() + entry, hashlib.sha256)
            self.assertEqual(self.redis("GET", name), entry + signature)

    def test_another_secret_or_a_dead_server_costs_one_warning(self):
        first = self.train("first")
        suspicious = self.train("second", HOTFUSE_REMOTE_CACHE_SECRET="more sesame")
        self.server.kill()
        self.server.wait()
        for done in suspicious, self.train("third"):
            self.assertEqual(figure("compiles", done.stderr), figure("compiles", first.stderr))
            self.assertEqual(done.stdout, first.stdout)
            self.assertEqual(done.stderr.count("warning"), 1, done.stderr)

    def test_doctor_and_stats_say_its_state(self):
        shown = f"remote cache: redis://127.0.0.1:{self.port}/2, readable and writable"
        wrong = self.settings["HOTFUSE_REMOTE_CACHE"].replace("open", "shut")
        for command in ["doctor"], ["cache", "stats"]:
            self.assertIn(shown, self.machine("disk", *command).stdout)
            text = self.machine("disk", *command, HOTFUSE_REMOTE_CACHE=wrong).stdout
            self.assertRegex(text, "remote cache: .*refused the user or the password")
        malformed = f"redis://:{PASSWORD}"
        done = self.machine("disk", "cache", "stats", status=1, HOTFUSE_REMOTE_CACHE=malformed)
        self.assertIn("HOTFUSE_REMOTE_CACHE names no host", done.stderr)
