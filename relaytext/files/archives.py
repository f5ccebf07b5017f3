"""The program in one of TVM's tar archives: a model that tvmc saved, or the Model Library Format."""

from __future__ import annotations

import gzip
import io
import posixpath
import re
import tarfile
import zlib

from relaytext.errors import RelayValueError
from relaytext.files.params import read_params
from relaytext.files.programs import GZIP_MAGIC, as_text, read_module
from relaytext.ir import Module, Tensor
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.wording import clip

_LIBRARY_TEXT = re.compile(r"(?:src/)?relay\.txt|src/[^/]+\.relay")
_CHUNK = 1 << 24


def read_archive(data: bytes, name: str) -> tuple[Module, dict[str, Tensor]]:
    """The module, and the weights that belong to its parameters. Nothing is unpacked to disk."""
    try:
        members = _members(_unzipped(data, name) if data.startswith(GZIP_MAGIC) else data)
    except RelayValueError:
        raise
    except (
        tarfile.TarError,
        OSError,
        EOFError,
        zlib.error,
        ValueError,
        OverflowError,
        RecursionError,
    ) as error:
        raise RelayValueError(f"{name}: this archive is cut short or damaged: {clip(str(error))}") from None

    def module_in(member: str) -> Module:
        where = f"{name}/{clip(member)}"
        return read_module(as_text(bytes(members[member]), where), where)

    if "model.json" in members:
        if "model.params" not in members:
            raise RelayValueError(f"{name}: this archive is cut short: it has no model.params")
        return module_in("model.json"), read_params(bytes(members["model.params"]), f"{name}/model.params")
    texts = list(filter(_LIBRARY_TEXT.fullmatch, members))
    if len(texts) == 1:
        return module_in(texts[0]), {}
    if texts:
        raise RelayValueError(
            f"{name}: this holds several models; unpack one of {clip(', '.join(texts), 200)}"
        )
    if "mod.params" in members or "mod.so" in members:
        raise RelayValueError(f"{name}: this is a model that tvmc has compiled, which holds no Relay")
    raise RelayValueError(f"{name}: this archive has neither tvmc's model.json nor a library's Relay text")


def _unzipped(data: bytes, name: str) -> bytes:
    with gzip.open(io.BytesIO(data)) as stream, io.BytesIO() as unzipped:
        while unzipped.write(stream.read(_CHUNK)):
            if unzipped.tell() > MAX_UNPACKED:
                raise RelayValueError(f"{name}: this unpacks to more than {MAX_UNPACKED:,} bytes")
        return unzipped.getvalue()


def _members(data: bytes) -> dict[str, memoryview]:
    """Views of the plain files, so that a size in a header allocates nothing. A link is not followed."""
    members, end = {}, 0
    with tarfile.open(fileobj=io.BytesIO(data), mode="r:") as archive:
        for member in archive:
            if member.size < 0 or member.offset_data <= end:
                raise tarfile.ReadError("a member has a negative size")
            end = member.offset_data
            if member.isfile() and not member.issparse():
                members[posixpath.normpath(member.name)] = memoryview(data)[end : end + member.size]
        # tarfile takes a missing or damaged header for the end, which is really marked by a block of zeros.
        if data[archive.offset : archive.offset + tarfile.BLOCKSIZE] != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError("its end is missing")
    return members
