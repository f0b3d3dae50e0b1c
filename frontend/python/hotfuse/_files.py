"""Arrays and trees in files. docs/python.md describes the format of `save`, which is versioned."""

from __future__ import annotations

import os
from collections import OrderedDict
from typing import TYPE_CHECKING, Any

from . import _core, _dtypes, _nodes, nn, ode, optim
from ._process import Path, existing, file_name

if TYPE_CHECKING:
    import zipfile

    from ._core import Array, ArrayLike

_MANIFEST = "hotfuse.json"
_VERSION = 1
# What `save` writes is not compressed, but a user may have packed it again.
_MOST_EXPANSION = 100
_ALWAYS_UNPACKED_BYTES = 1 << 30
_RECORDS: dict[str, Any] = {
    "nn.Dense": nn.Dense,
    "nn.Embedding": nn.Embedding,
    "ode.Solution": ode.Solution,
    "optim.State": optim.State,
}


def load_npy(path: Path) -> Array:
    """Reads NumPy's .npy format."""
    return _core.load_npy(existing(path))


def save_npy(path: Path, x: ArrayLike) -> None:
    """Writes NumPy's .npy format, and replaces `path` in one step. bfloat16 becomes float32."""
    name = file_name(path)
    os.stat(os.path.dirname(name) or ".")  # For a FileNotFoundError.
    _core.save_npy(name, x)


def load_idx(path: Path) -> Array:
    """Reads an unpacked IDX file, such as MNIST's train-images-idx3-ubyte."""
    return _core.load_idx(existing(path))


def _fields(node: Any) -> dict[str, Any] | None:
    """The parts of a named tuple, a dataclass or a registered class."""
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return dict(zip(node._fields, node, strict=True))
    parts = _nodes.split(node)
    if parts is None:
        return None
    children = list(parts[0])
    is_registered = parts[1][1]
    names = map(str, range(len(children))) if is_registered else _nodes.fields_of(type(node))[0]
    return dict(zip(names, children, strict=True))


def _plain(leaf: Any) -> Any:
    """A weak array, or a member of an enum of integers, as the Python number that it stands for."""
    if isinstance(leaf, _core.Array) and leaf.weak_type:
        return leaf.item()
    return int(leaf) if isinstance(leaf, int) and not isinstance(leaf, bool) else leaf


def _plain_key(key: Any) -> Any:
    """An equal key that `load` can make: an array or a record would not be hashable."""
    if isinstance(key, tuple):
        return tuple(map(_plain_key, key))
    plain = key.item() if _dtypes.is_numpy(key) and hasattr(key, "item") else _plain(key)
    if plain is not None and type(plain) not in (bool, int, float, str):
        raise TypeError(
            "save: a key must be a number, a string, None or a tuple of those, not "
            f"{type(key).__name__}"
        )
    return plain


def _encode(node: Any, arrays: list[Array]) -> Any:
    node = _plain(node)
    if node is None or type(node) in (bool, int, str):
        return node
    if type(node) is float:
        return {"float": repr(node)}  # JSON has no NaN or infinity.
    if type(node) in (list, tuple):
        return {type(node).__name__: [_encode(child, arrays) for child in node]}
    if isinstance(node, dict):
        pairs = [[_encode(_plain_key(k), arrays), _encode(v, arrays)] for k, v in node.items()]
        return {"ordered_dict" if isinstance(node, OrderedDict) else "dict": pairs}
    if (fields := _fields(node)) is not None:
        own = next((name for name, kind in _RECORDS.items() if type(node) is kind), None)
        return {"record": {k: _encode(child, arrays) for k, child in fields.items()}, "class": own}
    arrays.append(_core.as_array(node, "save"))
    _core.require_elements(arrays[-1], "save")
    return {"array": f"{len(arrays) - 1}.npy", "dtype": arrays[-1].dtype.name}


def save(path: Path, tree: Any) -> None:
    """Writes a tree of arrays, numbers and strings, such as an optimizer's state, to one file.

    It replaces `path` in one step, so a failure leaves the old file as it was.
    """
    import json
    import zipfile

    import numpy

    name = file_name(path)
    arrays: list[Array] = []
    manifest = json.dumps({"version": _VERSION, "tree": _encode(tree, arrays)})

    def write(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as file, zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_MANIFEST), manifest)
            for number, x in enumerate(arrays):
                with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                    numpy.save(member, numpy.asarray(x), allow_pickle=False)
        os.fsync(descriptor)  # Here other threads can run meanwhile.

    if os.path.exists(path) and not os.path.isfile(path):
        raise OSError(f"save: {os.fspath(path)} is not a regular file")
    try:
        _core.replace_file(name, write)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _read_array(archive: zipfile.ZipFile, name: str, dtype: str) -> Array:
    import numpy

    with archive.open(name) as member:
        elements = numpy.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Reaching the end also compares the checksum.
            raise ValueError(f"{name} is longer than its array")
    if elements.dtype.name != ("float32" if dtype == "bfloat16" else dtype):
        raise ValueError(f"{name} holds {elements.dtype}, not {dtype}")
    if dtype == "bfloat16":
        halves = (elements.astype(numpy.float32).view(numpy.uint32) >> 16).astype(numpy.uint16)
        return _core.from_bytes(halves.tobytes(), _dtypes.bfloat16, elements.shape)
    return _core.copy_of(elements)


