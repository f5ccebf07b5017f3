"""Reading the files and the shapes that commands are given. ``-`` is standard input."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from relaytext.errors import RelayValueError
from relaytext.files.disk import STDIN
from relaytext.files.loading import module_from
from relaytext.files.programs import as_text
from relaytext.ir import Module
from relaytext.ir.types import AnyDim, Dim
from relaytext.wording import clip, counted, listed

_SIZE = r"(?:[0-9]{1,18}|\?)"


def name_of(path: str) -> str:
    return STDIN if path == "-" else path


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    if path != "-":
        with open(path, "rb") as file:
            yield file
    elif sys.stdin is None:
        raise RelayValueError("standard input is closed")
    else:
        yield sys.stdin.buffer


def read_bytes(path: str) -> bytes:
    with opened(path) as file:
        return file.read()


def read_text(path: str) -> str:
    return as_text(read_bytes(path), name_of(path))


def read_input(path: str) -> Module:
    module = module_from(read_bytes(path), name_of(path))
    if names := module.spelling.weights_left_out:
        weights = counted(len(names), "weight of this archive is", "weights of this archive are")
        print(f"{name_of(path)}: {weights} left out: {listed(list(map(clip, names)))}", file=sys.stderr)
    return module


def add_shapes_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        dest="shapes",
        type=_named_shape,
        metavar="NAME=SHAPE",
        help="another shape for a parameter of @main, such as data=8,3,224,224; ? is an unknown size",
    )


def _named_shape(text: str) -> tuple[str, list[Dim]]:
    name, _, shape = text.rpartition("=")
    shape = shape.replace(" ", "")
    if not name or not re.fullmatch(rf"(?:{_SIZE}(?:,{_SIZE})*)?", shape):
        raise argparse.ArgumentTypeError(
            f"expected a name and sizes, such as data=1,3,224,224, not {clip(text)}"
        )
    return name, [AnyDim() if size == "?" else int(size) for size in shape.split(",") if size]


def given_shapes(args: argparse.Namespace) -> dict[str, list[Dim]]:
    """What the option of ``add_shapes_option`` says, as ``infer_types`` takes it."""
    shapes = dict(args.shapes)
    if len(shapes) < len(args.shapes):
        raise RelayValueError("two --input options name the same parameter")
    return shapes
