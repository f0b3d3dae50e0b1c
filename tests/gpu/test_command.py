"""The command on the stand-in drivers, which HOTFUSE_STANDINS holds."""

import os
import shutil
from pathlib import Path

import numpy as np
from harness import EXAMPLES, CommandTest, figure

STANDINS = Path(os.environ["HOTFUSE_STANDINS"])
LAUNCH_CALLS = {
    "cuCtxPushCurrent",
    "cuCtxPopCurrent",
    "cuThreadExchangeStreamCaptureMode",
    "cuLaunchKernel",
    "cuGraphLaunch",
    "cuGraphExecKernelNodeSetParams",
    "hipGetDevice",
    "hipThreadExchangeStreamCaptureMode",
    "hipModuleLaunchKernel",
}


def on(device, folder=STANDINS, **settings):
    return {"LD_LIBRARY_PATH": str(folder), "HOTFUSE_DEVICE": device, **settings}


class Training(CommandTest):
    def train(self, env, rows=400):
        x = np.random.default_rng(0).standard_normal((rows, 2), np.float32)
        flags = [*self.inputs(x=x), "--batch", 100, "--epochs", 1, "--output", "out"]
        log = self.folder / "calls"
        log.write_text("")
        env = {**env, "STANDIN_LOG": str(log)}
        done = self.hotfuse("run", EXAMPLES / "mlp_adam.fuse", *flags, env=env)
        self.assertNotIn("stand-in", done.stderr)
        return done.stderr, log.read_text().split()

    def results(self):
        return np.concatenate([np.load(f).ravel() for f in sorted(self.folder.glob("out/*"))])

    def test_each_gpu_reaches_the_cpu_s_state_and_then_starts_warm(self):
        self.train({"HOTFUSE_DEVICE": "cpu"})
        expected = self.results()
        for device in ["cuda:0", "hip:0"]:
            with self.subTest(device):
                cold, _ = self.train(on(device))
                self.assertGreater(figure("compiles", cold), 0)
                np.testing.assert_allclose(self.results(), expected, rtol=1e-3, atol=1e-6)
                first = self.results()

                warm, short = self.train(on(device, STANDIN_SEED="2"))
                self.assertEqual(figure("compiles", warm), 0)
                self.assertNotIn("cuLinkComplete", short)
                np.testing.assert_array_equal(self.results(), first)

                report, long = self.train(on(device), rows=800)
                self.assertIn("0 in steady steps", report)
                self.assertGreater(len(long), len(short))
                self.assertEqual(
                    [call for call in long if call not in LAUNCH_CALLS],
                    [call for call in short if call not in LAUNCH_CALLS],
                )


class Doctor(CommandTest):
    def test_it_lists_and_checks_each_gpu(self):
        text = self.hotfuse("doctor", "--check", env=on("auto")).stdout
        self.assertRegex(text, r"\ncuda:0: .*\(sm_90\), .* free of 8.0 GiB, CUDA \d+\.\d")
        self.assertRegex(text, r"\nhip:0: .*\(gfx906\), .* free of 8.0 GiB, HIP 7\.\d")
        self.assertIn("cuda:0 blas: libcublas", text)
        self.assertIn("hip:0 blas: librocblas", text)
        self.assertIn("default device: cuda:0", text)
        for device in ["cuda:0", "hip:0"]:
            self.assertRegex(text, rf"check {device}: (\d+) of \1 kinds")

    def test_it_says_why_a_gpu_is_missing(self):
        text = self.hotfuse("doctor", env=on("hip:0", STANDIN_DEVICES="0"), status=1).stdout
        self.assertIn("cuda:0: not usable: the NVIDIA driver finds no GPU", text)
        self.assertIn("default device: not usable: hip:0: ROCm finds no GPU", text)


