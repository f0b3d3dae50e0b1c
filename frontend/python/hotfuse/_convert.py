"""From any object to an Array. The extension calls `operand` for all but the common cases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _core, _dtypes, _exchange
from ._core import Array
from ._dtypes import is_numpy

if TYPE_CHECKING:
    from ._core import ArrayLike
    from ._dtypes import DType, DTypeLike

_SEQUENCES = (list, tuple, range)
_NUMBERS = (bool, int, float)
_MAX_RANK = 32


def operand(x: Any, operation: str) -> Array:
    """A view of `x` if its memory allows one. A Python number stays weak."""
    if isinstance(x, _SEQUENCES):
        return _from_sequence(x, None, operation)
    if hasattr(x, "__dlpack__") and not isinstance(x, type) and not is_numpy(x):
        return _exchange.take_over(x, operation)
    if hasattr(x, "__array__") and not isinstance(x, type):
        return _from_numpy(x, operation)
    if isinstance(x, int | float):
        return _core.as_array(int(x) if isinstance(x, int) else float(x), operation)
    if isinstance(x, complex):
        _dtypes.named("complex128", operation)
    try:
        memory = memoryview(x)
    except TypeError:
        advice = "; list it in static_argnums" if operation == "jit" else ""
        raise TypeError(
            f"{operation}: expected an array or a number, not {type(x).__name__}{advice}"
        ) from None
    return _from_numpy(memory, operation)


def beside(x: Any, dtype: DTypeLike, operation: str) -> Any:
    """`x`, unless it is a list of floats that meets float64: that must not pass through float32."""
    if not isinstance(x, _SEQUENCES) or _dtypes.named(dtype, operation) is not _dtypes.float64:
        return x
    others = _unusual_items(x, 0, operation)
    if not all(isinstance(item, Array) and item.weak_type for item in others):
        return x
    kinds = {item.dtype.kind for item in others}
    are_floats = "f" in kinds or float in map(type, _numbers_in(x))
    return _from_sequence(x, _dtypes.float64, operation) if are_floats else x


def assigned(value: Any, dtype: DType) -> Any:
    """A list is read in the dtype that it is assigned to, so it is not wrapped or rounded twice."""
    return _from_sequence(value, dtype, "index") if isinstance(value, _SEQUENCES) else value


def _from_numpy(x: Any, operation: str) -> Array:
    import numpy

    if isinstance(x, numpy.ndarray) and hasattr(x, "filled"):
        raise TypeError(f"{operation}: a masked array would lose its mask; pass x.filled(value)")
    array = numpy.asarray(x)
    dtype = _dtypes.named(array.dtype, operation)
    if dtype is _dtypes.bfloat16:
        array = array.view(numpy.uint16)  # The buffer protocol has no such type.
    view = _core.borrow_numpy(array, dtype)
    if view is None:
        view = _core.borrow_numpy(numpy.array(array, array.dtype.name, order="C"), dtype)
    assert view is not None
    return view


def _unusual_items(items: Any, depth: int, operation: str) -> list[Any]:
    """What nested sequences hold besides Python numbers."""
    if depth == _MAX_RANK:
        raise ValueError(f"{operation}: the lists are nested more than {_MAX_RANK} deep")
    found = []
    for item in () if isinstance(items, range) else items:
        if isinstance(item, _SEQUENCES):
            found += _unusual_items(item, depth + 1, operation)
        elif type(item) not in _NUMBERS:
            found.append(item)
    return found


def _from_sequence(items: Any, dtype: DType | None, operation: str) -> Array:
    unusual = _unusual_items(items, 0, operation)
    if not all(map(is_numpy, {type(item): item for item in unusual}.values())):
        arrays = [_core.as_array(item, operation) for item in unusual]
        numbers_as = dtype or _dtypes.result_type(*arrays, *_numbers_in(items))
        return _core.fused(lambda: [_stacked(items, numbers_as)])[0]

    import numpy

    array = numpy.array(items, dtype.name if dtype and dtype is not _dtypes.bfloat16 else None)
    if array.dtype == object and not unusual:
        raise OverflowError(f"{operation}: an integer does not fit 64 bits; make it a float")
    names_float64 = dtype or any(item.dtype == numpy.float64 for item in unusual)
    if array.dtype == numpy.float64 and not names_float64:
        # NumPy also makes floats of integers that need both int64 and uint64.
        if (array >= 2**63).any() and not unusual and float not in map(type, _numbers_in(items)):
            return _from_sequence(items, _dtypes.uint64, operation)
        with numpy.errstate(over="ignore"):
            array = array.astype(numpy.float32)
    return _core.asarray(_core.copy_of(_from_numpy(array, operation)), dtype)


def _numbers_in(items: Any) -> list[Any]:
    if isinstance(items, _SEQUENCES):
        return [number for item in items for number in _numbers_in(item)]
    return [items] if type(items) in _NUMBERS else []


def _stacked(items: Any, dtype: DType) -> Array:
    if isinstance(items, _SEQUENCES) and items:
        return _core.stack([_stacked(item, dtype) for item in items], 0)
    return _core.astype(items, dtype)


def placed(x: Array, device: str | None) -> Array:
    """A traced function runs on one device, so there `device` means nothing."""
    return x if device is None or _core.is_tracing() else _core.to_device(x, device)


def copy_of(x: Array) -> Array:
    """An array that survives the donation of `x`, and changes to any memory that `x` borrows."""
    if x.weak_type or _core.is_tracing():
        return _core.as_array(x, "copy")
    copy = _core.copy_of(x)
    return copy if copy.device == x.device else placed(copy, x.device)


def kept(x: ArrayLike, operation: str) -> Array:
    """An argument that is read after the call, when another library may have written to it."""
    array = _core.as_array(x, operation)
    return array if isinstance(x, Array) else copy_of(array)


def asarray(
    obj: ArrayLike,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Array:
    """An array from a number, nested lists, or an array of any library.

    Python floats become float32. Another library's memory is shared where it can be: Hotfuse never
    writes there, but sees what its owner writes. `copy=True` rules that out, and `copy=False` makes
    any need for a copy a ValueError.
    """
    wanted = None if dtype is None else _dtypes.named(dtype, "asarray")
    is_new = isinstance(obj, _SEQUENCES) or type(obj) in _NUMBERS
    if isinstance(obj, _SEQUENCES):
        x = _from_sequence(obj, wanted, "asarray")
    else:
        x = _core.as_array(obj, "asarray")
    if device is None and x.device == "cpu" and not isinstance(obj, Array):
        default = _core.default_device()
        device = None if default == "cpu" else default
    result = placed(_core.asarray(x, wanted), device)
    is_new = is_new or result.dtype is not x.dtype or result.device != x.device
    if copy is False and (is_new or not _can_share(obj)):
        raise ValueError(f"asarray: this {type(obj).__name__} needs a copy, but copy is False")
    return copy_of(result) if copy and not is_new else result


def _can_share(x: Any) -> bool:
    if not is_numpy(x):
        return True
    whole_steps = all(stride % x.itemsize == 0 for stride in x.strides)
    return bool(x.dtype.isnative and x.flags.aligned and whole_steps)


def array(obj: ArrayLike, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Array:
    """`asarray` with `copy=True`."""
    return asarray(obj, dtype, device=device, copy=True)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Array:
    """A view of the memory of any DLPack producer, on the device where it is. It is never written.

    On a GPU, Hotfuse's stream waits for the producer's.
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__")
    view = _core.as_array(x, "from_dlpack")
    result = placed(view, device)
    if copy is False and (result.device != view.device or not _can_share(x)):
        raise BufferError(f"from_dlpack: this {type(x).__name__} needs a copy, but copy is False")
    return copy_of(result) if copy and result.device == view.device else result
