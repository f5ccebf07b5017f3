"""The attributes that we assume where a text leaves them out, and that TVM cannot do without."""

from __future__ import annotations

from typing import Any

from relaytext.ir import Call, TensorType, type_of

#: The dtype of positions and sizes, where a call names none.
INDEX_DTYPE = "int32"

_GIVE_INDICES = ("argsort", "dyn.topk", "ndarray_size", "shape_of", "topk", "vm.shape_of")
_ROI_LENGTHS = {"image.resize1d": 2, "image.resize2d": 4, "image.resize3d": 6}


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
    return {}
