"""What each release left here is as it was, and still works."""

import hashlib
import os
import sys
from pathlib import Path

from harness import COMMAND, CommandTest

HERE = Path(__file__).resolve().parent
PROGRAMS = Path(os.environ["HOTFUSE_PROGRAMS"])

# The SHA-256 of each release's SHA256SUMS. Add lines, and change none.
RELEASES = {
    "0.1.0": "527d967e505790636b7004f34ef52e0a223e1ee54944c549ccb7a087b0592211",
}


def checksum(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


class Compatibility(CommandTest):
    def test_no_file_of_a_release_was_changed_added_or_removed(self):
        self.assertEqual({folder.name for folder in HERE.glob("[0-9]*")}, RELEASES.keys())
        for release, digest in RELEASES.items():
            manifest = HERE / release / "SHA256SUMS"
            listed = dict(line.split()[::-1] for line in manifest.read_text().splitlines())
            found = {
                path.relative_to(manifest.parent).as_posix(): checksum(path)
                for path in manifest.parent.rglob("*")
                if path.is_file() and path != manifest and path.parent.name != "__pycache__"
            }
            self.assertEqual(found, listed, "these files may not be edited: see README.md")
            self.assertEqual(checksum(manifest), digest)

    def run_programs(self, kind, **variables):
        for release in RELEASES:
            self.hotfuse(HERE / release, program=PROGRAMS / f"{kind}_of_{release}", env=variables)

    def test_the_cpp_program_builds_and_runs(self):
        self.run_programs("cpp", HOTFUSE_COMPILE="off")

    def test_the_c_program_builds_and_runs(self):
        self.run_programs("c")

    def test_the_c_program_runs_as_its_own_release_compiled_it(self):
        self.run_programs("abi")

    def test_it_calls_the_bundles_function_on_a_gpu(self):
        standins = os.environ["HOTFUSE_STANDINS"]
        self.run_programs("abi", LD_LIBRARY_PATH=standins, HOTFUSE_DEVICE="cuda:0")

    def test_the_command_takes_the_same_flags_variables_and_files(self):
        for release in RELEASES:
            self.hotfuse("-B", HERE / release / "command.py", COMMAND, program=sys.executable)
