"""The windows that convolutions and pools slide over their spatial axes."""

from __future__ import annotations

from collections.abc import Sequence

from relaytext.ir.short import shown_size
from relaytext.ir.types import Dim
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal, Shape, floor_divided, plus, times


def padding(call: Site, count: int) -> Sequence[int]:
    """The padding of each axis, both ends together. It is written with all the beginnings first."""
    amounts = call.ints("padding")
    if len(amounts) == 2 * count:
        return [amounts[axis] + amounts[count + axis] for axis in range(count)]
    if len(amounts) not in (1, count):
        lengths = " or ".join(map(str, sorted({1, count, 2 * count})))
        call.wrong("padding", f"a list of {lengths} integers")
    return [2 * amount for amount in amounts] * (count // len(amounts))


def _reach(kernel: Dim, dilation: int) -> Dim:
    return kernel if dilation == 1 else plus(times(plus(kernel, -1), dilation), 1)


def slide(
    call: Site,
    sizes: dict[str, Dim],
    letters: str,
    kernel: Shape,
    dilation: Sequence[int],
    ceil: bool = False,
) -> None:
    """Replace the size of each of ``letters`` by the number of windows along it."""
    strides, pads = call.positive("strides", len(letters)), padding(call, len(letters))
    for axis, letter in enumerate(letters):
        size, stride, reach = sizes[letter], strides[axis], _reach(kernel[axis], dilation[axis])
        slack = plus(size, plus(times(reach, -1), pads[axis]))
        if isinstance(slack, int) and slack < 0:
            padded = shown_size(plus(size, pads[axis]))
            raise Refusal(
                f"the window spans {shown_size(reach)} along {letter}, but the padded data has only {padded}"
            )
        sizes[letter] = plus(floor_divided(plus(slack, stride - 1) if ceil else slack, stride), 1)


def spread(call: Site, sizes: dict[str, Dim], letters: str, kernel: Shape) -> None:
    """The inverse of ``slide``, for a transposed convolution."""
    count = len(letters)
    strides, dilation = call.positive("strides", count), call.positive("dilation", count)
    pads, extra = padding(call, count), call.ints("output_padding")
    if len(extra) < count:
        call.wrong("output_padding", f"a list of {count} integer{'s' * (count != 1)}")
    for axis, letter in enumerate(letters):
        start = times(plus(sizes[letter], -1), strides[axis])
        sizes[letter] = plus(start, plus(_reach(kernel[axis], dilation[axis]), extra[axis] - pads[axis]))
