"""``relaytext graph``"""

from __future__ import annotations

import argparse
from pathlib import Path

from relaytext.cli import FINE
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayValueError
from relaytext.files.disk import write_file
from relaytext.report.dot import render
from relaytext.report.graph import to_dot


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        default="-",
        help="a .dot, .svg or .png file (images need Graphviz); without it, DOT goes to standard output",
    )


def run(args: argparse.Namespace) -> int:
    kind = Path(args.output).suffix.lower()[1:]
    if args.output != "-" and kind not in ("dot", "svg", "png"):
        raise RelayValueError(f"{args.output}: the name of the output must end in .dot, .svg or .png")
    dot = to_dot(read_input(args.file))
    if args.output == "-":
        print(dot, end="")
    else:
        write_file(
            args.output,
            dot.encode() if kind == "dot" else render(dot, kind),
            [name_of(args.file)],
            "a picture",
        )
    return FINE
