"""Reading the files that commands are given. ``-`` is standard input."""

from __future__ import annotations

import sys
from pathlib import Path

from relaytext.ir import Module
from relaytext.syntax.files import as_text, read_module


def name_of(path: str) -> str:
    return "<stdin>" if path == "-" else path


def read_text(path: str) -> str:
    return as_text(sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes(), name_of(path))


def read_input(path: str) -> Module:
    return read_module(read_text(path), name_of(path))
