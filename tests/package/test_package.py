"""Other projects use the build in HOTFUSE_BUILD, once it has been installed and moved."""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

from harness import IS_FULL
from manual import SOURCE, blocks, page

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ["HOTFUSE_BUILD"]).resolve()
LIBRARY_FOLDER = os.environ.get("HOTFUSE_LIBDIR", "lib")
LAYERS = ("support", "ir", "codegen", "cache", "runtime", "frontend")
COMPONENTS = ("hotfuse_runtime", "hotfuse_development", "hotfuse_command")


def install(prefix, components):
    for component in components:
        command = ["cmake", "--install", BUILD, "--prefix", prefix, "--component", component]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


class Consumer(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="hotfuse-")
        cls.addClassCleanup(scratch.cleanup)
        cls.root = Path(scratch.name).resolve()
        install(cls.root / "first", COMPONENTS)
        cls.prefix = (cls.root / "first").rename(cls.root / "moved tree")
        cls.library = cls.prefix / LIBRARY_FOLDER

        # The manual's compilers are the build's, and refuse whatever they would warn of.
        cls.tools = cls.root / "tools"
        cls.tools.mkdir()
        flags = os.environ.get("HOTFUSE_FLAGS", "") + " -Wall -Wpedantic -Werror"
        for name, variable in (("cc", "CC"), ("c++", "CXX")):
            real = shlex.quote(shutil.which(os.environ.get(variable, name)))
            (cls.tools / name).write_text(f'#!/bin/sh\nexec {real} {flags} "$@"\n')
            (cls.tools / name).chmod(0o755)

    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=self.root))

    def shell(self, script, status=0, **variables):
        inherited = {k: v for k, v in os.environ.items() if k not in ("CC", "CXX")}
        done = subprocess.run(
            ["bash", "-euo", "pipefail", "-c", script],
            cwd=self.folder,
            env={
                **inherited,
                "PATH": f"{self.tools}:{os.environ['PATH']}",
                "PREFIX": self.prefix,
                "HOTFUSE_CACHE_DIR": self.folder / "cache",
                "HOTFUSE_COMPILE": "wait",
                **variables,
            },
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def build_with_cmake(self, language, source):
        name = source.name.removesuffix(".in")
        shutil.copy(source, self.folder / name)
        self.write(
            "CMakeLists.txt",
            f"cmake_minimum_required(VERSION 3.25)\nproject(app {language})\n"
            f"find_package(hotfuse 0.1 REQUIRED)\nadd_executable(app {name})\n"
            "target_link_libraries(app PRIVATE hotfuse::hotfuse m)\n"
            "add_custom_command(TARGET app POST_BUILD COMMAND hotfuse::command --version)\n",
        )
        self.shell('cmake -B build -DCMAKE_PREFIX_PATH="$PREFIX" && cmake --build build')

    def expect_training(self, program):
        """Its table has the epoch and the loss, and last the launches, compiles and allocations."""
        lines = self.shell(program).stdout.splitlines()
        first, last = lines[-10].split(), lines[-1].split()
        self.assertEqual((first[0], last[0]), ("1", "10"))
        self.assertGreater(int(first[-2]), 0)
        self.assertLess(float(last[1]), 0.01)
        self.assertEqual(last[-3:], ["2", "0", "0"])

    def test_a_c_program_trains(self):
        self.build_with_cmake("C", SOURCE / "examples/mlp_adam.c")
        self.expect_training("build/app")

    def test_a_cpp_program_trains(self):
        self.build_with_cmake("CXX", SOURCE / "examples/mlp_adam.cpp")
        self.expect_training("build/app")

    def test_the_tree_names_no_other_folder(self):
        texts = [self.library / "pkgconfig/hotfuse.pc", *self.library.glob("cmake/hotfuse/*")]
        found = "".join(path.read_text() for path in texts)
        found += self.shell(
            f'readelf -d "$PREFIX"/{{{LIBRARY_FOLDER}/*.so,bin/*,lib*/*/*-compiler}}'
        ).stdout
        for folder in (SOURCE, BUILD, self.root / "first"):
            self.assertFalse(str(folder) in found, folder)
        self.assertNotIn("LLVM", found)
        self.assertIn(
            str(self.prefix / "libexec"), self.shell('"$PREFIX/bin/hotfuse" doctor').stdout
        )

    def test_the_runtime_component_runs_before_or_after_hiprtc(self):
        install(self.folder / "shipped", ["hotfuse_runtime"])
        ours = self.folder / "shipped" / LIBRARY_FOLDER / "libhotfuse.so.0"
        shutil.copy(HERE / "beside.c", self.folder)
        self.shell('cc -std=c99 -I"$PREFIX/include" beside.c -ldl -o beside')
        libraries = [str(ours), os.environ["HOTFUSE_HIPRTC"]]
        for order in (libraries, libraries[::-1]):
            done = self.shell(f"./beside {shlex.join(order)}", HOTFUSE_CACHE_SIZE="0")
            self.assertEqual(done.stdout, "3\n81\n")

    def follow(self, name, runs=True):
        """Writes a page's files, and runs its commands. A text block is what they print."""
        printed = []
        shown = []
        for block in blocks(name):
            if block.language == "text":
                shown.append(block.text)
            elif block.language != "sh":
                self.write(block.file, block.text)
            elif runs:
                script = block.text.replace("$PREFIX/lib", f"$PREFIX/{LIBRARY_FOLDER}")
                printed.append(self.shell(script).stdout)
        if runs:
            self.assertTrue(shown)
            self.assertEqual(printed, shown)

    def test_the_guides_samples_print_what_it_shows(self):
        self.follow("embedding.md")

    def test_the_c_reference_has_every_function_and_its_sample_runs(self):
        self.follow("c-api.md")
        named = set(re.findall(r"`(hotfuse_\w+)`", page("c-api.md")))
        listed = set((SOURCE / "frontend/c/symbols.txt").read_text().split())
        self.assertEqual(named - {"hotfuse_value", "hotfuse_buffer"}, listed)

    def test_the_cpp_references_samples_run(self):
        driver = HERE / "api_samples.cpp.in"
        for block in blocks("api.md"):
            self.assertIn(f'#include "{block.heading}.inc"', driver.read_text())
            with (self.folder / f"{block.heading}.inc").open("a") as sample:
                sample.write(block.text)
        self.build_with_cmake("CXX", driver)
        self.shell("build/app")

    def test_the_readmes_program_learns_a_sine(self):
        [sample] = (block for block in blocks("../README.md") if block.language == "cpp")
        self.write("readme/sine.cpp", sample.text)
        self.build_with_cmake("CXX", self.folder / "readme/sine.cpp")
        self.assertLess(float(self.shell("build/app").stdout), 1e-3)

    def enclose(self, flags):
        """Configures the project in this folder, and returns the commands that would build it."""
        compilers = {name: os.environ[name] for name in ("CC", "CXX") if name in os.environ}
        self.shell(f"cmake -G Ninja -B build {flags}", PATH=os.environ["PATH"], **compilers)
        commands = self.shell("ninja -C build -t commands column").stdout
        self.assertTrue("libexec/hotfuse/hotfuse-compiler" in commands)
        self.assertFalse("gtest" in commands)
        return commands

    def test_add_subdirectory_works(self):
        self.follow("embedding.md", runs=False)
        (self.folder / "hotfuse").symlink_to(SOURCE)
        fetching = (self.folder / "CMakeLists.txt").read_text()
        adding = re.sub(r"(.*FetchContent.*\n)+", "add_subdirectory(hotfuse)\n", fetching)
        self.write("CMakeLists.txt", adding)
        self.assertTrue("libLLVM" in self.enclose(""))

    def test_fetch_content_works_without_llvm_and_under_fast_math(self):
        self.follow("embedding.md", runs=False)
        with tarfile.open(self.folder / "hotfuse.tar.gz", "w:gz") as archive:
            for name in ("CMakeLists.txt", "cmake", *LAYERS):
                archive.add(SOURCE / name, name)
        commands = self.enclose("-DHOTFUSE_LLVM=OFF -DCMAKE_CXX_FLAGS=-ffast-math")
        self.assertFalse("libLLVM" in commands)
        fast = [line for line in commands.splitlines() if "-ffast-math" in line]
        self.assertTrue(fast)
        for line in fast:
            self.assertRegex(line, "-ffast-math.* -fno-fast-math")
        if not IS_FULL:
            return

        self.shell("cmake --build build && cmake --install build --prefix installed")
        done = self.shell("build/column")
        self.assertEqual(done.stdout, "3 3 6\n")
        self.assertIn("built without LLVM", done.stderr)
        self.write("nan.fuse", "fuse 1\noutput y = isnan(sqrt(-arange(2.0)))\n")
        self.assertIn("[false, true]", self.shell("installed/bin/hotfuse run nan.fuse").stdout)
