"""Hotfuse as the backend of PyTorch programs. Unlike `hotfuse`, this package imports torch."""

from ._backend import backend

__all__ = ["backend"]
