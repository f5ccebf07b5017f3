"""``relaytext params``"""

from __future__ import annotations

import argparse
import os
import sys

from relaytext.cli import FINE
from relaytext.cli.fmt import add_style_option, print_program
from relaytext.cli.inputs import name_of, read_bytes, read_input
from relaytext.errors import RelayValueError
from relaytext.files.kinds import is_weights
from relaytext.files.params import read_params, write_params
from relaytext.ir import Constant, MetaRef, Module, Tensor, walk
from relaytext.syntax.print.writer import Printed, write
from relaytext.transform.filling import with_random_constants
from relaytext.transform.params import (
    bind_params,
    main_of,
    split_params,
    weights_that_stay,
)
from relaytext.wording import clip, listed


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
        printed = _split(mod, args)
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


def _split(mod: Module, args: argparse.Namespace) -> Printed:
    name, path = name_of(args.file), args.split
    _check_present(mod)
    bare, weights = split_params(mod)
    notes = [f"{name}: {line}" for line in weights_that_stay(bare)]
    if not weights:
        notes.append(f"{name}: @main has no tensors to split off, so {path} is left alone")
        raise RelayValueError("\n".join(notes))
    if earlier := _split_earlier(mod, path):
        notes.append(f"{path}: keeps {listed(list(map(clip, earlier)))}, which @main already takes")
    printed = write(bare, args.style)
    write_params({**earlier, **weights}, path, [name])
    for note in notes:
        print(note, file=sys.stderr)
    return printed


def _split_earlier(mod: Module, path: str) -> dict[str, Tensor]:
    """The weights in a file that are for parameters of ``@main``. They may be nowhere else."""
    data = read_bytes(path) if os.path.isfile(path) else b""
    if not is_weights(data):
        return {}
    names = {param.name_hint for param in main_of(mod).params}
    return {name: weight for name, weight in read_params(data, path).items() if name in names}


def _check_present(mod: Module) -> None:
    """Splitting a dump from a log would seem to work, and replace the weights in W by none."""
    for node in walk(mod["main"]):
        if isinstance(node, Constant) and isinstance(node.data, MetaRef):
            raise node.error(f"{node.data.complaint}; --random makes one up")
