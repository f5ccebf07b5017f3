"""Harder inputs, made from ordinary ones: those rarely reach a threshold, a tie or the end of a range."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy

from relaytext.evaluation.uses import Use
from relaytext.evaluation.values import holds_floats
from relaytext.ir import Constant, Graph, Tensor
from relaytext.ir.tensor import FORMATS
from relaytext.op.arrays import Array
from relaytext.report.compare.errors import tolerance_of

_MOST_LITERALS = 8
#: An input may be a size or a count, so it is never set to a larger literal.
_LARGEST_LITERAL = 10_000


class Variation(NamedTuple):
    #: What follows "made-up inputs" in a report.
    words: str
    change: Callable[[Array], Array]
    #: True if it puts numbers exactly on the steps of comparisons and roundings.
    makes_ties: bool = False
    #: The use of the inputs that it changes. None means those that can be any number.
    use: Use | None = None


def _in_dtype_of(array: Array, numbers: Array) -> Array:
    """Integers stop at the ends of their range."""
    if array.dtype.kind in "iu":
        limits = numpy.iinfo(array.dtype)
        numbers = numpy.clip(numbers, limits.min, limits.max)
    return numpy.asarray(numbers).astype(array.dtype)


def _scaled(factor: float, array: Array) -> Array:
    return _in_dtype_of(array, array.astype("float64") * factor)


def _enlarged(array: Array) -> Array:
    """Floats pass the 6 of a ReLU6, and integers the range of a byte. A scalar integer may count a loop."""
    return _scaled(8 if holds_floats(array) or not array.shape else 100, array)


def _coarse(array: Array) -> Array:
    numbers = array.astype("float64")
    return _in_dtype_of(array, numpy.rint(numbers * 2) / 2 if holds_floats(array) else numbers // 8)


def _around(literal: float, array: Array) -> Array:
    """The literal itself, and on either side of it if there is room."""
    steps = numpy.resize([0, 1, -1], array.shape)
    return _in_dtype_of(array, steps + literal)


def _inverted(array: Array) -> Array:
    return _in_dtype_of(array, array == 0)


def _with_mixed_signs(array: Array) -> Array:
    if array.dtype.kind == "u":
        return array
    return _in_dtype_of(array, array.astype("float64") * numpy.resize([-1, 1], array.shape))


FOR_ANY_PROGRAM = (
    Variation("that are larger than usual", _enlarged),
    Variation("with negative gains", _with_mixed_signs, use=Use.GAIN),
)
FOR_SMALL_PROGRAMS = (
    *FOR_ANY_PROGRAM,
    Variation("of the opposite sign", partial(_scaled, -1)),
    Variation("with inverted masks", _inverted, use=Use.MASK),
    Variation("that have ties, zeros and halves", _coarse, makes_ties=True),
    Variation("that are negative where they are usually positive", _with_mixed_signs, use=Use.POSITIVE),
)


def extremes(graph: Graph) -> Iterator[Variation]:
    """For a branch that nothing else takes, or a result that nothing else moves."""
    for factor in (1e3, -1e3, 1e-3, 1e-6):
        yield Variation(f"that are {factor:g} times the usual", partial(_scaled, factor))
    for literal in _literals(graph)[:_MOST_LITERALS]:
        yield Variation(f"around {literal:g}", partial(_around, literal), makes_ties=True)


def _literals(graph: Graph) -> list[float]:
    tensors = [node.data for node in graph.order if isinstance(node, Constant)]
    scalars = [each for each in tensors if isinstance(each, Tensor) and not each.shape]
    numbers = {float(each.item()) for each in scalars if each.dtype in FORMATS}
    return sorted([each for each in numbers if abs(each) <= _LARGEST_LITERAL], key=abs, reverse=True)


def nudged(direction: int, array: Array) -> Array:
    """Floats that are as far off as rounding may leave them, some above and some below."""
    if not holds_floats(array):
        return array
    signs = numpy.random.default_rng(0).choice([-direction, direction], array.shape)
    return _in_dtype_of(array, array.astype("float64") * (1 + signs * tolerance_of(array) / 10))
