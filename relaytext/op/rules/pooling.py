"""Pools. They look only for the spatial letters of a layout, and carry the other axes along."""

from __future__ import annotations

from relaytext.ir import TensorType
from relaytext.ir.short import shown
from relaytext.op.read.windows import adaptive_sizes, pool, with_lengths
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import Refusal, shapes_differ, tensor


@rule("nn.avg_pool1d nn.avg_pool2d nn.avg_pool3d nn.max_pool1d nn.max_pool2d nn.max_pool3d")
def pooled(call: Site) -> TensorType:
    data = call.tensor("data")
    return tensor(with_lengths(data.shape, pool(call).windows), data.dtype)


@rule(
    """nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.global_avg_pool2d
    nn.adaptive_max_pool1d nn.adaptive_max_pool2d nn.adaptive_max_pool3d nn.global_max_pool2d"""
)
def adaptive_pool(call: Site) -> TensorType:
    data, sizes = call.tensor("data"), adaptive_sizes(call)
    return tensor([sizes.get(axis, size) for axis, size in enumerate(data.shape)], data.dtype)


@rule("nn.avg_pool2d_grad nn.max_pool2d_grad")
def pool_gradient(call: Site) -> TensorType:
    gradient, data, needed = call.tensor("gradient"), call.tensor("data"), pooled(call).shape
    same_dtype(gradient, data)
    if shapes_differ(gradient.shape, needed):
        raise Refusal(f"the gradient is {shown(gradient)}, but pooling {shown(data)} gives {shown(needed)}")
    return data
