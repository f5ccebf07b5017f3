"""``relaytext reduce``"""

from __future__ import annotations

import argparse
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from relaytext import ir
from relaytext.analysis.types import inference
from relaytext.cli import FINE, INTERRUPTED
from relaytext.cli.inputs import name_of, read_bytes
from relaytext.errors import RelayValueError
from relaytext.files.disk import check_writable, descriptor_of, write_file
from relaytext.files.kinds import is_archive
from relaytext.files.loading import module_from
from relaytext.files.programs import as_text, holds_json, is_json
from relaytext.syntax.json.exchange import save_json
from relaytext.syntax.print.writer import write
from relaytext.testing.reducer import reductions
from relaytext.testing.reducer.command import Outcome, execute, with_path
from relaytext.wording import counted, printable

_FIRST_LIMIT, _LEAST_LIMIT, _SLACK = 600.0, 10.0, 5


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE -o OUT [--match TEXT] [--timeout SECONDS] -- COMMAND... {}"
    parser.add_argument("file", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument("-o", "--output", metavar="OUT", required=True, help="holds the best result so far")
    parser.add_argument("--match", metavar="TEXT", default="", help="the command must also write this text")
    parser.add_argument(
        "--timeout",
        metavar="SECONDS",
        type=float,
        help=f"the limit for each try (default: {_SLACK} times what FILE took, at least {_LEAST_LIMIT:g})",
    )
    parser.add_argument(
        "command", metavar="COMMAND", nargs=argparse.PARSER, help="run with no shell; {} is the file to try"
    )


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[0] == "--" else args.command
    if not any("{}" in word for word in command):
        raise RelayValueError("the command needs a {}, which stands for the file to try")
    if args.timeout is not None and not args.timeout > 0:
        raise RelayValueError("--timeout must be more than 0 seconds")
    if args.output == "-" or descriptor_of(args.output) is not None:
        raise RelayValueError("OUT must be a file, since it is written again for each better result")
    check_writable(args.output, [name_of(args.file)])
    data, name = read_bytes(args.file), name_of(args.file)
    module = module_from(data, name)
    text = save_json(module) if is_archive(data) else as_text(data, name)
    with tempfile.TemporaryDirectory(prefix="relaytext-") as folder:
        path = Path(folder, "candidate.json" if holds_json(text, name) else "candidate.relay")
        return _Reduction(args, with_path(command, str(path)), path).run(text, module)


class _Reduction:
    def __init__(self, args: argparse.Namespace, command: list[str], path: Path) -> None:
        self._args, self._command, self._path = args, command, path
        self._limit: float = args.timeout or _FIRST_LIMIT
        #: False if the input itself is in a layout that TVM cannot read.
        self._adds_brackets = True
        self._tries = 0

    def run(self, text: str, module: ir.Module) -> int:
        failure = self._first_failure(text)
        _say(f"the command {failure} on {_summary(module)}")
        self._check_printing(text, module, failure)
        if not self._args.match and (failure.status or 0) > 0 and _lacks_types(module):
            _say(
                "note: the input lacks types, so a candidate may be ill typed; --match tells that error apart"
            )

        def still_fails(candidate: ir.Module) -> bool:
            return candidate is module or self._try(self._text(candidate, self._path)).is_like(failure)

        status, saved = FINE, None
        try:
            for best in reductions(module, still_fails):
                write_file(self._args.output, self._text(best, self._args.output).encode())
                saved = best
                if best is not module:
                    _say(f"try {self._tries}: {_summary(best)}")
        except KeyboardInterrupt:
            status = INTERRUPTED
        if saved is not None:
            stopped = "" if status == FINE else "interrupted; "
            _say(f"{stopped}{self._args.output} has {_summary(saved)}, after try {self._tries}")
        return status

    def _first_failure(self, text: str) -> Outcome:
        outcome, name = self._try(text), name_of(self._args.file)
        if outcome.status is None and self._args.timeout is None:
            raise RelayValueError(
                f"{name}: the command {outcome}; give --timeout to reduce a hang, or to wait"
            )
        if outcome.status == 0 or not outcome.matched:
            reason = "does not fail" if outcome.status == 0 else f"{outcome}, but does not write that text"
            tail = "".join(f"\n  {printable(line)}" for line in outcome.tail.splitlines()[-5:])
            raise RelayValueError(f"{name}: there is nothing to reduce: the command {reason}{tail}")
        self._limit = self._args.timeout or max(_LEAST_LIMIT, _SLACK * outcome.seconds)
        return outcome

    def _check_printing(self, text: str, module: ir.Module, failure: Outcome) -> None:
        """Candidates are printed, so printing alone must not change the failure."""
        self._adds_brackets = not (_needs_brackets(module) and write(module, None).text == text)
        printed = self._text(module, self._path)
        if printed != text and not self._try(printed).is_like(failure):
            raise RelayValueError(
                f"{name_of(self._args.file)}: the command fails on this text, but not in the same way once "
                "it is printed again, so the failure depends on its spelling or comes and goes"
            )

    def _text(self, module: ir.Module, path: str | Path) -> str:
        if is_json(path):
            return save_json(module)
        if self._adds_brackets and _needs_brackets(module):
            with suppress(RelayValueError):  # then TVM could not read the input either
                return write(module, "tvm").text
        return write(module, None).text

    def _try(self, text: str) -> Outcome:
        self._tries += 1
        if sys.stderr.isatty():
            print(f"try {self._tries}", end="\r", file=sys.stderr, flush=True)
        self._path.write_bytes(text.encode())
        return execute(self._command, self._args.match, self._limit)


def _needs_brackets(module: ir.Module) -> bool:
    """Whether it has a let or a match in a place where TVM cannot read what TVM would print."""
    for node, users in ir.users(module).items():
        if isinstance(node, (ir.Let, ir.Match)):
            is_bound = any(isinstance(user, ir.Let) and user.value is node for user in users)
            if is_bound or (isinstance(node, ir.Match) and not _is_a_result(node, users)):
                return True
    return False


def _is_a_result(node: ir.Expr, users: list[ir.Expr]) -> bool:
    if isinstance(users[0], (ir.If, ir.Match)):
        return len(users) == 1 and users[0].children()[0] is not node
    return len(users) == 1 and isinstance(users[0], (ir.Let, ir.Function))


def _lacks_types(module: ir.Module) -> bool:
    return any(isinstance(node, ir.Call) and found is None for node, found in inference(module).types.items())


def _summary(module: ir.Module) -> str:
    calls = sum(isinstance(node, ir.Call) for node in ir.walk(module))
    return f"{counted(calls, 'call')} in {counted(len(module.functions), 'function')}"


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
