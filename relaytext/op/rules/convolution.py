"""Convolutions."""

from __future__ import annotations

from relaytext.ir import TensorType
from relaytext.ir.short import shown, shown_size
from relaytext.op.read.convolution import backward_windows, convolution, morphology_windows
from relaytext.op.rules import rule
from relaytext.op.site import Site, same_dtype
from relaytext.op.sizes import Refusal, differ, divided, product, shapes_differ, tensor


@rule(
    """nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose
    nn.contrib_conv2d_NCHWc nn.contrib_depthwise_conv2d_NCHWc nn.contrib_conv2d_gemm_without_weight_transform
    nn.contrib_conv2d_winograd_without_weight_transform nn.contrib_conv3d_winograd_without_weight_transform"""
)
def convolved(call: Site) -> TensorType:
    found = convolution(call)
    return tensor(found.out_layout.shape(found.sizes), call.dtype("out_dtype", call.tensor("data").dtype))


@rule("nn.deformable_conv2d")
def deformable_conv2d(call: Site) -> TensorType:
    data, found = call.tensor("data"), convolution(call)
    if call.is_known("weight"):
        same_dtype(data, call.tensor("weight"))
    offsets = product((*found.filters.kernel, 2 * call.integer("deformable_groups", least=1)))
    call.expect("offset", tensor(found.data_layout.shape(found.sizes | {"C": offsets}), data.dtype))
    return convolved(call)


@rule("nn.conv2d_backward_weight")
def conv2d_backward_weight(call: Site) -> TensorType:
    # The gradient is in data_layout, the data in kernel_layout, and the result, a weight, in out_layout.
    gradient, data = call.tensor("gradient"), call.tensor("data")
    made = call.layout("data_layout", "NCHW").sizes(gradient, "gradient")
    sizes = call.layout("kernel_layout", "NCHW").sizes(data, "data")
    (rows, columns), groups = backward_windows(call), call.integer("groups", least=1)
    if shapes_differ([made[letter] for letter in "NHW"], [sizes["N"], rows.length, columns.length]):
        raise Refusal(f"the gradient {shown(gradient)} is not that of a convolution of {shown(data)}")
    if (channels := call.maybe_size("channels")) is not None and differ(channels, made["C"]):
        raise Refusal(f"channels is {shown_size(channels)}, but the gradient is {shown(gradient)}")
    divided(made["C"], groups, "groups")
    weight = {"O": made["C"], "I": divided(sizes["C"], groups, "groups"), "H": rows.size, "W": columns.size}
    return tensor(call.layout("out_layout", "OIHW").shape(weight), call.dtype("out_dtype", gradient.dtype))


@rule("image.dilation2d")
def dilation2d(call: Site) -> TensorType:
    data, weight, layout = call.tensor("data"), call.tensor("weight"), call.layout("data_layout", "NCHW")
    rows, columns = morphology_windows(call)
    channels = call.layout("kernel_layout", "IHW").sizes(weight, "weight")["I"]
    sizes = layout.sizes(data, "data") | {"C": channels, "H": rows.length, "W": columns.length}
    return tensor(layout.shape(sizes), call.dtype("out_dtype", same_dtype(data, weight)))
