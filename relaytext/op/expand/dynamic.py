"""A ``dyn.*`` operator is its static twin, once the arguments that stand for attributes are known."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy

from relaytext.ir import Call, Op, Type
from relaytext.ir.agreement import types_agree
from relaytext.ir.attrs import TYPE_KEY
from relaytext.ir.short import shown
from relaytext.op.arrays import Array
from relaytext.op.expand import normal_form
from relaytext.op.expand.terms import Instead, Term
from relaytext.op.read.resizing import image_sizes, resize
from relaytext.op.registry import built_in
from relaytext.op.site import Site
from relaytext.op.sizes import Refusal
from relaytext.op.typer import made_site, site_of

#: For each operator, the attribute that each of some arguments stands for.
_ATTRIBUTES = {
    "dyn.broadcast_to": {"shape": "shape"},
    "dyn.expand_dims": {"axis": "axis"},
    "dyn.full": {"shape": "shape"},
    "dyn.image.resize2d": {"size": "size", "roi": "roi"},
    "dyn.nn.pad": {"pad_width": "pad_width"},
    "dyn.nn.upsampling": {"scale_h": "scale_h", "scale_w": "scale_w"},
    "dyn.nn.upsampling3d": {"scale_d": "scale_d", "scale_h": "scale_h", "scale_w": "scale_w"},
    "dyn.one_hot": {"depth": "depth"},
    "dyn.ones": {"shape": "shape"},
    "dyn.reshape": {"shape": "newshape"},
    "dyn.sparse_to_dense": {"shape": "output_shape"},
    "dyn.squeeze": {"axes": "axis"},
    "dyn.strided_slice": {"begin": "begin", "end": "end", "strides": "strides"},
    "dyn.tile": {"reps": "reps"},
    "dyn.topk": {"k": "k"},
    "dyn.zeros": {"shape": "shape"},
}


class Twin(NamedTuple):
    """A static call that does what a ``dyn.*`` call does."""

    name: str
    #: The positions of the arguments that it keeps.
    kept: list[int]
    attrs: dict[str, Any]


def static_twin(call: Site, value_at: Callable[[int], Array | None]) -> Twin | None:
    """The twin of a call, or None if ``value_at`` does not know an argument that it needs."""
    if call.name not in _ATTRIBUTES:
        return None
    name, moved = call.name.removeprefix("dyn."), _ATTRIBUTES[call.name]
    fields = built_in(name).fields
    attrs = {key: call.value(key) for key in call.attrs if key in fields and key != TYPE_KEY}
    for role, key in moved.items():
        if role == "roi" and resize(call).coordinates != "tf_crop_and_resize":
            attrs[key] = (0.0,) * 4
        elif (value := value_at(call.roles[role])) is None or (
            role == "size" and (value != value.astype("int64")).any()
        ):
            return None
        else:
            attrs[key] = _as_attribute(value, key, fields[key].type)
    if "upsampling" in name and not _round_sizes_away(call, attrs):
        return None
    if name == "strided_slice":
        attrs["axes"] = None
    return Twin(name, [at for role, at in call.roles.items() if role not in moved], attrs)


def _as_attribute(value: Array, key: str, kind: str) -> Any:
    if not numpy.isfinite(value).all():
        raise Refusal(f"{key} must be finite")
    numbers = value.astype("float64" if kind == "float" or key == "roi" else "int64")
    if kind != "list":
        return numbers.item()
    return tuple(map(tuple, numbers.tolist())) if numbers.ndim == 2 else tuple(numbers.ravel().tolist())


def _round_sizes_away(call: Site, attrs: dict[str, Any]) -> bool:
    """The static operator rounds half a size to even, so it needs the scales that give whole sizes."""
    for letter in call.spatial:
        key, size = f"scale_{letter.lower()}", image_sizes(call)[letter]
        if isinstance(size, int) and size:
            attrs[key] = math.floor(float(numpy.float32(size) * numpy.float32(attrs[key])) + 0.5) / size
        elif attrs[key] % 1:
            return False
    return True


def _twins_site(call: Site, twin: Twin) -> Site:
    """This refuses values that do not suit the call."""
    site = made_site(
        twin.name, [call.type(role) for role, at in call.roles.items() if at in twin.kept], twin.attrs
    )
    if not types_agree(site.result, call.result):
        raise Refusal(f"these values make it {shown(site.result)}, but its type is {shown(call.result)}")
    return site


@normal_form(" ".join(_ATTRIBUTES))
def made_static(call: Site, *args: Term) -> Instead | None:
    if (twin := static_twin(call, lambda at: args[at].known())) is None:
        return None
    kept = [args[at] for at in twin.kept]
    return Instead(_twins_site(call, twin), kept)


def static_call(call: Call, args: Sequence[Type], values: Mapping[int, Array]) -> Call | None:
    """A ``dyn.*`` call as its twin, given the types of its arguments and the values of some, by position."""
    if call.op_name not in _ATTRIBUTES:
        return None
    site = site_of(call, args)
    if (twin := static_twin(site, values.get)) is None:
        return None
    _twins_site(site, twin)
    return call.replace(op=Op(twin.name), args=[call.args[at] for at in twin.kept], attrs=twin.attrs)
