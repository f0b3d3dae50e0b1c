"""What `explain` says of each kernel's needs, and how it draws a plan, as Graphviz reads that."""

import json
import re
import signal
import subprocess
from xml.etree import ElementTree

from harness import EXAMPLES, CommandTest

CENTRED = "input x: float32[1024, 256]\ncentre = mean(x)\noutput y = exp(x - centre)"

NESTED = """input x: float32[3000, 70]
def body(carry, _):
    h = tanh(carry)
    return [h - mean(h), None]
end
last, _ = scan(body, x, length=5)
output y = exp(last)
"""


class Resources(CommandTest):
    def rows(self, program, *flags, **options):
        flags = ["--show", "resources", *flags]
        text = self.hotfuse("explain", self.program(program), *flags, **options).stdout
        return [re.split(r"  +", row.strip()) for row in re.findall(r"^ +\d+  .*", text, re.M)]

    def test_traffic_is_each_element_that_is_touched_once(self):
        square = "input x: float32[1024, 256]\n"
        for program, read, written in [
            (square + "output y = x * x + x", "1.0 MiB", "1.0 MiB"),
            (square + "output y = astype(x[:256], float64)", "256.0 KiB", "512.0 KiB"),
            (square + "output y = x[:, :1] + ones(128)", "4.0 KiB", "512.0 KiB"),
            (square + "output y = nn.softmax(x)", "1.0 MiB", "1.0 MiB"),
            (square + "output y = max(x, axis=1)", "1.0 MiB", "4.0 KiB"),
            (square + "input i: int64[128]\noutput y = x[i]", "129.0 KiB", "128.0 KiB"),
            (square + "input w: float32[256, 512]\noutput y = x @ w", "1.5 MiB", "2.0 MiB"),
        ]:
            (row,) = self.rows(program, env={"HOTFUSE_COMPILER": "/no/such/worker"})
            self.assertEqual(row[5:7], [read, written], program)

    def test_each_target_has_its_registers(self):
        rows = self.rows(CENTRED, "--target", "x86-64-v3,aarch64,gfx906")
        self.assertEqual([row[0] for row in rows], ["0", "1", "2"] * 3)
        for row, most in zip(rows[2::3], [16, 32, 256], strict=True):
            self.assertEqual(row[7], "exp, subtract")
            self.assertTrue(3 <= int(row[2].split()[0]) <= most, row)

    def test_without_a_compiler_it_says_why_it_has_no_registers(self):
        env = {"HOTFUSE_COMPILER": "/no/such/worker"}
        text = self.hotfuse("explain", self.program(CENTRED), env=env).stdout
        self.assertRegex(text, "registers are not known: .*/no/such/worker")


class Drawing(CommandTest):
    def drawn(self, file, **options):
        """The text of each cluster's boxes, and of each edge with a label."""
        self.hotfuse("explain", file, "--draw", "plan.dot", **options)
        done = subprocess.run(
            ["dot", "-Tjson", self.folder / "plan.dot"], capture_output=True, check=True
        )
        self.assertEqual(done.stderr, b"")
        graph = json.loads(done.stdout)

        def text(thing):
            return " ".join(op["text"].strip() for op in thing.get("_ldraw_", []) if "text" in op)

        things = graph["objects"]
        clusters = {
            int(thing["name"].removeprefix("cluster_")): thing["nodes"]
            for thing in things
            if thing["name"].startswith("cluster_")
        }

        def home(node):
            return max((number for number, own in clusters.items() if node in own), default=None)

        edges = [
            (home(edge["tail"]), home(edge["head"]), text(edge))
            for edge in graph["edges"]
            if edge.get("style") not in ("invis", "dotted")
        ]
        cuts = [edge for edge in edges if None not in edge[:2] and edge[0] != edge[1]]
        return {n: [text(things[i]) for i in own] for n, own in clusters.items()}, cuts

    def test_kernels_are_clusters_and_a_cut_edge_has_its_reason(self):
        clusters, cuts = self.drawn(self.program(CENTRED))
        self.assertEqual(sorted(clusters), [0, 1, 2])
        self.assertRegex(clusters[2][0], r"exp, subtract reads 1\.0 MiB, writes 1\.0 MiB \d+ reg")
        self.assertRegex(clusters[2][-1], r"= exp float32\(1024, 256\), line 4")
        self.assertEqual([cut[:2] for cut in cuts], [(0, 1), (1, 2)])
        self.assertIn("a reduction across tiles ends in a later kernel", cuts[0][2])
        self.assertIn("its reader needs elements from other tiles", cuts[1][2])

    def test_every_reason_in_the_text_is_in_the_drawing(self):
        env = {"HOTFUSE_COMPILER": "/no/such/worker"}
        for file in [self.program(NESTED), EXAMPLES / "ode_classifier.fuse"]:
            text = self.hotfuse("explain", file, "--show", "launches").stdout
            clusters, cuts = self.drawn(file, env=env)
            launches = re.split(r"^launch \d+:", text, flags=re.M)[1:]
            self.assertEqual(sorted(clusters), list(range(len(launches))))
            for number, launch in enumerate(launches):
                labels = " ".join(label for _, to, label in cuts if to == number)
                for reason in re.findall(r"because: (.*)", launch):
                    self.assertIn(reason, labels, f"launch {number} of {file}")

    def test_names_and_source_lines_stay_text(self):
        name = 'a"b\\N &lt; <i>é.fuse'
        line = 'output y = x + x * x # "\\G" &amp; <b>é</b> }'
        terms = " + ".join(f"x * {factor}" for factor in range(2, 22))
        source = f"fuse 1\ninput z: float32[100]\nx = exp(z)\noutput w = {terms}\n{line}\n"
        (self.folder / name).write_text(source, encoding="utf-8")
        self.hotfuse("explain", name, "--draw", "plan.SVG")
        picture = ElementTree.parse(self.folder / "plan.SVG")
        texts = [each.text for each in picture.iterfind(".//{*}text")]
        self.assertTrue(texts[0].startswith(name + " for "), texts[0])
        self.assertIn("5: " + line, texts)

    def test_a_program_with_no_launch_is_drawn_too(self):
        self.hotfuse("explain", self.program("input x: float32[3]\noutput x"), "--draw", "p.png")
        self.assertEqual((self.folder / "p.png").read_bytes()[:4], b"\x89PNG")

    def test_a_parent_may_have_ignored_the_signal_of_a_childs_end(self):
        def ignore():
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)

        self.hotfuse("explain", self.program("output y = 1"), "--draw", "p.svg", preexec_fn=ignore)
        self.assertIn("<svg", (self.folder / "p.svg").read_text())

    def test_what_cannot_be_drawn_is_refused(self):
        program = self.program(CENTRED)
        self.refused(".svg, .png", "explain", program, "--draw", "plan.jpg", status=2)
        targets = ["--target", "host,sm_90"]
        self.refused("name one", "explain", program, "--draw", "p.dot", *targets, status=2)
        (self.folder / "p.svg").write_text("old")
        done = self.hotfuse("explain", program, "--draw", "p.svg", env={"PATH": "."}, status=1)
        self.assertIn("install Graphviz", done.stderr)
        self.assertEqual((self.folder / "p.svg").read_text(), "old")
