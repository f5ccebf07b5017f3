"""The gradients of pools. The pools themselves are expansions."""

from __future__ import annotations

import numpy

from relaytext.evaluation.kernels import kernel
from relaytext.evaluation.kernels.convolution import window_view
from relaytext.op.arrays import Array, lowest
from relaytext.op.read.windows import Window, pool
from relaytext.op.site import Site


def _taps(data: Array, windows: list[Window], padding: float) -> Array:
    """What each window sees, with its taps on the first axis and the other axes as in the result."""
    view = window_view(data, windows, padding)
    view = numpy.moveaxis(view, (-4, -3), (0, 1))
    view = view.reshape(view.shape[0] * view.shape[1], *view.shape[2:])
    return numpy.moveaxis(view, (-2, -1), [window.axis + 1 for window in windows])


@kernel("nn.avg_pool2d_grad nn.max_pool2d_grad")
def pool_gradient(call: Site, gradient: Array, data: Array) -> Array:
    windows, counts_padding = pool(call)
    sources = _taps(numpy.arange(data.size).reshape(data.shape), windows, -1)
    if call.name == "nn.max_pool2d_grad":
        winners = _taps(data, windows, lowest(data.dtype.name)).argmax(0)[None]
        sources, shares = numpy.take_along_axis(sources, winners, 0), gradient
    else:
        counted = numpy.ones(data.shape, "int64")
        if counts_padding:  # but never the overhang
            widths = {each.axis: (each.before, each.after) for each in windows}
            counted = numpy.pad(counted, [widths.get(axis, (0, 0)) for axis in range(data.ndim)], "edge")
            windows = [each._replace(before=0, after=0) for each in windows]
        shares = gradient / _taps(counted, windows, 0).sum(0).clip(1)
    totals = numpy.zeros(data.size + 1)  # the last one takes what falls on padding
    numpy.add.at(totals, sources, numpy.broadcast_to(shares, sources.shape))
    return totals[:-1].reshape(data.shape)
