"""Running two programs on one set of inputs after another, until they differ or enough was tested."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from relaytext.evaluation.machine import MAX_CALLS, Program
from relaytext.evaluation.values import (
    ConstructorValue,
    EvaluationError,
    Value,
    arrays_in,
    holds_floats,
    parts_of,
)
from relaytext.ir import Expr, Graph, If, Var, structural_equal
from relaytext.report.compare.branches import CALLS_OF_UNUSUAL_RUN, Choices, Coverage
from relaytext.report.compare.errors import (
    ALL_ZERO,
    Pair,
    difference,
    finite_in,
    gap,
    largest,
    limit_for,
    pairs_in,
    percent,
    why_blank,
)
from relaytext.report.compare.outcome import Comparison, failure_of_b, traced
from relaytext.report.compare.pairing import SharedInputs
from relaytext.report.compare.tracing import Trace, rounds_differently
from relaytext.report.compare.variations import (
    FOR_ANY_PROGRAM,
    FOR_SMALL_PROGRAMS,
    Variation,
    extremes,
    nudged,
)
from relaytext.wording import printable

#: How many seeds are tried where a run tests nothing, and how many at most where it tests little.
_SEEDS, _MOST_SEEDS = 4, 16
#: Fewer numbers than this in all the results could agree by chance.
_ENOUGH_NUMBERS = 64
#: With more numbers than this in its inputs, a program takes long to run, and one run tests much.
_MANY_NUMBERS = 100_000
#: How many branches of each program are forced at most.
_MOST_FORCED = 16
#: A difference is put down to rounding if a nudge of the inputs moves the result by this share of it.
_SHARE_OF_NUDGE = 0.3


class _Run(NamedTuple):
    """Some inputs of the first program, and its result."""

    values: Mapping[Var, Value]
    result: Value


class Trial:
    def __init__(self, a: Program, b: Program, shared: SharedInputs, tol: float | None) -> None:
        self._a, self._b, self._shared, self._tol = a, b, shared, tol
        self._of_a, self._of_b = Coverage(a, shared.made_up), Coverage(b, shared.made_up_for_b)
        #: The runs that agreed and tested something.
        self._agreed: list[_Run] = []

    def outcome(self, seed: int) -> Comparison:
        for attempt in range(_SEEDS if self._shared.made_up else 1):
            outcome = self._run(self._shared.for_a(seed + attempt))
            if outcome.verdict != "inconclusive":
                break
        if not outcome or not self._shared.made_up:
            return outcome
        for values, variation in self._further_inputs(seed + attempt):
            if (further := self._run(values, variation)).verdict == "different":
                return further
        if (reason := self._what_is_untested()) and not structural_equal(self._a.node, self._b.node):
            return replace(outcome, verdict="inconclusive", report=reason)
        return outcome

    def _further_inputs(self, seed: int) -> Iterable[tuple[Mapping[Var, Value], Variation | None]]:
        """More inputs after those of ``seed``. Which ones depends on what the runs so far have tested."""
        shared, first = self._shared, self._agreed[0].values
        is_large = _count(tuple(first.values())) > _MANY_NUMBERS
        for attempt in range(1, _SEEDS if is_large else _MOST_SEEDS):
            if sum(_count(run.result) for run in self._agreed) >= _ENOUGH_NUMBERS and not self._missed():
                break
            yield shared.for_a(seed + attempt, depth=(attempt - 1) // _SEEDS), None
        for variation in FOR_ANY_PROGRAM if is_large else FOR_SMALL_PROGRAMS:
            if varied := shared.varied(first, variation):
                yield varied, variation
        if self._missed() or self._flat_results():
            for variation in extremes(Graph(self._a.node, self._b.node)):
                if varied := shared.varied(first, variation):
                    yield varied, variation
        if resized := shared.resized(seed):
            yield resized, Variation("that have other sizes for ?", lambda array: array)

    # One run

    def _run(self, values: Mapping[Var, Value], variation: Variation | None = None) -> Comparison:
        of_a, of_b = Choices(), Choices()
        max_calls = CALLS_OF_UNUSUAL_RUN if variation else MAX_CALLS
        try:
            wanted = self._a.run(values, max_calls=max_calls, steer=of_a.note)
        except EvaluationError as error:
            return Comparison("inconclusive", math.nan, None, f"the first program fails: {error}")
        try:
            found = self._b.run(self._shared.for_b(values), steer=of_b.note)
        except EvaluationError as error:
            outcome = failure_of_b(error)
        else:
            outcome = self._judged(values, wanted, found, variation)
        if outcome:
            self._of_a.add(len(self._agreed), of_a)
            self._of_b.add(len(self._agreed), of_b)
            self._agreed.append(_Run(values, wanted))
        elif variation:
            return replace(outcome, report=f"on made-up inputs {variation.words}, {outcome.report}")
        return outcome

    def _judged(
        self, values: Mapping[Var, Value], wanted: Value, found: Value, variation: Variation | None
    ) -> Comparison:
        pairs = [(pair, difference(pair.wanted, pair.found)) for pair in pairs_in(wanted, found)]
        worst = max([each.error for _, each in pairs], default=0.0)
        if wrong := [pair for pair, each in pairs if each.exceeds(limit_for(pair.wanted, self._tol))]:
            doubtful = Comparison("inconclusive", worst, None, "rounding may explain the difference")
            if self._agreed and self._may_be_rounding(values, wanted, wrong, variation):
                return doubtful
            data = self._shared.data()
            traces = Trace(self._a, values, data), Trace(self._b, self._shared.for_b(values), data)
            if variation and variation.makes_ties and rounds_differently(*traces):
                return doubtful
            if (outcome := traced(*traces, self._tol)) is not None:
                return outcome
        if not self._agreed and (reason := self._why_blank(values, wanted)):
            return Comparison("inconclusive", worst, None, f"{reason}, so nothing was tested")
        report = f"the results differ by at most {percent(worst)}" if worst else "the results are equal"
        return Comparison("same", worst, None, report)

    def _may_be_rounding(
        self, values: Mapping[Var, Value], wanted: Value, wrong: Iterable[Pair], variation: Variation | None
    ) -> bool:
        """Whether a further run only met a sum that cancels, an overflow, or a step that rounding tips."""
        usual = {pair.name: largest(pair.wanted) for pair in pairs_in(self._agreed[0].result, wanted)}
        moved = {} if variation and variation.makes_ties else self._moved_by_nudges(values, wanted)
        for pair in wrong:
            apart = gap(pair.wanted, pair.found, forgives_overflow=variation is not None)
            if math.isinf(apart):
                return False
            size = max(usual.get(pair.name, 0.0), largest(pair.wanted))
            is_small = apart <= limit_for(pair.wanted, self._tol) * size and holds_floats(pair.wanted)
            if not (is_small or moved.get(pair.name, 0.0) >= _SHARE_OF_NUDGE * apart):
                return False
        return True

    def _moved_by_nudges(self, values: Mapping[Var, Value], wanted: Value) -> dict[str, float]:
        """How far each tensor of the first program's result moves if its inputs are rounded otherwise."""
        moved: dict[str, float] = {}
        for direction in (1, -1):
            try:
                result = self._a.run(self._shared.changed(values, values, partial(nudged, direction)))
            except EvaluationError:
                continue
            for pair in pairs_in(wanted, result):
                apart = gap(pair.wanted, pair.found, forgives_overflow=True)
                moved[pair.name] = max(moved.get(pair.name, 0.0), apart)
        return moved

    # What was not tested

    def _why_blank(self, values: Mapping[Var, Value], result: Value) -> str | None:
        if _has_constructor(result):
            return None
        reason = why_blank(arrays_in(result))
        if reason == ALL_ZERO and not self._of_a.result_depends_on(_with_floats(values, values)):
            return None
        return reason

    def _missed(self) -> bool:
        return bool(self._of_a.missed() or self._of_b.missed())

    def _flat_results(self) -> int:
        """How many tensors of the result held one finite number, and the same one in every run."""
        count = 0
        for arrays in zip(*[arrays_in(run.result) for run in self._agreed], strict=False):
            filled = [numbers for numbers in map(finite_in, arrays) if numbers.size]
            count += all((numbers == filled[0].flat[0]).all() for numbers in filled)
        return count

    def _untaken_branch_that_differs(self) -> Expr | None:
        """An if whose missed branch, when it is forced, gives a result that the other program cannot."""
        in_a, in_b = (
            [node for node in each.missed() if isinstance(node, If)][:_MOST_FORCED]
            for each in (self._of_a, self._of_b)
        )
        runs = {self._of_a.first_runs[node] for node in in_a} | {self._of_b.first_runs[node] for node in in_b}
        for run in sorted(runs):
            values, result = self._agreed[run]
            of_a = {node: self._of_a.forced(node, values) for node in in_a}
            of_b = {node: self._of_b.forced(node, self._shared.for_b(values)) for node in in_b}
            for ours, theirs in ((of_b, of_a), (of_a, of_b)):
                for node, forced in ours.items():
                    if not any(self._are_alike(forced, other) for other in (result, *theirs.values())):
                        return node
        return None

    def _are_alike(self, one: Value | None, other: Value | None) -> bool:
        if one is None or other is None:
            return one is other
        return not any(
            difference(pair.wanted, pair.found).exceeds(limit_for(pair.wanted, self._tol))
            for pair in pairs_in(one, other)
        )

    def _what_is_untested(self) -> str | None:
        if choice := self._untaken_branch_that_differs():
            place = f" at {printable(str(choice.location))}" if choice.location else ""
            return (
                f"no made-up input takes one branch of the if{place}, and the programs would differ "
                "there; give inputs that decide it"
            )
        values, result = self._agreed[0]
        is_flat = not _has_constructor(result) and self._flat_results() == len([*arrays_in(result)])
        if is_flat and self._of_a.result_depends_on(_with_floats(values, self._shared.made_up)):
            return "each result is one number whatever the inputs are, so nothing was tested"
        return None


def _count(value: Value) -> int:
    return sum(array.size for array in arrays_in(value))


def _has_constructor(value: Value) -> bool:
    return any(isinstance(part, ConstructorValue) for part in parts_of(value))


def _with_floats(values: Mapping[Var, Value], params: Iterable[Var]) -> list[Var]:
    return [param for param in params if any(map(holds_floats, arrays_in(values[param])))]
