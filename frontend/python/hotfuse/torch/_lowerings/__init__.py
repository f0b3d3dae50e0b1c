"""ATen operations on Hotfuse's tracers. Importing a module here adds its rows to the table."""

from . import assembly, elementwise, indexing, layers, products, reductions, views  # noqa: F401
from .checks import Checks
from .table import DTYPES, LOWERINGS, Call, Kind, Lowering, cast

__all__ = ["DTYPES", "LOWERINGS", "Call", "Checks", "Kind", "Lowering", "cast"]
