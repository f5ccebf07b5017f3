"""Finding the first call of one run whose value another run does not have.

Two programs that compute the same may share no structure, spans or layouts. So values are matched by what no
change of layout alters: their size, quantiles and mean. Whatever feeds a value that has a match is excused,
since it is a way to the right value. Of the rest, the first that depends on the data is to blame.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy

from relaytext.evaluation.machine import Program
from relaytext.evaluation.uses import MOVING, numbers_read_by
from relaytext.evaluation.values import Value, arrays_in
from relaytext.ir import Call, Var
from relaytext.ir.order import post_order
from relaytext.op.arrays import Array
from relaytext.report.compare.errors import Tolerances, relative_error

#: Later values of a long loop are not looked at.
_MAX_VALUES = 100_000
_QUANTILES = numpy.array([0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1])
_SAMPLES = 128
#: A value with fewer elements can match by chance, so it excuses nothing.
_TELLING_SIZE = 8
#: A summary moves less than the element that moves most, so it is held to this share of the tolerance.
_SUMMARY_SHARE = 0.2
#: How many times larger than its smaller elements the large ones of an ordinary tensor are.
_SPREAD = 50


class Fingerprint(NamedTuple):
    shape: tuple[int, ...]
    #: The mean and then the quantiles of its finite elements.
    summary: Array
    #: How many elements it has, and how many of them are finite.
    counts: tuple[int, int]
    #: Some elements at fixed places, which tell their order.
    samples: Array

    @property
    def scale(self) -> float:
        """The size of its elements, without the huge ones that a mask adds, which would hide any change."""
        largest = float(max(abs(self.summary[1]), abs(self.summary[-1])))
        sizes = numpy.sort(abs(self.samples[self.samples != 0]))
        return min(largest, _SPREAD * float(sizes[len(sizes) // 10])) if len(sizes) else largest

    @property
    def is_telling(self) -> bool:
        return self.counts[1] >= _TELLING_SIZE and bool(self.summary[1] != self.summary[-1])


class Computed(NamedTuple):
    """One tensor that a call gave."""

    call: Call
    fingerprint: Fingerprint
    #: The positions in the trace of the tensors that it was computed from.
    sources: Sequence[int]
    depends_on_data: bool
    #: That of the coarsest dtype in which anything on the way to it was computed.
    tolerance: float


class Trace:
    """A summary of each tensor that a run computes, in order."""

    def __init__(self, program: Program, values: Mapping[Var, Value], data: Container[Var]) -> None:
        """``data`` has the parameters that are not weights."""
        self.computed: list[Computed] = []
        #: By the address of an array. A new one that takes over an address is always entered anew.
        self._positions: dict[int, int] = {}
        self.tolerances = Tolerances()
        self._data = {id(array) for var, value in values.items() if var in data for array in arrays_in(value)}
        self.inputs = [array for value in values.values() for array in arrays_in(value)]
        self.result = program.run(values, self._add)

    def position_of(self, array: Value) -> int | None:
        return self._positions.get(id(array))

    def _add(self, call: Call, args: Sequence[Value], value: Value) -> None:
        self.tolerances.add(call, args, value)
        read = [id(array) for arg in numbers_read_by(call, args) for array in arrays_in(arg)]
        sources = [self._positions[key] for key in read if key in self._positions]
        before = [self.computed[source] for source in sources]
        on_data = not self._data.isdisjoint(read) or any(each.depends_on_data for each in before)
        arrays = list(arrays_in(value))
        if isinstance(value, tuple) and str(call.op_name).startswith("nn."):
            arrays, others = arrays[:1], arrays[1:]  # a batch norm hands its statistics back as they came
            for array in others:
                self._positions.pop(id(array), None)
        for array in arrays:
            if id(array) in read:  # an annotation gives its argument back
                continue
            if len(self.computed) >= _MAX_VALUES:
                self._positions.pop(id(array), None)
                continue
            self._positions[id(array)] = len(self.computed)
            tolerance = self.tolerances.of(array)
            self.computed.append(Computed(call, _fingerprint(array), sources, on_data, tolerance))

    def feeding(self, positions: Iterable[int]) -> list[int]:
        """Some tensors and all that they were computed from."""
        return post_order(positions, lambda position: self.computed[position].sources)


def _fingerprint(array: Array) -> Fingerprint:
    flat = array.ravel()
    numbers = flat if flat.dtype in (numpy.float32, numpy.float64) else flat.astype("float64")
    finite = numpy.sort(numbers[numpy.isfinite(numbers)])
    summary = numpy.zeros(1 + len(_QUANTILES))
    if len(finite):
        summary[0], summary[1:] = (
            finite.mean(dtype="float64"),
            finite[(_QUANTILES * (len(finite) - 1)).astype(int)],
        )
    samples = numpy.nan_to_num(numbers[_sampled_places(flat.size)], posinf=0, neginf=0)
    return Fingerprint(array.shape, summary, (flat.size, len(finite)), samples)


@lru_cache(maxsize=256)
def _sampled_places(size: int) -> Array:
    return (
        numpy.arange(size) if size <= _SAMPLES else numpy.random.default_rng(0).integers(size, size=_SAMPLES)
    )


class _Index:
    """The inputs and the tensors of a trace by their size, in the order of their means."""

    def __init__(self, trace: Trace) -> None:
        self._by_counts: dict[tuple[int, int], list[Fingerprint]] = {}
        known = [*map(_fingerprint, trace.inputs), *[each.fingerprint for each in trace.computed]]
        for each in sorted(known, key=_mean):
            self._by_counts.setdefault(each.counts, []).append(each)

    def with_elements_of(self, found: Fingerprint, tol: float) -> Iterator[Fingerprint]:
        """Those that seem to have the same elements, in whatever order."""
        alike = self._by_counts.get(found.counts, [])
        margins = tol * _SUMMARY_SHARE * numpy.maximum(abs(found.summary), found.scale)
        start = bisect_left(alike, _mean(found) - margins[0], key=_mean)
        for position in range(start, bisect_right(alike, _mean(found) + margins[0], key=_mean)):
            if (abs(alike[position].summary - found.summary) <= margins).all():
                yield alike[position]

    def has(self, found: Fingerprint, tol: float) -> bool:
        return next(self.with_elements_of(found, tol), None) is not None

    def has_in_order(self, found: Fingerprint, tol: float) -> bool | None:
        """None if no tensor has its elements and its shape, so that the order cannot be judged."""
        verdict, slack = None, tol * found.scale
        for other in self.with_elements_of(found, tol):
            if other.shape == found.shape:
                if numpy.allclose(other.samples, found.samples, tol, slack):
                    return True
                verdict = False
        return verdict

    def distance(self, found: Fingerprint) -> float | None:
        """About how far a tensor is from the nearest one of its shape."""
        alike = [each for each in self._by_counts.get(found.counts, []) if each.shape == found.shape]
        return min([relative_error(each.samples, found.samples) for each in alike], default=None)


def _mean(fingerprint: Fingerprint) -> float:
    return float(fingerprint.summary[0])


def rounds_differently(a: Trace, b: Trace) -> bool:
    """Whether ``b`` has a tensor that is nearly one of those of ``a``, but not exactly."""
    index = _Index(a)
    return any(
        index.has(each.fingerprint, each.tolerance) and not index.has(each.fingerprint, 0)
        for each in b.computed
    )


def first_wrong(
    a: Trace, b: Trace, wrong: Sequence[Value], tol: float | None
) -> tuple[Call, float | None] | None:
    """The call of ``b`` to blame for the ``wrong`` tensors of its result, and about how far off it is."""
    index, ends = _Index(a), [b.position_of(array) for array in wrong]
    suspects = sorted(b.feeding([end for end in ends if end is not None]))
    # The second round is for a result that has the right elements in the wrong order.
    for judge in (index.has, index.has_in_order):
        verdicts = {}
        for position in suspects:
            found = b.computed[position]
            verdicts[position] = judge(found.fingerprint, found.tolerance if tol is None else tol)
        excused = _vouched_for(b, suspects, {position for position in suspects if verdicts[position]})
        left = [b.computed[at] for at in suspects if verdicts[at] is False and at not in excused]
        if left:
            first = next((each for each in left if each.depends_on_data), left[0])
            return first.call, index.distance(first.fingerprint)
    # All the values are right, so the result has the wrong one of them, or has it in the wrong shape.
    return (b.computed[suspects[-1]].call, None) if suspects else None


def _vouched_for(trace: Trace, suspects: Sequence[int], matched: Container[int]) -> set[int]:
    """The tensors that lead to a right value. A slice vouches for its whole only if all the slices do."""
    vouched: set[int] = set()
    all_parts_right: dict[int, bool] = {}
    for position in reversed(suspects):
        found = trace.computed[position]
        if (position in matched and found.fingerprint.is_telling) or all_parts_right.get(position):
            vouched.add(position)
        for source in found.sources:
            is_smaller = found.fingerprint.counts < trace.computed[source].fingerprint.counts
            if is_smaller and found.call.op_name in MOVING:
                is_right = position in vouched or position in matched
                all_parts_right[source] = all_parts_right.get(source, position in vouched) and is_right
            elif position in vouched:
                vouched.add(source)
    return vouched
