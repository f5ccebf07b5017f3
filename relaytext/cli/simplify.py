"""``relaytext simplify``"""

from __future__ import annotations

import argparse

from relaytext.cli import FINE
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_input
from relaytext.syntax.print.writer import write
from relaytext.transform.simplifying import simplify


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Composites and the regions of external compilers stay."
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    add_style_option(parser)


def run(args: argparse.Namespace) -> int:
    print_program(write(simplify(read_input(args.file)), args.style), name_of(args.file))
    return FINE
