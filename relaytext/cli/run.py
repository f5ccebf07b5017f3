"""``relaytext run``"""

from __future__ import annotations

import argparse
import os
from collections.abc import Mapping, Sequence

import numpy

from relaytext.cli import FINE
from relaytext.cli.inputs import name_of, read_input
from relaytext.cli.nodes import HELP, NodeNames
from relaytext.cli.running import (
    RESULT,
    ChosenNodes,
    Progress,
    add_input_options,
    files_read,
    given_inputs,
    inputs_for,
    named_arrays,
)
from relaytext.errors import RelayValueError
from relaytext.evaluation.machine import MAX_CALLS, OPERATOR_CALLS, Program, check_max_calls
from relaytext.evaluation.values import ConstructorValue, Value, arrays_in, described, holds_floats
from relaytext.files.disk import check_writable, write_files
from relaytext.files.params import check_params_name, params_as_bytes
from relaytext.ir import Call, Module, Var
from relaytext.op.arrays import Array
from relaytext.wording import clip, printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"A NODE is {HELP.replace('%%', '%')}. It can also be result, or a field such as %42.0."
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    add_input_options(parser)
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--node", nargs="+", action="extend", metavar="NODE", help="show these values instead")
    shown.add_argument("--all", action="store_true", help="show the value of each call of an operator")
    parser.add_argument("-o", "--output", metavar="OUT", help="write the values shown to a .npz or .params")
    parser.add_argument("--save-inputs", metavar="IN", help="write the inputs to a .npz or .params")
    parser.add_argument(
        "--max-calls",
        type=int,
        default=MAX_CALLS,
        metavar="N",
        help="stop after this many calls of functions",
    )


def run(args: argparse.Namespace) -> int:
    sources = [name_of(args.file), *files_read(args)]
    check_max_calls(args.max_calls)
    if (
        args.output
        and args.save_inputs
        and os.path.realpath(args.output) == os.path.realpath(args.save_inputs)
    ):
        raise RelayValueError("-o and --save-inputs need different files")
    for path in filter(None, (args.output, args.save_inputs)):
        check_params_name(path)
        check_writable(path, sources, "weights")
    mod = read_input(args.file)
    program = Program(mod)
    inputs = inputs_for(program, *given_inputs(args, program.params), args.random)
    with Progress() as progress:
        table = _Table(progress, keeps=bool(args.output), marks=args.all)
        if args.node:
            _show_nodes(program, inputs, table, args)
        else:
            _show_result(program, inputs, table, args)
    files = {args.output: table.kept, args.save_inputs: _by_name(inputs) if args.save_inputs else {}}
    write_files(
        {path: params_as_bytes(each, path) for path, each in files.items() if path}, sources, "weights"
    )
    return FINE


class _Table:
    """Prints a line for each tensor as it comes."""

    def __init__(self, progress: Progress, keeps: bool, marks: bool) -> None:
        self.progress, self._keeps, self._marks = progress, keeps, marks
        #: The last value under each name.
        self.kept: dict[str, Array] = {}

    def show(self, name: str, value: Value, operator: str = "") -> None:
        self.progress.clear()
        if isinstance(value, ConstructorValue) or next(arrays_in(value), None) is None:
            print(f"{printable(name):<12} {operator}{described(value)}")
        for part, array in named_arrays(name, value):
            line = f"{printable(part):<12} {operator}{described(array):<36} {_range(array)}"
            if self._marks and holds_floats(array) and not numpy.isfinite(array).all():
                self._marks = False
                line += "  <- the first that is not finite"
            print(line)
            if self._keeps:
                self.kept[part] = array


def _range(array: Array) -> str:
    if not array.size:
        return "empty"
    numbers = array.astype("float32") if array.dtype.kind not in "biuf" else array
    with numpy.errstate(all="ignore"):
        least, mean, most = numbers.min().item(), numbers.mean(dtype="float64"), numbers.max().item()
    digits = ".6g" if holds_floats(array) else "d"
    return f"min {least:{digits}}  mean {mean:.6g}  max {most:{digits}}"


def _show_result(
    program: Program, inputs: Mapping[Var, Value], table: _Table, args: argparse.Namespace
) -> None:
    assert isinstance(program.node, Module)
    names = NodeNames(program.node, name_of(args.file)) if args.all else None

    def observe(call: Call, _: Sequence[Value], value: Value) -> None:
        table.progress.count(call)
        if names:
            table.show(names.name_of(call), value, f"{clip(str(call.op_name)):<20} ")

    observer = observe if names or table.progress.is_on else None
    result = program.run(inputs, observer, OPERATOR_CALLS, args.max_calls)
    table.show(RESULT, result, " " * 21 if names else "")


def _show_nodes(
    program: Program, inputs: Mapping[Var, Value], table: _Table, args: argparse.Namespace
) -> None:
    assert isinstance(program.node, Module)
    chosen = ChosenNodes(program, NodeNames(program.node, name_of(args.file)), args.node)
    chosen.run(inputs, table.show, table.progress, args.max_calls)


def _by_name(inputs: Mapping[Var, Value]) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    for param, value in inputs.items():
        if not isinstance(value, numpy.ndarray) or param.name_hint in arrays:
            raise param.error(
                f"--save-inputs needs tensors with different names, and {clip(repr(param))} is not"
            )
        arrays[param.name_hint] = value
    return arrays
