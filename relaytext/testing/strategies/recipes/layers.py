"""Recipes for the layers of networks, plain and quantized."""

from __future__ import annotations

from typing import Any

from relaytext.testing.strategies.drafts import Draft, is_static
from relaytext.testing.strategies.recipes.book import (
    ANY_RANK,
    FLOATS,
    HAS_AXES,
    HAS_CHANNELS,
    QUANTIZED,
    divisors,
    recipe,
)
from relaytext.testing.strategies.recipes.tensors import as_it_comes, binary


def _scales(call: Draft, per_channel: str = "", channels: Any = None) -> None:
    """The scales and zero points are scalars, but one of them may be a vector."""
    for role in call.roles:
        if role.endswith(("scale", "zero_point")):
            is_vector = role == per_channel and isinstance(channels, int) and call.one_in(3)
            call.give(role, [channels] if is_vector else [], "float32" if role.endswith("scale") else "int32")


def _spatial(call: Draft) -> str:
    return "W" if "1d" in call.name else "DHW" if "3d" in call.name else "HW"


def _layout(call: Draft, key: str = "layout") -> str:
    """Channels first or last, and most often where the data has them."""
    first, last = f"NC{_spatial(call)}", f"N{_spatial(call)}C"
    likely = first if call.channel_axis == 1 else last
    layout: str = call.set(key, likely, likely, first, last)
    return layout


def _window(call: Draft, key: str) -> None:
    count = len(_spatial(call))
    call.set(key, call.each(count, 1, 3, 2, 3))
    call.set("strides", call.each(count, 1, 1, 2))
    call.set("padding", call.each(2 * count, 0, 1))
    call.set("dilation", call.each(count, 1, 1, 1, 1, 1, 2))


def _accumulator(call: Draft) -> None:
    if call.name.startswith("qnn."):
        call.set("out_dtype", "int32")
    else:
        call.set("out_dtype", "", "", "float32")


@recipe("nn.conv1d nn.conv1d_transpose", [3], FLOATS)
@recipe("nn.conv2d nn.conv2d_transpose", [4], FLOATS)
@recipe("nn.conv3d nn.conv3d_transpose", [5], FLOATS)
@recipe("qnn.conv2d qnn.conv2d_transpose", [4], QUANTIZED)
def convolution(call: Draft) -> None:
    spatial, layout, is_transposed = _spatial(call), _layout(call, "data_layout"), "transpose" in call.name
    if layout.startswith("NC"):
        call.set("kernel_layout", ("IO" if is_transposed else "OI") + spatial)
    else:
        call.set("kernel_layout", spatial + ("OI" if is_transposed else "IO"))
    groups = call.set("groups", 1, 1, call.pick(divisors(call.shape[layout.index("C")])[::-1]))
    channels = call.set("channels", call.size() if groups == 1 else groups * call.pick((1, 2)))
    _window(call, "kernel_size")
    _accumulator(call)
    if call.name == "nn.conv2d" or (
        groups == 1 and call.name in ("nn.conv1d", "nn.conv3d", "nn.conv2d_transpose")
    ):
        call.redundant = "channels", "kernel_size"
    if call.name.startswith("qnn."):
        _scales(call, "weight_scale", channels if groups == 1 else None)


@recipe("nn.max_pool1d nn.avg_pool1d", [3], FLOATS)
@recipe("nn.max_pool2d nn.avg_pool2d", [4])
@recipe("nn.max_pool3d nn.avg_pool3d", [5], FLOATS)
@recipe("qnn.avg_pool2d", [4], QUANTIZED)
def pool(call: Draft) -> None:
    _layout(call)
    _window(call, "pool_size")
    call.flags("ceil_mode")
    if "avg" in call.name:
        call.flags("count_include_pad")


@recipe("nn.adaptive_max_pool1d nn.adaptive_avg_pool1d", [3], FLOATS)
@recipe("nn.adaptive_max_pool2d nn.adaptive_avg_pool2d", [4], FLOATS)
@recipe("nn.adaptive_max_pool3d nn.adaptive_avg_pool3d", [5], FLOATS)
def adaptive_pool(call: Draft) -> None:
    _layout(call)
    call.set("output_size", call.each(len(_spatial(call)), 1, 2, 3))


recipe("nn.global_avg_pool2d nn.global_max_pool2d", [4], FLOATS)(_layout)


@recipe("nn.dense", (2, 2, 3, 4), FLOATS)
@recipe("qnn.dense", [2], QUANTIZED)
@recipe("nn.matmul", [2], FLOATS)
def dense(call: Draft) -> None:
    units = call.set("units", call.size())
    _accumulator(call)
    if call.name == "qnn.dense":
        _scales(call, "weight_scale", units)
        return
    call.redundant = ["units"]
    if call.name == "nn.matmul":
        call.flags("transpose_b")
        if is_static(call.shape):
            call.flags("transpose_a")


