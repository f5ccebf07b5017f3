"""The sizes of images, and how one is resized."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.ir.types import Dim
from relaytext.op.layouts import TensorLayout
from relaytext.op.read import reader
from relaytext.op.site import Site
from relaytext.op.sizes import ANY, times


class Resize(NamedTuple):
    """Every ``image.resize*d`` and ``nn.upsampling*``, in the words of the former."""

    #: The new size for each spatial letter. It is ``?`` where an argument gives it.
    sizes: dict[str, Dim]
    #: "nearest_neighbor", "linear" or "cubic".
    method: str
    coordinates: str
    rounding: str
    cubic_alpha: float = -0.5
    cubic_excludes: bool = False
    #: For "tf_crop_and_resize": all starts, then all ends, and the value of what lies outside.
    roi: tuple[float, ...] = ()
    outside: float = 0.0


def image_layout(call: Site) -> TensorLayout:
    spatial = call.spatial
    if call.name == "image.grid_sample" and len(call.tensor("data").shape) == 5:
        spatial = "DHW"
    return call.layout("layout", "NC" + spatial)


@reader
def image_sizes(call: Site) -> dict[str, Dim]:
    return image_layout(call).sizes(call.tensor("data"), "data")


def extents(call: Site, name: str) -> dict[str, Dim]:
    """An attribute that has a size for each spatial axis."""
    sizes = call.sizes(name)
    if len(sizes) != len(call.spatial) or any(isinstance(size, int) and size < 1 for size in sizes):
        call.wrong(name, f"a positive size for each of {call.spatial}")
    return dict(zip(call.spatial, sizes, strict=True))


@reader
def resize(call: Site) -> Resize:
    is_dynamic, is_upsampling = call.name.startswith("dyn."), "upsampling" in call.name
    sizes: dict[str, Dim] = dict.fromkeys(call.spatial, ANY)
    if is_upsampling and not is_dynamic:
        sizes = {letter: _scaled(call, letter) for letter in sizes}
    elif not is_dynamic:
        sizes = extents(call, "size")
    method = call.text("method").removeprefix("bi").removeprefix("tri")
    if "align_corners" in call.defaults:
        coordinates = "align_corners" if call.flag("align_corners") else "asymmetric"
    else:
        coordinates = call.text("coordinate_transformation_mode")
    rounding = "" if is_upsampling else call.text("rounding_method")
    found = Resize(sizes, method, coordinates, rounding or _usual_rounding(coordinates))
    if is_upsampling:
        return found._replace(roi=(0.0,) * 2 * len(sizes))
    if coordinates == "tf_crop_and_resize" and not is_dynamic:
        roi = call.floats("roi", 2 * len(sizes)) if call.value("roi") else (0.0,) * 2 * len(sizes)
        found = found._replace(roi=roi)
    return found._replace(
        cubic_alpha=call.number("cubic_alpha"),
        cubic_excludes=call.flag("cubic_exclude"),
        outside=call.number("extrapolation_value"),
    )


def _usual_rounding(coordinates: str) -> str:
    return "round" if coordinates == "align_corners" else "floor"


def _scaled(call: Site, letter: str) -> Dim:
    size, name = image_sizes(call)[letter], f"scale_{letter.lower()}"
    scale = call.number(name)
    if not 0 < scale < 2**63:
        call.wrong(name, "a positive number")
    if isinstance(size, int):
        return round(size * scale)
    return times(size, int(scale)) if scale == int(scale) else ANY
