"""``relaytext plan``"""

from __future__ import annotations

import argparse
import sys

from relaytext.cli import FINE, FOUND
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_input
from relaytext.syntax.print.writer import write
from relaytext.target import CompilationConfig
from relaytext.transform import DeviceConflictError, plan_devices


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    add_targets(parser, required=True)
    add_style_option(parser)


def add_targets(parser: argparse.ArgumentParser, required: bool) -> None:
    parser.add_argument(
        "--target", action="append", required=required, metavar="T", help="a target; give one for each device"
    )
    parser.add_argument(
        "--fallback",
        type=lambda text: int(text) if text.isascii() and text.isdigit() else text,
        metavar="DEVICE",
        help="where whatever has no annotation goes, such as cuda; the default is the only device, or cpu",
    )


def run(args: argparse.Namespace) -> int:
    config = CompilationConfig(args.target, args.fallback)
    try:
        printed = write(plan_devices(read_input(args.file), config), args.style)
    except DeviceConflictError as error:
        print(error, file=sys.stderr)
        return FOUND
    print_program(printed, name_of(args.file))
    return FINE
