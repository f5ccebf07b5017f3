"""Programs in files. A name that ends in ``.json`` means TVM's JSON, and any other means text."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from relaytext.errors import ParseError, RelayValueError, Source
from relaytext.ir import Expr, Module
from relaytext.syntax.json.exchange import load_json, save_json
from relaytext.syntax.parse.reader import parse
from relaytext.syntax.print.writer import StyleName, write

PathLike = str | os.PathLike[str]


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


def save(node: Module | Expr, path: PathLike, *, style: StyleName = None) -> None:
    """Write a program to a file, whole or not at all."""
    write_atomically(path, (save_json(node) if is_json(path) else write(node, style).text).encode())


def replace_text(path: PathLike, old: bytes, text: str) -> None:
    """Write text over a file that holds ``old``, with the line ends that it had."""
    write_atomically(path, (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode())


def write_atomically(path: PathLike, data: bytes) -> None:
    """Replace a file in one step. It keeps its permissions, and a link to it stays a link."""
    if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
        Path(path).write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".relaytext-{os.urandom(6).hex()}.tmp")
    try:
        scratch.write_bytes(data)
        if target.exists():
            shutil.copymode(target, scratch)
        os.replace(scratch, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()
