"""``relaytext log``"""

from __future__ import annotations

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterator

from relaytext.cli import FINE, FOUND
from relaytext.cli.inputs import name_of, read_text
from relaytext.errors import RelayValueError, printable
from relaytext.ir import Call, Module, Op, structural_equal, walk
from relaytext.syntax.logs import Dump, read_log
from relaytext.syntax.print.writer import write

Numbered = Iterator[tuple[int, Dump]]

_BEFORE = re.compile(r"^(?!.*after).*(?:before|running pass)", re.IGNORECASE)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a log, or - for standard input")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--changed", action="store_true", help="list only the passes that changed the module")
    mode.add_argument("--show", type=int, metavar="N", help="print dump number N")
    mode.add_argument("--diff", type=int, metavar="N", help="show what the pass of dump number N did")


def run(args: argparse.Namespace) -> int:
    dumps = _numbered(read_text(args.file), name_of(args.file))
    if args.show is not None:
        return _show(dumps, args.show)
    if args.diff is not None:
        return _diff(dumps, args.diff)
    return _list_changes(dumps) if args.changed else _list(dumps)


def _numbered(text: str, name: str) -> Numbered:
    number, lines = 0, text.count("\n") + 1
    for number, dump in enumerate(read_log(text, name=name), 1):
        _progress("")
        yield number, dump
        _progress(f"reading {name}: {min(100 * dump.line // lines, 99)}%")
    _progress("")
    if not number:
        raise RelayValueError(f"{name}: found no Relay dump")


def _progress(message: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)


def _row(number: int, dump: Dump, summary: str) -> str:
    return f"{number:4}  line {dump.line:<7} {summary:<24} {printable(dump.label)}".rstrip()


def _operators(module: Module) -> Counter[str]:
    return Counter(node.op.name for node in walk(module) if type(node) is Call and type(node.op) is Op)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _unreadable(number: int, dump: Dump) -> int:
    assert dump.error
    print(_row(number, dump, "not readable"), f"      {dump.error.location}: {dump.error.message}", sep="\n")
    return FOUND


def _list(dumps: Numbered) -> int:
    status = FINE
    for number, dump in dumps:
        if dump.module is None:
            status = _unreadable(number, dump)
            continue
        functions, calls = len(dump.module.functions), _operators(dump.module).total()
        print(_row(number, dump, f"{_counted(functions, 'function')}, {_counted(calls, 'call')}"))
    return status


def _passes(dumps: Numbered) -> Iterator[tuple[int, Dump, Module | None, Module | None]]:
    """Each pass's dump, with the module before and after it. An unreadable dump comes with neither."""
    last: tuple[int, Dump] | None = None
    for number, dump in dumps:
        if dump.module is None:
            yield number, dump, None, None
            continue
        if last:
            # Where dumps are made only before passes, what a pass did shows in the next one.
            owner = last if _BEFORE.match(last[1].label) and _BEFORE.match(dump.label) else (number, dump)
            yield *owner, last[1].module, dump.module
        last = number, dump


def _list_changes(dumps: Numbered) -> int:
    status = FINE
    for number, dump, before, after in _passes(dumps):
        if before is None or after is None:
            status = _unreadable(number, dump)
        elif not structural_equal(before, after):
            old, new = _operators(before), _operators(after)
            counts = [
                f"{sign}{n} {op}"
                for sign, c in (("+", new - old), ("-", old - new))
                for op, n in sorted(c.items())
            ]
            print(_row(number, dump, f"{old.total()} -> {_counted(new.total(), 'call')}"))
            print(f"      {printable(', '.join(counts)) or 'the same operators'}")
    return status


def _show(dumps: Numbered, wanted: int) -> int:
    number = 0
    for number, dump in dumps:
        if number == wanted:
            if dump.module is None:
                raise dump.error or AssertionError
            print(write(dump.module, None).text.rstrip("\n"))
            return FINE
    raise RelayValueError(f"there is no dump {wanted}; the log has dumps 1 to {number}")


def _diff(dumps: Numbered, wanted: int) -> int:
    from relaytext.cli.diff import wants_colour
    from relaytext.report.diff import diff

    for number, dump, before, after in _passes(dumps):
        if number == wanted:
            if before is None or after is None:
                raise dump.error or AssertionError
            changes = diff(before, after)
            print(changes.render(wants_colour()) if changes else f"dump {wanted}: the pass changed nothing")
            return FOUND if changes else FINE
    raise RelayValueError(f"the log does not show the module both before and after a pass numbered {wanted}")