def _check_expansion(archive: zipfile.ZipFile, packed: int) -> None:
    unpacked = sum(member.file_size for member in archive.infolist())
    if unpacked > max(_ALWAYS_UNPACKED_BYTES, _MOST_EXPANSION * packed):
        raise ValueError(
            f"it unpacks to {unpacked} bytes, past the limit of {_MOST_EXPANSION} times its size"
        )


def _decode(node: Any, archive: zipfile.ZipFile, used: set[str]) -> Any:
    def decode(child: Any) -> Any:
        return _decode(child, archive, used)

    match node:
        case None | bool() | int() | str():
            return node
        case {"float": str(text)}:
            return float(text)
        case {"list": list(children)}:
            return list(map(decode, children))
        case {"tuple": list(children)}:
            return tuple(map(decode, children))
        case {"dict": list(pairs)}:
            return {decode(key): decode(child) for key, child in pairs}
        case {"ordered_dict": list(pairs)}:
            return OrderedDict((decode(key), decode(child)) for key, child in pairs)
        case {"record": dict(fields), "class": name}:
            return _RECORDS.get(name, dict)(**{k: decode(child) for k, child in fields.items()})
        case {"array": str(name), "dtype": str(dtype)}:
            if name in used:
                raise ValueError(f"{_MANIFEST} names {name} twice")
            used.add(name)
            return _read_array(archive, name, dtype)
    raise ValueError(f"{_MANIFEST} holds a node of an unknown kind")


def _restore(stored: Any, like: Any, path: str) -> Any:
    """`stored`, in the classes of `like`."""

    def refuse(found: object, wanted: object) -> ValueError:
        return ValueError(
            f"load: {path or 'the tree'} is {found} in the file, but {wanted} in `like`"
        )

    def parts(node: Any) -> dict[Any, Any] | None:
        if isinstance(node, dict):
            return node
        return dict(enumerate(node)) if type(node) in (list, tuple) else _fields(node)

    def show(node: Any) -> str:
        if (own := parts(node)) is not None:
            is_sequence = type(node) in (list, tuple)
            return f"a sequence of {len(own)}" if is_sequence else f"a node of {list(own)}"
        # What `random.split` gives is a tuple that stands for one array.
        if hasattr(_plain(node), "shape") or isinstance(node, tuple | range):
            array = _core.as_array(node, "load")
            return f"{array.dtype}{array.shape}"
        return "None" if node is None else "a Python value"

    found, wanted = parts(stored), parts(like)
    if found is None or wanted is None:
        if found is not wanted or show(stored) != show(like):
            raise refuse(show(stored), show(like))
        return stored
    if found.keys() != wanted.keys():
        raise refuse(show(stored), show(like))
    children = {key: _restore(found[key], wanted[key], f"{path}[{key!r}]") for key in wanted}
    if isinstance(like, dict):
        restored = like.copy()
        restored.update(children)
        return restored
    return _core.flatten(like, lambda node: node is not like)[1].unflatten(children.values())


def load(path: Path, like: Any = None) -> Any:
    """Reads what `save` wrote, onto the default device. It runs no code from the file.

    A named tuple or a dataclass of your own comes back as a dict of its fields. With `like`, a tree
    of the same structure, dtypes and shapes, the result has the classes of that tree.
    """
    import json
    import zipfile

    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                _check_expansion(archive, os.fstat(file.fileno()).st_size)
                manifest = json.loads(archive.read(_MANIFEST))
                version = manifest["version"]
                tree = _decode(manifest["tree"], archive, set()) if version == _VERSION else None
        except MemoryError:
            raise
        except Exception as error:  # Three readers each have their own ways to refuse.
            raise ValueError(
                f"load: {os.fspath(path)} is damaged, or is not from hotfuse.save: {error}"
            ) from error
    if version != _VERSION:
        raise ValueError(
            f"load: {os.fspath(path)} is of version {version}, and needs a later Hotfuse"
        )
    return tree if like is None else _restore(tree, like, "")
