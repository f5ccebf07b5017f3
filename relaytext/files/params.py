"""Weights by name, in TVM's ``.params`` and numpy's ``.npz``."""

from __future__ import annotations

import io
import math
import os
import struct
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError
from relaytext.files.disk import PathLike, write_file
from relaytext.ir import Tensor
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.ir.tensor import FORMATS, LONGEST_HEADER, read_header
from relaytext.wording import clip

PARAMS_MAGIC = (0xF7E58D4F05049CB7).to_bytes(8, "little")
ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_COUNT = struct.Struct("<Q")
#: The most dimensions that every release of numpy allows.
_NUMPY_RANK = 32

#: Reads the tensor that a stream has reached, given what its header says.
_Reader = Callable[[io.BufferedIOBase, str, tuple[int, ...], int, int], Any]


def load_params(path: PathLike) -> dict[str, Any]:
    """The arrays in a ``.params`` or ``.npz`` file. One whose dtype numpy lacks stays a ``Tensor``."""
    with Path(_checked(path)).open("rb") as file:
        found = _read(file if file.seekable() else io.BytesIO(file.read()), os.fspath(path), _next_array)
    return {name: value.as_weight() if type(value) is Tensor else value for name, value in found.items()}


def save_params(params: Mapping[str, Any], path: PathLike) -> None:
    """Write arrays by name, as TVM's ``.params`` or numpy's ``.npz`` according to the suffix."""
    write_file(_checked(path), params_as_bytes(params, path))


def _checked(path: PathLike) -> PathLike:
    if not isinstance(path, (str, os.PathLike)):
        raise RelayTypeError(f"expected the path of a file, not {type(path).__name__}")
    return path


def read_params(data: bytes, file_name: str) -> dict[str, Tensor]:
    return _read(io.BytesIO(data), file_name, _next_tensor)


def _read(stream: io.BufferedIOBase, file_name: str, next_value: _Reader) -> dict[str, Any]:
    values: dict[str, Any] = {}
    try:
        if not (magic := stream.read(len(PARAMS_MAGIC))).startswith((PARAMS_MAGIC, *ZIP_MAGICS)):
            raise RelayValueError("this is neither TVM's .params nor numpy's .npz")
        is_tvms = magic == PARAMS_MAGIC
        for name, value in _read_tvm(stream, next_value) if is_tvms else _read_npz(magic + stream.read()):
            if values.setdefault(name, value) is not value:
                raise RelayValueError(f"two weights are named {clip(name)}")
    except RelayTextError as error:
        raise RelayValueError(f"{file_name}: {error}") from None
    return values


def params_as_bytes(params: Mapping[str, Any], path: PathLike) -> list[bytes]:
    """The file in pieces, since to join them would copy every weight again."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".params", ".npz"):
        raise RelayValueError(f"{os.fspath(path)}: the name of a file of weights must end in .params or .npz")
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise RelayTypeError("expected a mapping from names to arrays")
    tensors = {name: Tensor.of(value) for name, value in params.items()}
    try:
        return [_as_npz(tensors)] if suffix == ".npz" else _as_tvm(tensors)
    except UnicodeError:
        raise RelayValueError("the name of a weight cannot be written in UTF-8") from None


def _read_tvm(stream: io.BufferedIOBase, next_value: _Reader) -> Iterator[tuple[str, Any]]:
    """After the magic and a zero come the count of names, the names, the count again, and the tensors."""
    length = stream.seek(0, os.SEEK_END)
    stream.seek(2 * _COUNT.size)

    def take(size: int) -> bytes:
        if size > length - stream.tell():
            raise RelayValueError("the file is cut short within its list of names")
        return stream.read(size)

    def count() -> int:
        return int.from_bytes(take(_COUNT.size), "little")

    names = [str(take(count()), "utf-8", "surrogateescape") for _ in range(count())]
    if (tensors := count()) != len(names):
        raise RelayValueError(f"the file has {len(names):,} names for {tensors:,} tensors")
    for name in names:
        try:
            at = stream.tell()
            header = read_header(stream.read(LONGEST_HEADER), length - at)
            stream.seek(at)
            yield name, next_value(stream, *header)
        except RelayValueError as error:
            raise RelayValueError(f"{clip(name)}: {error}") from None
    if stream.tell() < length:
        raise RelayValueError("there is more in the file after its last tensor")


def _next_tensor(stream: io.BufferedIOBase, dtype: str, shape: tuple[int, ...], start: int, end: int) -> Any:
    return Tensor.unpack(stream.read(end))


def _next_array(stream: io.BufferedIOBase, dtype: str, shape: tuple[int, ...], start: int, end: int) -> Any:
    """The data goes straight from the file into the array, if numpy can surely hold it."""
    if dtype not in FORMATS or start == end or len(shape) > _NUMPY_RANK:
        return _next_tensor(stream, dtype, shape, start, end)
    import numpy

    array = numpy.empty(shape, numpy.dtype(dtype).newbyteorder("<"))
    stream.seek(start, os.SEEK_CUR)
    if stream.readinto(array.reshape(-1).view("u1").data) < end - start:
        raise RelayValueError("the file was cut short while it was read")
    return array


def _as_tvm(tensors: Mapping[str, Tensor]) -> list[bytes]:
    count = _COUNT.pack(len(tensors))
    names = [name.encode("utf-8", "surrogateescape") for name in tensors]
    head = [PARAMS_MAGIC, _COUNT.pack(0), count, *(_COUNT.pack(len(name)) + name for name in names), count]
    return [*head, *(tensor.packed for tensor in tensors.values())]


def _read_npz(data: bytes) -> Iterator[tuple[str, Tensor]]:
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > MAX_UNPACKED:
                raise RelayValueError(f"this unpacks to more than {MAX_UNPACKED:,} bytes")
            for member in members:
                name = member.filename.removesuffix(".npy")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise RelayValueError(f"{clip(name)} is compressed in a way that numpy does not use")
                with archive.open(member) as stream:
                    yield name, _read_npy(stream, member.file_size, name)
    except (RelayTextError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and numpy have a dozen kinds of error for a damaged file
        raise RelayValueError(f"this .npz is cut short or damaged: {clip(str(error), 100)}") from None


def _read_npy(stream: IO[bytes], size: int, name: str) -> Tensor:
    """numpy's own reader would allocate whatever the header declares, before it finds the data missing."""
    import numpy
    from numpy.lib import format as npy

    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(stream)
    if dtype.name not in FORMATS:
        raise RelayValueError(f"{clip(name)} has the dtype {clip(str(dtype))}, which Relay does not have")
    data, needed = stream.read(size), math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise RelayValueError(f"{clip(name)} declares {needed:,} bytes of data, but has {len(data):,}")
    return Tensor.of(numpy.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C"))


def _as_npz(tensors: Mapping[str, Tensor]) -> bytes:
    import zipfile

    import numpy

    # numpy.savez would take a weight that is named `file` for its own argument.
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, tensor in tensors.items():
            if tensor.dtype not in FORMATS:
                raise RelayValueError(f"{clip(name)} is {tensor.dtype}, which .npz cannot hold; use .params")
            if (member := zipfile.ZipInfo(f"{name}.npy")).filename != f"{name}.npy":
                raise RelayValueError(f"{clip(name)} cannot be a name in an .npz; use .params")
            with archive.open(member, "w", force_zip64=True) as stream:
                numpy.save(stream, tensor.numpy())
    return buffer.getvalue()
