"""The axes that a call reduces, drops, permutes or regroups."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from relaytext.ir import MetaRef, TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.read import reader
from relaytext.op.site import NoRule, Site, axis_within
from relaytext.op.sizes import Refusal, Shape, differ, floor_divided, product, shapes_differ, times


class ReducedAxes(NamedTuple):
    #: In rising order.
    axes: tuple[int, ...]
    keepdims: bool

    def shape(self, shape: Shape) -> list[Dim]:
        if self.keepdims:
            return [1 if axis in self.axes else size for axis, size in enumerate(shape)]
        return [size for axis, size in enumerate(shape) if axis not in self.axes]


@reader
def reduction(call: Site) -> ReducedAxes:
    data = call.tensor("data")
    axes = set(range(len(data.shape)))
    if call.value("axis") not in (None, ()):
        listed = set(call.axes("axis", data))
        axes = axes - listed if call.flag("exclude") else listed
    return ReducedAxes(tuple(sorted(axes)), call.flag("keepdims"))


def optional_axis(call: Site) -> int | None:
    """The ``axis`` of an operator that flattens its data if there is none."""
    return None if call.value("axis") is None else call.axis()


def new_axis(call: Site, data: TensorType, name: str = "axis") -> int:
    """Where a new axis goes, counted from the front."""
    return axis_within(call.integer(name), len(data.shape) + 1, name)


def listed_axes(call: Site) -> list[int] | None:
    """An ``axis`` that is a list in which an axis may stand twice."""
    listed, rank = call.maybe_ints("axis"), len(call.tensor("data").shape)
    return None if listed is None else sorted({axis_within(axis, rank) for axis in listed})


@reader
def squeezed_axes(call: Site) -> list[int]:
    data, axes = call.tensor("data"), listed_axes(call)
    if axes is None:
        if any(isinstance(size, MetaRef) for size in data.shape):
            raise NoRule
        if not all(isinstance(size, int) for size in data.shape):
            raise Refusal(
                f"without an axis, the rank of the result depends on the unknown sizes of {shown(data)}"
            )
        return [axis for axis, size in enumerate(data.shape) if size == 1]
    for axis in axes:
        if differ(data.shape[axis], 1):
            raise Refusal(f"axis {axis} of {shown(data)} must have the size 1")
    return axes


@reader
def permutation(call: Site) -> Sequence[int]:
    data = call.tensor("data")
    if call.value("axes") is None:
        return range(len(data.shape))[::-1]
    axes = call.axes("axes", data)
    if len(axes) != len(data.shape):
        call.wrong("axes", f"a list of all {len(data.shape)} axes of {shown(data)}")
    return axes


@reader
def batch_axes(call: Site) -> int:
    """How many leading axes the data and the indices of a ``take`` share."""
    indices, count = call.tensor("indices"), call.integer("batch_dims")
    if (axis := optional_axis(call)) is None or count == 0:
        return 0
    if count < 0:
        count += len(indices.shape)
    if not 0 <= count <= min(axis, len(indices.shape)):
        call.wrong("batch_dims", "at most the axis and the rank of the indices")
    check_batch(call.tensor("data").shape, indices.shape, count)
    return count


def check_batch(data: Shape, indices: Shape, count: int) -> None:
    if shapes_differ(data[:count], indices[:count]):
        raise Refusal(
            f"the batch is {shown(data[:count])} in the data, but {shown(indices[:count])} in the indices"
        )


# Reshaping

_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


class NewSize(NamedTuple):
    """A size of a reshaped tensor."""

    size: Dim
    #: If it is not stated or inferred from all the others: the axes of the data whose product it is,
    axes: Sequence[int] = ()
    #: and what that product is divided by.
    divisor: int = 1


@reader
def new_sizes(call: Site) -> list[NewSize]:
    """What the codes in a ``newshape`` come to."""
    old, codes, allowzero = call.tensor("data").shape, call.ints("newshape"), call.flag("allowzero")
    if call.name != "contrib_reverse_reshape":
        return _decoded(old, codes, allowzero)
    backwards = _decoded(old[::-1], codes[::-1], allowzero)
    return [new._replace(axes=[len(old) - 1 - axis for axis in new.axes]) for new in backwards[::-1]]


def check_count(old: Shape, new: Shape) -> None:
    before, after = product(old), product(new)
    if differ(before, after):
        counts = f"{shown_size(before)} elements, but {shown(new)} has {shown_size(after)}"
        raise Refusal(f"the shape {shown(old)} has {counts}")


def _decoded(old: Shape, newshape: Sequence[int], allowzero: bool) -> list[NewSize]:
    new: list[NewSize] = []
    # What is copied, merged or split is left out of these two, so that its ? does not spread to the -1.
    spare: list[Dim] = []
    stated: list[Dim] = []
    at, gap, codes = 0, None, iter(newshape)
    for code in codes:
        if code > 0 or code == _INFER or (code == 0 and allowzero):
            if code != _INFER:
                stated.append(code)
            elif gap is None:
                gap = len(new)
            else:
                raise Refusal("newshape can have only one -1")
            new.append(NewSize(code))
            spare += old[at : at + 1]
            at += 1
        elif code == _COPY_REST:
            new += [NewSize(old[axis], [axis]) for axis in range(at, len(old))]
            at = max(at, len(old))
        elif code in (_COPY, _MERGE, _SPLIT):
            axes = range(at, at + (2 if code == _MERGE else 1))
            if axes.stop > len(old):
                raise Refusal(f"the {code} in newshape refers to an axis that {shown(old)} does not have")
            whole = NewSize(product(old[at : axes.stop]), axes)
            new += _split_in_two(whole, next(codes, None), next(codes, None)) if code == _SPLIT else [whole]
            at = axes.stop
        else:
            raise Refusal(f"newshape holds sizes and the codes 0 to -4, not {code}")
    if gap is not None:
        new[gap] = NewSize(_left_over([*spare, *old[at:]], product(stated)))
    check_count(old, [each.size for each in new])
    return new


def _left_over(sizes: Shape, taken: Dim) -> Dim:
    if taken == 0:
        raise Refusal("the -1 in newshape cannot be worked out beside a size of 0")
    number = product([size for size in sizes if isinstance(size, int)])
    rest = product([size for size in sizes if not isinstance(size, int)])
    if isinstance(number, int) and isinstance(taken, int) and number % taken == 0:
        return times(rest, floor_divided(number, taken))
    return floor_divided(times(rest, number), taken)


def _split_in_two(whole: NewSize, first: int | None, second: int | None) -> list[NewSize]:
    if first is None or second is None or max(first, second) < 1 or min(first, second) in (0, -2, -3, -4):
        raise Refusal("a -4 in newshape needs two sizes after it, of which one can be -1")
    known = max(first, second)
    rest = NewSize(floor_divided(whole.size, known), whole.axes, known)
    parts = [rest if part == _INFER else NewSize(part) for part in (first, second)]
    if differ(product(part.size for part in parts), whole.size):
        raise Refusal(f"the -4 in newshape cannot split {shown_size(whole.size)} into {first} and {second}")
    return parts


def range_of_axes(call: Site, side: str, data: TensorType) -> slice:
    """The axes that a ``reshape_like`` replaces ("lhs"), or that it takes from its model ("rhs")."""
    rank, end = len(data.shape), call.maybe_integer(f"{side}_end")
    ends = call.integer(f"{side}_begin"), rank if end is None else end
    start, stop = (axis + rank if axis < 0 else axis for axis in ends)
    if not 0 <= start <= stop <= rank:
        raise Refusal(f"{side}_begin and {side}_end are not a range of the axes of {shown(data)}")
    return slice(start, stop)
