"""``load``: a program from a file of any kind that holds one."""

from __future__ import annotations

import os
from pathlib import Path

from relaytext.files.kinds import PathLike, is_archive
from relaytext.files.programs import as_text, read_module
from relaytext.ir import Module


def load(path: PathLike) -> Module:
    """The module in a file of text, JSON or an archive. An expression becomes its ``@main``."""
    return module_from(Path(path).read_bytes(), os.fspath(path))


def module_from(data: bytes, name: str) -> Module:
    if is_archive(data):
        from relaytext.files.archives import read_archive

        return read_archive(data, name)
    text = as_text(data, name)
    del data  # which is as large as the text, weights and all
    return read_module(text, name)
