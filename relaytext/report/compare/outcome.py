"""The outcome of a comparison, and the report on two runs that differ."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from relaytext.analysis.problems import named
from relaytext.evaluation.values import EvaluationError, arrays_in
from relaytext.ir import Call
from relaytext.report.compare.errors import difference, limit_for, pairs_in, percent
from relaytext.report.compare.tracing import Trace, first_wrong
from relaytext.wording import clip, counted, printable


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


def traced(a: Trace, b: Trace, tol: float | None) -> Comparison | None:
    """The report on two runs whose results differ. None if a coarse dtype within ``a`` explains that."""
    wrong, worst = [], 0.0
    for pair in pairs_in(a.result, b.result):
        limit, found = limit_for(pair.wanted, tol), difference(pair.wanted, pair.found)
        if tol is None:
            limit = max(limit, a.tolerances.of(pair.wanted))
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


def failure_of_b(error: EvaluationError) -> Comparison:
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
