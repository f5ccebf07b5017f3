"""What a running program holds: arrays, tuples and values of data types, and the error that stops it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy

from relaytext.errors import Location, RelayValueError
from relaytext.ir import Expr
from relaytext.ir.order import post_order
from relaytext.ir.short import shown
from relaytext.op.arrays import Array, type_of_array
from relaytext.wording import clip, counted

#: An array, a tuple of values or a ``ConstructorValue``. Within a run, also a function or a reference.
Value: TypeAlias = Any


class EvaluationError(RelayValueError):
    """A program cannot be run on its inputs. ``node`` is where it stopped, and ``reason`` why."""

    def __init__(self, reason: str, node: Expr | None = None) -> None:
        text = reason
        if node and node.source:
            text = f"{node.location}: {reason}\n{node.source.excerpt(node.source.offset(node.at))}"
        super().__init__(text)
        self.reason, self.node = reason, node

    @property
    def location(self) -> Location | None:
        return self.node.location if self.node else None


class ConstructorValue:
    """A value of a data type: the name of its constructor, and the values of its fields.

    >>> ConstructorValue("Some", [numpy.array(1, "int8")])
    Some(array(1, dtype=int8))
    """

    __slots__ = ("name_hint", "fields")

    def __init__(self, name_hint: str, fields: Iterable[Value] = ()) -> None:
        self.name_hint, self.fields = name_hint, tuple(fields)

    def __repr__(self) -> str:
        return _spelled(self, levels=6)


def _spelled(value: Value, levels: int) -> str:
    if not isinstance(value, (ConstructorValue, tuple)):
        return repr(value)
    fields = [_spelled(field, levels - 1) if levels else "..." for field in fields_of(value)]
    return f"{getattr(value, 'name_hint', '')}({', '.join(fields)})"


class Reference:
    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


def holds_floats(array: Array) -> bool:
    return array.dtype.kind not in "biu"


def described(value: Value) -> str:
    """A few words for a value in a message."""
    if isinstance(value, numpy.ndarray):
        return shown(type_of_array(value))
    if isinstance(value, tuple):
        return f"a tuple of {counted(len(value), 'field')}"
    if isinstance(value, ConstructorValue):
        return f"{clip(value.name_hint)}(...)"
    return "a reference" if isinstance(value, Reference) else "a function"


# Walking a value, which may be a list of any length


def fields_of(value: Value) -> Sequence[Value]:
    if isinstance(value, ConstructorValue):
        return value.fields
    return value if isinstance(value, tuple) else ()


def parts_of(value: Value) -> list[Value]:
    """Each distinct value within a value once, after its fields."""
    by_id = {id(value): value}  # arrays cannot be hashed

    def below(key: int) -> list[int]:
        fields = fields_of(by_id[key])
        by_id.update(zip(map(id, fields), fields, strict=True))
        return [*map(id, fields)]

    return [by_id[key] for key in post_order([id(value)], below)]


def arrays_in(value: Value) -> Iterator[Array]:
    """Each distinct array within a value, from left to right."""
    parts = [value] if isinstance(value, numpy.ndarray) else parts_of(value)
    return (part for part in parts if isinstance(part, numpy.ndarray))


def with_leaves(value: Value, change: Callable[[Value], Value]) -> Value:
    """A value with ``change`` applied to all that is neither a tuple nor of a data type."""
    if isinstance(value, numpy.ndarray):
        return change(value)
    done: dict[int, Value] = {}
    for part in parts_of(value):
        fields = tuple([done[id(field)] for field in fields_of(part)])
        if isinstance(part, ConstructorValue):
            done[id(part)] = ConstructorValue(part.name_hint, fields)
        else:
            done[id(part)] = fields if isinstance(part, tuple) else change(part)
    return done[id(value)]
