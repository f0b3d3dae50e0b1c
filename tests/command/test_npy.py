"""Files as NumPy writes them go in, and NumPy reads what comes out."""

import io
import itertools
import resource

import numpy as np
from harness import CommandTest

DTYPES = [
    "bool",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "float16",
    "float32",
    "float64",
]
VECTOR = "dim N\ninput x: float32[N]\noutput y = x"


def npy_bytes(array, **options):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, **options)
    return stream.getvalue()


class Npy(CommandTest):
    def refuses(self, content, cause):
        (self.folder / "bad.npy").write_bytes(content)
        done = self.hotfuse("run", self.program(VECTOR), "--input", "x=bad.npy", status=1)
        self.assertIn("bad.npy", done.stderr)
        self.assertIn(cause, done.stderr)

    def test_every_layout_keeps_its_bits(self):
        random = np.random.default_rng(0)
        for version, order, byte_order in itertools.product((1, 2, 3), "CF", "<>"):
            arrays, lines, flags = [], [], []
            for dtype, shape in itertools.product(DTYPES, [(), (0, 3), (5,), (2, 3, 4)]):
                size = int(np.prod(shape)) * np.dtype(dtype).itemsize
                raw = random.integers(0, 2 if dtype == "bool" else 256, size, np.uint8)
                array = raw.view(dtype).reshape(shape)
                stored = np.array(array, array.dtype.newbyteorder(byte_order), order=order)
                i = len(arrays)
                (self.folder / f"{i}.npy").write_bytes(npy_bytes(stored, version=(version, 0)))
                arrays.append(array)
                lines.append(f"input x{i}: {dtype}{list(shape)}\noutput x{i}")
                flags += ["--input", f"x{i}={i}.npy"]
            self.hotfuse("run", self.program("\n".join(lines)), *flags, "--output", "out")
            for i, array in enumerate(arrays):
                found = self.output(f"x{i}")
                self.assertEqual(
                    (found.dtype, found.shape, found.tobytes()),
                    (array.dtype, array.shape, array.tobytes()),
                )

    def test_a_file_cut_anywhere_says_so(self):
        whole = npy_bytes(np.ones(3, np.float32))
        for length in [*range(12), 64, 127, 128, 129, len(whole) - 1]:
            self.refuses(whole[:length], "cut short")

    def test_a_huge_shape_with_no_data_asks_for_no_memory(self):
        stream = io.BytesIO()
        header = {"descr": "<f4", "fortran_order": False, "shape": (2**45,)}
        np.lib.format.write_array_header_1_0(stream, header)
        self.refuses(stream.getvalue(), "cut short")

    def test_what_is_not_supported_is_named(self):
        archive = io.BytesIO()
        np.savez(archive, x=np.ones(3))
        good = npy_bytes(np.ones(3, np.float32))
        for content, cause in [
            (npy_bytes(np.ones(2, complex)), "complex numbers"),
            (npy_bytes(np.array([{}, None])), "Python objects"),
            (npy_bytes(np.array(["a"])), "strings"),
            (npy_bytes(np.array([b"a"])), "strings"),
            (npy_bytes(np.zeros(2, "datetime64[s]")), "dates"),
            (npy_bytes(np.zeros(2, np.longdouble)), "floats of another width"),
            (npy_bytes(np.zeros(2, [("温度", "f4")]), version=(3, 0)), "structured"),
            (archive.getvalue(), ".npz"),
            (b"1.0,2.0\n", "not a .npy file"),
            (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
            (good.replace(b"\n", b"\r\n"), "line ends were converted"),
            (good[:6] + b"\x04" + good[7:], "version 4.0"),
            (good.replace(b"(3,)", b"(x,)"), "header is damaged"),
        ]:
            self.refuses(content, cause)

    def test_bfloat16_is_written_as_float32(self):
        program = self.program("output y = bfloat16([1 + 2 ** -7, -0.0, 1 + 2 ** -9])")
        done = self.hotfuse("run", program, "--output", "out")
        self.assertEqual(self.output("y").tobytes(), np.float32([1 + 2**-7, -0.0, 1]).tobytes())
        self.assertIn("written as float32", done.stderr)

    def test_a_failed_write_leaves_the_old_file(self):
        program = self.program(VECTOR)
        self.hotfuse("run", program, *self.inputs(x=np.float32([7])), "--output", "out")
        self.refused(
            "out/y.npy",
            *("run", program, *self.inputs(x=np.ones(9999, np.float32)), "--output", "out"),
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)),
        )
        self.assertEqual(self.output("y").tolist(), [7])
        self.assertEqual([path.name for path in (self.folder / "out").iterdir()], ["y.npy"])

    def test_another_dtype_is_converted_aloud_unless_values_would_be_lost(self):
        program = self.program("input x: float32[2]\ninput k: int8[2]\noutput x, k")
        flags = self.inputs(x=np.array([0.1, np.inf]), k=np.array([3.0, -128.0]))
        done = self.hotfuse("run", program, *flags, "--output", "out")
        self.assertIn("x was converted from float64 to float32", done.stderr)
        np.testing.assert_array_equal(self.output("x"), np.float32([0.1, np.inf]))
        self.assertEqual(self.output("k").tolist(), [3, -128])
        self.refused("element 1: 1e+300", "run", program, *self.inputs(x=np.array([0, 1e300])))
        self.refused("element 0: 0.5", "run", program, *self.inputs(k=np.array([0.5, 1])))
        self.refused("element 1: 128", "run", program, *self.inputs(k=np.array([0, 128])))

    def test_a_stated_value_loses_no_fraction_either(self):
        for stated in "2.5", "[1, 2.5]":
            program = self.program(f"input k: int8[2] = {stated}\noutput k")
            self.refused("'k' is declared as int8(2,), but its value is float32", "run", program)

    def test_a_npy_file_may_be_named_for_indices(self):
        np.save(self.folder / "k.npy", np.int8([3, 4]))
        (self.folder / "k.npy").rename(self.folder / "idx.NPY")
        program = self.program("input k: int8[2]\noutput k")
        self.hotfuse("run", program, "--input", "k=idx.NPY", "--output", "out")
        self.assertEqual(self.output("k").tolist(), [3, 4])
