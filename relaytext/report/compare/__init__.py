"""Whether two programs compute the same values, and where the second first goes wrong if they do not."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy

from relaytext.analysis.effects import Effects
from relaytext.analysis.problems import named
from relaytext.errors import RelayValueError
from relaytext.evaluation.arguments import Inputs
from relaytext.evaluation.machine import Program
from relaytext.evaluation.uses import numbers_read_by
from relaytext.evaluation.values import (
    ConstructorValue,
    EvaluationError,
    Value,
    arrays_in,
    holds_floats,
    parts_of,
)
from relaytext.ir import Call, Expr, Graph, If, Let, Match, Module, Var
from relaytext.ir.order import post_order
from relaytext.report.compare.errors import ALL_ZERO, difference, pairs_in, percent, tolerance_of, why_blank
from relaytext.report.compare.pairing import SharedInputs
from relaytext.report.compare.tracing import Trace, first_wrong
from relaytext.wording import clip, counted, printable

__all__ = ["Comparison", "assert_same_values", "compare"]

#: How many sets of made-up inputs are tried where one tests nothing, or where a program has branches.
_SEEDS = 4


@dataclass(frozen=True)
class Comparison:
    """The outcome of ``compare``. It is true only if the verdict is ``"same"``, and prints as a report."""

    verdict: Literal["same", "different", "inconclusive"]
    #: The worst, over the tensors of the result, of the largest difference over the largest magnitude.
    error: float
    #: The first call of the second program whose value the first program does not have.
    first: Call | None
    report: str

    def __bool__(self) -> bool:
        return self.verdict == "same"

    def __str__(self) -> str:
        return f"{self.verdict}: {self.report}"


def compare(
    a: Module | Expr, b: Module | Expr, inputs: Inputs = None, *, tol: float | None = None, seed: int = 0
) -> Comparison:
    """Run two programs on the same values, and make up those that ``inputs`` does not give.

    >>> from relaytext import parse
    >>> twice = parse("fn (%x: Tensor[(8), float32]) { %x + %x }")
    >>> compare(twice, parse("fn (%x: Tensor[(8), float32]) { %x * 2f }")).verdict
    'same'
    >>> compare(twice, parse("fn (%x: Tensor[(8), float32]) { %x * %x }")).first.op
    multiply
    """
    return compare_with_shapes(a, b, inputs, {}, tol, seed)


def compare_with_shapes(
    a: Module | Expr,
    b: Module | Expr,
    inputs: Inputs,
    shapes: Mapping[str, Any],
    tol: float | None,
    seed: int,
) -> Comparison:
    """``compare``, with ``shapes`` for some of the inputs that are made up."""
    check_tolerance(tol)
    first = Program(a)
    try:
        second = Program(b)
    except EvaluationError as error:
        return _failure_of_b(error)
    shared = SharedInputs(first, second, inputs, shapes)
    has_branches = any(isinstance(node, (If, Match)) for node in Graph(a, b).order)
    tested: list[Comparison] = []
    for attempt in range(_SEEDS if shared.made_up else 1):
        outcome = _compared(first, second, shared, shared.for_a(seed + attempt), tol)
        if outcome.verdict == "different":
            return outcome
        if outcome:
            tested.append(outcome)
            if not has_branches:
                break
    return max(tested, key=lambda each: each.error) if tested else outcome


def assert_same_values(
    a: Module | Expr, b: Module | Expr, inputs: Inputs = None, *, tol: float | None = None, seed: int = 0
) -> None:
    """Fail with the report of ``compare`` unless it says "same".

    In a hypothesis test, an example on which the comparison is inconclusive is rejected instead.
    """
    __tracebackhide__ = True
    outcome = compare(a, b, inputs, tol=tol, seed=seed)
    hypothesis = sys.modules.get("hypothesis")
    if outcome.verdict == "inconclusive" and hypothesis and hypothesis.currently_in_test_context():
        hypothesis.reject()
    if not outcome:
        raise AssertionError(str(outcome))


def check_tolerance(tol: float | None) -> None:
    if tol is not None and not (isinstance(tol, (int, float, numpy.floating)) and 0 <= tol < math.inf):
        raise RelayValueError(f"the tolerance is a number from 0 up, not {clip(repr(tol))}")


def _compared(
    a: Program, b: Program, shared: SharedInputs, values: Mapping[Var, Value], tol: float | None
) -> Comparison:
    try:
        wanted = a.run(values)
    except EvaluationError as error:
        return Comparison("inconclusive", math.nan, None, f"the first program fails: {error}")
    try:
        values_of_b = shared.for_b(values)
        found = b.run(values_of_b)
    except EvaluationError as error:
        return _failure_of_b(error)
    pairs = list(pairs_in(wanted, found))
    differences = [difference(pair.wanted, pair.found) for pair in pairs]
    worst = max([each.error for each in differences], default=0.0)
    if any(each.exceeds(_limit(pair.wanted, tol)) for pair, each in zip(pairs, differences, strict=True)):
        data = shared.data()
        outcome = _traced(Trace(a, values, data), Trace(b, values_of_b, data), tol)
        if outcome is not None:
            return outcome
    if reason := _why_nothing_was_tested(a, values, wanted):
        return Comparison("inconclusive", worst, None, f"{reason}, so nothing was tested")
    report = f"the results differ by at most {percent(worst)}" if worst else "the results are equal"
    return Comparison("same", worst, None, report)


def _limit(wanted: Value, tol: float | None) -> float:
    if tol is not None:
        return tol
    return tolerance_of(wanted) if isinstance(wanted, numpy.ndarray) else 0.0


def _traced(a: Trace, b: Trace, tol: float | None) -> Comparison | None:
    """The report on two runs whose results differ. None if a coarse dtype within ``a`` explains that."""
    wrong, worst = [], 0.0
    for pair in pairs_in(a.result, b.result):
        limit, found = _limit(pair.wanted, tol), difference(pair.wanted, pair.found)
        if tol is None and (position := a.position_of(pair.wanted)) is not None:
            limit = max(limit, a.computed[position].tolerance)
        worst = max(worst, found.error)
        if found.exceeds(limit):
            wrong.append((pair, found))
    if not wrong:
        return None
    pair, found = max(wrong, key=lambda each: each[1].error)
    report = f"{pair.name} {found.words}"
    if len(wrong) > 1:
        report += f", and {counted(len(wrong) - 1, 'other tensor differs', 'other tensors differ')}"
    blamed = first_wrong(a, b, [array for pair, _ in wrong for array in arrays_in(pair.found)], tol)
    if blamed is None:
        return Comparison("different", worst, None, report)
    return Comparison("different", worst, blamed[0], f"{report}\n{_first_at(*blamed)}")


def _failure_of_b(error: EvaluationError) -> Comparison:
    call = error.node if isinstance(error.node, Call) else None
    return Comparison("different", math.inf, call, f"only the second program fails: {error}")


def _first_at(call: Call, distance: float | None) -> str:
    span = f" ({clip(call.span.source_name, 100)})" if call.span else ""
    by = f", by {percent(distance)}" if distance and distance < math.inf else ""
    if not (call.source and call.location):
        return f"first at {named(call)}{span}{by}"
    text, offset = call.source.text, call.source.offset(call.at)
    line = text[max(text.rfind("\n", 0, offset) + 1, offset - 40) : offset + 200].partition("\n")[0]
    return f"first at {printable(str(call.location))}{span}{by}:\n  {clip(line.strip(), 108)}"


def _why_nothing_was_tested(a: Program, values: Mapping[Var, Value], result: Value) -> str | None:
    if any(isinstance(part, ConstructorValue) for part in parts_of(result)):
        return None
    if (reason := why_blank(arrays_in(result))) != ALL_ZERO:
        return reason
    floats = [var for var, value in values.items() if any(map(holds_floats, arrays_in(value)))]
    return reason if _depends_on(a, floats) else None


def _depends_on(program: Program, params: Sequence[Var]) -> bool:
    """Whether the numbers of some parameters, and not only their shapes, may bear on the result."""
    graph = Graph(program.node)
    effects = Effects(graph)

    def read_by(node: Expr) -> Sequence[Expr]:
        if isinstance(node, Call):
            return node.op, *numbers_read_by(node, node.args)
        if isinstance(node, Let) and node.value not in effects:
            return (node.body,)
        return (graph.lets[node].value,) if node in graph.lets else node.operands()

    return not set(params).isdisjoint(post_order([program.entry], read_by))
