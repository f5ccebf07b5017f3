"""Reading the files that commands are given. ``-`` is standard input."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from relaytext.errors import RelayValueError
from relaytext.files.disk import STDIN
from relaytext.files.loading import module_from
from relaytext.files.programs import as_text
from relaytext.ir import Module
from relaytext.wording import clip, counted, listed


def name_of(path: str) -> str:
    return STDIN if path == "-" else path


@contextmanager
def opened(path: str) -> Iterator[BinaryIO]:
    if path != "-":
        with open(path, "rb") as file:
            yield file
    elif sys.stdin is None:
        raise RelayValueError("standard input is closed")
    else:
        yield sys.stdin.buffer


def read_bytes(path: str) -> bytes:
    with opened(path) as file:
        return file.read()


def read_text(path: str) -> str:
    return as_text(read_bytes(path), name_of(path))


def read_input(path: str) -> Module:
    module = module_from(read_bytes(path), name_of(path))
    if names := [clip(name) for name, _ in module.spelling.weights_left_out]:
        weights = counted(len(names), "weight of this archive is", "weights of this archive are")
        print(f"{name_of(path)}: {weights} left out: {listed(names)}", file=sys.stderr)
    return module
