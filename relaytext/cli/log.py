"""``relaytext log``"""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import BinaryIO

from relaytext.cli import FINE, FOUND
from relaytext.cli.inputs import name_of, opened
from relaytext.errors import RelayValueError
from relaytext.files.kinds import START_LENGTH, is_archive
from relaytext.files.logs import Dump, read_log
from relaytext.files.programs import as_text
from relaytext.ir import Call, Function, Module, Op, walk
from relaytext.report.groups import mark_of, sort_of
from relaytext.report.passes import history
from relaytext.syntax.print.writer import write
from relaytext.wording import counted, printable

Numbered = Iterator[tuple[int, Dump]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a log, or - for standard input")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--changed", action="store_true", help="list only the passes that changed the module")
    mode.add_argument("--show", type=int, metavar="N", help="print dump number N")
    mode.add_argument("--diff", type=int, metavar="N", help="show what the pass of dump number N did")


def run(args: argparse.Namespace) -> int:
    with opened(args.file) as file, closing(_numbered(file, name_of(args.file))) as dumps:
        if args.show is not None:
            return _show(dumps, args.show)
        if args.diff is not None:
            return _diff(dumps, args.diff)
        return _list_changes(dumps) if args.changed else _list(dumps)


def _numbered(file: BinaryIO, name: str) -> Generator[tuple[int, Dump], None, None]:
    """Whoever takes a dump must drop it before asking for the next, or two are in memory at once."""
    stream = io.BufferedReader(file)  # type: ignore[type-var]
    start = stream.peek(START_LENGTH)
    if is_archive(start):  # a tar file would pass for a log of its members, with stray bytes between them
        raise RelayValueError(f"{name}: this is an archive or a compressed file; unpack the log first")
    size = os.path.getsize(name) if os.path.isfile(name) else 0
    # Any program may have written between the dumps.
    text = io.TextIOWrapper(stream, "utf-8", "surrogateescape")
    number = 0
    try:
        for dump in read_log(text, name=name):
            number += 1
            _progress("")
            yield number, dump
            del dump
            done = f"{min(100 * stream.tell() // size, 99)}%" if size else counted(number, "dump")
            _progress(f"reading {name}: {done}")
    finally:
        _progress("")
        text.detach().detach()  # or the two wrappers would close standard input
    if not number:
        as_text(start.rpartition(b"\n")[0] or start, name)  # which fails if the encoding is the reason
        raise RelayValueError(f"{name}: found no Relay dump")


def _progress(message: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)


def _row(number: int, line: int, summary: str, label: str) -> str:
    return f"{number:4}  line {line:<7} {summary:<24} {printable(label)}".rstrip()


def _operators(module: Module) -> Counter[str]:
    return Counter(node.op.name for node in walk(module) if type(node) is Call and type(node.op) is Op)


def _groups(module: Module) -> Counter[str]:
    return Counter(sort_of(node) for node in walk(module) if type(node) is Function and mark_of(node))


def _list(dumps: Numbered) -> int:
    status = FINE
    for number, dump in dumps:
        if dump.module is None:
            print(_unreadable(number, dump))
            status = FOUND
        else:
            functions, calls = len(dump.module.functions), _operators(dump.module).total()
            print(
                _row(
                    number,
                    dump.line,
                    f"{counted(functions, 'function')}, {counted(calls, 'call')}",
                    dump.label,
                )
            )
        del dump
    return status


def _unreadable(number: int, dump: Dump) -> str:
    assert dump.error
    row = _row(number, dump.line, "not readable", dump.label)
    return f"{row}\n      {dump.error.location}: {dump.error.message}"


def _whole(dumps: Numbered, others: dict[int, Dump]) -> Numbered:
    """The dumps, with a fragment as one that cannot be read. Those two sorts are also put in ``others``."""
    for number, dump in dumps:
        if dump.module is None or dump.is_fragment:
            others[number] = dump
            dump = dump._replace(module=None)
        yield number, dump
        del dump


def _list_changes(dumps: Numbered) -> int:
    others: dict[int, Dump] = {}
    found = history(_whole(dumps, others))
    entries = [
        (
            number,
            _unreadable(number, dump) if dump.error else _row(number, dump.line, "not compared", dump.label),
        )
        for number, dump in others.items()
    ]
    for step in found.steps:
        number, line, *_ = step.banners[0]
        old, new = _operators(step.before), _operators(step.after)
        row = _row(number, line, f"{old.total():,} -> {counted(new.total(), 'call')}", step.cause)
        counts = [f"+{n} {op}" for op, n in sorted((new - old).items())]
        counts += [f"-{n} {op}" for op, n in sorted((old - new).items())]
        old, new = _groups(step.before), _groups(step.after)
        counts += [f"made {counted(n, f'{sort} group')}" for sort, n in sorted((new - old).items())]
        counts += [f"took away {counted(n, f'{sort} group')}" for sort, n in sorted((old - new).items())]
        entries.append((number, f"{row}\n      {printable(', '.join(counts)) or 'the same operators'}"))
    for _, entry in sorted(entries):
        print(entry)
    if found.left_out:
        print(f"left out: {counted(len(found.left_out), 'dump')} from within a pass", file=sys.stderr)
    return FOUND if others else FINE


def _show(dumps: Numbered, wanted: int) -> int:
    number = 0
    for number, dump in dumps:
        if number == wanted:
            if dump.module is None:
                raise dump.error or AssertionError
            if dump.is_fragment:
                print(
                    f"dump {number} is a fragment; what it takes from outside is free here", file=sys.stderr
                )
            print(write(dump.module, None).text.rstrip("\n"))
            return FINE
        del dump
    raise RelayValueError(f"there is no dump {wanted}; the log has dumps 1 to {number}")


def _diff(dumps: Numbered, wanted: int) -> int:
    from relaytext.cli.diff import wants_colour
    from relaytext.report.diff import diff

    others: dict[int, Dump] = {}
    found = history(_whole(dumps, others))
    if wanted in others and (error := others[wanted].error):
        raise error
    steps = [step for step in found.steps if any(banner.number == wanted for banner in step.banners)]
    for step in steps:
        print(diff(step.before, step.after).render(wants_colour()))
    if steps:
        return FOUND
    if any(banner.number == wanted for banner in found.left_out):
        raise RelayValueError(f"dump {wanted} is from within a pass; --changed lists those to compare")
    # The dump on the other side of the pass has to be there too.
    shown = {banner.number: banner for banner in found.banners}
    if wanted in shown:
        other = wanted + 1 if shown[wanted].is_before else wanted - 1
        if other not in others and min(shown) <= other <= max(shown):
            print(f"dump {wanted}: the pass changed nothing")
            return FINE
    raise RelayValueError(f"the log does not show the module both before and after a pass numbered {wanted}")
