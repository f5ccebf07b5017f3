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
    has_no_dtype = _is_number_or_list if operator.is_built_in else _is_number
    if not any(map(has_no_dtype, args)):
        return [_operand(arg) for arg in args]
    rule = rule_for(operator) if operator.is_built_in else None
    alike = rule.alike if rule else range(len(args))
    numbers = [at for at in alike if has_no_dtype(args[at])]
    dtype = attrs.get(_DTYPE_ATTRIBUTES.get(operator.name, ""))
    if numbers and not dtype:
        dtype = _first_dtype([_operand(args[at]) for at in alike if at not in numbers])
    if rule and not dtype and any(isinstance(args[at], float) for at in numbers):
        dtype = "float32"
    return [_operand(arg, dtype if at in numbers else None) for at, arg in enumerate(args)]


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not hasattr(value, "shape")


def _is_number_or_list(value: Any) -> bool:
    return _is_number(value) or (isinstance(value, list) and bool(value) and all(map(_is_number, value)))


def _operand(value: Any, dtype: str | None = None) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, (list, tuple)) and any(isinstance(item, Expr) for item in value):
        return Tuple([_operand(item) for item in value])
    if dtype is None:
        return const(value)
    if isinstance(value, list):
        return const([_fitted(item, dtype) for item in value], dtype)
    return const(_fitted(value, dtype), dtype)


def _fitted(number: float, dtype: str) -> float:
    if dtype == "bool" and number not in (0, 1):
        raise RelayValueError(f"{number} does not fit in bool")
    if layout(dtype).kind in ("int", "uint") and isinstance(number, float) and number.is_integer():
        number = int(number)
    const(number, dtype)  # which refuses a number that does not fit, as it would not within a list
    return number


def _first_dtype(exprs: Sequence[Expr]) -> str | None:
    for expr in exprs:
        if isinstance(found := inferred_type(expr), TensorType):
            return found.dtype
    return None
