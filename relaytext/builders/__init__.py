"""A function for each operator that builds a call of it. Users reach them as ``relaytext.op``."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any

from relaytext.builders.operands import as_operands
from relaytext.builders.signatures import AMBIGUITIES, BUILDER_DEFAULTS, OPERAND, OPTIONAL_OPERANDS, positions
from relaytext.errors import RelayTextError, RelayTypeError
from relaytext.ir import Attrs, Call, Expr, Op
from relaytext.ir.attrs import NO_ATTRS, fields_of, short_devices
from relaytext.ir.node import as_device
from relaytext.op.registry import Operator, find_op, op_names
from relaytext.wording import clip, counted, near_miss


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

    def __call__(self, /, *args: Any, **named: Any) -> Call:
        if (operator := find_op(self.__name)) is None:
            raise unknown_operator(self.__name)
        given, attrs = _sorted_out(operator, args, named)
        attrs = _with_defaults(operator, attrs)
        exprs = as_operands(operator, given, attrs)
        if operator.name == "arange":  # TVM reads the bounds from attributes, which repeat the operands
            attrs = dict(zip(("start", "stop", "step"), exprs, strict=True)) | attrs
        return Call(Op(operator.name), exprs, _attributes(operator, attrs))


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


def _sorted_out(
    operator: Operator, args: Sequence[Any], named: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The operands and the attributes among the arguments of a builder."""
    count, optional = operator.num_inputs, OPTIONAL_OPERANDS.get(operator.name, {})
    attrs = {key: value for key, value in named.items() if key not in optional}
    if count < 0 or (len(args) == count and not optional):
        return list(args), attrs
    places = [place for place in positions(operator) if place == OPERAND or place not in attrs]
    if len(args) > len(places):
        most = f"{counted(len(places), 'argument')} by position"
        raise RelayTypeError(f"{operator.name} takes {most}, not {len(args)}")
    pairs = list(zip(places, args, strict=False))
    given = [arg for place, arg in pairs if place == OPERAND]
    by_position = [place for place, _ in pairs if place != OPERAND]
    in_order = [place for place in positions(operator) if place != OPERAND]
    if twice := [place for place in in_order[: len(by_position)] if place in attrs]:
        raise RelayTypeError(f"{operator.name} is given {twice[0]} twice")
    for position, (key, default) in enumerate(optional.items(), count - len(optional)):
        if position == len(given):
            given.append(named.get(key, default))
        elif position < len(given) and key in named:
            raise RelayTypeError(f"{operator.name} is given {key} twice")
    if len(given) != count:
        raise RelayTypeError(f"{operator.name} takes {counted(count, 'argument')}, not {len(given)}")
    return given, {place: arg for place, arg in pairs if place != OPERAND} | attrs


def _with_defaults(operator: Operator, given: dict[str, Any]) -> dict[str, Any]:
    """The attributes with those that TVM's builder adds. As there, None stands for a default."""
    defaults = BUILDER_DEFAULTS.get(operator.name, {})
    attrs = {key: _plain(value) for key, value in given.items() if not _means_default(operator, key, value)}
    for key, matters in AMBIGUITIES.get(operator.name, ()):
        if key not in attrs and matters(attrs):
            raise RelayTypeError(
                f"{operator.name} needs {key}, whose default is {defaults[key]!r} in TVM's builder "
                f"but {operator.defaults[key]!r} in Relay text"
            )
    attrs |= {key: value for key, value in defaults.items() if key not in attrs}
    if operator.name == "strided_slice" and given.get("strides") is None and attrs.get("axes") is not None:
        attrs["strides"] = [1] * len(_as_list(operator, "axes", attrs["axes"]))
    return attrs


def _plain(value: Any) -> Any:
    """One of numpy's dtypes, such as ``numpy.int8`` or ``array.dtype``, by its name."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, type) and issubclass(value, numpy.generic):
        value = numpy.dtype(value)
    return value.name if numpy and isinstance(value, numpy.dtype) else value


def _means_default(operator: Operator, key: str, value: Any) -> bool:
    if value is not None:
        return False
    return key in BUILDER_DEFAULTS.get(operator.name, ()) or operator.defaults.get(key) is not None


def _attributes(operator: Operator, given: dict[str, Any]) -> Attrs:
    if not given:
        return NO_ATTRS
    fields = fields_of(operator.name, NO_ATTRS)
    for key, value in given.items():
        if key not in operator.defaults and not operator.is_open:
            offer = near_miss(key, operator.defaults)
            raise RelayTypeError(f"{operator.name} has no attribute {clip(key)}{offer}")
        if isinstance(value, Expr) and key in fields and fields[key].type != "node":
            twin = f"dyn.{operator.name}"
            hint = f"; op.{twin} takes one" if find_op(twin) else ""
            raise RelayTypeError(f"{key} is an attribute of {operator.name}, not an expression{hint}")
    attrs = Attrs({key: _as_list(operator, key, value) for key, value in given.items()})
    return attrs | {key: as_device(attrs[key]) for key in short_devices(operator.name, attrs)}


def _as_list(operator: Operator, key: str, value: Any) -> Any:
    """As in TVM's Python, ``axis=1`` is ``[1]``, and ``strides=2`` has a 2 for each spatial axis."""
    field = fields_of(operator.name, NO_ATTRS).get(key)
    if type(value) is not int or field is None or field.type != "list":
        return value
    spatial = re.search("([123])d", operator.name)
    return [value] * (int(spatial[1]) if spatial else 1)
