"""Weights by name, in TVM's ``.params`` and numpy's ``.npz``."""

from __future__ import annotations

import io
import math
import os
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

from relaytext.errors import RelayTextError, RelayTypeError, RelayValueError
from relaytext.files.disk import Pieces, write_file
from relaytext.files.kinds import PARAMS_MAGIC, PathLike, is_weights, suffix_of
from relaytext.ir import Tensor
from relaytext.ir.limits import MAX_UNPACKED
from relaytext.ir.tensor import FORMATS, Header, contents_of, read_header, written_header
from relaytext.wording import clip

_COUNT = struct.Struct("<Q")
#: The most dimensions that every release of numpy allows.
_NUMPY_RANK = 32

#: Makes a value of one tensor in TVM's binary form.
_Unpacker = Callable[[memoryview, Header], Any]


def load_params(path: PathLike) -> dict[str, Any]:
    """The arrays in a ``.params`` or ``.npz`` file. One whose dtype numpy lacks stays a ``Tensor``."""
    with open(_checked(path), "rb") as file:
        found = _read(_into_block(file), os.fspath(path), _as_array)
    return {name: value.as_weight() if type(value) is Tensor else value for name, value in found.items()}


def save_params(params: Mapping[str, Any], path: PathLike) -> None:
    """Write arrays by name, as TVM's ``.params`` or numpy's ``.npz`` according to the suffix."""
    write_params(params, _checked(path))


