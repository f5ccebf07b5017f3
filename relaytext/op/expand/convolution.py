"""Convolutions in any layout, and the operators that are one in disguise."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from itertools import product
from typing import Any

from relaytext.op.expand import expansion, normal_form
from relaytext.op.expand.pooling import over_windows, padded, tap
from relaytext.op.expand.reduce import averaged
from relaytext.op.expand.shapes import packed, unpacked
from relaytext.op.expand.terms import Term, apply, concatenate, size_product
from relaytext.op.read.convolution import (
    Convolution,
    backward_windows,
    bitserial_windows,
    convolution,
    morphology_windows,
)
from relaytext.op.read.windows import Window, correlation
from relaytext.op.site import Site
from relaytext.op.sizes import ANY, Refusal, number, numbers


def window_attributes(windows: Sequence[Window]) -> dict[str, Any]:
    return {
        "strides": [each.stride for each in windows],
        "dilation": [each.dilation for each in windows],
        "padding": [each.before for each in windows] + [each.after for each in windows],
    }


def plain_attributes(call: Site) -> dict[str, Any]:
    """The attributes of the same convolution in the plain layouts."""
    found = convolution(call)
    attrs = window_attributes(found.windows) | {"groups": found.groups, "out_dtype": call.made.dtype}
    if found.is_transposed:
        attrs["output_padding"] = [window.overhang for window in found.windows]
    if "deformable_groups" in call.defaults:
        attrs["deformable_groups"] = call.integer("deformable_groups")
    return attrs


def _weight_letters(call: Site) -> str:
    return ("IO" if convolution(call).is_transposed else "OI") + call.spatial


def _plain_weight(call: Site, found: Convolution, weight: Term) -> Term:
    layout, letters = found.filters.layout, _weight_letters(call)
    if layout is None:
        raise Refusal("its weight is packed for one of TVM's kernels, in a way that no layout describes")
    weight = unpacked(weight, layout, "G" + letters if "G" in layout.capitals else letters)
    kernel = weight.sizes[-len(found.windows) :]
    if found.filters.has_multiplier:
        return weight.reshape([weight.size(0) * weight.size(1), 1, *kernel])
    if "G" in layout.capitals:
        weight = weight.reshape([weight.size(0) * weight.size(1), weight.size(2), *kernel])
    if layout.factors:  # the last block of each may be padded
        whole, shared = numbers([found.filters.channels, found.incoming][:: -1 if found.is_transposed else 1])
        weight = weight.slice(0, 0, whole).slice(1, 0, shared // found.groups)
    return weight


@normal_form(
    """nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose qnn.conv2d
    qnn.conv2d_transpose nn.deformable_conv2d nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc"""
)
def in_plain_layouts(call: Site, *args: Term) -> Term | None:
    found, plain = convolution(call), "NC" + call.spatial
    name = "nn.conv2d" if call.name.endswith("NCHWc") else call.name
    if found.groups > 1 and call.maybe_size("channels") not in (None, found.groups):
        numbers(call.tensor("weight").shape)  # only its sizes tell whether it has a multiplier
    layouts = found.data_layout.text, call.text("kernel_layout"), found.out_layout.text
    is_plain = layouts == (plain, _weight_letters(call), plain) and not found.filters.has_multiplier
    if is_plain and name == call.name:
        return None
    given = dict(zip(call.roles, args, strict=True))
    given["weight"] = _plain_weight(call, found, given["weight"])
    for role in given.keys() & {"data", "offset"}:
        given[role] = unpacked(given[role], found.data_layout, plain)
    return packed(apply(name, *given.values(), **plain_attributes(call)), plain, found.out_layout)


def all_taps(data: Term, windows: Sequence[Window]) -> list[Term]:
    """What each place of a window sees, in the order of a kernel's elements."""
    taps = [padded(data, windows)]
    for window in windows:
        taps = [tap(each, window, at) for each in taps for at in range(number(window.size))]
    return taps


