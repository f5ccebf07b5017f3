"""``relaytext diff``"""

from __future__ import annotations

import argparse
import json
import os
import sys

from relaytext.cli import FINE, FOUND
from relaytext.cli.inputs import read_input
from relaytext.errors import RelayValueError
from relaytext.report.diff import diff


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="A", help="a program, or - for standard input")
    parser.add_argument("new", metavar="B", help="the program to compare it with")
    parser.add_argument(
        "--rtol", type=float, default=0, metavar="R", help="let floats differ by this share of B's value"
    )
    parser.add_argument(
        "--atol", type=float, default=0, metavar="T", help="let floats differ by this much more"
    )
    parser.add_argument("--json", action="store_true", help="print the changes as JSON")


def run(args: argparse.Namespace) -> int:
    if args.old == args.new == "-":
        raise RelayValueError("only one of the two programs can come from standard input")
    changes = diff(read_input(args.old), read_input(args.new), rtol=args.rtol, atol=args.atol)
    if args.json:
        print(json.dumps(changes.export(), indent=2))
    elif report := changes.render(colour=wants_colour()):
        print(report)
    return FOUND if changes else FINE


def wants_colour() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
