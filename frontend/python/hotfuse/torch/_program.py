"""A partition as one straight Python function, which drops each tensor after its last use.

The source holds only names that are made here. Every operation and constant is one of its globals.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from ._evaluate import constant_of
from ._partition import Region, reads
from ._regions import RegionCall

# As a file of this package, it is not taken for the user's line.
_FILE = os.path.join(os.path.dirname(__file__), "<program>")


class _Writer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Any] = {}
        self.names: dict[Any, str] = {}

    def constant(self, value: Any) -> str:
        name = f"c{len(self.scope)}"
        self.scope[name] = value
        return name

    def define(self, nodes: Iterable[Any]) -> str:
        """A target for the values of these nodes."""
        return "".join(self.names.setdefault(node, f"v{len(self.names)}") + ", " for node in nodes)

    def text(self, value: Any) -> str:
        if isinstance(value, torch.fx.Node):
            return self.names[value]
        if isinstance(value, list | tuple):
            items = "".join(self.text(item) + ", " for item in value)
            return f"[{items}]" if isinstance(value, list) else f"({items})"
        if isinstance(value, dict):
            pairs = (f"{self.text(key)}: {self.text(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        return self.constant(value)

    def node(self, node: Any) -> None:
        keywords = f", **{self.text(node.kwargs)}" if node.kwargs else ""
        call = f"{self.constant(node.target)}(*{self.text(node.args)}{keywords})"
        self.lines.append(f"{self.define([node]).rstrip(', ')} = {call}")

    def region(self, region: Region, name: str) -> None:
        call = RegionCall(region, name)
        arguments = self.text(tuple(call.arguments))
        if call.is_dynamic:
            run = f"{self.constant(call.dynamic)}({arguments}, {self.text(tuple(call.sizes))})"
        else:
            run = self.constant(call.static())
        targets = self.text(tuple(call.targets))
        self.lines.append(f"[{self.define(call.outputs)}] = {run}({targets}, {arguments})")
        for write in region.writes:
            if write in region.outputs:
                self.lines.append(f"{self.define([write])} = {self.text(write.args[:1])}")


def make_program(module: Any, steps: Sequence[Any], name: str) -> Callable[[list[Any]], Any]:
    """A function that empties the list of its inputs, so that they too are freed early."""
    writer = _Writer()
    inputs = module.graph.find_nodes(op="placeholder")
    writer.lines += [f"[{writer.define(inputs)}] = inputs", "inputs.clear()"]
    for node in module.graph.find_nodes(op="get_attr"):
        writer.names[node] = writer.constant(constant_of(module, node))

    numbers = itertools.count(1)
    last_reader = {node: step for step in steps for node in reads(step)}
    for step in steps[:-1]:
        if isinstance(step, Region):
            writer.region(step, f"{name}, region {next(numbers)}")
            touched = reads(step)
        else:
            writer.node(step)
            touched = [*reads(step), step]
        done = [n for n in touched if last_reader.get(n, step) is step and n.op != "get_attr"]
        if done:
            writer.lines.append(f"del {writer.define(done)}")
    writer.lines.append(f"return {writer.text(steps[-1].args[0])}")

    source = "\n    ".join(["def program(inputs):", *writer.lines])
    exec(compile(source, _FILE, "exec"), writer.scope)
    program: Callable[[list[Any]], Any] = writer.scope["program"]
    program._boxed_call = True  # type: ignore[attr-defined]
    return program
