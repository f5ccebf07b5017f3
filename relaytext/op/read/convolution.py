"""What a convolution's layouts, weight and attributes say together."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.ir import TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.ir.types import Dim
from relaytext.op.layouts import TensorLayout
from relaytext.op.read import reader
from relaytext.op.read.products import give_way_if_tiled
from relaytext.op.read.windows import Window, slide, spread
from relaytext.op.site import Site
from relaytext.op.sizes import (
    Refusal,
    Shape,
    best_known,
    differ,
    divided,
    product,
    shapes_differ,
    tensor,
    times,
)


class Filters(NamedTuple):
    """What a weight says: the channels of the result, and the size of the window."""

    channels: Dim
    kernel: Shape
    #: None if the weight is packed in a way that no layout describes.
    layout: TensorLayout | None = None
    #: True for a depthwise weight that is laid out as (channels of the data, results for each).
    has_multiplier: bool = False


class Convolution(NamedTuple):
    data_layout: TensorLayout
    out_layout: TensorLayout
    batch: Dim
    #: The channels of the data.
    incoming: Dim
    groups: int
    filters: Filters
    #: Their axes are those of the plain layout, such as NCHW.
    windows: list[Window]
    is_transposed: bool

    @property
    def sizes(self) -> dict[str, Dim]:
        """The sizes of the result, in the order of the plain layout."""
        letters = "NC" + "DHW"[-len(self.windows) :]
        sizes = self.batch, self.filters.channels, *(window.length for window in self.windows)
        return dict(zip(letters, sizes, strict=True))


@reader
def convolution(call: Site) -> Convolution:
    """Any convolution of ``data`` by a ``weight``: plain, transposed, quantized, deformable or packed."""
    plain, is_transposed = "NC" + call.spatial, call.name.endswith("_transpose")
    data_layout = call.layout("data_layout", plain)
    sizes = data_layout.sizes(call.tensor("data"), "data")
    groups = call.integer("groups", least=1)
    if call.name.startswith("nn.contrib_"):
        found = _packed_filters(call, sizes["C"], groups)
    else:
        found = _filters(call, sizes["C"], groups, is_transposed)
    extents = spatial_extents(call, sizes)
    if is_transposed:
        windows = spread(call, extents, found.kernel)
    else:
        windows = slide(call, extents, found.kernel, call.positive("dilation", len(extents)))
    out_layout = call.layout("out_layout", plain, otherwise=data_layout)
    return Convolution(data_layout, out_layout, sizes["N"], sizes["C"], groups, found, windows, is_transposed)


def spatial_extents(call: Site, sizes: dict[str, Dim]) -> dict[int, Dim]:
    """The spatial sizes, by their axes in the plain layout."""
    return {axis: sizes[letter] for axis, letter in enumerate(call.spatial, 2)}


def _kernel_size(call: Site) -> Shape | None:
    if call.value("kernel_size") is None:
        return None
    kernel = call.sizes("kernel_size")
    if len(kernel) != len(call.spatial) or any(isinstance(size, int) and size < 1 for size in kernel):
        call.wrong_count("kernel_size", len(call.spatial))
    return kernel


def stated_filters(call: Site) -> Filters:
    """The filters of an operator whose weight is packed, so that only the attributes can tell."""
    channels, kernel = call.maybe_size("channels"), _kernel_size(call)
    if channels is None or kernel is None:
        raise Refusal("both channels and kernel_size must be given")
    return Filters(channels, kernel)


def _packed_filters(call: Site, incoming: Dim, groups: int) -> Filters:
    found, layout = stated_filters(call), call.layout("kernel_layout", "OI" + call.spatial)
    for channels in (incoming, found.channels):
        divided(channels, groups, "groups")
    if not call.is_known("weight"):
        return found
    # Some schedules pack the weight and leave kernel_layout as it was. The attributes alone tell then.
    is_described = bool(layout.factors) or len(call.tensor("weight").shape) <= 4
    return _filters(call, incoming, groups) if call.name.endswith("NCHWc") and is_described else found


def _filters(call: Site, incoming: Dim, groups: int, is_transposed: bool = False) -> Filters:
    """Hold the weight to the data and the attributes, or infer it from them."""
    has_group_axis = "G" in call.text("kernel_layout")
    layout = call.layout("kernel_layout", "G" * has_group_axis + "OI" + call.spatial)
    channels, kernel = call.maybe_size("channels"), _kernel_size(call)
    per_group = divided(incoming, groups, "groups")
    if channels is not None and kernel is not None:
        made = divided(channels, groups, "groups")
        if has_group_axis:
            sizes: dict[str, Dim] = {"G": groups, "I": per_group, "O": made}
        else:
            sizes = {"I": incoming, "O": made} if is_transposed else {"I": per_group, "O": channels}
        needed = layout.shape(sizes | dict(zip(call.spatial, kernel, strict=True)))
        if not call.is_known("weight"):
            call.expect("weight", tensor(needed, call.tensor("data").dtype))
            return Filters(channels, kernel, layout)
        if list(call.tensor("weight").shape) == needed and not _has_split_channels(call):
            return Filters(channels, kernel, layout)
        give_way_if_tiled(call, len(layout.letters), product((per_group, channels, *kernel)))
    give_way_if_tiled(call, len(layout.letters), per_group)

    weight = call.tensor("weight")
    sizes = layout.sizes(weight, "weight")
    window = [sizes[letter] for letter in call.spatial]
    has_multiplier = False
    if has_group_axis:
        if differ(sizes["G"], groups):
            raise Refusal(f"groups is {groups}, but the weight {shown(weight)} has {shown_size(sizes['G'])}")
        taken, made = times(sizes["I"], groups), times(sizes["O"], groups)
    elif is_transposed:
        taken, made = sizes["I"], times(sizes["O"], groups)
    elif _has_multiplier(sizes, incoming, groups, channels) and kernel is not None and len(window) > 1:
        taken, made, has_multiplier = sizes["O"], times(sizes["O"], sizes["I"]), True
    else:
        taken, made = times(sizes["I"], groups), sizes["O"]
    if differ(incoming, taken):
        has, takes = f"the data has {shown_size(incoming)} channels", shown_size(taken)
        grouping = f" in {groups} groups" if groups > 1 else ""
        raise Refusal(f"{has}, but the weight {shown(weight)} takes {takes}{grouping}")
    _check_stated(weight, Filters(made, window), channels, kernel)
    if 0 in window:
        call.misfit("weight", "of a positive size on each spatial axis")
    channels = made if channels is None else best_known(channels, made)
    divided(channels, groups, "groups")
    return Filters(channels, kernel or window, layout, has_multiplier)


def _has_split_channels(call: Site) -> bool:
    """If not, the last block of a weight may be padded, since the padding never shows in the result."""
    return any(map(str.isdigit, call.text("data_layout") + call.text("out_layout")))


def _check_stated(weight: TensorType, found: Filters, channels: Dim | None, kernel: Shape | None) -> None:
    if channels is not None and differ(channels, found.channels):
        makes = f"the weight {shown(weight)} makes {shown_size(found.channels)}"
        raise Refusal(f"channels is {shown_size(channels)}, but {makes}")
    if kernel is not None and shapes_differ(kernel, found.kernel):
        has = f"the weight {shown(weight)} has {shown(found.kernel)}"
        raise Refusal(f"kernel_size is {shown(kernel)}, but {has}")


def _has_multiplier(weight: dict[str, Dim], incoming: Dim, groups: int, channels: Dim | None) -> bool:
    return (
        groups > 1
        and weight["O"] == groups
        and not differ(incoming, groups)
        and channels not in (None, groups)
    )


@reader
def backward_windows(call: Site) -> list[Window]:
    """The windows of the convolution whose weight ``nn.conv2d_backward_weight`` gives the gradient of."""
    sizes = call.layout("kernel_layout", "NCHW").sizes(call.tensor("data"), "data")
    kernel, dilation = call.positive("kernel_size", 2), call.positive("dilation", 2)
    return slide(call, spatial_extents(call, sizes), kernel, dilation)


@reader
def morphology_windows(call: Site) -> list[Window]:
    """The windows of ``image.dilation2d``, in the plain layout."""
    data, weight = call.tensor("data"), call.tensor("weight")
    sizes = call.layout("data_layout", "NCHW").sizes(data, "data")
    window = call.layout("kernel_layout", "IHW").sizes(weight, "weight")
    if differ(sizes["C"], window["I"]):
        raise Refusal(f"the data {shown(data)} and the weight {shown(weight)} must have the same channels")
    return slide(
        call, spatial_extents(call, sizes), (window["H"], window["W"]), call.positive("dilations", 2)
    )


@reader
def bitserial_windows(call: Site) -> list[Window]:
    sizes = call.layout("data_layout", "NCHW").sizes(call.tensor("data"), "data")
    return slide(call, spatial_extents(call, sizes), stated_filters(call).kernel, (1, 1))
