"""A function for each operator that builds a call of it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError
from relaytext.ir import (
    Attrs,
    Call,
    Expr,
    Op,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    Type,
    const,
    type_of,
)
from relaytext.ir.attrs import NO_ATTRS, fields_of, short_devices
from relaytext.ir.node import as_device
from relaytext.ir.order import post_order
from relaytext.op.registry import Operator, find_op, op_names
from relaytext.op.rules import rule_for
from relaytext.op.site import is_integer
from relaytext.op.typer import Typer
from relaytext.wording import clip, counted, near_miss

#: The types of operands, so that building a long chain stays linear. The nodes themselves stay untyped.
_found: WeakKeyDictionary[Expr, Type | None] = WeakKeyDictionary()


class UnknownOperatorError(RelayTextError, AttributeError):
    """No operator has this name."""


class OpBuilder:
    """Builds calls of the operator ``name``, and has those whose names go on from it as attributes."""

    def __init__(self, name: str) -> None:
        self.__name = name

    def __getattr__(self, part: str) -> OpBuilder:
        if part.startswith("_"):
            raise AttributeError(part)
        return builder(f"{self.__name}.{part}")

    def __dir__(self) -> list[str]:
        return names_after(f"{self.__name}.")

    def __repr__(self) -> str:
        return f"op.{self.__name}"

    def __call__(self, /, *args: Any, **attrs: Any) -> Call:
        if (operator := find_op(self.__name)) is None:
            raise unknown_operator(self.__name)
        if 0 <= operator.num_inputs != len(args):
            hint = "; attributes are given by name" * (
                len(args) > operator.num_inputs and bool(operator.defaults)
            )
            raise RelayTypeError(
                f"{operator.name} takes {counted(operator.num_inputs, 'argument')}, not {len(args)}{hint}"
            )
        return Call(Op(operator.name), _operands(operator, args), _attributes(operator, attrs))


def builder(name: str) -> OpBuilder:
    if find_op(name) is None and not names_after(f"{name}."):
        raise unknown_operator(name)
    return OpBuilder(name)


def names_after(prefix: str) -> list[str]:
    return sorted({name[len(prefix) :].partition(".")[0] for name in op_names() if name.startswith(prefix)})


def unknown_operator(name: str) -> UnknownOperatorError:
    elsewhere = [other for other in op_names() if other.endswith(f".{name}")]
    offer = f"; did you mean {min(elsewhere, key=len)}?" if elsewhere else near_miss(name, op_names())
    return UnknownOperatorError(f"there is no operator {clip(name)}{offer}")


def _attributes(operator: Operator, given: dict[str, Any]) -> Attrs:
    for key in given:
        if key not in operator.defaults and not operator.is_open:
            raise RelayTypeError(
                f"{operator.name} has no attribute {clip(key)}{near_miss(key, operator.defaults)}"
            )
    if not given:
        return NO_ATTRS
    attrs = Attrs({key: _listed(operator, key, value) for key, value in given.items()})
    return attrs | {key: as_device(attrs[key]) for key in short_devices(operator.name, attrs)}


def _listed(operator: Operator, key: str, value: Any) -> Any:
    """As in TVM's Python, ``axis=1`` is ``[1]``, and ``strides=2`` has a 2 for each spatial axis."""
    field = fields_of(operator.name, NO_ATTRS).get(key)
    if type(value) is not int or field is None or field.type != "list":
        return value
    spatial = re.search("([123])d", operator.name)
    return [value] * (int(spatial[1]) if spatial else 1)


def _operands(operator: Operator, args: tuple[Any, ...]) -> list[Expr]:
    alike: set[int] = set()
    if any(map(_is_number, args)):
        rule = rule_for(operator) if operator.is_built_in else None
        alike = set(rule.alike if rule else range(len(args)))
    dtype = None
    if any(_is_number(args[at]) for at in alike):
        types = (_type_found(_operand(args[at])) for at in sorted(alike) if not _is_number(args[at]))
        dtype = next((found.dtype for found in types if isinstance(found, TensorType)), None)
    return [_operand(arg, dtype if at in alike else None) for at, arg in enumerate(args)]


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not hasattr(value, "shape")


def _operand(value: Any, dtype: str | None = None) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, (list, tuple)) and any(isinstance(item, Expr) for item in value):
        return Tuple([_operand(item) for item in value])
    if not _is_number(value):
        return const(value)
    if dtype and is_integer(dtype) and isinstance(value, float) and value.is_integer():
        value = int(value)
    if dtype == "bool" and value not in (0, 1):
        raise RelayValueError(f"{value} does not fit in bool")
    return const(value, dtype)


def _type_found(root: Expr) -> Type | None:
    """The type of an operand, which is worked out if it is an untyped call that was built the same way."""
    typer = Typer()
    for node in post_order([root], _untyped_operands, skip=_found):
        below = [_found.get(each) for each in node.operands()]
        _found[node] = type_of(node) or _from_operands(node, below, typer)
    return _found[root]


def _untyped_operands(node: Expr) -> Sequence[Expr]:
    return () if node.checked_type or node.has_blocks else node.operands()


def _from_operands(node: Expr, below: list[Any], typer: Typer) -> Type | None:
    with suppress(RelayValueError):
        if isinstance(node, Call) and node.op_name and (outcome := typer.apply(node, below[1:])):
            return outcome.result
        if isinstance(node, Tuple) and all(below):
            return TupleType(below)
    if (
        isinstance(node, TupleGetItem)
        and isinstance(below[0], TupleType)
        and node.index < len(below[0].fields)
    ):
        return below[0].fields[node.index]
    return None
