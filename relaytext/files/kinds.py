"""What a file holds, as its name or its first bytes tell."""

from __future__ import annotations

import os
from typing import Literal

PathLike = str | os.PathLike[str]
#: Each is worded so that a message can use it.
Kind = Literal["a program", "weights", "an array", "a picture", "an ONNX model", "an archive"]

GZIP_MAGIC = b"\x1f\x8b\x08"
PARAMS_MAGIC = (0xF7E58D4F05049CB7).to_bytes(8, "little")
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
#: The tag of a model's first field, its version.
ONNX_START = b"\x08"
#: How many bytes it takes to tell what a file holds.
START_LENGTH = 512

_BY_SUFFIX: dict[str, Kind] = {
    ".relay": "a program",
    ".rly": "a program",
    ".json": "a program",
    ".params": "weights",
    ".npz": "weights",
    ".npy": "an array",
    ".dot": "a picture",
    ".svg": "a picture",
    ".png": "a picture",
    ".onnx": "an ONNX model",
    ".tar": "an archive",
    ".gz": "an archive",
    ".tgz": "an archive",
    ".zip": "an archive",
}


def suffix_of(path: PathLike) -> str:
    return os.path.splitext(path)[1].lower()


def kind_by_name(path: PathLike) -> Kind | None:
    return _BY_SUFFIX.get(suffix_of(path))


def is_tar(start: bytes) -> bool:
    return start.startswith((b"ustar\0", b"ustar  \0"), 257)


def is_archive(start: bytes) -> bool:
    """Whether it is a tar file or a gzipped one."""
    return start.startswith(GZIP_MAGIC) or is_tar(start)


def is_weights(start: bytes) -> bool:
    return start.startswith((PARAMS_MAGIC, *ZIP_MAGICS))
