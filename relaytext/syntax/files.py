"""Programs in files. A name that ends in ``.json`` means TVM's JSON, and any other means text."""

from __future__ import annotations

import os
from pathlib import Path

from relaytext.errors import ParseError, RelayValueError, Source
from relaytext.ir import Expr, Module, structural_equal
from relaytext.syntax.disk import PathLike, descriptor_of, is_same_file, write_file
from relaytext.syntax.json.exchange import load_json, save_json
from relaytext.syntax.losses import losses
from relaytext.syntax.parse.reader import parse
from relaytext.syntax.print.writer import Printed, StyleName, write


def is_json(path: PathLike) -> bool:
    return os.fspath(path).lower().endswith(".json")


def load(path: PathLike) -> Module:
    """The module in a file. An expression becomes its ``@main``."""
    return read_module(as_text(Path(path).read_bytes(), os.fspath(path)), os.fspath(path))


def read_module(text: str, name: str) -> Module:
    if not is_json(name):
        return parse(text, name=name)
    node = load_json(text, name=name)
    if not isinstance(node, (Module, Expr)):
        raise RelayValueError(
            f"{name}: this JSON holds a {type(node).__name__}, not a program; use load_json"
        )
    return node if isinstance(node, Module) else Module.from_expr(node)


def as_text(data: bytes, name: str) -> str:
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError as error:
        good = data[: error.start].decode("utf-8")
        message = f"this file is not UTF-8 (byte 0x{data[error.start]:02X}); save it as UTF-8"
        raise ParseError(message, Source(good, name), len(good)) from None


class LossError(RelayValueError):
    """Writing a program over its own file would lose a part of that file."""


def save(node: Module | Expr, path: PathLike, *, style: StyleName = None) -> None:
    """Write a program to a file, whole or not at all.

    The file that the program was read from keeps its comments and line ends, as with ``fmt --write``.
    """
    write_program(node, path, style)


def write_program(node: Module | Expr, path: PathLike, style: StyleName) -> Printed | None:
    """``save``, which also gives what was printed, if that was text."""
    origin = [node.source.name] if isinstance(node, (Module, Expr)) and node.source else []
    if is_json(path):
        write_file(path, save_json(node).encode(), [name for name in origin if not is_json(name)])
        return None
    if not any(is_same_file(path, name) for name in origin) or descriptor_of(path) is not None:
        printed = write(node, style)
        write_file(path, printed.text.encode())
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
