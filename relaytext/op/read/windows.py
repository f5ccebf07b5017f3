"""The windows that convolutions and pools slide over their spatial axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from relaytext.ir.short import shown_size
from relaytext.ir.types import Dim
from relaytext.op.layouts import read_layout
from relaytext.op.read import reader
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, Shape, floor_divided, plus, times


class Window(NamedTuple):
    """A window along one axis. Its sizes are numbers whenever those of the arguments are."""

    axis: int
    size: Dim
    stride: int
    dilation: int
    #: The padding that the call states.
    before: int
    after: int
    #: How far the last window may stick out beyond that: from ``ceil_mode``, or the ``output_padding``.
    overhang: int
    #: The size of the result along this axis.
    length: Dim


class Pool(NamedTuple):
    windows: list[Window]
    #: True if an average divides by the taps on the padding too.
    counts_padding: bool


def padding(call: Site, count: int) -> list[tuple[int, int]]:
    """The padding before and after each axis. It is written with all the beginnings first."""
    amounts = call.ints("padding")
    if len(amounts) == 2 * count:
        return list(zip(amounts[:count], amounts[count:], strict=True))
    if len(amounts) not in (1, count):
        lengths = " or ".join(map(str, sorted({1, count, 2 * count})))
        call.wrong("padding", f"a list of {lengths} integers")
    return [(amount, amount) for amount in amounts] * (count // len(amounts))


def reach_of(size: Dim, dilation: int) -> Dim:
    """How many elements a window spans."""
    return size if dilation == 1 else plus(times(plus(size, -1), dilation), 1)


def slide(
    call: Site, extents: dict[int, Dim], kernel: Shape, dilation: Sequence[int], ceil: bool = False
) -> list[Window]:
    """The windows along some axes, of which ``extents`` has the sizes."""
    strides, pads = call.positive("strides", len(extents)), padding(call, len(extents))
    windows = []
    for at, (axis, extent) in enumerate(extents.items()):
        stride, (before, after), reach = strides[at], pads[at], reach_of(kernel[at], dilation[at])
        slack = plus(extent, plus(times(reach, -1), before + after))
        overhang = 0
        if ceil:
            overhang = -slack % stride if isinstance(slack, int) else stride - 1
        if isinstance(slack, int) and slack + overhang < 0:
            padded = shown_size(plus(extent, before + after))
            spans = f"the window spans {shown_size(reach)} along {call.spatial[at]}"
            raise Refusal(f"{spans}, but the padded data has only {padded}")
        count = plus(floor_divided(plus(slack, overhang), stride), 1)
        windows.append(Window(axis, kernel[at], stride, dilation[at], before, after, overhang, count))
    return windows


def spread(call: Site, extents: dict[int, Dim], kernel: Shape) -> list[Window]:
    """The inverse of ``slide``, for a transposed convolution."""
    rank = len(extents)
    strides, dilation = call.positive("strides", rank), call.positive("dilation", rank)
    pads, extra = padding(call, rank), call.ints("output_padding")
    if len(extra) < rank:
        call.wrong("output_padding", "a list with an integer for each spatial axis")
    windows = []
    for at, (axis, extent) in enumerate(extents.items()):
        (before, after), last_start = pads[at], times(plus(extent, -1), strides[at])
        count = plus(last_start, plus(reach_of(kernel[at], dilation[at]), extra[at] - before - after))
        windows.append(Window(axis, kernel[at], strides[at], dilation[at], before, after, extra[at], count))
    return windows


def with_lengths(shape: Shape, windows: Iterable[Window]) -> list[Dim]:
    """A shape after the windows have gone over it."""
    counts = {window.axis: window.length for window in windows}
    return [counts.get(axis, size) for axis, size in enumerate(shape)]


@reader
def pooled_axes(call: Site) -> dict[int, Dim]:
    """The spatial axes of a pool's data, and their sizes. A pool carries all other axes along."""
    data, layout = call.tensor("data"), read_layout(call.text("layout"))
    if out_layout := call.text("out_layout"):  # which TVM reads, though it has no bearing on the result
        read_layout(out_layout)
    if any(layout.letters.count(letter) != 1 for letter in call.spatial):
        call.wrong("layout", f"a layout that has the axes {call.spatial}, and does not split them")
    layout.sizes(data, "data")
    return {axis: data.shape[axis] for axis in map(layout.letters.index, call.spatial)}


@reader
def pool(call: Site) -> Pool:
    extents, rank = pooled_axes(call), len(call.spatial)
    is_undilated = call.name.endswith("_grad") and not call.value("dilation")
    dilation = (1,) * rank if is_undilated else call.positive("dilation", rank)
    windows = slide(call, extents, call.positive("pool_size", rank), dilation, call.flag("ceil_mode"))
    return Pool(windows, "count_include_pad" in call.defaults and call.flag("count_include_pad"))


@reader
def adaptive_sizes(call: Site) -> dict[int, Dim]:
    """The size that an adaptive or global pool gives each spatial axis."""
    extents = pooled_axes(call)
    if "output_size" not in call.operator.fields:
        return dict.fromkeys(extents, 1)
    wanted = () if call.value("output_size") is None else call.sizes("output_size")
    if len(wanted) not in (0, 1, len(extents)) or any(isinstance(size, int) and size < 1 for size in wanted):
        call.wrong("output_size", f"one positive size, or one for each of {call.spatial}")
    return extents | dict(zip(extents, wanted * len(extents), strict=False))


def adaptive_ranges(extent: int, count: int) -> list[range]:
    """What each window of an adaptive pool covers.

    >>> adaptive_ranges(5, 2)
    [range(0, 3), range(2, 5)]
    """
    return [range(at * extent // count, -(-(at + 1) * extent // count)) for at in range(count)]


class Correlation(NamedTuple):
    size: int
    #: The step from one place of the result to the next, and the displacements along each axis.
    stride: int
    shifts: range
    #: The room that is left at each edge for the displacements.
    margin: int
    padding: list[tuple[int, int]]
    counts: list[Dim]


@reader
def correlation(call: Site) -> Correlation:
    call.text("layout", "NCHW")
    margin, size = call.integer("max_displacement", least=0), call.integer("kernel_size", least=1)
    stride, step = call.integer("stride1", least=1), call.integer("stride2", least=1)
    border, pads = margin + (size - 1) // 2, padding(call, 2)
    counts = []
    for extent, pair in zip(call.tensor("other_data", 4).shape[2:], pads, strict=True):
        span = plus(extent, sum(pair) - 2 * border)
        if isinstance(span, int) and span < 1:
            raise Refusal(f"the window spans {2 * border + 1}, which is more than the padded data")
        counts.append(floor_divided(plus(span, stride - 1), stride))
    farthest = margin // step * step
    return Correlation(size, stride, range(-farthest, farthest + 1, step), margin, pads, counts)
