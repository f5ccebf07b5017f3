"""Convolutions in the plain layouts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from relaytext.export.lowerings import COMMON_FLOATS, lowering
from relaytext.export.lowerings.layers import as_unsigned
from relaytext.export.nodes import node
from relaytext.op.expand.terms import Term
from relaytext.op.read.convolution import convolution
from relaytext.op.read.windows import Window
from relaytext.op.site import Site


def sliding(windows: Sequence[Window]) -> dict[str, Any]:
    """The attributes that ONNX's convolutions and pools share."""
    attrs = {
        "strides": [int(each.stride) for each in windows],
        "pads": [int(each.before) for each in windows] + [int(each.after) for each in windows],
    }
    if any(each.dilation > 1 for each in windows):
        attrs["dilations"] = [int(each.dilation) for each in windows]
    sizes = [int(each.size) for each in windows if isinstance(each.size, int)]
    return attrs | {"kernel_shape": sizes} if len(sizes) == len(windows) else attrs


def crops(windows: Sequence[Window]) -> bool:
    return any(min(each.before, each.after) < 0 for each in windows)


@lowering("nn.conv1d nn.conv2d nn.conv3d qnn.conv2d")
def convolved(call: Site, data: Term, weight: Term, *parameters: Term) -> Term | None:
    found, dtype = convolution(call), call.made.dtype
    if crops(found.windows):
        return None
    attrs = sliding(found.windows) | {"group": int(found.groups)}
    zero_point, of_weight = parameters[:2] or (None, None)
    if dtype == "int32" and (a := as_unsigned(data, zero_point)) and (b := as_unsigned(weight, of_weight)):
        return node("ConvInteger", call.made, a[0], b[0], a[1], b[1], **attrs)
    if dtype not in COMMON_FLOATS:
        return None
    return node("Conv", call.made, data.astype(dtype), weight.astype(dtype), **attrs)


@lowering("nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose")
def transposed(call: Site, data: Term, weight: Term) -> Term | None:
    found, dtype = convolution(call), call.made.dtype
    is_usual = all(0 <= each.overhang < each.stride for each in found.windows) and not crops(found.windows)
    if dtype not in COMMON_FLOATS or not is_usual:
        return None
    attrs = sliding(found.windows) | {"output_padding": [int(each.overhang) for each in found.windows]}
    return node(
        "ConvTranspose", call.made, data.astype(dtype), weight.astype(dtype), group=found.groups, **attrs
    )
