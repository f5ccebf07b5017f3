"""How TVM's Python builders differ from the text: in the order of their arguments, and in their defaults."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from relaytext.op.registry import Operator

OPERAND = "_"

_ARG_REDUCE = "_ axis keepdims exclude select_last_index"
_TRANSPOSED = (
    "strides padding dilation groups channels kernel_size data_layout kernel_layout out_layout "
    "output_padding out_dtype"
)
_POOL_GRADIENT = "_ _ pool_size strides padding layout out_layout ceil_mode"

#: The arguments of a builder, where they are not the operands and then the attributes in the record's order.
#: A list stops where TVM's builder goes on with something that is not an attribute of the call.
_ORDERS = {
    "arange": "_ _ _ dtype",
    "argmax": _ARG_REDUCE,
    "argmin": _ARG_REDUCE,
    "broadcast_to": "_ shape",
    "collapse_sum_to": "_ _",
    "gather": "_ axis _",
    "matrix_set_diag": "_ _",
    "nn.avg_pool2d_grad": f"{_POOL_GRADIENT} count_include_pad",
    "nn.bitserial_conv2d": (
        "_ _ strides padding channels kernel_size activation_bits weight_bits data_layout kernel_layout "
        "pack_dtype out_dtype unipolar"
    ),
    "nn.contrib_dense_pack": "_ _ weight_layout units out_dtype",
    "nn.conv1d_transpose": f"_ _ {_TRANSPOSED}",
    "nn.conv2d_transpose": f"_ _ {_TRANSPOSED}",
    "nn.conv3d_transpose": f"_ _ {_TRANSPOSED}",
    "nn.max_pool2d_grad": _POOL_GRADIENT,
    "nn.mirror_pad": "_ pad_width mode",
    "nn.pad": "_ pad_width _ pad_mode",
    "qnn.avg_pool2d": (
        "_ _ _ _ _ pool_size strides padding dilation ceil_mode count_include_pad layout out_layout"
    ),
    "qnn.batch_matmul": "_ _ _ _ _ _ out_dtype",
    "qnn.contrib_dense_pack": "_ _ _ _ _ _ weight_layout units out_dtype",
    "qnn.conv2d": (
        "_ _ _ _ _ _ kernel_size channels strides padding dilation groups data_layout kernel_layout "
        "out_layout out_dtype"
    ),
    "qnn.conv2d_transpose": f"_ _ _ _ _ _ {_TRANSPOSED}",
    "qnn.dequantize": "_ _ _ axis out_dtype",
    "qnn.leaky_relu": "_ alpha _ _ _ _",
    "qnn.quantize": "_ _ _ axis out_dtype",
    "qnn.simulated_dequantize": "_ _ _ _",
    "qnn.simulated_quantize": "_ _ _ _",
    "random.normal": "_ out_shape out_dtype _ _",
    "random.uniform": "_ out_shape out_dtype _ _",
    "sort": "_ axis is_ascend",
    "sparse_to_dense": "_ output_shape _ _",
    "stft": "_ n_fft hop_length win_length _ normalized onesided",
    "strided_slice": "_ begin end strides axes slice_mode",
    "take": "_ _ axis batch_dims mode",
    "variance": "_ _",
    "vision.get_valid_counts": "_ _ id_index score_index",
}

#: The last operands of a builder, where they can be left out or given by name.
OPTIONAL_OPERANDS: Mapping[str, Mapping[str, Any]] = {
    "nn.pad": {"pad_value": 0},
    "random.normal": {"mean": 0.0, "scale": 1.0},
    "random.uniform": {"low": 0.0, "high": 1.0},
    "sparse_to_dense": {"default_value": 0},
    "vision.all_class_non_max_suppression": {
        "max_output_boxes_per_class": -1,
        "iou_threshold": -1.0,
        "score_threshold": -1.0,
    },
    "vision.non_max_suppression": {"max_output_size": -1, "iou_threshold": 0.5},
}

_BIT_SERIAL = {"pack_dtype": "uint32", "out_dtype": "int16"}
_SUMS_IN_INT32 = {"out_dtype": "int32"}

#: What TVM's builder writes for an attribute that is left out, where the text has another default or none.
BUILDER_DEFAULTS: Mapping[str, Mapping[str, Any]] = {
    "arange": {"dtype": "float32"},
    "argsort": {"dtype": "int32"},
    "full": {"shape": ()},
    "ndarray_size": {"dtype": "int32"},
    "nn.avg_pool2d_grad": {"pool_size": (1, 1)},
    "nn.batch_matmul": {"transpose_b": True},
    "nn.bitpack": {"bit_axis": 2, "pack_type": "uint32"},
    "nn.bitserial_conv2d": _BIT_SERIAL,
    "nn.bitserial_dense": _BIT_SERIAL,
    "nn.conv2d_backward_weight": {"kernel_layout": "NCHW", "out_layout": "OIHW"},
    "nn.leaky_relu": {"alpha": 0.01},
    "nn.lrn": {"alpha": 1e-5},
    "nn.max_pool2d_grad": {"pool_size": (1, 1)},
    "nn.nll_loss": {"ignore_index": -100},
    "nn.upsampling": {"scale_h": 1.0, "scale_w": 1.0},
    "nn.upsampling3d": {"scale_d": 1.0, "scale_h": 1.0, "scale_w": 1.0},
    "qnn.avg_pool2d": {"count_include_pad": True, "layout": "NHWC"},
    "qnn.batch_matmul": {"transpose_b": True, **_SUMS_IN_INT32},
    "qnn.contrib_dense_pack": _SUMS_IN_INT32,
    "qnn.conv2d": _SUMS_IN_INT32,
    "qnn.conv2d_transpose": _SUMS_IN_INT32,
    "qnn.dense": _SUMS_IN_INT32,
    "qnn.dequantize": {"out_dtype": "float32"},
    "qnn.quantize": {"out_dtype": "int8"},
    "qnn.requantize": {"out_dtype": "int8"},
    "random.normal": {"out_dtype": "float32"},
    "random.uniform": {"out_dtype": "float32"},
    "shape_of": {"dtype": "int32"},
    "strided_slice": {"strides": (1,)},
    "topk": {"k": 1, "dtype": "int32"},
    "unique": {"sorted": True, "return_counts": False},
    **{f"nn.{kind}_pool{n}d": {"pool_size": (1,) * n} for kind in ("avg", "max") for n in (1, 2, 3)},
    **{f"image.resize{n}d": {"roi": (0.0,) * (2 * n), "rounding_method": ""} for n in (1, 2, 3)},
}


class Ambiguity(NamedTuple):
    """An attribute whose two defaults compute different values, in the calls for which it ``matters``."""

    attribute: str
    matters: Callable[[Mapping[str, Any]], bool] = lambda attrs: True


def _rounds_positions(attrs: Mapping[str, Any]) -> bool:
    is_aligned = attrs.get("coordinate_transformation_mode") == "align_corners"  # both defaults round there
    return attrs.get("method") == "nearest_neighbor" and not is_aligned


def _is_padded(attrs: Mapping[str, Any]) -> bool:
    padding = attrs.get("padding")
    return any(padding) if isinstance(padding, (list, tuple)) else bool(padding)


AMBIGUITIES: Mapping[str, list[Ambiguity]] = {
    "nn.batch_matmul": [Ambiguity("transpose_b")],
    "nn.bitpack": [Ambiguity("bit_axis")],
    "nn.leaky_relu": [Ambiguity("alpha")],
    "nn.lrn": [Ambiguity("alpha")],
    "qnn.avg_pool2d": [Ambiguity("layout"), Ambiguity("count_include_pad", _is_padded)],
    "qnn.batch_matmul": [Ambiguity("transpose_b")],
    **{f"image.resize{n}d": [Ambiguity("rounding_method", _rounds_positions)] for n in (1, 2, 3)},
}


def positions(operator: Operator) -> list[str]:
    """What each argument that is given by position is: ``OPERAND``, or the name of an attribute."""
    if operator.name in _ORDERS:
        return _ORDERS[operator.name].split()
    return [*[OPERAND] * operator.num_inputs, *operator.defaults]
