"""``relaytext extract``"""

from __future__ import annotations

import argparse

from relaytext.cli import FINE
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_input
from relaytext.cli.nodes import HELP, NodeNames
from relaytext.errors import RelayValueError
from relaytext.syntax.print.writer import write
from relaytext.transform.extracting import around, extract


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"A NODE is {HELP.replace('%%', '%')}."
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    part = parser.add_mutually_exclusive_group(required=True)
    part.add_argument("--to", nargs="+", action="extend", metavar="NODE", help="the values to compute")
    part.add_argument("--around", metavar="NODE", help="a value, with those before and after it")
    parser.add_argument(
        "--from",
        dest="inputs",
        nargs="+",
        action="extend",
        metavar="NODE",
        help="values to make parameters of",
    )
    parser.add_argument("--radius", type=int, metavar="N", help="the steps that --around goes each way (2)")
    add_style_option(parser)


def run(args: argparse.Namespace) -> int:
    if (args.around and args.inputs) or (args.to and args.radius is not None):
        raise RelayValueError("--from goes with --to, and --radius with --around")
    if (args.radius or 0) < 0:
        raise RelayValueError("--radius takes 0 or more")
    mod, name = read_input(args.file), name_of(args.file)
    find = NodeNames(mod, name).find
    if args.to:
        outputs, inputs = list(map(find, args.to)), list(map(find, args.inputs or ()))
    else:
        outputs, inputs = around(mod, find(args.around), 2 if args.radius is None else args.radius)
    printed = write(extract(mod, outputs, inputs), args.style)
    print_program(printed, name)
    return FINE
