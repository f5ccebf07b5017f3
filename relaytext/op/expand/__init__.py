"""Operators that are a few other operators. Each is written once, for the evaluator and the exporter.

A *normal form* comes first: it turns a call into a plainer one, such as a convolution in any layout into one
in NCHW, and gives None for a call that is plain already. An *expansion* comes last: it serves where there is
no kernel or no lowering. Both get the call and a ``Term`` for each argument.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

Expand = Callable[..., Any]
F = TypeVar("F", bound=Expand)

_FAMILIES = (
    "convolution", "create", "dynamic", "elementwise", "image", "indexing", "layers", "pooling", "quantized",
    "reduce", "shapes",
)  # fmt: skip


class OperatorTable:
    """A function for each of some operators, from the modules of a package, which load on first use."""

    def __init__(self, package: str, families: tuple[str, ...]) -> None:
        self._functions: dict[str, Expand] = {}
        self._load = cache(lambda: [import_module(f"{package}.{family}") for family in families])

    def __call__(self, names: str) -> Callable[[F], F]:
        """Enter the decorated function under each of a list of words."""

        def enter(function: F) -> F:
            self._functions.update(dict.fromkeys(names.split(), function))
            return function

        return enter

    def get(self, name: str) -> Expand | None:
        self._load()
        return self._functions.get(name)


normal_form = OperatorTable(__name__, _FAMILIES)
expansion = OperatorTable(__name__, _FAMILIES)
