"""Reading the files that commands are given. ``-`` is standard input."""

from __future__ import annotations

import sys
from pathlib import Path

from relaytext.errors import RelayValueError
from relaytext.files.disk import STDIN
from relaytext.files.loading import module_from
from relaytext.files.programs import as_text
from relaytext.ir import Module


def name_of(path: str) -> str:
    return STDIN if path == "-" else path


def read_bytes(path: str) -> bytes:
    if path != "-":
        return Path(path).read_bytes()
    if sys.stdin is None:
        raise RelayValueError("standard input is closed")
    return sys.stdin.buffer.read()


def read_text(path: str) -> str:
    return as_text(read_bytes(path), name_of(path))


def read_input(path: str) -> Module:
    return module_from(read_bytes(path), name_of(path))
