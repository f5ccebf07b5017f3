"""Pools. They look only for the spatial letters of a layout, and carry the other axes along."""

from __future__ import annotations

from functools import partial

from relaytext.ir import TensorType
from relaytext.ir.short import shown
from relaytext.ir.types import Dim
from relaytext.op.layouts import TensorLayout, read_layout
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import Refusal, shapes_differ, tensor
from relaytext.op.windows import slide


def _spatial_sizes(call: Site, spatial: str) -> tuple[TensorLayout, dict[str, Dim]]:
    layout = read_layout(call.text("layout"))
    if out_layout := call.text("out_layout"):  # which TVM reads, though it has no bearing on the type
        read_layout(out_layout)
    if any(layout.letters.count(letter) != 1 for letter in spatial):
        call.wrong("layout", f"a layout that has the axes {spatial}, and does not split them")
    return layout, layout.sizes(call.tensor("data"), "data")


def _pooled(call: Site, layout: TensorLayout, sizes: dict[str, Dim]) -> TensorType:
    return tensor(layout.shape(sizes), call.tensor("data").dtype)


def pool(spatial: str, call: Site) -> TensorType:
    layout, sizes = _spatial_sizes(call, spatial)
    count = len(spatial)
    dilation = call.positive("dilation", count)
    slide(call, sizes, spatial, call.positive("pool_size", count), dilation, call.flag("ceil_mode"))
    return _pooled(call, layout, sizes)


def adaptive_pool(spatial: str, call: Site) -> TensorType:
    layout, sizes = _spatial_sizes(call, spatial)
    wanted = () if call.value("output_size") is None else call.sizes("output_size")
    if len(wanted) not in (0, 1, len(spatial)) or any(isinstance(size, int) and size < 1 for size in wanted):
        call.wrong("output_size", f"one positive size, or one for each of {spatial}")
    sizes.update(zip(spatial, wanted * len(spatial), strict=False))
    return _pooled(call, layout, sizes)


for _spatial in ("W", "HW", "DHW"):
    for _kind in ("avg", "max"):
        rule(f"nn.{_kind}_pool{len(_spatial)}d")(partial(pool, _spatial))
        rule(f"nn.adaptive_{_kind}_pool{len(_spatial)}d")(partial(adaptive_pool, _spatial))


@rule("nn.global_avg_pool2d nn.global_max_pool2d")
def global_pool(call: Site) -> TensorType:
    layout, sizes = _spatial_sizes(call, "HW")
    return _pooled(call, layout, sizes | {"H": 1, "W": 1})


@rule("nn.avg_pool2d_grad nn.max_pool2d_grad", "gradient data")
def pool_gradient(call: Site) -> TensorType:
    gradient, data = call.tensor("gradient"), call.tensor("data")
    same_dtype(gradient, data)
    layout, sizes = _spatial_sizes(call, "HW")
    dilation = call.positive("dilation", 2) if call.value("dilation") else (1, 1)
    slide(call, sizes, "HW", call.positive("pool_size", 2), dilation, call.flag("ceil_mode"))
    if shapes_differ(gradient.shape, pooled := layout.shape(sizes)):
        raise Refusal(f"the gradient is {shown(gradient)}, but pooling {shown(data)} gives {shown(pooled)}")
    return data
