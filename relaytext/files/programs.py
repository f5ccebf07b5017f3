"""Programs in files. One is written as TVM's JSON if its name ends in ``.json``, and else as text."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from relaytext.errors import ParseError, RelayValueError, Source
from relaytext.files.disk import PathLike, descriptor_of, is_same_file, write_file
from relaytext.files.losses import losses
from relaytext.files.params import PARAMS_MAGIC, ZIP_MAGICS
from relaytext.ir import Expr, Module, structural_equal
from relaytext.syntax.json.exchange import load_json, save_json
from relaytext.syntax.parse.reader import parse
from relaytext.syntax.print.writer import Printed, StyleName, write

GZIP_MAGIC = b"\x1f\x8b\x08"
#: No Relay text starts with a string and a colon within a brace. The JSON may itself be within a string.
_JSON_START = re.compile(r'\ufeff?\s*"?\{(?:\s|\\[nrt])*\\?"\w+\\?"\s*:')


def is_json(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".json")


def holds_json(text: str, name: str) -> bool:
    return is_json(name) or bool(_JSON_START.match(text))


def is_archive(data: bytes) -> bool:
    return data.startswith(GZIP_MAGIC) or data.startswith((b"ustar\0", b"ustar  \0"), 257)


def read_module(text: str, name: str) -> Module:
    if not holds_json(text, name):
        return parse(text, name=name)
    node = load_json(text, name=name)
    if not isinstance(node, (Module, Expr)):
        raise RelayValueError(
            f"{name}: this JSON holds a {type(node).__name__}, not a program; use load_json"
        )
    return node if isinstance(node, Module) else Module.from_expr(node)


def as_text(data: bytes, name: str) -> str:
    if data.startswith((PARAMS_MAGIC, *ZIP_MAGICS)):
        what = "TVM's weights" if data.startswith(PARAMS_MAGIC) else "a zip file, such as numpy's weights"
        raise RelayValueError(
            f"{name}: this is {what}, not a program; `relaytext params --bind` takes weights"
        )
    if is_archive(data):
        raise RelayValueError(f"{name}: this is an archive or a compressed file, not text")
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        good = data[: error.start].decode("utf-8")
        message = f"this file is not UTF-8 (byte 0x{data[error.start]:02X}); if it is text, save it as UTF-8"
        raise ParseError(message, Source(good, name), len(good)) from None


class LossError(RelayValueError):
    """Writing a program over its own file would lose a part of that file."""


def save(node: Module | Expr, path: PathLike, *, style: StyleName = None) -> None:
    """Write a program to a file, whole or not at all.

    The file that the program was read from keeps its comments and line ends, as with ``fmt --write``.
    """
    write_program(node, path, style)


def write_program(
    node: Module | Expr, path: PathLike, style: StyleName, inputs: Iterable[str] = ()
) -> Printed | None:
    """``save``, which also gives what was printed, if that was text.

    ``inputs`` are the files that the program came from, which only a file of their own kind may replace.
    """
    if Path(path).suffix.lower() in (".tar", ".gz", ".tgz", ".params", ".npz"):
        raise RelayValueError(
            f"{os.fspath(path)}: a program is written as text or JSON, so give it another suffix"
        )
    origin = [node.source.name] if isinstance(node, (Module, Expr)) and node.source else []
    if is_json(path):
        write_file(path, save_json(node).encode(), [name for name in (*origin, *inputs) if not is_json(name)])
        return None
    if not any(is_same_file(path, name) for name in origin) or descriptor_of(path) is not None:
        printed = write(node, style)
        write_file(path, printed.text.encode(), inputs)
        return printed
    old, name = Path(path).read_bytes(), os.fspath(path)
    printed = write(node, style, keep_comments=True)
    # What an edit took out is meant to go, so only the program that the file holds can lose something.
    if isinstance(node, Module) and losses(node, printed, style) and _holds(old, node):
        check_nothing_is_lost(node, printed, style, name)
    replace_text(path, old, printed.text)
    return printed


def _holds(data: bytes, module: Module) -> bool:
    try:
        return structural_equal(parse(as_text(data, "")), module, map_free_vars=True)
    except ParseError:
        return False


def check_nothing_is_lost(module: Module, printed: Printed, style: StyleName, name: str) -> None:
    if lost := losses(module, printed, style):
        raise LossError("\n".join([*lost, f"{name}: not formatted, and left alone"]))


def replace_text(path: PathLike, old: bytes, text: str) -> None:
    """Write text over a file that holds ``old``, with the line ends that it had."""
    write_file(path, (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode())
