"""Slices, sections, ranges and padding."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

from relaytext.ir import Constant, MetaRef, Opaque, OpaqueExpr, Tensor, TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.tensor import FORMATS
from relaytext.ir.types import Dim
from relaytext.op.read import reader
from relaytext.op.site import NoRule, Site, axis_within, is_float
from relaytext.op.sizes import MAX_RESULTS, Refusal, divided, exceeds, plus


class AxisSlice(NamedTuple):
    """``start:stop:step`` along an axis, as Python understands it."""

    start: int | None
    stop: int | None
    step: int

    def within(self, size: int) -> range:
        return range(*slice(*self).indices(max(size, 0)))


@reader
def slices(call: Site) -> dict[int, AxisSlice]:
    """What a ``strided_slice`` takes of each axis that it names."""
    data = call.tensor("data")
    begin, end = (call.list(name, int | None, "integers") for name in ("begin", "end"))
    strides = () if call.value("strides") is None else call.list("strides", int | None, "integers")
    by_size = call.text("slice_mode") == "size"
    if call.value("axes") is None:
        axes: Sequence[int] = range(max(len(begin), len(end), len(strides)))
        if len(axes) > len(data.shape):
            raise Refusal(f"begin, end and strides have more entries than {shown(data)} has axes")
    else:
        axes = call.axes("axes", data)
        if not len(axes) == len(begin) == len(end) == (len(strides) or len(axes)):
            raise Refusal("begin, end, strides and axes must have the same length")
    found = {}
    for at, axis in enumerate(axes):
        start, stop, step = (values[at] if at < len(values) else None for values in (begin, end, strides))
        if by_size:
            found[axis] = AxisSlice(start, None if stop is None or stop < 0 else (start or 0) + stop, 1)
        elif step == 0:
            call.wrong("strides", "a list without 0")
        elif stop is None and step is not None and step < 0:
            found[axis] = AxisSlice(start, 0, step)  # unlike Python, TVM stops short of the first element
        else:
            found[axis] = AxisSlice(start, stop, step or 1)
    return found


@reader
def sizes_like(call: Site) -> dict[int, Dim]:
    """The size that a ``slice_like`` cuts each of its axes to."""
    data, model = call.tensor("data"), call.tensor("model")
    sizes = {}
    for written in call.maybe_ints("axes") or range(min(len(data.shape), len(model.shape))):
        axis = axis_within(written, len(data.shape))
        sizes[axis] = model.shape[axis_within(axis, len(model.shape))]
        if exceeds(sizes[axis], data.shape[axis]):
            raise Refusal(f"{shown(model)} is larger than the data {shown(data)} on axis {axis}")
    return sizes


class Sections(NamedTuple):
    axis: int
    sizes: list[Dim]
    #: True if the call gives their number, and not the places to cut at.
    are_equal: bool


@reader
def sections(call: Site) -> Sections:
    """The parts of a ``split``."""
    axis = call.axis()
    size = call.tensor("data").shape[axis]
    if isinstance(call.value("indices_or_sections"), tuple):
        cuts = (0, *call.ints("indices_or_sections"))
        sizes = [*(stop - start for start, stop in pairwise(cuts)), plus(size, -cuts[-1])]
        if any(isinstance(part, int) and part < 0 for part in sizes):
            call.wrong("indices_or_sections", f"a rising list of indices up to {shown_size(size)}")
        return Sections(axis, sizes, False)
    count = call.integer("indices_or_sections", least=1)
    if count > MAX_RESULTS:
        call.wrong("indices_or_sections", f"within the limit of {MAX_RESULTS:,}")
    return Sections(axis, [divided(size, count, "the number of sections")] * count, True)


class Padding(NamedTuple):
    #: The amounts before and after each axis. A negative one crops.
    widths: Sequence[tuple[int, int]]
    #: In numpy's words: "constant", "edge", "reflect" or "symmetric".
    mode: str


@reader
def pad_widths(call: Site) -> Padding:
    rank = len(call.tensor("data").shape)
    if call.name == "nn.mirror_pad":
        return Padding(call.pairs("pad_width", rank, least=0), call.text("mode").lower())
    return Padding(call.pairs("pad_width", rank), call.text("pad_mode"))


class Blocks(NamedTuple):
    """The spatial axes of ``nn.space_to_batch_nd`` and its inverse, which follow the batch."""

    sizes: tuple[int, ...]
    #: The padding or the crop of each.
    widths: Sequence[tuple[int, int]]


@reader
def blocks(call: Site) -> Blocks:
    sizes = call.positive("block_shape", len(call.ints("block_shape")))
    call.at_least("data", len(sizes) + 1)
    return Blocks(sizes, call.pairs("crops" if "crops" in call.defaults else "paddings", len(sizes), least=0))


@reader
def range_length(call: Site) -> int | None:
    """The length of an ``arange``, or None if its bounds are known only at run time."""
    start, stop, step = (_bound(call, role) for role in call.roles)
    if step == 0:
        raise Refusal("the step must not be 0")
    if start is None or stop is None or step is None:
        return None
    length = steps_between(start, stop, step)
    recorded = call.recorded() if is_float(call.dtype()) else None
    if isinstance(recorded, TensorType) and len(recorded.shape) == 1 and recorded.shape[0] != length:
        # TVM prints a float with six digits, which can be one step more or less than it had.
        nearby = product(*((bound * (1 - 5e-6), bound * (1 + 5e-6)) for bound in (start, stop, step)))
        lengths = [steps_between(*bounds) for bounds in nearby]
        if isinstance(stated := recorded.shape[0], int) and min(lengths) <= stated <= max(lengths):
            return stated
    return length


def steps_between(start: float, stop: float, step: float) -> int:
    count = (stop - start) / step if step else math.inf
    if not math.isfinite(count):
        raise Refusal("the start, the stop and the step must be finite, and the step must not be 0")
    return max(math.ceil(count), 0)


def _bound(call: Site, name: str) -> float | None:
    """TVM reads the bounds of a range from attributes, which repeat the arguments."""
    data = call.value(name)
    if isinstance(data, Constant):
        data = data.data
    elif isinstance(data, OpaqueExpr):
        data = data.node
    is_unread = isinstance(data, (MetaRef, Opaque)) and data.type_key == "relay.Constant"
    if is_unread or isinstance(data, Tensor):
        argument = call.expr(name)
        if isinstance(data, MetaRef) and isinstance(argument, Constant):
            data = argument.data
        if not (isinstance(data, Tensor) and not data.shape and data.dtype in FORMATS):
            raise NoRule
        return data.item()
    return None
