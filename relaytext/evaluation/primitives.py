"""What each kind of node does with the values of its operands. A misfit raises ``RelayValueError``."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy

from relaytext.errors import RelayValueError
from relaytext.evaluation.calls import kernel_for
from relaytext.evaluation.code import Block, BlockStep
from relaytext.evaluation.values import ConstructorValue, Reference, Value, described
from relaytext.ir import (
    Call,
    Constructor,
    Expr,
    If,
    Pattern,
    PatternConstructor,
    PatternTuple,
    PatternVar,
    RefCreate,
    RefRead,
    RefWrite,
    Tuple,
    TupleGetItem,
)
from relaytext.op.registry import operator_of
from relaytext.wording import clip, counted

Compute = Callable[..., Value]


def computation(node: Expr) -> Compute:
    """The function that gives a node's value from those of its arguments or operands."""
    if type(node) is Call:
        return partial(_construct, node.op) if type(node.op) is Constructor else _operator(node)
    if type(node) is TupleGetItem:
        return partial(_field, node.index)
    return _COMPUTATIONS.get(type(node)) or refusal(f"a {type(node).__name__} cannot be evaluated")


def refusal(reason: str) -> Compute:
    """For what cannot be computed. That is an error only if the program gets there."""

    def refuse(*args: Value) -> NoReturn:
        raise RelayValueError(reason)

    return refuse


def _operator(call: Call) -> Compute:
    operator = operator_of(call)
    if operator is None or not operator.is_built_in:  # it can be registered anew before the next run
        return lambda *args: kernel_for(call)(*args)
    if operator.has_effects and call.op_name.startswith(("memory.", "vm.")):  # type: ignore[union-attr]
        return refusal("lowered code cannot be evaluated, since its kernels are TIR functions")
    try:
        return kernel_for(call)
    except RelayValueError as error:
        return refusal(str(error))


def _construct(constructor: Constructor, *fields: Value) -> ConstructorValue:
    return ConstructorValue(constructor.name_hint, fields)


def _tuple(*fields: Value) -> Value:
    return fields


def _field(index: int, whole: Value) -> Value:
    if type(whole) is not tuple or index >= len(whole):
        raise RelayValueError(f"{described(whole)} has no field {index}")
    return whole[index]


def _reference(value: Value) -> Reference:
    if type(value) is not Reference:
        raise RelayValueError(f"expected a reference, not {described(value)}")
    return value


def _read(reference: Value) -> Value:
    return _reference(reference).value


def _write(reference: Value, value: Value) -> Value:
    _reference(reference).value = value
    return ()


_COMPUTATIONS: dict[type, Compute] = {Tuple: _tuple, RefCreate: Reference, RefRead: _read, RefWrite: _write}


def chosen_branch(step: BlockStep, subject: Value, frame: list[Value]) -> Block:
    """The block that an if or a match goes on with. The variables of its pattern get their values."""
    if type(step.node) is If:
        if type(subject) is not numpy.ndarray or subject.shape or subject.dtype.kind != "b":
            raise RelayValueError(f"the condition of an if must be a scalar bool, not {described(subject)}")
        return step.branches[0] if subject else step.branches[1]
    for clause, block in zip(step.node.clauses, step.branches, strict=True):
        found: dict[Expr, Value] = {}
        if _matches(clause.lhs, subject, found):
            for var, value in found.items():
                frame[block.bound[var]] = value
            return block
    raise RelayValueError(f"no clause of the match covers {described(subject)}")


def _matches(pattern: Pattern, value: Any, found: dict[Expr, Value]) -> bool:
    if isinstance(pattern, PatternVar):
        found[pattern.var] = value
    if not isinstance(pattern, (PatternTuple, PatternConstructor)):
        return True
    if isinstance(pattern, PatternTuple):
        name, fields = "a tuple", value if type(value) is tuple else None
    else:
        name, fields = (
            pattern.constructor.name_hint,
            value.fields if type(value) is ConstructorValue else None,
        )
        if fields is not None and value.name_hint != name:
            return False
    if fields is None or len(fields) != len(pattern.patterns):
        wanted = f"{clip(name)} with {counted(len(pattern.patterns), 'field')}"
        raise RelayValueError(f"a pattern is {wanted}, but the match is on {described(value)}")
    return all(map(partial(_matches, found=found), pattern.patterns, fields))
