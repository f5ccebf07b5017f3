"""Whether one node of a program is what one part of a pattern says, the parts below it aside."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from relaytext.analysis.problems import named
from relaytext.errors import RelayTextError, RelayValueError
from relaytext.ir import (
    Call,
    Constant,
    Expr,
    Function,
    Op,
    Tensor,
    TensorType,
    Tuple,
    TupleGetItem,
    TupleType,
    TypeVar,
    Var,
    structural_equal,
)
from relaytext.ir.absent import are_of_one_text
from relaytext.ir.agreement import first_allows, types_agree
from relaytext.ir.attrs import converted, fields_of, plain
from relaytext.ir.dtypes import normal_dtype
from relaytext.ir.labels import Labeller
from relaytext.ir.short import shown
from relaytext.ir.tensor import FORMATS
from relaytext.syntax.grammar.literals import float_digits
from relaytext.transform.patterns.subject import Subject
from relaytext.transform.patterns.template import HAS_DTYPE, IS_CONSTANT
from relaytext.wording import clip

#: None if there is no difference. Few are ever read, so each is a function that puts it into words.
Why = Callable[[], str] | None

#: The operators whose axis counts in their result, which has one more than their data.
_ADD_AN_AXIS = ("expand_dims", "one_hot", "stack")
_LONGEST_PADDING = 6


def form_differs(part: Expr, node: Expr) -> Why:
    """The kind of node, its operator, its number of operands, and the value of a constant."""
    if type(part) is Call:
        fits = type(node) is Call and len(part.args) == len(node.args)
        fits = fits and (type(part.op) is not Op or part.op == node.op)  # type: ignore[attr-defined]
    elif type(part) is Op and type(node) is Call:  # a bare operator stands for any call of it
        fits = part == node.op
    elif type(part) is Constant and type(node) is Constant:
        fits = _same_value(part.data, node.data)
    elif type(part) is type(node) or (part.by_value and node.by_value):
        labeller = Labeller()
        fits = part.label(labeller) == node.label(labeller)
    else:
        fits = False
    return None if fits else lambda: f"{in_words(node)} stands where the pattern has {in_words(part)}"


def detail_differs(part: Expr, node: Expr, subject: Subject) -> Why:
    """The attributes of a call, the type of a wildcard, and what a marker asks for."""
    if type(part) is Var:
        return _type_differs(part, node, subject) if part.type_annotation else None
    if type(part) is not Call:
        return None
    if part.op_name == IS_CONSTANT:
        is_constant = type(node) is Constant
        return (
            None if is_constant else lambda: f"{in_words(node)}, as {named(part.args[0])}, is not a constant"
        )
    if part.op_name == HAS_DTYPE:
        return _dtype_differs(normal_dtype(part.attrs["dtype"]), node, subject)
    for key in part.attrs:
        if isinstance(node, Call) and (why := _attribute_differs(key, part.attrs[key], node, subject)):
            return why
    return None


def are_one_value(a: Expr, b: Expr) -> bool:
    """Whether two nodes can be the same part of a pattern. Constants and globals count by value."""
    return a is b or (a.by_value and structural_equal(a, b) and are_of_one_text(a, b))


def _type_differs(wildcard: Var, node: Expr, subject: Subject) -> Why:
    wanted, found = wildcard.type_annotation, subject.type_of(node)
    if wanted is None or isinstance(wanted, TypeVar):
        return None
    if found and types_agree(wanted, found, first_allows, lambda part, _: isinstance(part, TypeVar)):
        return None
    words = shown(found) if found else "of an unknown type"
    return lambda: f"{in_words(node)}, as {named(wildcard)}, is {words}, not {shown(wanted)}"


def _dtype_differs(dtype: str, node: Expr, subject: Subject) -> Why:
    found = subject.type_of(node)
    if isinstance(found, TensorType) and found.dtype == dtype:
        return None
    return lambda: f"{in_words(node)} is {shown(found) if found else 'of an unknown type'}, not of {dtype}"


def _attribute_differs(key: Any, wanted: Any, call: Call, subject: Subject) -> Why:
    function = subject.function_of(call.op)
    if isinstance(function, Function) and key not in call.attrs:
        if key not in function.attrs:
            return lambda: f"{named(call.op)} has no attribute {clip(str(key))}"
        found = function.attrs[key]
    else:
        try:
            found = call.attr(key)
        except RelayTextError as error:
            return error.__str__
    if field := fields_of(call.op_name, call.attrs).get(key):
        found, wanted = plain(converted(found, field)), plain(converted(wanted, field))
    if _same_value(wanted, found):
        return None
    if key == "padding" and _same_padding(wanted, found):
        return None
    if key in ("axis", "axes") and _same_axes(wanted, found, _rank_for_axes(call, subject)):
        return None
    return lambda: f"{named(call.op)} has {clip(str(key))}={_as_text(found)}, not {_as_text(wanted)}"


def _same_padding(wanted: Any, found: Any) -> bool:
    """TVM repeats a short padding, so ``[1, 2]`` is ``[1, 2, 1, 2]``."""
    if not all(type(each) is tuple and 0 < len(each) <= _LONGEST_PADDING for each in (wanted, found)):
        return False
    return _same_value(wanted * len(found), found * len(wanted))


def _same_axes(wanted: Any, found: Any, rank: int | None) -> bool:
    """An axis may be counted from either end, and one axis may stand in a list."""

    def from_the_front(axes: Any) -> list[Any]:
        listed = axes if type(axes) is tuple else (axes,)
        return [axis + rank if rank and isinstance(axis, int) and axis < 0 else axis for axis in listed]

    return from_the_front(wanted) == from_the_front(found)


def _rank_for_axes(call: Call, subject: Subject) -> int | None:
    data = subject.type_of(call.args[0]) if call.args else None
    if isinstance(data, TupleType) and data.fields:
        data = data.fields[0]
    if not isinstance(data, TensorType):
        return None
    return len(data.shape) + 1 if call.op_name in _ADD_AN_AXIS else len(data.shape)


def _same_value(wanted: Any, found: Any) -> bool:
    """Numbers are compared by value, whatever their widths."""
    if is_scalar(wanted) and is_scalar(found) and (wanted.dtype == "bool") == (found.dtype == "bool"):
        return _stands_for(as_written(wanted), _number(found), found.dtype)
    if isinstance(wanted, (int, float)) and isinstance(found, (int, float)):
        return _stands_for(wanted, found, "float32")
    if type(wanted) is tuple and type(found) is tuple:
        return len(wanted) == len(found) and all(map(_same_value, wanted, found))
    return structural_equal(wanted, found, map_free_vars=True)


def is_scalar(value: object) -> bool:
    return isinstance(value, Tensor) and not value.shape and value.dtype in (*FORMATS, "bfloat16")


def _number(scalar: Any) -> float:
    return scalar.item() if scalar.dtype in FORMATS else float(scalar.numpy())


def as_written(scalar: Any) -> float:
    """The number that a text gave a constant: 0.1, and not the 0.10000000149 that float32 makes of it."""
    number = _number(scalar)
    if isinstance(number, float) and scalar.dtype in FORMATS:
        return float(float_digits(number, "<" + FORMATS[scalar.dtype]))
    return number


def _stands_for(wanted: float, found: float, dtype: str) -> bool:
    """Whether ``found`` is ``wanted``, is so in the six digits that TVM prints, or is so in its dtype."""
    if wanted == found or not (isinstance(wanted, float) and isinstance(found, float) and found):
        return wanted == found
    # A float64 that is near a whole number is so on purpose.
    if float(f"{found:.6g}") == wanted and not (dtype == "float64" and wanted.is_integer()):
        return True
    with suppress(RelayValueError):
        return _number(Tensor.of(wanted, dtype)) == found
    return False


def in_words(node: Expr) -> str:
    if isinstance(node, Constant) and is_scalar(node.data):
        return str(as_written(node.data)).removesuffix(".0")
    if isinstance(node, TupleGetItem):
        return f"field {node.index}"
    if isinstance(node, Tuple):
        return f"a tuple of {len(node.fields)}"
    return named(node)


def _as_text(value: Any) -> str:
    if type(value) is tuple:
        return clip(f"[{', '.join(map(_as_text, value))}]", 200)
    return clip(f'"{value}"' if isinstance(value, str) else str(value), 200)
