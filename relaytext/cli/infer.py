"""``relaytext infer``"""

from __future__ import annotations

import argparse
import re
import sys

from relaytext.analysis.types import TypeCheckError, infer_types
from relaytext.cli import FINE, FOUND
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayValueError
from relaytext.ir.types import AnyDim, Dim
from relaytext.syntax.print.writer import write
from relaytext.wording import clip

_SIZE = r"(?:[0-9]{1,18}|\?)"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        type=_input,
        metavar="NAME=SHAPE",
        help="another shape for a parameter of @main, such as data=8,3,224,224; ? is an unknown size",
    )
    add_style_option(parser)


def _input(text: str) -> tuple[str, list[Dim]]:
    name, _, shape = text.rpartition("=")
    shape = shape.replace(" ", "")
    if not name or not re.fullmatch(rf"(?:{_SIZE}(?:,{_SIZE})*)?", shape):
        raise argparse.ArgumentTypeError(
            f"expected a name and sizes, such as data=1,3,224,224, not {clip(text)}"
        )
    return name, [AnyDim() if size == "?" else int(size) for size in shape.split(",") if size]


def run(args: argparse.Namespace) -> int:
    inputs = dict(args.input)
    if len(inputs) < len(args.input):
        raise RelayValueError("two --input options name the same parameter")
    try:
        printed = write(infer_types(read_input(args.file), inputs=inputs), args.style)
    except TypeCheckError as error:
        print(error if error.problems[0].location else f"{name_of(args.file)}: {error}", file=sys.stderr)
        return FOUND
    print_program(printed, name_of(args.file))
    return FINE
