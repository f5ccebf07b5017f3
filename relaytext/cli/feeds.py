"""The options that give parameters their shapes and values: ``--input`` and ``--params``."""

from __future__ import annotations

import argparse
import os
import re
from typing import Any, NamedTuple

from relaytext.cli.inputs import name_of, read_bytes
from relaytext.errors import RelayValueError
from relaytext.files.params import load_params, read_params
from relaytext.ir.types import AnyDim, Dim
from relaytext.wording import clip

_SIZE = r"(?:[0-9]{1,18}|\?)"
_SHAPE = re.compile(rf"(?:{_SIZE}(?:[,x]{_SIZE})*,?)?")


class Feed(NamedTuple):
    """One ``--input NAME=TEXT``"""

    name: str
    text: str

    @property
    def shape(self) -> list[Dim] | None:
        """The sizes, if the text is such as ``1,3,224,224``, ``1x3x224x224`` or ``(1, 3, 224, 224)``."""
        sizes = self.text.replace(" ", "").strip("()[]")
        if not _SHAPE.fullmatch(sizes):
            return None
        return [AnyDim() if size == "?" else int(size) for size in re.findall(_SIZE, sizes)]


def add_input_option(parser: argparse.ArgumentParser, metavar: str = "NAME=SHAPE", help: str = "") -> None:
    help = help or "another shape for a parameter of @main, such as data=8,3,224,224; ? is an unknown size"
    parser.add_argument("--input", action="append", default=[], type=_feed, metavar=metavar, help=help)


def add_params_option(parser: argparse.ArgumentParser) -> None:
    help = "a .params or .npz file with values for parameters of @main"
    parser.add_argument("--params", action="append", default=[], metavar="W", help=help)


def _feed(text: str) -> Feed:
    name, _, rest = text.partition("=")
    if not os.path.isfile(rest):  # either may have an = of its own
        name, _, rest = text.rpartition("=")
    if not name:
        raise argparse.ArgumentTypeError(f"expected a name first, as in data=1,3,224,224, not {clip(text)}")
    return Feed(name, rest)


def feeds_of(args: argparse.Namespace) -> list[Feed]:
    if len({feed.name.removeprefix("%") for feed in args.input}) < len(args.input):
        raise RelayValueError("two --input options name the same parameter")
    return list(args.input)


def shapes_of(args: argparse.Namespace) -> dict[str, list[Dim]]:
    """The shapes of ``--input``, as ``infer_types`` takes them."""
    shapes = {}
    for feed in feeds_of(args):
        if (shape := feed.shape) is None:
            raise RelayValueError(f"--input takes sizes, as in data=1,3,224,224, not {clip('='.join(feed))}")
        shapes[feed.name] = shape
    return shapes


def tensors_in(path: str) -> dict[str, Any]:
    """The arrays of a ``.params`` or ``.npz``, or ``Tensor``s. Those of a file share one block of memory."""
    return read_params(read_bytes(path), name_of(path)) if path == "-" else load_params(path)


def weights_of(args: argparse.Namespace) -> dict[str, Any]:
    """The tensors of all the ``--params`` files, by name."""
    weights: dict[str, Any] = {}
    for path in args.params:
        found = tensors_in(path)
        if repeated := [name for name in found if name in weights]:
            raise RelayValueError(f"{name_of(path)}: an earlier --params file has {clip(repeated[0])} too")
        weights |= found
    return weights
