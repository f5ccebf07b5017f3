"""``relaytext check``"""

from __future__ import annotations

import argparse

from relaytext.analysis import check, check_devices
from relaytext.analysis.problems import in_reading_order
from relaytext.cli import FINE, FOUND, complain
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayTextError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument(
        "--strict",
        action="store_true",
        help="make it an error to use an operator or an attribute that is neither TVM's nor registered",
    )


def run(args: argparse.Namespace) -> int:
    status = FINE
    for path in args.files:
        try:
            mod = read_input(path)
            problems = in_reading_order([*check(mod, strict=args.strict), *check_devices(mod)])
        except (RelayTextError, OSError) as error:
            status = complain(error)
            continue
        for problem in problems:
            print(problem if problem.location else f"{name_of(path)}: {problem}")
        if any(problem.severity == "error" for problem in problems):
            status = max(status, FOUND)
    return status
