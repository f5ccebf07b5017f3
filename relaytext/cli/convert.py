"""``relaytext convert``"""

from __future__ import annotations

import argparse
import sys

from relaytext.cli import FINE
from relaytext.cli.feeds import add_input_option, add_params_option, shapes_of, weights_of
from relaytext.cli.fmt import report_renames
from relaytext.cli.inputs import name_of, read_input
from relaytext.errors import RelayValueError
from relaytext.files.kinds import suffix_of
from relaytext.files.programs import write_onnx, write_program
from relaytext.ir import Module
from relaytext.syntax.print.writer import STYLES, Printed, write


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", help="a program, or - for text on standard input")
    parser.add_argument(
        "output", metavar="OUT", help="JSON for .json, ONNX for .onnx, and else text; - for standard output"
    )
    parser.add_argument("--style", choices=STYLES, help="the style of text output")
    add_params_option(parser)
    add_input_option(parser)


def run(args: argparse.Namespace) -> int:
    is_onnx = suffix_of(args.output) == ".onnx"
    if is_onnx and args.style:
        raise RelayValueError("--style is for text, and not for a .onnx file")
    if not is_onnx and (args.params or args.input):
        raise RelayValueError("--params and --input are for a .onnx file; for text, see `params` and `infer`")
    module = read_input(args.source)
    if is_onnx:
        _export(module, args)
        return FINE
    printed: Printed | None
    if args.output == "-":
        printed = write(module, args.style)
        print(printed.text, end="")
    else:
        printed = write_program(module, args.output, args.style, [name_of(args.source)])
    if printed:
        report_renames(printed, name_of(args.source))
    return FINE


def _export(module: Module, args: argparse.Namespace) -> None:
    from relaytext.analysis.types import infer_types

    if shapes := shapes_of(args):
        module = infer_types(module, inputs=shapes)
    inputs = [name_of(path) for path in (args.source, *args.params)]
    for name in write_onnx(module, args.output, inputs, weights_of(args)):
        if name != args.output:
            print(f"{name}: the weights are in this file, which must stay beside the model", file=sys.stderr)
