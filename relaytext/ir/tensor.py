"""The data of a constant."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.declare import Frozen
from relaytext.ir.dtypes import CODES, DataType, dtype_of, layout, normal_dtype, number_in_words

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Tensor"]

_MAGIC = 0xDD5E40F096B4A13F
_HEAD = struct.Struct("<QQiiIBBh")  # magic, zero, device type, device number, rank, code, bits, lanes
_MAX_RANK = 64
LONGEST_HEADER = _HEAD.size + 8 * (_MAX_RANK + 2)
# Only the process that registered a custom dtype knows its name, so here it goes by its code.
_CODES = CODES | {f"custom[{code}]": code for code in range(129, 256)}
_KINDS = {code: kind for kind, code in _CODES.items()}
#: The dtypes that Python and numpy know, with their letters in the ``struct`` module.
FORMATS = {
    **{"int8": "b", "int16": "h", "int32": "i", "int64": "q", "bool": "?"},
    **{"uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q"},
    **{"float16": "e", "float32": "f", "float64": "d"},
}
#: TVM's names for the dtypes that the ml_dtypes package adds to numpy.
_ML_DTYPES = {"bfloat16": "bfloat16", "float8_e4m3fn": "e4m3_float8", "float8_e5m2": "e5m2_float8"}
_INFINITIES = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F8 << 20, "float64": 0x7FF << 52}


@cache
def _below(top: int) -> bytes:
    """The top bytes that a finite float can have and a NaN cannot."""
    return bytes(byte for byte in range(256) if byte & top != top)


def _bfloat16(number: float) -> bytes:
    """The top half of a float32, rounded to the nearest and on a tie to the even one."""
    (bits,) = struct.unpack("<I", struct.pack("<f", number))
    rounded = 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    if rounded & 0x7FFF == _INFINITIES["bfloat16"] and not math.isinf(number):
        raise OverflowError
    return struct.pack("<H", rounded)


def _checked_dtype(dtype: str, shape: Sequence[int], size: int) -> str:
    """The dtype as TVM spells it, provided that ``size`` bytes suit a tensor of it and this shape."""
    kind, bits, lanes = layout(dtype)
    if kind not in _CODES or len(shape) > _MAX_RANK or min(shape, default=0) < 0:
        raise RelayValueError(f"a tensor cannot be {_summary(dtype, shape)}")
    needed = math.prod(shape) * -(-bits // 8)
    if size not in (needed, needed * lanes):  # TVM leaves the lanes out of its count
        raise RelayValueError(
            f"a {_summary(dtype, shape)} tensor takes {needed:,} bytes, but this one has {size:,}"
        )
    return normal_dtype(dtype)


def _summary(dtype: str, shape: Sequence[int]) -> str:
    return f"{dtype}[{', '.join(map(str, shape[: _MAX_RANK + 1]))}]"


def read_header(packed: bytes, available: int) -> tuple[str, tuple[int, ...], int, int]:
    """The dtype and shape of a tensor in TVM's binary form, and where its data starts and ends.

    ``packed`` holds at least its header. ``available`` is how many bytes there are in all.
    """
    try:
        magic, _, _, _, rank, code, bits, lanes = _HEAD.unpack_from(packed)
        *shape, size = struct.unpack_from(f"<{min(rank, _MAX_RANK + 1) + 1}q", packed, _HEAD.size)
    except struct.error:
        raise RelayValueError("a tensor is cut short within its header") from None
    if magic != _MAGIC or code not in _KINDS:
        raise RelayValueError("a tensor does not start with a header that TVM writes")
    start = _HEAD.size + 8 * len(shape) + 8
    if size > (present := available - start):
        raise RelayValueError(f"a tensor declares {size:,} bytes of data, but only {present:,} are present")
    dtype = _checked_dtype(str(DataType(_KINDS[code], bits, lanes)), shape, size)
    return dtype, tuple(shape), start, start + size


class Tensor(Frozen):
    """A dtype, a shape and little-endian bytes."""

    dtype: str
    shape: tuple[int, ...]
    #: TVM's binary form: a header, and from ``_start`` on the data.
    packed: bytes
    _start: int

    def __init__(self, dtype: str, shape: tuple[int, ...], data: bytes | memoryview) -> None:
        dtype = _checked_dtype(dtype, shape, len(data))
        kind, bits, lanes = layout(dtype)
        head = _HEAD.pack(_MAGIC, 0, 1, 0, len(shape), _CODES[kind], bits, lanes)
        try:
            head += struct.pack(f"<{len(shape) + 1}q", *shape, len(data))
        except struct.error:
            raise RelayValueError(f"a tensor cannot be {_summary(dtype, shape)}") from None
        vars(self).update(dtype=dtype, shape=tuple(shape), packed=head + data, _start=len(head))

    @classmethod
    def of(cls, value: Any, dtype: str | None = None) -> Tensor:
        """From an array, or from a Python number, which is int32, float32 or bool by default."""
        if isinstance(value, Tensor) and dtype is None:
            return value
        if isinstance(value, (int, float)) and not hasattr(value, "shape"):
            dtype = normal_dtype(dtype or dtype_of(value))
            try:
                return cls(
                    dtype,
                    (),
                    _bfloat16(value) if dtype == "bfloat16" else struct.pack("<" + FORMATS[dtype], value),
                )
            except (struct.error, OverflowError, KeyError):
                raise RelayValueError(f"{number_in_words(value)} does not fit in {dtype}") from None
        if not hasattr(value, "__array__") and hasattr(value, "numpy"):
            if dtype is None and isinstance(getattr(value, "dtype", None), str):
                # TVM's NDArray, which gives a dtype that numpy lacks as integers of the same width.
                array = value.numpy()
                if array.dtype.itemsize * 8 == layout(value.dtype).bits:
                    return cls(str(value.dtype), array.shape, array.tobytes())
            value = value.numpy()
        import numpy

        dtype = normal_dtype(dtype) if isinstance(dtype, str) else dtype
        try:
            array = numpy.asarray(value, dtype=dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise RelayValueError(f"a constant cannot hold this {type(value).__name__}: {error}") from None
        name = _ML_DTYPES.get(own_name := array.dtype.name, own_name)
        if name not in FORMATS and name not in _ML_DTYPES.values():
            raise RelayTypeError(f"a constant cannot hold {type(value).__name__} of dtype {array.dtype}")
        little = array.astype(array.dtype.newbyteorder("<")) if array.dtype.byteorder == ">" else array
        return cls(name, array.shape, little.ravel().view("u1").data)

    @classmethod
    def unpack(cls, packed: bytes) -> Tensor:
        """From TVM's binary form."""
        dtype, shape, start, end = read_header(packed, len(packed))
        if end < len(packed):
            raise RelayValueError(f"a tensor declares {end - start:,} bytes of data, but more are present")
        self = cls.__new__(cls)
        vars(self).update(dtype=dtype, shape=shape, packed=packed, _start=start)
        return self

    @classmethod
    def decode(cls, encoded: str) -> Tensor:
        """From the base64 in TVM's JSON."""
        import pybase64

        try:
            packed = pybase64.b64decode(encoded, validate=True)
        except ValueError:
            raise RelayValueError("a tensor is cut short or is not valid base64") from None
        return cls.unpack(packed)

    @property
    def data(self) -> memoryview:
        return memoryview(self.packed)[self._start :]

    @cached_property
    def encoded(self) -> str:
        import pybase64

        return pybase64.b64encode_as_string(self.packed)

    @property
    def summary(self) -> str:
        return _summary(self.dtype, self.shape)

    def as_weight(self) -> NDArray[Any] | Tensor:
        """An array of the caller's own, or else this tensor, if numpy would have to change its dtype."""
        return self.numpy().copy() if self.dtype in FORMATS else self

    def item(self) -> float:
        """The value of a scalar, without numpy."""
        value: float = struct.unpack_from("<" + FORMATS[self.dtype], self.packed, self._start)[0]
        return value

    def numpy(self) -> NDArray[Any]:
        """A read-only array. numpy has no bfloat16, so that comes as float32, which holds it exactly."""
        import numpy

        if self.dtype == "bfloat16":
            widened: NDArray[Any] = numpy.frombuffer(self.data, "<u2").astype("u4") << 16
            return widened.view("f4").reshape(self.shape)
        if self.dtype not in FORMATS:
            raise RelayValueError(f"numpy has no dtype {self.dtype}; the bytes are in .data")
        try:
            return numpy.frombuffer(self.data, numpy.dtype(self.dtype).newbyteorder("<")).reshape(self.shape)
        except ValueError:
            raise RelayValueError(f"numpy cannot hold a {self.summary} array") from None

    @cached_property
    def fingerprint(self) -> str:
        if not self.shape and self.dtype in FORMATS:
            return f"{self.summary} {self.item()}"
        from hashlib import sha256

        return f"{self.summary} {sha256(self._with_one_nan()).hexdigest()}"

    def _with_one_nan(self) -> bytes | memoryview:
        """The data, with the same bits for every NaN."""
        if self.dtype not in _INFINITIES:
            return self.data
        infinity, width = _INFINITIES[self.dtype], layout(self.dtype).bits // 8
        if not self.packed[self._start + width - 1 :: width].translate(
            None, _below(infinity >> 8 * width - 8)
        ):
            return self.data
        words, sign = struct.Struct(f"<{len(self.data) // width}{'HIQ'[width // 4]}"), 1 << 8 * width - 1
        return words.pack(
            *(sign - 1 if word & ~sign > infinity else word for word in words.unpack(self.data))
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor) or (self.dtype, self.shape) != (other.dtype, other.shape):
            return False
        return self.packed == other.packed or self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape))

    def __repr__(self) -> str:
        return f"<Tensor {self.fingerprint}>"