@recipe("nn.batch_matmul", [3], FLOATS, open_axes=0)
@recipe("qnn.batch_matmul", [3], QUANTIZED, open_axes=0)
def batch_matmul(call: Draft) -> None:
    is_plain = call.name.startswith("nn.")
    inner = call.shape[1 if call.set("transpose_a", False, is_plain) else 2]
    matrix = (call.size(), inner) if call.set("transpose_b", True, not is_plain) else (inner, call.size())
    call.give("weight", (call.pick((call.shape[0], 1)), *matrix))
    _accumulator(call)


def _channel_axis(call: Draft) -> int:
    axis: int = call.set("axis", *[call.channel_axis % call.rank] * 5, call.rank - 1)
    return axis


recipe("nn.bias_add", HAS_CHANNELS)(_channel_axis)
recipe("nn.prelu", HAS_CHANNELS, FLOATS)(_channel_axis)


@recipe("nn.batch_norm nn.instance_norm nn.layer_norm nn.group_norm", HAS_CHANNELS, FLOATS)
def norm(call: Draft) -> None:
    axis = call.set("axis", -1, 1) if call.name == "nn.layer_norm" else _channel_axis(call)
    call.set("epsilon", 1e-5, 1e-5, 2**-10)
    call.set("center", True, True, True, False)
    call.set("scale", True, True, True, False)
    if call.name == "nn.group_norm":
        call.set("num_groups", *divisors(call.shape[axis]))


@recipe("nn.lrn", [4], FLOATS)
def lrn(call: Draft) -> None:
    _channel_axis(call)
    call.set("size", 5, 3)


@recipe("nn.l2_normalize", HAS_AXES, FLOATS)
def l2_normalize(call: Draft) -> None:
    call.set("eps", 2**-10)
    call.set("axis", call.axes())


@recipe("nn.cross_entropy nn.cross_entropy_with_logits", [2], FLOATS, open_axes=0)
def cross_entropy(call: Draft) -> None:
    call.give("targets", call.shape)


# Images


@recipe("image.resize1d", [3], FLOATS)
@recipe("image.resize2d", [4], FLOATS)
@recipe("image.resize3d", [5], FLOATS)
def resize(call: Draft) -> None:
    count = len(_spatial(call))
    _layout(call)
    call.set("size", [call.size() for _ in range(count)])
    call.set("roi", [0.0] * 2 * count)
    call.set("method", "linear", "nearest_neighbor", "cubic")
    call.set("coordinate_transformation_mode", "half_pixel", "asymmetric", "align_corners")


@recipe("nn.upsampling", [4], FLOATS, open_axes=0)
@recipe("nn.upsampling3d", [5], FLOATS, open_axes=0)
def upsampling(call: Draft) -> None:
    _layout(call)
    for letter in _spatial(call).lower():
        call.set(f"scale_{letter}", 2.0, 1.0, 3.0)


@recipe("nn.depth_to_space nn.space_to_depth", [4], open_axes=0)
def blocks(call: Draft) -> None:
    _layout(call)
    call.set("block_size", 2, 2, 2, 1)


# Quantized


recipe("qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.log", ANY_RANK, QUANTIZED)(as_it_comes)
recipe("qnn.rsqrt qnn.sigmoid qnn.sqrt qnn.tanh", ANY_RANK, QUANTIZED)(as_it_comes)


@recipe("qnn.quantize", HAS_AXES, ["float32"])
@recipe("qnn.dequantize qnn.requantize", HAS_AXES, (*QUANTIZED, "int32"))
def quantize(call: Draft) -> None:
    dtypes = ["float32"] if call.name == "qnn.dequantize" else QUANTIZED
    call.set("out_dtype", *dtypes)
    axis = call.set("axis", -1, call.index(call.rank))
    _scales(call, call.roles[1], call.shape[axis])


@recipe("qnn.add qnn.subtract qnn.mul", HAS_AXES, QUANTIZED, open_axes=0)
def quantized_binary(call: Draft) -> None:
    binary(call)
    _scales(call)


#: Operators that follow each other in real networks. Passes look for these, and chance seldom makes them.
LAYERS = [
    "nn.conv2d nn.bias_add nn.relu",
    "nn.conv2d nn.batch_norm nn.relu",
    "nn.conv2d nn.bias_add nn.relu nn.max_pool2d",
    "nn.conv2d nn.bias_add nn.batch_norm",
    "nn.conv2d nn.bias_add nn.relu add",
    "nn.conv2d nn.batch_norm add nn.relu",
    "nn.conv2d nn.bias_add nn.relu nn.conv2d nn.bias_add",
    "nn.conv2d nn.bias_add nn.relu nn.batch_norm",
    "nn.conv2d nn.bias_add nn.relu nn.avg_pool2d",
    "nn.conv2d nn.relu",
    "nn.conv2d add clip",
    "nn.batch_norm nn.relu",
    "nn.pad nn.conv2d nn.bias_add nn.relu",
    "nn.dense nn.bias_add nn.relu",
    "nn.dense add",
    "nn.global_avg_pool2d nn.batch_flatten nn.dense nn.softmax",
    "multiply add",
    "reshape reshape",
    "transpose transpose",
    "qnn.quantize qnn.conv2d nn.bias_add qnn.requantize",
    "qnn.dense nn.bias_add qnn.requantize qnn.dequantize",
]