@expansion("nn.conv1d nn.conv2d nn.conv3d")
def as_matrix_product(call: Site, data: Term, weight: Term) -> Term:
    found, dtype = convolution(call), call.made.dtype
    taps = all_taps(data.astype(dtype).widened(), found.windows)
    batch, _, *lengths = taps[0].sizes
    inner = size_product(weight.sizes[1:])
    columns = apply("stack", taps, axis=2).reshape([batch, found.groups, inner, size_product(lengths)])
    rows = weight.astype(dtype).widened().reshape([found.groups, weight.size(0) // found.groups, inner])
    sums = apply("einsum", [rows, columns], equation="goi,ngip->ngop")
    return sums.reshape([batch, weight.size(0), *lengths])


@expansion("nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose")
def transposed(call: Site, data: Term, weight: Term) -> Term:
    """A convolution of the spread-out data by the flipped weight."""
    found = convolution(call)
    groups, (incoming, made, *kernel) = found.groups, weight.sizes
    weight = weight.reshape([groups, incoming // groups, made, *kernel]).move_axis(1, 2)
    weight = weight.reshape([groups * made, incoming // groups, *kernel])
    widths = {}
    for window in found.windows:
        weight = weight.slice(window.axis, None, None, -1)
        reach = (number(window.size) - 1) * window.dilation
        widths[window.axis] = reach - window.before, reach - window.after + window.overhang
    spread = apply("nn.dilate", data, strides=[1, 1, *(window.stride for window in found.windows)])
    attrs = {"dilation": [window.dilation for window in found.windows], "out_dtype": call.made.dtype}
    return apply(call.name.removesuffix("_transpose"), spread.pad(widths), weight, groups=groups, **attrs)


@expansion("nn.conv2d_backward_weight")
def backward_weight(call: Site, gradient: Term, data: Term) -> Term:
    windows, groups, dtype = backward_windows(call), call.integer("groups"), call.made.dtype
    gradient = unpacked(gradient, call.layout("data_layout", "NCHW"), "NCHW").astype(dtype)
    data = unpacked(data, call.layout("kernel_layout", "NCHW"), "NCHW").astype(dtype)
    (batch, made, *lengths), taken = gradient.sizes, data.size(1) // groups
    kernel, places = numbers([window.size for window in windows]), size_product(lengths)
    seen = apply("stack", all_taps(data, windows), axis=2)
    seen = seen.reshape([batch, groups, size_product([taken, *kernel]), places])
    gradient = gradient.reshape([batch, groups, made // groups, places])
    weight = apply("einsum", [gradient, seen], equation="ngop,ngip->goi").reshape([made, taken, *kernel])
    return packed(weight, "OIHW", call.layout("out_layout", "OIHW"))


@expansion("image.dilation2d")
def dilation2d(call: Site, data: Term, weight: Term) -> Term:
    layout, dtype = call.layout("data_layout", "NCHW"), call.made.dtype
    taps = all_taps(unpacked(data, layout, "NCHW").astype(dtype), morphology_windows(call))
    weight = unpacked(weight, call.layout("kernel_layout", "IHW"), "IHW").astype(dtype)
    weight = weight.reshape([weight.size(0), len(taps), 1, 1])
    sums = [seen + weight.take(at, 1) for at, seen in enumerate(taps)]
    return packed(reduce(partial(apply, "maximum"), sums), "NCHW", layout)


@expansion("nn.correlation")
def correlated(call: Site, data: Term, other: Term) -> Term:
    found = correlation(call)
    lengths = numbers(found.counts)
    spans = [(length - 1) * found.stride + found.size for length in lengths]
    # The last window may stick out of the padded data.
    widths = {axis: (before, after + found.size) for axis, (before, after) in enumerate(found.padding, 2)}
    data, other = data.widened().pad(widths), other.widened().pad(widths)

    def shifted(image: Term, down: int, right: int) -> Term:
        top, left = found.margin + down, found.margin + right
        return image.slice(2, top, top + spans[0]).slice(3, left, left + spans[1])

    windows = [Window(axis, found.size, found.stride, 1, 0, 0, 0, ANY) for axis in (2, 3)]
    planes = []
    for down, right in product(found.shifts, repeat=2):
        a, b = shifted(data, 0, 0), shifted(other, down, right)
        compared = a * b if call.flag("is_multiply") else apply("abs", a - b)
        planes.append(compared.sum([1], keepdims=True))
    return averaged(over_windows("sum", concatenate(planes, 1), windows), found.size**2 * data.size(1))


# Bit-serial products, which count only the low bits of each side


def _low_bits(call: Site, data: Term, name: str) -> Term:
    return data.astype("int64") % (1 << min(call.integer(name, least=1), 62))


def _bitserial_weight(call: Site, weight: Term, rank: int) -> Term:
    if weight.rank != rank:
        raise Refusal("its weight is packed for one of TVM's kernels")
    low = _low_bits(call, weight, "weight_bits")
    # In a unipolar product, each bit of the weight that is not set counts as -1.
    return 2 * low - ((1 << min(call.integer("weight_bits"), 62)) - 1) if call.flag("unipolar") else low


@expansion("nn.bitserial_dense")
def bitserial_dense(call: Site, data: Term, weight: Term) -> Term:
    return apply("nn.dense", _low_bits(call, data, "data_bits"), _bitserial_weight(call, weight, 2))


@expansion("nn.bitserial_conv2d")
def bitserial_conv2d(call: Site, data: Term, weight: Term) -> Term:
    layout = call.text("data_layout")
    weight_layout = call.text("kernel_layout") or ("OIHW" if layout == "NCHW" else "HWIO")
    data, weight = _low_bits(call, data, "activation_bits"), _bitserial_weight(call, weight, 4)
    attrs = window_attributes(bitserial_windows(call))
    return apply("nn.conv2d", data, weight, data_layout=layout, kernel_layout=weight_layout, **attrs)
