"""``relaytext convert``"""

from __future__ import annotations

import argparse

from relaytext.cli import FINE
from relaytext.cli.fmt import report_renames
from relaytext.cli.inputs import name_of, read_input
from relaytext.files.programs import write_program
from relaytext.syntax.print.writer import STYLES, Printed, write


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="IN", help="a program, or - for text on standard input")
    parser.add_argument(
        "output", metavar="OUT", help="JSON if it ends in .json, else text; - for standard output"
    )
    parser.add_argument("--style", choices=STYLES, help="the style of text output")


def run(args: argparse.Namespace) -> int:
    module = read_input(args.input)
    printed: Printed | None
    if args.output == "-":
        printed = write(module, args.style)
        print(printed.text, end="")
    else:
        printed = write_program(module, args.output, args.style, [name_of(args.input)])
    if printed:
        report_renames(printed, name_of(args.input))
    return FINE
