"""``relaytext fmt``"""

from __future__ import annotations

import argparse
import sys
from contextlib import suppress

from relaytext.cli import FINE, FOUND, complain
from relaytext.cli.inputs import name_of, read_input, read_text
from relaytext.errors import RelayTextError, RelayValueError
from relaytext.files.programs import LossError, check_nothing_is_lost, holds_json, read_module, replace_text
from relaytext.ir import Module
from relaytext.syntax.parse.reader import plain_text
from relaytext.syntax.print.writer import STYLES, Printed, write
from relaytext.wording import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="a program, or - for standard input")
    parser.add_argument("--style", choices=STYLES, help="the default keeps each file's own spelling")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="list the files that would change")
    mode.add_argument("--write", action="store_true", help="rewrite the files that would change")


def run(args: argparse.Namespace) -> int:
    status = FINE
    for path in args.files:
        try:
            status = max(status, _tidy(path, args) if args.check or args.write else _show(path, args))
        except LossError as error:
            print(error, file=sys.stderr)
            status = max(status, FOUND)
        except (RelayTextError, OSError) as error:
            status = complain(error)
    return status


def _show(path: str, args: argparse.Namespace) -> int:
    printed = write(read_input(path), args.style)
    report_renames(printed, name_of(path))
    runs_on = not printed.text.endswith("\n") and (len(args.files) > 1 or sys.stdout.isatty())
    print(printed.text, end="\n" if runs_on else "")
    return FINE


def _tidy(path: str, args: argparse.Namespace) -> int:
    name = name_of(path)
    if (args.write and path == "-") or holds_json(text := read_text(path), name):
        done = "rewritten" if args.write else "checked"
        raise RelayValueError(f"{name}: only a file of Relay text can be {done}")
    module = read_module(text, name)
    printed = write(module, args.style, keep_comments=True)
    if _is_same(printed, text) or (args.style is None and _has_a_style(module, text)):
        return FINE
    check_nothing_is_lost(module, printed, args.style, name)
    if args.check:
        print(f"would reformat {name}")
        return FOUND
    replace_text(path, text.encode(), printed.text)
    report_renames(printed, name)
    print(f"reformatted {name}")
    return FINE


def _is_same(printed: Printed, text: str) -> bool:
    """Line ends, a byte order mark and the last newline are the editor's business."""
    return printed.text.rstrip("\n") == plain_text(text).rstrip("\n")


def _has_a_style(module: Module, text: str) -> bool:
    """Each style numbers temps and constants in its own way, and a golden must stay as it is."""
    for style in STYLES:
        with suppress(RelayValueError):  # the style cannot say this program
            if _is_same(write(module, style, keep_comments=True), text):
                return True
    return False


def add_style_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--style", choices=STYLES, help="the default keeps the file's own spelling")


def print_program(printed: Printed, file_name: str) -> None:
    """The output of a command that makes one program from another."""
    report_renames(printed, file_name)
    print(printed.text, end="" if printed.text.endswith("\n") else "\n")


def report_renames(printed: Printed, file_name: str) -> None:
    for node, old, new in printed.renamed:
        print(
            f"{(node and node.location) or file_name}: renamed {printable(old)} to {printable(new)}",
            file=sys.stderr,
        )
