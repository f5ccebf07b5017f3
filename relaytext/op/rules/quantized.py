"""Quantized operators: the plain operator's rule, and checks of the dtypes, scales and zero points."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.ir import TensorType, TupleType
from relaytext.ir.short import shown_size
from relaytext.ir.types import Dim
from relaytext.op.read.convolution import convolution
from relaytext.op.read.quantization import channel_axis
from relaytext.op.rules import rule
from relaytext.op.rules.convolution import convolved
from relaytext.op.rules.elementwise import broadcast_type, with_dtype
from relaytext.op.rules.layers import multiplied
from relaytext.op.rules.packed import dense_pack
from relaytext.op.rules.pooling import pooled
from relaytext.op.rules.shapes import concatenate
from relaytext.op.site import Site, is_float
from relaytext.op.sizes import differ, tensor

_SCALE, _ZERO_POINT = tensor((), "float32"), tensor((), "int32")

# The dtypes that TVM 0.19 takes, as lists of words.
_BYTES = "int8 uint8"
_SHORT = f"{_BYTES} int16 uint16"
_INTEGERS = f"{_SHORT} int32 uint32 int64 uint64"


class _Dtypes(NamedTuple):
    data: str
    weight: str
    result: str


_PRODUCT_DTYPES = {
    "qnn.dense": _Dtypes(_SHORT, _BYTES, "int32 int64"),
    "qnn.contrib_dense_pack": _Dtypes(_INTEGERS, _INTEGERS, _INTEGERS),
    "qnn.batch_matmul": _Dtypes(_BYTES, _BYTES, "int32"),
    "qnn.conv2d": _Dtypes(f"{_BYTES} int16", f"{_BYTES} int16", "int16 int32 int64"),
    "qnn.conv2d_transpose": _Dtypes(_SHORT, _BYTES, "int16 int32 int64"),
}


def _suits(call: Site, dtype: str, allowed: str) -> bool:
    """Forks take other widths, such as int4, and a recorded type shows that one did."""
    if dtype in allowed.split():
        return True
    return dtype != "bool" and is_float(dtype) == is_float(allowed) and call.recorded() is not None


def _in_words(allowed: str) -> str:
    return "an integer dtype" if allowed == _INTEGERS else " or ".join(allowed.split())


def _argument(call: Site, role: str, allowed: str) -> TensorType:
    if not _suits(call, (given := call.tensor(role)).dtype, allowed):
        call.misfit(role, f"of {_in_words(allowed)}")
    return given


def _result(call: Site, result: TensorType, allowed: str) -> TensorType:
    if not _suits(call, result.dtype, allowed):
        call.wrong("out_dtype", _in_words(allowed))
    return result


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
    is_cast = role == "weight_zero_point" and call.name in ("qnn.dense", "qnn.conv2d")
    if not fits or (given.dtype != scalar.dtype and not (is_cast and given.dtype in _INTEGERS.split())):
        vector = "" if channels is None else f" or a vector of {shown_size(channels)}"
        call.misfit(role, f"a scalar{vector} of {scalar.dtype}")


def _parameters(call: Site, side: str, channels: Dim | None = None) -> None:
    _parameter(call, f"{side}_scale", channels)
    _parameter(call, f"{side}_zero_point", channels)


def _per_axis(call: Site, side: str, role: str = "data") -> None:
    axis = channel_axis(call, role)
    _parameters(call, side, 1 if axis is None else call.tensor(role).shape[axis])


@rule("qnn.quantize")
def quantize(call: Site) -> TensorType:
    data = _argument(call, "data", "float32")
    _per_axis(call, "output")
    return _result(call, with_dtype(data, call.dtype("out_dtype")), f"{_SHORT} int32")


@rule("qnn.dequantize")
def dequantize(call: Site) -> TensorType:
    data = _argument(call, "data", f"{_SHORT} int32")
    given = [call.tensor(role) for role in ("input_scale", "input_zero_point") if call.is_known(role)]
    if any(each.shape for each in given):
        _per_axis(call, "input")
    else:  # TVM overlooks the axis then, and its ONNX importer writes one that is out of range
        _parameters(call, "input", 1)
    return _result(call, with_dtype(data, call.dtype("out_dtype", "float32")), "float32 float16")


@rule("qnn.requantize")
def requantize(call: Site) -> TensorType:
    data = _argument(call, "data", f"{_BYTES} int16 int32 int64")
    _per_axis(call, "input")
    _parameters(call, "output")
    return _result(call, with_dtype(data, call.dtype("out_dtype")), f"{_BYTES} int16 int32")


@rule("qnn.abs qnn.erf qnn.exp qnn.hardswish qnn.leaky_relu qnn.log qnn.rsqrt qnn.sigmoid qnn.sqrt qnn.tanh")
def unary(call: Site) -> TensorType:
    _parameters(call, "input")
    _parameters(call, "output")
    return _argument(call, "data", _BYTES)


@rule("qnn.softmax")
def softmax(call: Site) -> TensorType:
    unary(call)
    call.axis()
    return _argument(call, "data", "int8")


@rule("qnn.avg_pool2d")
def avg_pool2d(call: Site) -> TensorType:
    unary(call)
    return pooled(call)


@rule("qnn.add qnn.mul qnn.subtract")
def binary(call: Site) -> TensorType:
    for side in ("lhs", "rhs"):
        _argument(call, side, _INTEGERS)
        _per_axis(call, side, side)
    _parameters(call, "output")
    return broadcast_type(call.tensor("lhs"), call.tensor("rhs"))


@rule("qnn.concatenate")
def quantized_concatenate(call: Site) -> TensorType:
    result, count = concatenate(call), len(call.tensors("data"))
    if not _suits(call, result.dtype, _INTEGERS):
        call.misfit("data", "of an integer dtype")
    call.expect("input_scales", TupleType([_SCALE] * count))
    call.expect("input_zero_points", TupleType([_ZERO_POINT] * count))
    _parameters(call, "output")
    return result


def _product(call: Site, result: TensorType, channels: Dim | None, inputs: Dim | None = None) -> TensorType:
    dtypes = _PRODUCT_DTYPES[call.name]
    _argument(call, "data", dtypes.data)
    if call.is_known("weight"):
        _argument(call, "weight", dtypes.weight)
    _parameters(call, "input", inputs)
    _parameters(call, "weight", channels)
    call.dtype("out_dtype")
    return _result(call, result, dtypes.result)


@rule("qnn.dense")
def quantized_dense(call: Site) -> TensorType:
    result = multiplied(call)
    return _product(call, result, result.shape[-1])


@rule("qnn.contrib_dense_pack")
def quantized_dense_pack(call: Site) -> TensorType:
    result = dense_pack(call)
    return _product(call, result, result.shape[-1])


@rule("qnn.batch_matmul")
def quantized_batch_matmul(call: Site) -> TensorType:
    return _product(call, multiplied(call), None)


@rule("qnn.conv2d qnn.conv2d_transpose")
def quantized_conv2d(call: Site) -> TensorType:
    found = convolution(call)
    return _product(call, convolved(call), found.filters.channels, 1 if found.is_transposed else None)


@rule("qnn.simulated_dequantize qnn.simulated_quantize")
def simulated(call: Site) -> TensorType:
    for role in call.roles:
        call.tensor(role)
    channel_axis(call)
    return call.tensor("data")


@rule("relay.op.annotation.simulated_quantize")
def simulated_annotation(call: Site) -> TensorType:
    for role in ("scale", "lower_bound", "upper_bound"):
        call.expect(role, _SCALE)
    return call.tensor("data")
