"""Quantized operators: the plain operator's rule, and checks of the scales and zero points."""

from __future__ import annotations

from relaytext.ir import TensorType, TupleType
from relaytext.ir.short import shown_size
from relaytext.ir.types import Dim
from relaytext.op.rules import rule
from relaytext.op.rules.convolution import convolution, transposed
from relaytext.op.rules.elementwise import broadcast_type, with_dtype
from relaytext.op.rules.layers import batch_matmul, dense
from relaytext.op.rules.packed import dense_pack
from relaytext.op.rules.pooling import pool
from relaytext.op.rules.shapes import concatenate
from relaytext.op.site import Site, is_float
from relaytext.op.sizes import differ, tensor

_SCALE, _ZERO_POINT = tensor((), "float32"), tensor((), "int32")
_INPUT, _OUTPUT = "input_scale input_zero_point", "output_scale output_zero_point"
_PRODUCT = "data weight input_zero_point weight_zero_point input_scale weight_scale"


def _is_quantized(given: TensorType) -> bool:
    return given.dtype.startswith(("int", "uint"))


def _quantized(call: Site, role: str) -> TensorType:
    if not _is_quantized(given := call.tensor(role)):
        call.misfit(role, "of an integer dtype")
    return given


def _parameter(call: Site, role: str, channels: Dim | None = None) -> None:
    """A scale or a zero point is one number, or else one for each of ``channels``."""
    scalar = _SCALE if role.endswith("scale") else _ZERO_POINT
    if not call.is_known(role):
        if channels is None:
            call.expect(role, scalar)
        return
    given = call.tensor(role)
    fits = not given.shape
    if len(given.shape) == 1 and channels is not None:
        # TVM lets a vector of one stand for a scalar, except as the scale of a weight.
        fits = not differ(given.shape[0], channels) or (given.shape[0] == 1 and role != "weight_scale")
    if given.dtype != scalar.dtype or not fits:
        vector = "" if channels is None else f" or a vector of {shown_size(channels)}"
        call.misfit(role, f"a scalar{vector} of {scalar.dtype}")


def _parameters(call: Site, side: str, channels: Dim | None = None) -> None:
    _parameter(call, f"{side}_scale", channels)
    _parameter(call, f"{side}_zero_point", channels)


def _per_axis(call: Site, side: str, data: TensorType, axis: str = "axis", least_rank: int = 1) -> None:
    """The axis counts only if a parameter is a vector, and the data has at least ``least_rank`` axes."""
    roles = [role for role in (f"{side}_scale", f"{side}_zero_point") if call.is_known(role)]
    channels: Dim = data.shape[0] if data.shape else 1
    if len(data.shape) >= least_rank and any(call.tensor(role).shape for role in roles):
        channels = data.shape[call.axis(axis, data)]
    _parameters(call, side, channels)


def _integer_result(call: Site, result: TensorType) -> TensorType:
    if not _is_quantized(result):
        call.wrong("out_dtype", "an integer dtype")
    return result


@rule("qnn.quantize", f"data {_OUTPUT}")
def quantize(call: Site) -> TensorType:
    data = call.tensor("data")
    if not is_float(data.dtype):
        call.misfit("data", "of a floating-point dtype")
    _per_axis(call, "output", data)
    return _integer_result(call, with_dtype(data, call.dtype("out_dtype")))


@rule("qnn.dequantize", f"data {_INPUT}")
def dequantize(call: Site) -> TensorType:
    data, dtype = _quantized(call, "data"), call.dtype("out_dtype", "float32")
    _per_axis(call, "input", data)
    if not is_float(dtype):
        call.wrong("out_dtype", "a floating-point dtype")
    return with_dtype(data, dtype)


@rule("qnn.requantize", f"data {_INPUT} {_OUTPUT}")
def requantize(call: Site) -> TensorType:
    data = _quantized(call, "data")
    _per_axis(call, "input", data)
    _parameters(call, "output")
    return _integer_result(call, with_dtype(data, call.dtype("out_dtype")))


