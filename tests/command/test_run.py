"""`hotfuse run`, with NumPy as the reference."""

import re

import numpy as np
from harness import EXAMPLES, CommandTest, figure

MLP = EXAMPLES / "mlp_adam.fuse"


def samples(count):
    x = np.random.default_rng(0).standard_normal((count, 2)).astype(np.float32)
    return x, np.sin(x[:, 0] * x[:, 1])


class Examples(CommandTest):
    def test_mlp_adam_learns_cold_and_then_warm_with_no_compile(self):
        x, y = samples(100_000)
        flags = [*self.inputs(x=x, y=y), "--batch", 500, "--epochs", 10, "--output", "out"]
        cold = self.hotfuse("run", MLP, *flags)
        warm = self.hotfuse("run", MLP, *flags, env={"HOTFUSE_COMPILER": "no-such-program"})
        self.assertLess(figure("loss", cold.stdout), 0.01)
        self.assertEqual(warm.stdout, cold.stdout)
        self.assertGreater(figure("compiles", cold.stderr), 0)
        self.assertEqual(figure("compiles", warm.stderr), 0)
        self.assertIn("(0 in steady steps)", warm.stderr)
        self.assertEqual(self.output("model.step"), 2000)

        h = x
        for i in range(8):
            h = np.maximum(h, 0) if i > 0 else h
            h = h @ self.output(f"model.params.{i}.weight") + self.output(f"model.params.{i}.bias")
        self.assertLess(np.mean((h[:, 0] - y) ** 2), 0.01)

    def test_mlp_adam_learns_with_no_flags(self):
        done = self.hotfuse("run", MLP)
        self.assertLess(figure("loss", done.stdout), 0.01)
        self.assertIn("random (seed 0): x", done.stderr)

    def test_mlp_adam_takes_targets_as_a_column_and_says_what_else_is_wrong(self):
        x, y = samples(700)
        flat = self.hotfuse("run", MLP, *self.inputs(x=x, y=y))
        column = self.hotfuse("run", MLP, *self.inputs(x=x.astype(float), y=y[:, None]))
        self.assertEqual(column.stdout, flat.stdout)
        self.assertIn("y of shape (700, 1) is read as (700,)", column.stderr)
        self.refused("N is 699, but 'x' makes it 700", "run", MLP, *self.inputs(x=x, y=y[1:]))
        self.refused("1-dimensional, but was given float32(700, 2)", "run", MLP, *self.inputs(y=x))
        self.refused("(700, 2), but was given float32(700,)", "run", MLP, *self.inputs(x=y))

    def test_resuming_gives_the_bits_of_an_unbroken_run(self):
        x, y = samples(1200)
        run = ["run", MLP, *self.inputs(x=x, y=y)]
        self.hotfuse(*run, "--epochs", 3, "--output", "whole")
        self.hotfuse(*run, "--epochs", 2, "--output", "out")
        self.hotfuse(*run, "--epochs", 1, "--resume", "out", "--output", "out", "--seed", 9)
        files = list((self.folder / "whole").iterdir())
        self.assertEqual(len(files), 3 * 16 + 2)
        for path in files:
            self.assertEqual((self.folder / "out" / path.name).read_bytes(), path.read_bytes())
        (self.folder / "out" / "model.step.npy").unlink()
        self.refused("out has no model.step.npy", *run, "--resume", "out")

    def test_logit_grad(self):
        w = np.linspace(-20, 20, 1001, dtype=np.float32)
        t = np.float32(np.arange(1001) % 2)
        self.hotfuse("run", EXAMPLES / "logit_grad.fuse", *self.inputs(w=w, t=t), "--output", "out")
        p = 1 / (1 + np.exp(-w.astype(float)))
        for name in ("first", "first_by_hand", "first_by_rule"):
            np.testing.assert_allclose(self.output(name), p - t, atol=1e-6)
        np.testing.assert_allclose(self.output("second"), p * (1 - p), atol=1e-6)
        np.testing.assert_allclose(self.output("first_float64"), p - t, atol=1e-14)
        np.testing.assert_allclose(self.output("second_float64"), p * (1 - p), atol=1e-14)

    def test_softmax_loss(self):
        random = np.random.default_rng(1)
        x, w, b = (random.standard_normal(s, np.float32) for s in [(301, 7), (7, 3), 3])
        labels = np.eye(3, dtype=np.float32)[random.integers(0, 3, 301)]
        flags = self.inputs(x=x, W=w, b=b, labels=labels)
        self.hotfuse("run", EXAMPLES / "softmax_loss.fuse", *flags, "--output", "out")
        p = np.exp(x.astype(float) @ w + b)
        p /= p.sum(1, keepdims=True)
        np.testing.assert_allclose(self.output("loss"), -np.sum(labels * np.log(p)) / 301, 1e-5)
        np.testing.assert_allclose(self.output("grad_W"), x.T @ (p - labels) / 301, atol=1e-5)
        np.testing.assert_allclose(self.output("grad_b"), (p - labels).mean(0), atol=1e-5)

    def test_the_programs_in_the_manual_run(self):
        page = (EXAMPLES.parent / "docs" / "fuse-format.md").read_text(encoding="utf-8")
        programs = re.findall(r"```python\nfuse 1\n(.*?)```", page, re.DOTALL)
        self.assertGreater(len(programs), 1)
        for body in programs:
            self.assertIn(" = ", self.hotfuse("run", self.program(body)).stdout)


