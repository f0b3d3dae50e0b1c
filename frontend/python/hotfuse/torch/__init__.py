"""Hotfuse as the backend of PyTorch programs. Unlike `hotfuse`, this package imports torch."""

from ._backend import backend
from ._optimizers import SGD, Adam, AdamW, RMSprop
from ._step import compile_step

__all__ = ["SGD", "Adam", "AdamW", "RMSprop", "backend", "compile_step"]
