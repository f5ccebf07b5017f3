"""Which axis the scales and zero points of a quantized call run along, and how it rounds."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.op.site import Site


class Rescaling(NamedTuple):
    #: True if a half goes away from zero, and False if it goes up.
    is_away: bool = False
    #: "int64" for a product in fixed point, or a float dtype.
    compute_dtype: str = "int64"


def rescaling(call: Site) -> Rescaling:
    """How a ``qnn.requantize`` rounds. "None" leaves it to the target, and we are the plain ``llvm``."""
    dtype = call.text("compute_dtype")
    return Rescaling(call.text("rounding") == "TONEAREST", "int64" if dtype == "None" else dtype)


def channel_axis(call: Site, role: str = "data") -> int | None:
    """The axis along which the parameters of an argument may be vectors, or None for a scalar."""
    data = call.tensor(role)
    if not data.shape:
        return None
    if role == "data":
        return call.axis()
    return call.axis(f"{role}_axis", data) if len(data.shape) > 1 else 0
