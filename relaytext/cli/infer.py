"""``relaytext infer``"""

from __future__ import annotations

import argparse
import sys

from relaytext.analysis.types import TypeCheckError, infer_types
from relaytext.cli import FINE, FOUND
from relaytext.cli.feeds import add_input_option, shapes_of
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_input
from relaytext.syntax.print.writer import write


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    add_input_option(parser)
    add_style_option(parser)


def run(args: argparse.Namespace) -> int:
    inputs = shapes_of(args)
    try:
        printed = write(infer_types(read_input(args.file), inputs=inputs), args.style)
    except TypeCheckError as error:
        print(error if error.problems[0].location else f"{name_of(args.file)}: {error}", file=sys.stderr)
        return FOUND
    print_program(printed, name_of(args.file))
    return FINE
