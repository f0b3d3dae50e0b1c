"""Runs one kernel on the dtype and the length that it is given, and prints the profile."""

import sys

import numpy as np

import hotfuse as hf


@hf.jit
def f(x):
    return hf.exp(x) * hf.tanh(x)  # at: kernel


with hf.Profiler() as profiler:
    f(np.zeros(int(sys.argv[2]), sys.argv[1]))
print(profiler.json())
