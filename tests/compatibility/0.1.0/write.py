"""How Hotfuse 0.1.0 wrote the stored files, in this folder. Its argument is the command."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from reference import ROWS, K, X

import hotfuse as hf
from hotfuse import nn, optim

os.environ.update(HOTFUSE_NVJITLINK="off", HOTFUSE_COMPILE="wait")

weights = hf.asarray([1.0, 2.0, 3.0, 4.0])
precompiler = hf.Precompiler()
precompiler.add_function(
    "operations", hf.Program.load("operations.fuse"), {"x": X, "k": K, "rows": ROWS}
)
precompiler.write("app.hfb", ["x86-64"])

precompiler = hf.Precompiler()
precompiler.add_function(
    "scaled",
    lambda a: {"y": (a["k"] + a["offset"]) * a["scale"] * weights},
    {"k": K, "offset": 1, "scale": 1.0},
)
precompiler.write("scaled.hfb", ["x86-64", "sm_90"])

for words in (
    "precompile --target x86-64 -o app.hfb app.hfb train.fuse",
    "profile --cold --target sm_90 --json profile.json train.fuse",
):
    subprocess.run([sys.argv[1], *words.split()], check=True)

layer = nn.Dense(hf.array(X), hf.asarray(X[0], hf.bfloat16))
tree = {"state": optim.adam(0.1).init(layer), "others": (None, "text", 3, 0.1)}
hf.save("checkpoint.npz", tree)
Path("checkpoint.pickle").write_bytes(pickle.dumps(tree))