class Batches(CommandTest):
    BODY = """
        dim N = 10
        data x: float32[N, 4]
        input start: float32[4] = 0
        state total = start
        state steps = 0
        next total, steps = total + sum(x, axis=0), steps + 1
        output average, doubled, columns = sum(x) / N, x * 2, max(x, axis=0)
    """

    def test_the_short_last_batch_counts_by_its_rows(self):
        x = np.arange(40, dtype=np.float32).reshape(10, 4)
        flags = [*self.inputs(x=x), "--batch", 4, "--epochs", 2, "--output", "out"]
        done = self.hotfuse("run", self.program(self.BODY), *flags)
        self.assertIn("epoch 1/2: average 78\nepoch 2/2: average 78\n", done.stdout)
        self.assertEqual(self.output("average"), 78)
        self.assertEqual(self.output("steps"), 6)
        np.testing.assert_array_equal(self.output("total"), 2 * x.sum(0))
        np.testing.assert_array_equal(self.output("doubled"), 2 * x)
        np.testing.assert_array_equal(self.output("columns"), x[-1])

    def test_a_batch_past_the_data_is_all_of_it_and_state_can_be_given(self):
        flags = [*self.inputs(steps=np.int64(5)), "--batch", 99, "--output", "out"]
        self.hotfuse("run", self.program(self.BODY), *flags)
        self.assertEqual(self.output("steps"), 6)
        self.assertEqual(self.output("doubled").shape, (10, 4))

    def test_a_program_may_fix_its_batch_size(self):
        program = self.program("dim N\ndata x: int64[N]\noutput y = reshape(x, [2, 1])")
        self.hotfuse("run", program, *self.inputs(x=np.arange(6)), "--batch", 2, "--output", "out")
        self.assertEqual(self.output("y").tolist(), [[4], [5]])

    def test_no_rows_are_one_step(self):
        program = self.program("dim N = 0\ndata x: float32[N]\noutput total = sum(x)")
        self.assertEqual(figure("total", self.hotfuse("run", program, "--batch", 5).stdout), 0)

    def test_what_cannot_be_cut_is_refused(self):
        for body, cause in [
            ("input x: float32[4]\noutput x", "nothing to cut"),
            ("dim N = 4\ndata x: int8[N]\ninput y: int8[N]\noutput x", "declared with 'data'"),
            ("dim N = 4\ndim M = 5\ndata x: int8[N]\ndata y: int8[M]\noutput x", "cut alike"),
        ]:
            self.refused(cause, "run", self.program(body), "--batch", 2)

    def test_the_seed_decides_random_inputs(self):
        program = self.program("input x: float32[3]\noutput x")
        first, again, other = (self.hotfuse("run", program, "--seed", s).stdout for s in (1, 1, 2))
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
