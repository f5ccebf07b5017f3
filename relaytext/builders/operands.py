"""The operands of a builder as expressions. A number takes the dtype that its place in the call needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from relaytext.analysis.types.remembered import inferred_type
from relaytext.errors import RelayValueError
from relaytext.ir import Expr, TensorType, Tuple, const
from relaytext.ir.dtypes import layout
from relaytext.op.registry import Operator
from relaytext.op.rules import rule_for

#: The attribute that gives the dtype of the numbers, for the operators that have no tensor to tell it.
_DTYPE_ATTRIBUTES = {"arange": "dtype", "random.normal": "out_dtype", "random.uniform": "out_dtype"}


def as_operands(operator: Operator, args: Sequence[Any], attrs: Mapping[str, Any]) -> list[Expr]:
    if not any(map(_is_number, args)):
        return [_operand(arg) for arg in args]
    rule = rule_for(operator) if operator.is_built_in else None
    alike = rule.alike if rule else range(len(args))
    dtype = attrs.get(_DTYPE_ATTRIBUTES.get(operator.name, ""))
    if not dtype and any(_is_number(args[at]) for at in alike):
        dtype = _first_dtype([_operand(args[at]) for at in alike if not _is_number(args[at])])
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
    if dtype and layout(dtype).kind in ("int", "uint") and isinstance(value, float) and value.is_integer():
        value = int(value)
    if dtype == "bool" and value not in (0, 1):
        raise RelayValueError(f"{value} does not fit in bool")
    return const(value, dtype)


def _first_dtype(exprs: Sequence[Expr]) -> str | None:
    for expr in exprs:
        if isinstance(found := inferred_type(expr), TensorType):
            return found.dtype
    return None
