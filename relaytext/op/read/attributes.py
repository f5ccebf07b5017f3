"""The type of each attribute, and the words that a mode can be."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from relaytext.ir import MetaRef, Opaque
from relaytext.ir.attrs import RECORD, plain
from relaytext.ir.dtypes import DTYPE
from relaytext.ir.ops import PLAIN_TYPES
from relaytext.ir.types import AnyDim
from relaytext.op.site import NoRule, Site

_UNREAD = (MetaRef, Opaque)
_SIZES = (int, AnyDim, type(None), *_UNREAD)
#: The classes that a value of each of TVM's types can have, and how a message names them.
_KINDS: dict[str, tuple[Any, str]] = {
    "int": (int, "an integer"),
    "Integer": ((int, AnyDim), "an integer"),
    "bool": (int, "True or False"),
    "Bool": (int, "True or False"),
    "float": ((int, float), "a number"),
    "str": (str, "a string"),
    "String": (str, "a string"),
    "dtype": (str, "a dtype"),
    "list": (tuple, "a list"),
}
_LISTS_OF_FLOATS = frozenset({"offsets", "ratios", "roi", "scales", "sizes", "steps", "variances"})

_COORDINATES = (
    "half_pixel align_corners asymmetric pytorch_half_pixel tf_half_pixel_for_nn tf_crop_and_resize"
)
_RESIZE = {
    "method": "nearest_neighbor linear cubic",
    "coordinate_transformation_mode": _COORDINATES,
    "rounding_method": "round floor ceil round_prefer_floor round_prefer_ceil",
}
_WORDS = {
    "image.crop_and_resize": {"method": "bilinear nearest_neighbor"},
    "image.grid_sample": {"method": "bilinear nearest bicubic", "padding_mode": "zeros border reflection"},
    "image.resize1d": _RESIZE,
    "image.resize2d": _RESIZE,
    "image.resize3d": _RESIZE,
    "meshgrid": {"indexing": "ij xy"},
    "nn.depth_to_space": {"mode": "DCR CDR CRD"},  # the last is ONNX's name for the second
    "nn.mirror_pad": {"mode": "SYMMETRIC REFLECT"},
    "nn.nll_loss": {"reduction": "mean sum none"},
    "nn.pad": {"pad_mode": "constant edge reflect"},
    "nn.upsampling": {"method": "nearest_neighbor bilinear bicubic linear cubic"},
    "nn.upsampling3d": {
        "method": "nearest_neighbor trilinear tricubic linear cubic",
        "coordinate_transformation_mode": _COORDINATES,
    },
    "qnn.requantize": {"rounding": "None UPWARD TONEAREST", "compute_dtype": "None int64 float32 float64"},
    "scatter_elements": {"reduction": "update add mul mean min max"},
    "scatter_nd": {"mode": "update add mul min max"},
    "strided_slice": {"slice_mode": "end size"},
    "take": {"mode": "clip wrap fast"},
    "topk": {"ret_type": "both values indices"},
    "vision.all_class_non_max_suppression": {"output_format": "onnx tensorflow"},
    "vision.roi_align": {"mode": "avg max"},
}


def check_attributes(call: Site) -> None:
    """Hold each attribute that is written to its type. One that the operator does not have is passed over."""
    fields, words = call.operator.fields, _WORDS.get(call.name.removeprefix("dyn."), {})
    for name, written in call.attrs.items():
        kind = fields[name].type if name in fields else None
        if kind not in _KINDS:
            continue
        value = plain(written)
        if isinstance(value, _UNREAD) or (value is None and (kind == "dtype" or kind not in PLAIN_TYPES)):
            continue
        classes, needed = _KINDS[kind]
        if not isinstance(value, classes):
            call.wrong(name, needed)
        if kind == "list":
            _check_items(call, name, value)
        elif kind == "dtype" and value not in ("", "void") and not DTYPE.fullmatch(value[:100]):
            call.wrong(name, "a dtype")
        elif name in words and (value or name != "rounding_method"):  # which TVM's builder leaves empty
            call.text(name, *words[name].split())


def _check_items(call: Site, name: str, items: tuple[Any, ...]) -> None:
    holds_floats = name in _LISTS_OF_FLOATS
    for item in items:
        if isinstance(item, tuple):
            _check_items(call, name, item)
        elif not (isinstance(item, _SIZES) or (holds_floats and isinstance(item, float))):
            call.wrong(name, "a list of numbers" if holds_floats else "a list of integers")


def unlisted_number(call: Site, name: str) -> float:
    """An attribute of a class that TVM does not list, whose record may have stayed a node of the metadata."""
    if RECORD not in call.attrs:
        if not abs(number := call.number(name)) < 2**53:
            call.wrong(name, "a finite number")
        return number
    record = call.value(RECORD)
    fields = record.graph.nodes[record.index].get("attrs", {}) if isinstance(record, Opaque) else {}
    with suppress(KeyError, ValueError):
        if abs(number := float(fields[name])) < 2**53:
            return number
    raise NoRule
