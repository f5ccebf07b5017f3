"""The ``relaytext`` command. Each subcommand is a module with ``configure(parser)`` and ``run(args)``."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from relaytext import __version__
from relaytext.cli.process import take_over
from relaytext.errors import RelayTextError

FINE, FOUND, FAILED = 0, 1, 2
INTERRUPTED = 130

COMMANDS = {
    "fmt": "print files in TVM's layout, check that they are, or rewrite them",
    "check": "report mistakes in programs and in their devices",
    "infer": "print a program with the type of every value",
    "diff": "report what differs between two programs",
    "run": "run a program, and describe its values",
    "compare": "tell whether two programs, or a program and a device's dump, have the same values",
    "stats": "count a program's arithmetic and memory",
    "simplify": "inline, fold constants, and drop repeated and dead code",
    "partition": "gather what a compiler supports into regions",
    "devices": "show what runs on each device, and the copies between them",
    "plan": "give every value a device and insert the copies",
    "graph": "draw a program",
    "find": "list the places that match a pattern",
    "extract": "cut a part out of a program",
    "log": "list, show and compare the dumps in a pass log",
    "convert": "convert between Relay text and TVM's JSON, or export to ONNX",
    "params": "bind weights, split them off, or make up absent ones",
    "reduce": "cut a program down to the least that still makes a command fail",
    "target": "print a target in full",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 for fine, 1 for differences or problems, 2 for could not run.

    Without ``argv`` this is the process's own command. With it, the process is left as it is.
    """
    if argv is not None:
        return _run(argv)
    output = take_over()
    status = _run(sys.argv[1:])
    sys.stdout.flush()
    if output.failure:
        return complain(RelayTextError(f"cannot write to standard output: {output.failure.strerror}"))
    return status


def _run(argv: Sequence[str]) -> int:
    try:
        args = _parse_arguments(argv)
        for name in args.plugin:
            import_module("relaytext.cli.plugins").load_plugin(name)
        status: int = args.run(args)
        return status
    except (RelayTextError, OSError) as error:
        return complain(error)
    except MemoryError:
        return complain(RelayTextError("relaytext: out of memory"))
    except KeyboardInterrupt:
        return INTERRUPTED


def complain(error: RelayTextError | OSError) -> int:
    """Report an error on standard error, and give the status that goes with it."""
    if isinstance(error, OSError) and error.filename is not None:
        print(f"{error.filename}: {error.strerror}", file=sys.stderr)
    else:
        print(error, file=sys.stderr)
    return FAILED


def _parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="relaytext",
        description="Read, check, compare and rewrite Relay programs.",
        epilog="Exit status: 0 fine, 1 differences or problems found, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=f"relaytext {__version__}")
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        metavar="MODULE_OR_FILE",
        help="first import this Python module or file, which can register operators and target kinds",
    )
    rest = list(argv)
    while rest and rest[0].startswith("--p"):
        del rest[: 1 if "=" in rest[0] else 2]
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    chosen = [name for name in rest[:1] if name in COMMANDS]  # only the command that runs is set up
    for name in chosen or COMMANDS:
        subparser = commands.add_parser(name, help=COMMANDS[name], description=COMMANDS[name])
        if chosen:
            command = import_module(f"relaytext.cli.{name}")
            command.configure(subparser)
            subparser.set_defaults(run=command.run)
    return parser.parse_args(argv)
