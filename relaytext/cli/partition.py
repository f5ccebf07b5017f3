"""``relaytext partition``"""

from __future__ import annotations

import argparse
import sys

from relaytext.cli import FINE
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayValueError
from relaytext.syntax.print.writer import write
from relaytext.transform.patterns import DFPattern
from relaytext.transform.regions import partition_graph
from relaytext.wording import clip, printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Pipe the result into `relaytext devices -` to see how much was offloaded."
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument("--compiler", metavar="NAME", required=True, help="the name of the external compiler")
    parser.add_argument(
        "--ops", metavar="A,B", action="append", default=[], help="the operators that it supports"
    )
    parser.add_argument(
        "--composite",
        metavar="NAME=PATTERN",
        action="append",
        default=[],
        help="a layer that it runs as one; give the larger ones first",
    )
    add_style_option(parser)


def run(args: argparse.Namespace) -> int:
    operators = [name for names in args.ops for name in names.replace(",", " ").split()]
    composites = [_composite(option, args.compiler) for option in args.composite]
    mod, file = read_input(args.file), name_of(args.file)
    notes = []
    for name, pattern in composites:
        before, mod = mod, pattern.partition(mod, {"Composite": name})
        if mod is before:
            notes.append(f"no {name} was made: {pattern.explain(mod)}")
    parted = partition_graph(mod, args.compiler, operators)
    if parted is mod:
        notes.append(f"nothing was offloaded to {args.compiler}; --ops and --composite say what it supports")
    printed = write(parted, args.style)
    for note in notes:
        print(printable(f"{file}: note: {note}"), file=sys.stderr)
    print_program(printed, file)
    return FINE


def _composite(option: str, compiler: str) -> tuple[str, DFPattern]:
    """The name gets the compiler's in front, unless it has it."""
    name, equals, text = (word.strip() for word in option.partition("="))
    if not equals or not name or not text or any(mark in name for mark in "(% "):
        example = "'conv=nn.relu(nn.conv2d(%x, %w))'"
        raise RelayValueError(f"--composite takes NAME=PATTERN, such as {example}, not {clip(repr(option))}")
    return f"{compiler}.{name.removeprefix(f'{compiler}.')}", DFPattern(text)
