"""The attributes that we assume where a text leaves them out, and that TVM cannot do without."""

from __future__ import annotations

from typing import Any, TypeVar

from relaytext.ir import Call, Expr, Module, TensorType, remake, type_of
from relaytext.ir.attrs import RECORD

#: The dtype of positions and sizes, where a call names none.
INDEX_DTYPE = "int32"

N = TypeVar("N", bound=Module | Expr)

_GIVE_INDICES = ("argsort", "dyn.topk", "ndarray_size", "shape_of", "topk", "vm.shape_of")
_NEED_THEIR_SIZES = (
    "nn.conv1d_transpose", "nn.conv2d_transpose", "nn.conv3d_transpose",
    "qnn.conv2d", "qnn.conv2d_transpose", "qnn.dense",
)  # fmt: skip
_ROI_LENGTHS = {"image.resize1d": 2, "image.resize2d": 4, "image.resize3d": 6}


def with_assumed_attributes(node: N) -> N:
    """The program to hand to TVM."""

    def complete(_: Expr, new: Expr) -> Expr:
        if type(new) is Call and (assumed := assumed_attributes(new)):
            return new.replace(attrs=new.attrs | assumed, checked_type=new.checked_type)
        return new

    return remake(node, complete, keeps_types=True)


def assumed_attributes(call: Call) -> dict[str, Any]:
    """What to write out, so that TVM gives a call the type and the value that we give it.

    >>> from relaytext import parse_expr
    >>> assumed_attributes(parse_expr("free_var %x; strided_slice(%x, begin=[1, 0], end=[2, 3])"))
    {'strides': (1, 1)}
    """
    name, attrs = call.op_name, call.attrs
    has_dtype = attrs.get("dtype") not in (None, "", "void")
    if name in _GIVE_INDICES and not has_dtype:
        return {"dtype": INDEX_DTYPE}
    if name in _ROI_LENGTHS and not attrs.get("roi"):
        return {"roi": (0.0,) * _ROI_LENGTHS[name]}
    if name == "strided_slice" and not attrs.get("strides") and isinstance(attrs.get("begin"), tuple):
        return {"strides": (1,) * len(attrs["begin"])}
    if name in ("one_hot", "dyn.one_hot") and not has_dtype and len(call.args) > 1:
        on_value = type_of(call.args[1])
        return {"dtype": on_value.dtype} if isinstance(on_value, TensorType) else {}
    if name in _NEED_THEIR_SIZES and len(call.args) > 1 and RECORD not in attrs:
        return _spatial_defaults(call) | _sizes_of_weight(call)
    return {}


def _spatial_defaults(call: Call) -> dict[str, Any]:
    """For these, TVM's own default has too few or too many entries."""
    padding = call.attr("padding") if call.op_name == "qnn.conv2d" else None
    if isinstance(padding, tuple) and len(padding) in (1, 2):
        return {"padding": padding * (4 // len(padding))}
    return {"strides": (1,)} if call.op_name == "nn.conv1d_transpose" and "strides" not in call.attrs else {}


def _sizes_of_weight(call: Call) -> dict[str, Any]:
    """TVM cannot read them off a quantized weight, and misreads some transposed ones."""
    name, weight = call.op_name or "", type_of(call.args[1])
    if not (isinstance(weight, TensorType) and weight.shape):
        return {}
    if name == "qnn.dense":
        sizes: dict[str, Any] = {"units": weight.shape[0]}
    else:
        layout, groups = call.attr("kernel_layout"), call.attr("groups")
        is_read_by_tvm = groups == 1 and name in ("nn.conv1d_transpose", "nn.conv2d_transpose")
        if is_read_by_tvm or not (isinstance(layout, str) and isinstance(groups, int)):
            return {}
        axes = dict(zip(layout, weight.shape, strict=False))
        if not (len(layout) == len(weight.shape) and isinstance(made := axes.get("O"), int)):
            return {}
        kernel = tuple(axes[letter] for letter in "DHW" if letter in axes)
        sizes = {"channels": made * groups if name.endswith("_transpose") else made, "kernel_size": kernel}
    return {key: value for key, value in sizes.items() if call.attrs.get(key) is None}
