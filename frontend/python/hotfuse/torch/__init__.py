"""Hotfuse as the backend of PyTorch programs. Unlike `hotfuse`, this package imports torch."""

from ._backend import backend
from ._optimizers import SGD, Adam, AdamW, RMSprop

__all__ = ["SGD", "Adam", "AdamW", "RMSprop", "backend"]