class Faults(CommandTest):
    def setUp(self):
        super().setUp()
        self.run_it = ["run", self.program("input x: float32[3] = [1, 2, 3]\noutput y = x * x")]

    def libraries(self, *broken):
        """A folder in which the loader finds files of these names that are not libraries."""
        folder = self.folder / "broken"
        folder.mkdir()
        for name in broken:
            (folder / name).write_text("not a library")
        return {"LD_LIBRARY_PATH": f"{folder}:{STANDINS}"}

    def test_each_says_what_to_do(self):
        for cause, env in [
            ('HOTFUSE_DEVICE is "gpu"; use cpu, cuda:N', on("gpu")),
            ('HOTFUSE_DEVICE is "cuda:-1"', on("cuda:-1")),
            ('HOTFUSE_GPU_MEMORY is "all"', on("cuda", HOTFUSE_GPU_MEMORY="all")),
            ("cuda:0: the NVIDIA driver finds no GPU; check", on("cuda", STANDIN_DEVICES="0")),
            ("hip:0: ROCm finds no GPU; check", on("hip", STANDIN_DEVICES="0")),
            ("hip:3: there is no such device; the last is hip:0", on("hip:3")),
            ("CUDA 10.2, which is too old; update", on("cuda", STANDIN_DRIVER_VERSION="10020")),
            ("HIP 4.5 is too old; update", on("hip", STANDIN_DRIVER_VERSION="40500000")),
            ("HIP 5.1 is too old; update", on("hip", STANDIN_DRIVER_VERSION="50100000")),
            ("the toolkit's stub, not a driver", on("cuda", STANDIN_FAIL="cuInit:34")),
            ("different versions; reboot", on("cuda", STANDIN_FAIL="cuInit:803")),
            ("gfx9999", on("hip", STANDIN_ARCH="gfx9999")),
            ("restart the process", on("hip", STANDIN_FAIL="hipStreamSynchronize:700")),
            (
                "update the NVIDIA driver, or set HOTFUSE_GPU_COMPILER=llvm",
                on("cuda", STANDIN_FAIL="cuModuleLoadData:222"),
            ),
            (
                "HOTFUSE_NVRTC",
                on("cuda", HOTFUSE_GPU_COMPILER="vendor", HOTFUSE_NVRTC="/no/such/library"),
            ),
        ]:
            with self.subTest(cause):
                self.refused(cause, *self.run_it, env=env)

    def test_no_driver_is_an_error_unless_the_device_is_auto(self):
        none = self.libraries("libcuda.so.1", *(f"libamdhip64.so.{n}" for n in (5, 6, 7)))
        self.refused("cuda:0: no NVIDIA driver", *self.run_it, env={**on("cuda"), **none})
        if not Path(os.environ.get("ROCM_PATH", "/opt/rocm")).exists():
            self.refused("hip:0: no HIP runtime", *self.run_it, env={**on("hip"), **none})
        for env in [on("auto", STANDIN_DEVICES="0"), {**on("cpu"), **none}]:
            self.assertIn("y = [1, 4, 9]", self.hotfuse(*self.run_it, env=env).stdout)

    def test_auto_passes_over_a_gpu_that_does_not_work(self):
        text = self.hotfuse("doctor", env=on("auto", STANDIN_FAIL="cuInit:803")).stdout
        self.assertIn("default device: hip:0", text)

    def test_without_a_blas_library_our_own_kernel_multiplies(self):
        a = np.random.default_rng(0).integers(-4, 5, (170, 170)).astype(np.float32)
        program = self.program("input a: float32[170, 170]\noutput y = a @ a.T")
        for device, call in [("cuda", "cublasCreate"), ("hip", "rocblas_create_handle")]:
            flags = [*self.inputs(a=a), "--output", "out"]
            done = self.hotfuse("run", program, *flags, env=on(device, STANDIN_FAIL=f"{call}:1"))
            self.assertIn(f"products on {device}:0 use a slower kernel", done.stderr)
            np.testing.assert_array_equal(self.output("y"), a @ a.T)

    def test_a_rocblas_that_would_abort_for_lack_of_kernels_is_not_called(self):
        program = self.program("input a: float32[170, 170]\noutput y = a @ a.T")
        a = np.random.default_rng(0).integers(-4, 5, (170, 170)).astype(np.float32)
        flags = [*self.inputs(a=a), "--output", "out"]
        for case, (index, is_named, serves) in enumerate(
            [
                ("TensileLibrary_lazy_gfx90a.dat", False, False),
                ("TensileLibrary_lazy_gfx906.dat", False, True),
                ("TensileLibrary_gfx906.dat", False, True),
                ("TensileLibrary.dat", False, True),
                ("gfx906/TensileLibrary_lazy_gfx906.dat", False, True),
                ("gfx906/Kernels.so-000-gfx906.hsaco", False, False),
                ("TensileLibrary_lazy_gfx906.dat", True, True),
                ("TensileLibrary_lazy_gfx90a.dat", True, False),
            ]
        ):
            with self.subTest(index, is_named=is_named):
                home = self.folder / f"rocm{case}"
                kernels = home / ("elsewhere" if is_named else "rocblas/library")
                (kernels / index).parent.mkdir(parents=True)
                (kernels / index).touch()
                shutil.copy(STANDINS / "librocblas.so.5", home)
                env = on("hip", f"{home}:{STANDINS}", STANDIN_LOG=str(home / "calls"))
                if is_named:
                    env["ROCBLAS_TENSILE_LIBPATH"] = str(kernels)
                done = self.hotfuse("run", program, *flags, env=env)
                np.testing.assert_array_equal(self.output("y"), a @ a.T)
                self.assertEqual("rocblas_sgemm" in (home / "calls").read_text(), serves)
                self.assertEqual("rocBLAS has no kernels for gfx906" in done.stderr, not serves)

    def test_older_releases_of_rocm_work_with_their_own_rocblas(self):
        for major, blas in [(5, 0), (6, 4)]:
            env = on("hip", STANDINS / f"rocm{major}")
            self.assertIn("y = [1, 4, 9]", self.hotfuse(*self.run_it, env=env).stdout)
            text = self.hotfuse("doctor", env=env).stdout
            self.assertRegex(text, rf"HIP {major}\.\d\nhip:0 blas: librocblas.so.{blas}")