def write_params(params: Mapping[str, Any], path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """``save_params``, which refuses to replace one of the ``inputs`` that the arrays were made from."""
    write_file(path, params_as_bytes(params, path), inputs, "weights")


def _checked(path: PathLike) -> PathLike:
    if not isinstance(path, (str, os.PathLike)):
        raise RelayTypeError(f"expected the path of a file, not {type(path).__name__}")
    return path


def _into_block(file: io.BufferedReader) -> memoryview:
    """A whole file in one block of memory, which its arrays then share."""
    import numpy

    if not file.seekable():
        return memoryview(bytearray(file.read()))
    # Names have any length and tensors mostly a multiple of eight bytes, so it is the end that is aligned.
    size = os.fstat(file.fileno()).st_size
    shift = -size % 8
    block = numpy.empty(shift + size, "u1").data[shift:]
    return block[: file.readinto(block)]


def read_params(data: bytes | memoryview, file_name: str) -> dict[str, Tensor]:
    return _read(memoryview(data), file_name, _as_tensor)


def read_array(data: bytes, file_name: str) -> Tensor:
    """The one array in a ``.npy`` file."""
    if not data.startswith(b"\x93NUMPY"):
        raise RelayValueError(f"{file_name}: this is not one of numpy's .npy files")
    try:
        with _damage_reported(".npy"):
            return _read_npy(io.BytesIO(data), len(data), "the array")
    except RelayTextError as error:
        raise RelayValueError(f"{file_name}: {error}") from None


@contextmanager
def _damage_reported(suffix: str) -> Iterator[None]:
    try:
        yield
    except (RelayTextError, MemoryError):
        raise
    except Exception as error:  # zipfile, zlib and numpy have a dozen kinds of error for a damaged file
        raise RelayValueError(f"this {suffix} is cut short or damaged: {clip(str(error), 100)}") from None


def _read(data: memoryview, file_name: str, unpack: _Unpacker) -> dict[str, Any]:
    values: dict[str, Any] = {}
    try:
        if not is_weights(magic := bytes(data[: len(PARAMS_MAGIC)])):
            raise RelayValueError("this is neither TVM's .params nor numpy's .npz")
        for name, value in _read_tvm(data, unpack) if magic == PARAMS_MAGIC else _read_npz(data):
            if values.setdefault(name, value) is not value:
                raise RelayValueError(f"two weights are named {clip(name)}")
    except RelayTextError as error:
        raise RelayValueError(f"{file_name}: {error}") from None
    return values


def check_params_name(path: PathLike) -> None:
    if suffix_of(path) not in (".params", ".npz"):
        raise RelayValueError(f"{os.fspath(path)}: the name of a file of weights must end in .params or .npz")


def params_as_bytes(params: Mapping[str, Any], path: PathLike) -> Pieces:
    check_params_name(path)
    if not isinstance(params, Mapping) or not all(isinstance(name, str) for name in params):
        raise RelayTypeError("expected a mapping from names to arrays")
    try:
        return _as_npz(params) if suffix_of(path) == ".npz" else _as_tvm(params)
    except UnicodeError:
        raise RelayValueError("the name of a weight cannot be written in UTF-8") from None


def _read_names(data: memoryview) -> tuple[list[str], int]:
    """After the magic and a zero come the count of names, the names and the count again. Also their end."""
    names, at = [], 3 * _COUNT.size
    try:
        for _ in range(_COUNT.unpack_from(data, 2 * _COUNT.size)[0]):
            start = at + _COUNT.size
            at = start + _COUNT.unpack_from(data, at)[0]
            names.append(str(data[start:at], "utf-8", "surrogateescape"))
        (count,) = _COUNT.unpack_from(data, at)
    except (struct.error, OverflowError, IndexError):
        raise RelayValueError("the file is cut short within its list of names") from None
    if count != len(names):
        raise RelayValueError(f"the file has {len(names):,} names for {count:,} tensors")
    return names, at + _COUNT.size


def _read_tvm(data: memoryview, unpack: _Unpacker) -> Iterator[tuple[str, Any]]:
    names, at = _read_names(data)
    for name in names:
        try:
            header = read_header(data[at:])
        except RelayValueError as error:
            raise RelayValueError(f"{clip(name)}: {error}") from None
        yield name, unpack(data[at : at + header.end], header)
        at += header.end
    if at < len(data):
        raise RelayValueError("there is more in the file after its last tensor")


def _as_tensor(packed: memoryview, header: Header) -> Tensor:
    return Tensor.unpack(bytes(packed))


def _as_array(packed: memoryview, header: Header) -> Any:
    """An array over the data where it lies, if numpy can surely hold it."""
    import numpy

    dtype, shape, start, end = header
    if dtype not in FORMATS or start == end or len(shape) > _NUMPY_RANK:
        return _as_tensor(packed, header)
    array = numpy.ndarray(shape, numpy.dtype(dtype).newbyteorder("<"), packed, start)
    return array if array.flags.aligned else array.copy()


def _as_tvm(params: Mapping[str, Any]) -> Pieces:
    count = _COUNT.pack(len(params))
    names = [name.encode("utf-8", "surrogateescape") for name in params]
    pieces: list[bytes | memoryview] = [PARAMS_MAGIC, _COUNT.pack(0), count]
    pieces += [*(_COUNT.pack(len(name)) + name for name in names), count]
    for dtype, shape, data in map(contents_of, params.values()):
        pieces += [written_header(dtype, shape, len(data)), data]
    return pieces


def _read_npz(data: memoryview) -> Iterator[tuple[str, Tensor]]:
    import zipfile

    with _damage_reported(".npz"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_UNPACKED:
            raise RelayValueError(f"this unpacks to more than {MAX_UNPACKED:,} bytes")
        for member in members:
            name = member.filename.removesuffix(".npy")
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise RelayValueError(f"{clip(name)} is compressed in a way that numpy does not use")
            with archive.open(member) as stream:
                yield name, _read_npy(stream, member.file_size, name)


def _read_npy(stream: IO[bytes], size: int, name: str) -> Tensor:
    """numpy's own reader would allocate whatever the header declares, before it finds the data missing."""
    import numpy
    from numpy.lib import format as npy

    is_old = npy.read_magic(stream) == (1, 0)
    shape, is_fortran, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(stream)
    if dtype.name not in FORMATS:
        raise RelayValueError(f"{clip(name)} has the dtype {clip(str(dtype))}, which Relay does not have")
    data, needed = stream.read(size), math.prod(shape) * dtype.itemsize
    if len(data) != needed:
        raise RelayValueError(f"{clip(name)} declares {needed:,} bytes of data, but has {len(data):,}")
    return Tensor.of(numpy.frombuffer(data, dtype).reshape(shape, order="F" if is_fortran else "C"))


def _as_npz(params: Mapping[str, Any]) -> Pieces:
    import zipfile

    import numpy

    # numpy.savez would take a weight that is named `file` for its own argument.
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, value in params.items():
            tensor = Tensor.of(value)
            if tensor.dtype not in FORMATS:
                raise RelayValueError(f"{clip(name)} is {tensor.dtype}, which .npz cannot hold; use .params")
            if (member := zipfile.ZipInfo(f"{name}.npy")).filename != f"{name}.npy":
                raise RelayValueError(f"{clip(name)} cannot be a name in an .npz; use .params")
            with archive.open(member, "w", force_zip64=True) as stream:
                numpy.save(stream, tensor.numpy())
    return [buffer.getbuffer()]
