"""Whether two programs compute the same values, and where the second first goes wrong if they do not."""

from __future__ import annotations

import math
import sys
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy

from relaytext.errors import RelayValueError
from relaytext.evaluation.arguments import Inputs
from relaytext.evaluation.inputs import check_seed
from relaytext.evaluation.machine import Program
from relaytext.evaluation.values import EvaluationError
from relaytext.ir import Expr, Module, Tensor
from relaytext.report.compare.outcome import Comparison, failure_of_b
from relaytext.report.compare.pairing import SharedInputs
from relaytext.report.compare.trial import Trial
from relaytext.wording import clip

__all__ = ["Comparison", "assert_same_values", "compare"]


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
    check_seed(seed)
    first = Program(a)
    try:
        second = Program(b)
    except EvaluationError as error:
        return failure_of_b(error)
    with numpy.errstate(all="ignore"):
        outcome = Trial(first, second, SharedInputs(first, second, inputs, shapes), tol).outcome(seed)
    if outcome and _left_out(a) and _left_out(b) and _left_out(a) != _left_out(b):
        reason = "the programs agree, but their archives hold different weights, which neither run used"
        return replace(outcome, verdict="inconclusive", report=reason)
    return outcome


def _left_out(node: Module | Expr) -> dict[str, Tensor]:
    return dict(node.spelling.weights_left_out)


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
