"""``relaytext graph``"""

from __future__ import annotations

import argparse
import sys

from relaytext.cli import FINE
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayValueError
from relaytext.files.disk import check_writable, write_file
from relaytext.files.kinds import suffix_of
from relaytext.report.dot import is_large, render
from relaytext.report.graph import to_dot

_LARGE = "Graphviz is drawing a large graph. --fold, or a part from `relaytext extract`, is easier to read."


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        default="-",
        help="a .dot, .svg or .png file (images need Graphviz); without it, DOT goes to standard output",
    )
    parser.add_argument("--fold", action="store_true", help="draw each region and composite as one box")


def run(args: argparse.Namespace) -> int:
    image_format, inputs = suffix_of(args.output)[1:], [name_of(args.file)]
    if args.output != "-":
        if image_format not in ("dot", "svg", "png"):
            raise RelayValueError(f"{args.output}: the name of the output must end in .dot, .svg or .png")
        check_writable(args.output, inputs, "a picture")
    dot = to_dot(read_input(args.file), fold=args.fold)
    if args.output == "-":
        print(dot, end="")
    elif image_format == "dot":
        write_file(args.output, dot.encode(), inputs, "a picture")
    else:
        if is_large(dot):
            print(_LARGE, file=sys.stderr)
        write_file(args.output, render(dot, image_format), inputs, "a picture")
    return FINE
