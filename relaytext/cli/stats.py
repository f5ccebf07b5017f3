"""``relaytext stats``"""

from __future__ import annotations

import argparse
import json

from relaytext.analysis.types import infer_types
from relaytext.cli import FINE
from relaytext.cli.feeds import add_input_option, shapes_of
from relaytext.cli.inputs import read_input
from relaytext.report.stats import stats


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    add_input_option(parser)
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def run(args: argparse.Namespace) -> int:
    shapes, mod = shapes_of(args), read_input(args.file)
    found = stats(infer_types(mod, inputs=shapes) if shapes else mod)
    print(json.dumps(found.export(), indent=2) if args.json else found)
    return FINE
