"""``relaytext target``: print a target with its keys and defaults filled in."""

from __future__ import annotations

import argparse
import json

from relaytext.cli import FINE
from relaytext.target import Target


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="an option string, a tag or JSON, as one argument")
    parser.add_argument("--json", action="store_true", help="print the config as JSON")


def run(args: argparse.Namespace) -> int:
    target = Target(args.spec)
    print(json.dumps(target.export(), indent=2) if args.json else target)
    return FINE
