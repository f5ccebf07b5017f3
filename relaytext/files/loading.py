"""``load``. It stands above both syntax and transform, since the weights in an archive are bound."""

from __future__ import annotations

import os
from pathlib import Path

from relaytext.files.disk import PathLike
from relaytext.files.programs import as_text, is_archive, read_module
from relaytext.ir import Module


def load(path: PathLike) -> Module:
    """The module in a file of text, JSON or an archive. An expression becomes its ``@main``."""
    return module_from(Path(path).read_bytes(), os.fspath(path))


def module_from(data: bytes, name: str) -> Module:
    if not is_archive(data):
        return read_module(as_text(data, name), name)
    from relaytext.files.archives import read_archive
    from relaytext.transform.params import bind_params

    module, weights = read_archive(data, name)
    return bind_params(module, weights)
