"""How far two values are apart."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy

from relaytext.evaluation.uses import MOVING, numbers_read_by
from relaytext.evaluation.values import ConstructorValue, Value, arrays_in, described, fields_of, holds_floats
from relaytext.ir import Call
from relaytext.op.arrays import Array, name_of_dtype

#: By default two floats may differ by this share of their tensor's largest. A sum in another order does.
_TOLERANCES = {"float64": 1e-9, "float32": 1e-4, "float16": 1e-2, "bfloat16": 6e-2}
_EIGHT_BIT_TOLERANCE = 0.25
_MOST_NAMED_LEVELS = 8
#: A mask puts -10,000 or less in place of what it hides, or adds that.
_MASKED = -9_000
ALL_ZERO = "the results are all zero"


class Difference(NamedTuple):
    """How a tensor differs from the one that is wanted."""

    #: The largest difference over the largest finite magnitude that is wanted.
    error: float
    #: Words that follow the name of the tensor.
    words: str
    #: True if no tolerance excuses it.
    is_fatal: bool = False

    def exceeds(self, tol: float) -> bool:
        return self.is_fatal or self.error > tol


class Pair(NamedTuple):
    """Two parts of two results that stand in the same place."""

    name: str
    wanted: Value
    found: Value


def tolerance_of(array: Array) -> float:
    return _TOLERANCES.get(name_of_dtype(array.dtype), _EIGHT_BIT_TOLERANCE) if holds_floats(array) else 0.0


def limit_for(wanted: Value, tol: float | None) -> float:
    if tol is not None:
        return tol
    return tolerance_of(wanted) if isinstance(wanted, numpy.ndarray) else 0.0


class Tolerances:
    """Follows a run, and knows for each tensor the coarsest dtype on the way to it."""

    def __init__(self) -> None:
        #: By the address of an array. A new one that takes over an address is always entered anew.
        self._found: dict[int, float] = {}

    def add(self, call: Call, args: Sequence[Value], value: Value) -> None:
        read = [array for arg in numbers_read_by(call, args) for array in arrays_in(arg)]
        inherited, given = max(map(self.of, read), default=0.0), set(map(id, read))
        for array in arrays_in(value):
            if id(array) not in given:  # an annotation gives its argument back
                own = 0.0 if call.op_name in MOVING else tolerance_of(array)
                self._found[id(array)] = max(inherited, own)

    def of(self, value: Value) -> float:
        return self._found.get(id(value), 0.0)


def pairs_in(wanted: Value, found: Value, name: str = "the result") -> Iterator[Pair]:
    """The tensors of two values side by side, and the parts that differ in form, from left to right."""
    stack, seen = [(Pair(name, wanted, found), 0)], set()
    while stack:
        pair, level = stack.pop()
        if (key := (id(pair.wanted), id(pair.found))) in seen:
            continue
        seen.add(key)
        if isinstance(pair.wanted, numpy.ndarray) or _form(pair.wanted) != _form(pair.found):
            yield pair
            continue
        fields = enumerate(zip(fields_of(pair.wanted), fields_of(pair.found), strict=True))
        for index, (ours, theirs) in reversed(list(fields)):
            inner = (
                f"field {index} of {pair.name}" if level < _MOST_NAMED_LEVELS else f"a field deep in {name}"
            )
            stack.append((Pair(inner, ours, theirs), level + 1))


def _form(value: Value) -> object:
    return type(value), value.name_hint if isinstance(value, ConstructorValue) else "", len(fields_of(value))


def difference(wanted: Value, found: Value) -> Difference:
    if not _have_one_type(wanted, found):
        return Difference(math.inf, f"is {described(found)}, not {described(wanted)}", is_fatal=True)
    if numpy.array_equal(wanted, found):
        return Difference(0.0, "is equal")
    ours, theirs = wanted.astype("float64").ravel(), found.astype("float64").ravel()
    if not holds_floats(wanted):
        error = relative_error(ours, theirs)
        count = numpy.count_nonzero(wanted != found)
        return Difference(error, f"differs in {count:,} of its {wanted.size:,} integers", is_fatal=True)
    finite = numpy.isfinite(ours) & numpy.isfinite(theirs)
    misplaced = ~finite & (ours != theirs) & ~(numpy.isnan(ours) & numpy.isnan(theirs))
    if misplaced.any():
        at = misplaced.argmax()
        return Difference(math.inf, f"has {theirs[at]:.6g} where {ours[at]:.6g} should be", is_fatal=True)
    ours, theirs = ours[finite], theirs[finite]
    error = relative_error(ours, theirs)
    if math.isinf(error):
        return Difference(error, f"has {theirs[abs(theirs).argmax()]:.6g} where all should be 0")
    if (unmasked := _error_beside_mask(ours, theirs)) > error:
        return Difference(unmasked, f"is off by {percent(unmasked)} of its largest value that is not masked")
    return Difference(error, f"is off by {percent(error)} of its largest value" if error else "is equal")


def _have_one_type(wanted: Value, found: Value) -> bool:
    are_arrays = isinstance(wanted, numpy.ndarray) and isinstance(found, numpy.ndarray)
    return are_arrays and (wanted.shape, wanted.dtype) == (found.shape, found.dtype)


def _error_beside_mask(wanted: Array, found: Array) -> float:
    """The error of the ordinary elements, if all others are one huge negative number that would hide it."""
    lowest = wanted.min(initial=0)
    if lowest > _MASKED:
        return 0.0
    is_kept = wanted > 0.99 * lowest
    size = largest(wanted[is_kept])
    if size > -0.01 * lowest:
        return 0.0
    return largest(wanted[is_kept] - found[is_kept]) / max(size, 1.0)


def finite_in(array: Array) -> Array:
    return array[numpy.isfinite(array)] if holds_floats(array) else array


def largest(value: Value) -> float:
    """The largest finite magnitude in a tensor."""
    if not isinstance(value, numpy.ndarray):
        return 0.0
    return float(abs(finite_in(value.astype("float64"))).max(initial=0))


def gap(wanted: Value, found: Value, forgives_overflow: bool) -> float:
    """The largest difference of two elements. It is infinite for values of different types."""
    if not _have_one_type(wanted, found):
        return math.inf
    apart = largest(numpy.asarray(wanted.astype("float64") - found.astype("float64")))
    if not holds_floats(wanted):
        return max(apart, float((wanted != found).any()))  # large integers may be one float
    return apart if forgives_overflow or not difference(wanted, found).is_fatal else math.inf


def why_blank(arrays: Iterable[Array]) -> str | None:
    """Why some tensors would be the same after almost any mistake, or None if they would not."""
    arrays = [array for array in arrays if array.size]
    if not arrays:
        return "the results are empty"
    finite = [finite_in(array) for array in arrays]
    if not any(array.size for array in finite):
        return "no result is finite"
    return None if any(array.any() for array in finite) else ALL_ZERO


def relative_error(wanted: Array, found: Array) -> float:
    with numpy.errstate(all="ignore"):
        apart, largest = abs(wanted - found).max(initial=0), abs(wanted).max(initial=0)
        return float(apart / largest) if apart else 0.0


def cosine(wanted: Array, found: Array) -> float:
    """The cosine of the angle between two tensors as vectors, over the elements that are finite in both."""
    ours, theirs = wanted.astype("float64").ravel(), found.astype("float64").ravel()
    finite = numpy.isfinite(ours) & numpy.isfinite(theirs)
    ours, theirs = (each[finite] / (abs(each[finite]).max(initial=0) or 1) for each in (ours, theirs))
    lengths = math.sqrt((ours @ ours) * (theirs @ theirs))
    return float(ours @ theirs) / lengths if lengths else float(numpy.array_equal(ours, theirs))


def percent(share: float) -> str:
    """
    >>> percent(0.3141), percent(0.000123), percent(25)
    ('31%', '0.012%', '2,500%')
    """
    return f"{share:,.0%}" if 0.1 <= share < 1e6 else f"{100 * share:.2g}%"
