"""The program in a gzipped file, in a model that tvmc saved, or in TVM's Model Library Format."""

from __future__ import annotations

import gzip
import io
import posixpath
import re
import tarfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from relaytext.errors import RelayTextError, RelayValueError
from relaytext.files.kinds import GZIP_MAGIC, is_tar
from relaytext.files.params import read_params
from relaytext.files.programs import as_text, read_module
from relaytext.ir import Function, Module, Tensor
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.transform.params import bind_params, use_of_main
from relaytext.wording import clip

_LIBRARY_TEXT = re.compile(r"(?:src/)?relay\.txt|src/[^/]+\.relay")
_LIBRARY_WEIGHTS = re.compile(r"parameters/[^/]+\.params")
#: What ``tvmc compile`` packs, for the graph executor and for the VM.
_COMPILED = frozenset({"mod.so", "mod.tar", "mod.params", "lib.so", "lib.tar"})
_CHUNK = 1 << 24


def read_archive(data: bytes, name: str) -> Module:
    """The module, with the weights that belong to its parameters. Nothing is unpacked to disk."""
    with _damage_reported(name):
        if data.startswith(GZIP_MAGIC):
            data = _unzipped(data, name)
        members = _members(data) if is_tar(data) else None
    if members is None:
        return read_module(as_text(data, name), name)

    def module_in(member: str) -> Module:
        where = f"{name}/{clip(member)}"
        return read_module(as_text(bytes(members[member]), where), where)

    def weights_in(member: str) -> dict[str, Tensor]:
        return read_params(members[member], f"{name}/{clip(member)}")

    if "model.json" in members:
        if "model.params" not in members:
            raise RelayValueError(f"{name}: this archive is cut short: it has no model.params")
        return _with_weights(module_in("model.json"), weights_in("model.params"), name)
    texts = list(filter(_LIBRARY_TEXT.fullmatch, members))
    if len(texts) == 1:
        # A library's weights are those of its compiled code, and need not be those that its Relay names.
        files = list(filter(_LIBRARY_WEIGHTS.fullmatch, members))
        weights = {
            f"{file}/{key}" if len(files) > 1 else key: weight
            for file in files
            for key, weight in weights_in(file).items()
        }
        return _noting_left_out(module_in(texts[0]), weights)
    if texts:
        raise RelayValueError(
            f"{name}: this holds several models; unpack one of {clip(', '.join(texts), 200)}"
        )
    if not _COMPILED.isdisjoint(members):
        raise RelayValueError(f"{name}: this is a model that tvmc has compiled, which holds no Relay")
    raise RelayValueError(f"{name}: this archive has neither tvmc's model.json nor a library's Relay text")


def _with_weights(module: Module, weights: Mapping[str, Tensor], name: str) -> Module:
    main = module.functions.get("main")
    can_bind = isinstance(main, Function) and use_of_main(module) is None
    params = {param.name_hint for param in module["main"].params} if can_bind else set()
    try:
        module = bind_params(module, {key: weight for key, weight in weights.items() if key in params})
    except RelayTextError as error:
        raise RelayValueError(f"{name}/model.params: {error}") from None
    return _noting_left_out(module, {key: weight for key, weight in weights.items() if key not in params})


def _noting_left_out(module: Module, weights: Mapping[str, Tensor]) -> Module:
    return module.replace(spelling=module.spelling._replace(weights_left_out=tuple(weights.items())))


@contextmanager
def _damage_reported(name: str) -> Iterator[None]:
    try:
        yield
    except RelayTextError:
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
