"""Convolutions."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from relaytext.ir import TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import Refusal, Shape, best_known, differ, divided, shapes_differ, tensor, times
from relaytext.op.windows import slide, spread


class Filters(NamedTuple):
    """What a weight says: the channels of the result, and the size of the window."""

    channels: Dim
    kernel: Shape


def data_sizes(call: Site, spatial: str) -> dict[str, Dim]:
    return call.layout("data_layout", "NC" + spatial).sizes(call.tensor("data"), "data")


def result(call: Site, sizes: dict[str, Dim], spatial: str) -> TensorType:
    layout = call.layout("out_layout" if call.text("out_layout") else "data_layout", "NC" + spatial)
    return tensor(layout.shape(sizes), call.dtype("out_dtype", call.tensor("data").dtype))


def _kernel_size(call: Site, spatial: str) -> Shape | None:
    if call.value("kernel_size") is None:
        return None
    kernel = call.sizes("kernel_size")
    if len(kernel) != len(spatial) or any(isinstance(size, int) and size < 1 for size in kernel):
        call.wrong("kernel_size", f"a list of {len(spatial)} positive integer{'s' * (len(spatial) != 1)}")
    return kernel


def stated_filters(call: Site, spatial: str) -> Filters:
    """The filters of an operator whose weight is packed, so that only the attributes can tell."""
    channels, kernel = call.maybe_size("channels"), _kernel_size(call, spatial)
    if channels is None or kernel is None:
        raise Refusal("both channels and kernel_size must be given")
    return Filters(channels, kernel)


def filters(call: Site, incoming: Dim, spatial: str, is_transposed: bool = False) -> Filters:
    """Hold the weight to the data and the attributes, or infer it from them."""
    layout, groups = call.layout("kernel_layout", "OI" + spatial), call.integer("groups", least=1)
    channels, kernel = call.maybe_size("channels"), _kernel_size(call, spatial)
    per_group = divided(incoming, groups, "groups")
    if channels is not None and kernel is not None and not call.is_known("weight"):
        made = divided(channels, groups, "groups")
        sizes = {"I": incoming, "O": made} if is_transposed else {"I": per_group, "O": channels}
        sizes.update(zip(spatial, kernel, strict=True))
        call.expect("weight", tensor(layout.shape(sizes), call.tensor("data").dtype))
        return Filters(channels, kernel)

    weight = call.tensor("weight")
    sizes = layout.sizes(weight, "weight")
    window = [sizes[letter] for letter in spatial]
    if is_transposed:
        taken, made = sizes["I"], times(sizes["O"], groups)
    elif _has_multiplier(sizes, incoming, groups, channels) and kernel is not None and len(spatial) > 1:
        taken, made = sizes["O"], times(sizes["O"], sizes["I"])
    else:
        taken, made = times(sizes["I"], groups), sizes["O"]
    if differ(incoming, taken):
        grouping = f" in {groups} groups" * (groups > 1)
        has = f"the data has {shown_size(incoming)} channels"
        raise Refusal(f"{has}, but the weight {shown(weight)} takes {shown_size(taken)}{grouping}")
    if channels is not None and differ(channels, made):
        raise Refusal(
            f"channels is {shown_size(channels)}, but the weight {shown(weight)} makes {shown_size(made)}"
        )
    if kernel is not None and shapes_differ(kernel, window):
        raise Refusal(f"kernel_size is {shown(kernel)}, but the weight {shown(weight)} has {shown(window)}")
    if 0 in window:
        call.misfit("weight", "of a positive size on each spatial axis")
    channels = made if channels is None else best_known(channels, made)
    divided(channels, groups, "groups")
    return Filters(channels, kernel or window)


def _has_multiplier(weight: dict[str, Dim], incoming: Dim, groups: int, channels: Dim | None) -> bool:
    """A depthwise weight can also be laid out as (channels of the data, results for each)."""
    return (
        groups > 1
        and weight["O"] == groups
        and not differ(incoming, groups)
        and channels not in (None, groups)
    )


def convolved(call: Site, sizes: dict[str, Dim], spatial: str, found: Filters) -> TensorType:
    slide(call, sizes, spatial, found.kernel, call.positive("dilation", len(spatial)))
    sizes["C"] = found.channels
    return result(call, sizes, spatial)


def convolution(spatial: str, call: Site) -> TensorType:
    sizes = data_sizes(call, spatial)
    return convolved(call, sizes, spatial, filters(call, sizes["C"], spatial))


def transposed(spatial: str, call: Site) -> TensorType:
    sizes = data_sizes(call, spatial)
    sizes["C"], kernel = filters(call, sizes["C"], spatial, is_transposed=True)
    spread(call, sizes, spatial, kernel)
    return result(call, sizes, spatial)


for _spatial in ("W", "HW", "DHW"):
    rule(f"nn.conv{len(_spatial)}d", "data weight")(partial(convolution, _spatial))
    rule(f"nn.conv{len(_spatial)}d_transpose", "data weight")(partial(transposed, _spatial))


@rule("nn.deformable_conv2d", "data offset weight")
def deformable_conv2d(call: Site) -> TensorType:
    sizes = data_sizes(call, "HW")
    found = filters(call, sizes["C"], "HW")
    output = convolved(call, sizes, "HW", found)
    if call.is_known("weight"):
        same_dtype(call.tensor("data"), call.tensor("weight"))
    height, width = found.kernel
    sizes["C"] = times(times(height, width), 2 * call.integer("deformable_groups", least=1))
    call.expect("offset", tensor(call.layout("data_layout", "NCHW").shape(sizes), call.tensor("data").dtype))
    return output


@rule("nn.conv2d_backward_weight", "gradient data")
def conv2d_backward_weight(call: Site) -> TensorType:
    # The gradient is in data_layout, the data in kernel_layout, and the result, a weight, in out_layout.
    gradient, data = call.tensor("gradient"), call.tensor("data")
    made = call.layout("data_layout", "NCHW").sizes(gradient, "gradient")
    sizes = call.layout("kernel_layout", "NCHW").sizes(data, "data")
    kernel, groups = call.positive("kernel_size", 2), call.integer("groups", least=1)
    slide(call, sizes, "HW", kernel, call.positive("dilation", 2))
    if any(differ(made[letter], sizes[letter]) for letter in "NHW"):
        raise Refusal(f"the gradient {shown(gradient)} is not that of a convolution of {shown(data)}")
    if (channels := call.maybe_size("channels")) is not None and differ(channels, made["C"]):
        raise Refusal(f"channels is {shown_size(channels)}, but the gradient is {shown(gradient)}")
    divided(made["C"], groups, "groups")
    weight = {"O": made["C"], "I": divided(sizes["C"], groups, "groups"), "H": kernel[0], "W": kernel[1]}
    return tensor(call.layout("out_layout", "OIHW").shape(weight), call.dtype("out_dtype", gradient.dtype))


@rule("image.dilation2d", "data weight")
def dilation2d(call: Site) -> TensorType:
    data, weight, sizes = call.tensor("data"), call.tensor("weight"), data_sizes(call, "HW")
    window = call.layout("kernel_layout", "IHW").sizes(weight, "weight")
    if differ(sizes["C"], window["I"]):
        raise Refusal(f"the data {shown(data)} and the weight {shown(weight)} must have the same channels")
    slide(call, sizes, "HW", (window["H"], window["W"]), call.positive("dilations", 2))
    sizes["C"] = window["I"]
    shape = call.layout("data_layout", "NCHW").shape(sizes)
    return tensor(shape, call.dtype("out_dtype", same_dtype(data, weight)))
