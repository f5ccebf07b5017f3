"""Programs in files. One is written as text, unless its name ends in ``.json`` or ``.onnx``."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from relaytext.errors import ParseError, RelayValueError, Source
from relaytext.files.disk import check_writable, descriptor_of, is_same_file, write_file, write_files
from relaytext.files.kinds import ONNX_START, PARAMS_MAGIC, PathLike, is_archive, is_weights, suffix_of
from relaytext.ir import Expr, Module, structural_equal, walk
from relaytext.ir.module import to_module
from relaytext.syntax.parse.reader import parse
from relaytext.syntax.print.writer import Printed, StyleName, write

#: No Relay text starts with a string and a colon within a brace. The JSON may itself be within a string.
_JSON_START = re.compile(r'\ufeff?\s*"?\{(?:\s|\\[nrt])*\\?"\w+\\?"\s*:')


def is_json(path: PathLike) -> bool:
    return suffix_of(path) == ".json"


def holds_json(text: str, name: str) -> bool:
    return is_json(name) or bool(_JSON_START.match(text))


def read_module(text: str, name: str) -> Module:
    if not holds_json(text, name):
        return parse(text, name=name)
    from relaytext.syntax.json.exchange import load_json

    node = load_json(text, name=name)
    if not isinstance(node, (Module, Expr)):
        raise RelayValueError(
            f"{name}: this JSON holds a {type(node).__name__}, not a program; use load_json"
        )
    return to_module(node)


def as_text(data: bytes, name: str) -> str:
    if is_weights(data):
        what = "TVM's weights" if data.startswith(PARAMS_MAGIC) else "a zip file, such as numpy's weights"
        raise RelayValueError(
            f"{name}: this is {what}, not a program; `relaytext params --bind` takes weights"
        )
    if is_archive(data):
        raise RelayValueError(f"{name}: this is an archive or a compressed file, not text")
    if suffix_of(name) == ".onnx" and data.startswith(ONNX_START):
        raise RelayValueError(f"{name}: this is an ONNX model, which relaytext writes but does not read")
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
    if suffix_of(path) == ".onnx":
        if style is not None:
            raise RelayValueError(f"{os.fspath(path)}: an ONNX model has no style")
        write_onnx(node, path, inputs)
        return None
    check_writable(path)
    origins = _origins(node) if os.path.isfile(path) else []
    if is_json(path):
        from relaytext.syntax.json.exchange import json_for_tvm, save_json

        texts = [name for name in (*origins, *inputs) if not is_json(name)]
        write_file(path, (json_for_tvm(node) if style == "tvm" else save_json(node)).encode(), texts)
        return None
    if descriptor_of(path) is None and any(is_same_file(path, name) for name in origins):
        return _write_over_origin(node, path, style)
    printed = write(node, style)
    write_file(path, printed.text.encode(), inputs)
    return printed


def write_onnx(
    node: Module | Expr, path: PathLike, inputs: Iterable[str] = (), params: Mapping[str, Any] | None = None
) -> list[str]:
    """Export a program, and give the names of the files that this made."""
    from relaytext.export.model import onnx_files

    inputs = [*inputs, *_origins(node)]
    check_writable(path, inputs, "an ONNX model")
    files: dict[Any, Any] = onnx_files(node, os.fspath(path), params)
    write_files(files, inputs, "an ONNX model")
    return list(files)


def _origins(node: Module | Expr) -> list[str]:
    """The names of the texts that any part of a program was read from."""
    nodes = [*walk(node), node]
    return [source.name for source in {each.source for each in nodes} if source]


def _write_over_origin(node: Module | Expr, path: PathLike, style: StyleName) -> Printed:
    """What an edit took out is meant to go. What reading the file left behind, no edit has seen."""
    old, name = Path(path).read_bytes(), os.fspath(path)
    printed = write(node, style, keep_comments=True)
    try:
        held = parse(as_text(old, name), name=name)
    except ParseError:  # something else has been written there since
        pass
    else:
        if structural_equal(held, node, map_free_vars=True):
            check_nothing_is_lost(held, printed, style, name)
        else:
            check_nothing_is_lost(held, write(held, None), None, name)
    replace_text(path, old, printed.text)
    return printed


def check_nothing_is_lost(module: Module, printed: Printed, style: StyleName, name: str) -> None:
    from relaytext.files.losses import losses

    if lost := losses(module, printed, style):
        raise LossError("\n".join([*lost, f"{name}: not formatted, and left alone"]))


def replace_text(path: PathLike, old: bytes, text: str) -> None:
    """Write text over a file that holds ``old``, with the line ends that it had."""
    write_file(path, (text.replace("\n", "\r\n") if b"\r\n" in old else text).encode())
