"""``relaytext compare``"""

from __future__ import annotations

import argparse
from pathlib import Path

from relaytext.cli import FINE, FOUND
from relaytext.cli.feeds import tensors_in
from relaytext.cli.inputs import name_of, read_input
from relaytext.cli.nodes import NodeNames
from relaytext.cli.running import (
    ChosenNodes,
    Progress,
    add_input_options,
    given_inputs,
    inputs_for,
    named_arrays,
)
from relaytext.errors import RelayValueError
from relaytext.evaluation.arguments import as_array, entry_of, parameters_of
from relaytext.evaluation.machine import Program
from relaytext.evaluation.values import Value
from relaytext.report.compare import check_tolerance, compare_with_shapes
from relaytext.report.compare.dumps import DumpComparison
from relaytext.wording import clip


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the program that is right, or - for standard input")
    parser.add_argument(
        "b", metavar="B", help="another program, or a .npz or .params of tensors that are named by NODE"
    )
    add_input_options(parser)
    parser.add_argument(
        "--tol", type=float, help="the largest difference allowed, as a share of a tensor's largest value"
    )


def run(args: argparse.Namespace) -> int:
    check_tolerance(args.tol)
    if Path(args.b).suffix.lower() in (".npz", ".params"):
        return _against_dump(args)
    if args.a == args.b == "-":
        raise RelayValueError("only one of the two can be standard input")
    a, b = read_input(args.a), read_input(args.b)
    values, shapes = given_inputs(args, [*parameters_of(entry_of(b)), *parameters_of(entry_of(a))])
    outcome = compare_with_shapes(a, b, values, shapes, args.tol, args.random or 0)
    print(outcome)
    return FINE if outcome else FOUND


def _against_dump(args: argparse.Namespace) -> int:
    mod = read_input(args.a)
    program, names = Program(mod), NodeNames(mod, name_of(args.a))
    dumped = {name: as_array(tensor) for name, tensor in tensors_in(args.b).items()}
    if not dumped:
        raise RelayValueError(f"{args.b}: this holds no tensors")
    chosen = ChosenNodes(program, names, dumped)
    inputs = inputs_for(program, *given_inputs(args, program.params), args.random)
    comparison = DumpComparison(args.tol)

    def hold_to_dump(name: str, value: Value) -> None:
        arrays = list(named_arrays(name, value))
        if len(arrays) != 1:
            raise RelayValueError(
                f"{args.b}: {clip(name)} is not a tensor; name a field, as in {clip(name)}.0"
            )
        comparison.add(name, arrays[0][1], dumped[name], chosen.is_given(name))

    with Progress() as progress:
        chosen.run(inputs, hold_to_dump, progress, watch=comparison.tolerances.add)
    print(comparison)
    return FINE if comparison else FOUND
