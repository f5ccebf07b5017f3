"""``relaytext params``"""

from __future__ import annotations

import argparse
import sys

from relaytext.cli import FINE
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_bytes, read_input
from relaytext.errors import RelayValueError
from relaytext.files.disk import write_file
from relaytext.files.params import params_as_bytes, read_params
from relaytext.ir import Constant, MetaRef, Module, walk
from relaytext.syntax.print.writer import write
from relaytext.transform.params import bind_params, main_of, split_params, with_random_constants
from relaytext.wording import clip


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    mode = parser.add_mutually_exclusive_group(required=True)
    mode.add_argument("--bind", metavar="W", help="put the weights of a .params or .npz file into @main")
    mode.add_argument(
        "--split", metavar="W", help="take the tensors of @main out, into a .params or .npz file"
    )
    mode.add_argument(
        "--random", metavar="SEED", type=int, nargs="?", const=0, help="make up the constants that are absent"
    )
    add_style_option(parser)


def run(args: argparse.Namespace) -> int:
    mod = read_input(args.file)
    if args.bind is not None:
        printed = write(_bound(mod, args.bind), args.style)
    elif args.split is not None:
        _check_present(mod)
        mod, weights = split_params(mod)
        if not weights:
            raise RelayValueError(
                f"{name_of(args.file)}: @main has no tensors to split off, so {args.split} is left alone"
            )
        printed = write(mod, args.style)
        write_file(args.split, params_as_bytes(weights, args.split), [name_of(args.file)])
    elif args.random < 0:
        raise RelayValueError("the seed cannot be negative")
    else:
        printed = write(with_random_constants(mod, args.random), args.style)
    print_program(printed, name_of(args.file))
    return FINE


def _bound(mod: Module, path: str) -> Module:
    weights = read_params(read_bytes(path), name_of(path))
    names = {param.name_hint for param in main_of(mod).params}
    if spare := [name for name in weights if name not in names]:
        message = f"{name_of(path)}: @main has no parameter for {clip(', '.join(spare), 200)}"
        if len(spare) == len(weights):
            raise RelayValueError(message)
        print(message, file=sys.stderr)
    return bind_params(mod, weights)


def _check_present(mod: Module) -> None:
    """Splitting a dump from a log would seem to work, and replace the weights in W by none."""
    for node in walk(mod["main"]):
        if isinstance(node, Constant) and isinstance(node.data, MetaRef):
            raise node.error(f"{node.data.complaint}; --random makes one up")
