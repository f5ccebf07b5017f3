"""Small constants for the arguments of calls."""

from __future__ import annotations

import math
import struct
from typing import Any

from relaytext.ir import Constant, Tensor, TensorType, Type
from relaytext.ir.tensor import FORMATS
from relaytext.testing.strategies.choices import Chooser
from relaytext.testing.strategies.drafts import is_static

#: The number that fills an argument whose role ends in this word. A scalar there is always a constant.
_LITERALS = {"scale": 0.5, "scales": 0.5, "point": 0, "points": 0, "indices": 0, "var": 1}


def literal_for(role: str) -> float | None:
    return _LITERALS.get(role.rpartition("_")[2])


def constant(chooser: Chooser, type_: Type, role: str, most_elements: int) -> Constant | None:
    """A constant of a type, or None if the type has none or is too large."""
    if not isinstance(type_, TensorType) or not is_static(type_.shape) or type_.dtype not in FORMATS:
        return None
    shape: Any = type_.shape
    if (count := math.prod(shape)) > most_elements:
        return None
    literal, first = literal_for(role), chooser.index(4)
    numbers: list[Any] = [(first + at) % 5 if literal is None else literal for at in range(count)]
    if not type_.dtype.startswith("float"):
        numbers = list(map(math.ceil, numbers))
    return Constant(Tensor(type_.dtype, shape, struct.pack(f"<{count}{FORMATS[type_.dtype]}", *numbers)))
