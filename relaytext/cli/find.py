"""``relaytext find``"""

from __future__ import annotations

import argparse

from relaytext.analysis.types import inference
from relaytext.analysis.types.terms import described
from relaytext.cli import FAILED, FINE, FOUND, complain
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayTextError
from relaytext.transform.patterns import DFPattern
from relaytext.wording import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The status is 0 if something matches, and 1 if nothing does."
    parser.add_argument("pattern", metavar="PATTERN", help="Relay text whose variables match anything")
    parser.add_argument("files", nargs="+", metavar="FILE", help="a program, or - for standard input")


def run(args: argparse.Namespace) -> int:
    pattern, status = DFPattern(args.pattern), FOUND
    explanations = []
    for path in args.files:
        name = name_of(path)
        try:
            matches = pattern.find(mod := read_input(path))
        except (RelayTextError, OSError) as error:
            complain(error)
            status = FAILED
            continue
        if not matches:
            explanations.append(f"{name}: no match: {pattern.explain(mod)}")
            continue
        types = inference(mod).types
        for root in (found.root for found in matches):
            place = f"{name}:{root.location.line}" if root.location else name
            span, found = root.span.source_name if root.span else "-", types.get(root) or root.checked_type
            print(printable(f"{place}: {span}: {described(found) if found else '?'}"))
        status = FAILED if status == FAILED else FINE
    if status == FOUND:
        print(*map(printable, explanations), sep="\n")
    return status