@rule(
    "qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.leaky_relu qnn.log qnn.rsqrt qnn.sigmoid qnn.sqrt qnn.tanh",
    f"data {_INPUT} {_OUTPUT}",
)
def unary(call: Site) -> TensorType:
    _parameters(call, "input")
    _parameters(call, "output")
    return _quantized(call, "data")


@rule("qnn.softmax", f"data {_INPUT} {_OUTPUT}")
def softmax(call: Site) -> TensorType:
    data = unary(call)
    call.axis("axis", data)
    return data


@rule("qnn.avg_pool2d", f"data {_INPUT} {_OUTPUT}")
def avg_pool2d(call: Site) -> TensorType:
    unary(call)
    return pool("HW", call)


@rule("qnn.add qnn.mul qnn.subtract", f"lhs rhs lhs_scale lhs_zero_point rhs_scale rhs_zero_point {_OUTPUT}")
def binary(call: Site) -> TensorType:
    for side in ("lhs", "rhs"):
        _per_axis(call, side, _quantized(call, side), f"{side}_axis", least_rank=2)
    _parameters(call, "output")
    return broadcast_type(call.tensor("lhs"), call.tensor("rhs"))


@rule("qnn.concatenate", f"data input_scales input_zero_points {_OUTPUT}")
def quantized_concatenate(call: Site) -> TensorType:
    result, count = concatenate(call), len(call.tensors("data"))
    if not _is_quantized(result):
        call.misfit("data", "of an integer dtype")
    call.expect("input_scales", TupleType([_SCALE] * count))
    call.expect("input_zero_points", TupleType([_ZERO_POINT] * count))
    _parameters(call, "output")
    return result


def _product(call: Site, result: TensorType, channels: Dim | None, inputs: Dim | None = None) -> TensorType:
    _quantized(call, "data")
    if call.is_known("weight"):
        _quantized(call, "weight")
    _parameters(call, "input", inputs)
    _parameters(call, "weight", channels)
    call.dtype("out_dtype")
    return _integer_result(call, result)


@rule("qnn.dense", _PRODUCT)
def quantized_dense(call: Site) -> TensorType:
    result = dense(call)
    return _product(call, result, result.shape[-1])


@rule("qnn.contrib_dense_pack", _PRODUCT)
def quantized_dense_pack(call: Site) -> TensorType:
    result = dense_pack(call)
    return _product(call, result, result.shape[-1])


@rule("qnn.batch_matmul", _PRODUCT)
def quantized_batch_matmul(call: Site) -> TensorType:
    return _product(call, batch_matmul(call), None)


def _convolution(call: Site, result: TensorType, inputs: Dim | None = None) -> TensorType:
    layout = call.layout("out_layout" if call.text("out_layout") else "data_layout", "NCHW")
    return _product(call, result, layout.sizes(result, "result")["C"], inputs)


@rule("qnn.conv2d", _PRODUCT)
def quantized_conv2d(call: Site) -> TensorType:
    return _convolution(call, convolution("HW", call))


@rule("qnn.conv2d_transpose", _PRODUCT)
def quantized_conv2d_transpose(call: Site) -> TensorType:
    return _convolution(call, transposed("HW", call), inputs=1)


@rule("qnn.simulated_dequantize qnn.simulated_quantize", "data dtype_code scale zero_point")
def simulated(call: Site) -> TensorType:
    for role in call.roles:
        call.tensor(role)
    data = call.tensor("data")
    if data.shape:
        call.axis("axis", data)
    return data


@rule("relay.op.annotation.simulated_quantize", "data scale lower_bound upper_bound")
def simulated_annotation(call: Site) -> TensorType:
    for role in ("scale", "lower_bound", "upper_bound"):
        call.expect(role, _SCALE)
    return call.tensor("data")
