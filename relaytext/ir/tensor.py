"""The data of a constant."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.declare import Frozen
from relaytext.ir.dtypes import CODES, DataType, dtype_of, layout, normal_dtype, number_in_words

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["Tensor"]

_MAGIC = 0xDD5E40F096B4A13F
_HEAD = struct.Struct("<QQiiIBBh")  # magic, zero, device type, device number, rank, code, bits, lanes
_MAX_RANK = 64
# Only the process that registered a custom dtype knows its name, so here it goes by its code.
_CODES = CODES | {f"custom[{code}]": code for code in range(129, 256)}
_KINDS = {code: kind for kind, code in _CODES.items()}
#: The dtypes that Python and numpy know, with their letters in the ``struct`` module.
FORMATS = {
    "int8": "b", "int16": "h", "int32": "i", "int64": "q", "bool": "?",
    "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip
#: TVM's names for the dtypes that the ml_dtypes package adds to numpy.
_ML_DTYPES = {"bfloat16": "bfloat16", "float8_e4m3fn": "e4m3_float8", "float8_e5m2": "e5m2_float8"}
_INFINITIES = {"float16": 0x7C00, "bfloat16": 0x7F80, "float32": 0x7F8 << 20, "float64": 0x7FF << 52}


class Header(NamedTuple):
    """What TVM's binary form says of a tensor, and where its data starts and ends."""

    dtype: str
    shape: tuple[int, ...]
    start: int
    end: int


def _bfloat16(number: float) -> bytes:
    """The top half of a float32, rounded to the nearest and on a tie to the even one."""
    (bits,) = struct.unpack("<I", struct.pack("<f", number))
    rounded = 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    if rounded & 0x7FFF == _INFINITIES["bfloat16"] and not math.isinf(number):
        raise OverflowError
    return struct.pack("<H", rounded)


def _check_size(dtype: str, shape: Sequence[int], size: int) -> None:
    """Refuse unless ``size`` bytes suit a tensor of this dtype and shape."""
    kind, bits, lanes = layout(dtype)
    if kind not in _CODES or len(shape) > _MAX_RANK or (shape and min(shape) < 0):
        raise RelayValueError(f"a tensor cannot be {_summary(dtype, shape)}")
    needed = math.prod(shape) * ((bits + 7) // 8)
    if size not in (needed, needed * lanes):  # TVM leaves the lanes out of its count
        raise RelayValueError(
            f"a {_summary(dtype, shape)} tensor takes {needed:,} bytes, but this one has {size:,}"
        )


def _summary(dtype: str, shape: Sequence[int]) -> str:
    return f"{dtype}[{', '.join(map(str, shape[: _MAX_RANK + 1]))}]"


@lru_cache(maxsize=64)
def _dtype_in_header(code: int, bits: int, lanes: int) -> str:
    return normal_dtype(str(DataType(_KINDS[code], bits, lanes)))


def read_header(packed: bytes | memoryview) -> Header:
    """Of the tensor in TVM's binary form that ``packed`` starts with."""
    try:
        magic, _, _, _, rank, code, bits, lanes = _HEAD.unpack_from(packed)
        *shape, size = struct.unpack_from(f"<{min(rank, _MAX_RANK + 1) + 1}q", packed, _HEAD.size)
    except struct.error:
        raise RelayValueError("a tensor is cut short within its header") from None
    if magic != _MAGIC or code not in _KINDS:
        raise RelayValueError("a tensor does not start with a header that TVM writes")
    start = _HEAD.size + 8 * len(shape) + 8
    if size > (present := len(packed) - start):
        raise RelayValueError(f"a tensor declares {size:,} bytes of data, but only {present:,} are present")
    dtype = _dtype_in_header(code, bits, lanes)
    _check_size(dtype, shape, size)
    return Header(dtype, tuple(shape), start, start + size)


def written_header(dtype: str, shape: Sequence[int], size: int) -> bytes:
    """What comes before ``size`` bytes of data in TVM's binary form."""
    _check_size(dtype, shape, size)
    kind, bits, lanes = layout(dtype)
    try:
        sizes = struct.pack(f"<{len(shape) + 1}q", *shape, size)
    except struct.error:
        raise RelayValueError(f"a tensor cannot be {_summary(dtype, shape)}") from None
    return _HEAD.pack(_MAGIC, 0, 1, 0, len(shape), _CODES[kind], bits, lanes) + sizes


def contents_of(value: Any, dtype: str | None = None) -> tuple[str, tuple[int, ...], bytes | memoryview]:
    """The dtype, shape and little-endian bytes of a number or an array. The bytes may be the array's own."""
    if isinstance(value, Tensor) and dtype is None:
        return value.dtype, value.shape, value.data
    if isinstance(value, (int, float)) and not hasattr(value, "shape"):
        dtype = normal_dtype(dtype or dtype_of(value))
        try:
            data = _bfloat16(value) if dtype == "bfloat16" else struct.pack("<" + FORMATS[dtype], value)
        except (struct.error, OverflowError, KeyError):
            raise RelayValueError(f"{number_in_words(value)} does not fit in {dtype}") from None
        return dtype, (), data
    if not hasattr(value, "__array__") and hasattr(value, "numpy"):
        if dtype is None and isinstance(getattr(value, "dtype", None), str):
            # TVM's NDArray, which gives a dtype that numpy lacks as integers of the same width.
            array = value.numpy()
            if array.dtype.itemsize * 8 == layout(value.dtype).bits:
                return str(value.dtype), array.shape, array.tobytes()
        value = value.numpy()
    import numpy

    dtype = normal_dtype(dtype) if isinstance(dtype, str) else dtype
    try:
        array = numpy.asarray(value, dtype=dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise RelayValueError(f"a constant cannot hold this {type(value).__name__}: {error}") from None
    if (name := _dtype_of_array(array.dtype)) is None:
        raise RelayTypeError(f"a constant cannot hold {type(value).__name__} of dtype {array.dtype}")
    little = array.astype(array.dtype.newbyteorder("<")) if array.dtype.byteorder == ">" else array
    return name, array.shape, little.ravel().view("u1").data


@lru_cache(maxsize=64)  # numpy takes microseconds to name a dtype
def _dtype_of_array(dtype: Any) -> str | None:
    return dtype.name if dtype.name in FORMATS else _ML_DTYPES.get(dtype.name)


class Tensor(Frozen):
    """A dtype, a shape and little-endian bytes."""

    dtype: str
    shape: tuple[int, ...]
    #: TVM's binary form: a header, and from ``_start`` on the data.
    packed: bytes
    _start: int

    def __init__(self, dtype: str, shape: tuple[int, ...], data: bytes | memoryview) -> None:
        header = written_header(dtype, shape, len(data))
        vars(self).update(
            dtype=normal_dtype(dtype), shape=tuple(shape), packed=header + data, _start=len(header)
        )

    @classmethod
    def of(cls, value: Any, dtype: str | None = None) -> Tensor:
        """From an array, or from a Python number, which is int32, float32 or bool by default."""
        return value if isinstance(value, Tensor) and dtype is None else cls(*contents_of(value, dtype))

    @classmethod
    def unpack(cls, packed: bytes) -> Tensor:
        """From TVM's binary form."""
        dtype, shape, start, end = read_header(packed)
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

    def share_memory(self, known: dict[bytes, bytes]) -> None:
        """Hold the bytes of an equal tensor among those that are ``known``, or else become known."""
        vars(self)["packed"] = known.setdefault(self.packed, self.packed)

    @cached_property
    def fingerprint(self) -> str:
        """A text that is the same exactly for equal tensors."""
        if not self.shape and self.dtype in FORMATS:
            return f"{self.summary} {self.item()}"
        from hashlib import sha256

        return f"{self.summary} {sha256(self.with_one_nan()).hexdigest()}"

    def with_one_nan(self) -> memoryview:
        """The data, with the same bits for every NaN."""
        if self.dtype not in _INFINITIES or not self.data:
            return self.data
        import numpy

        bits, infinity = layout(self.dtype).bits, _INFINITIES[self.dtype]
        words = numpy.frombuffer(self.data, f"<u{bits // 8}")
        sign = 1 << (bits - 1)
        # As integers, the NaNs of each sign are just above the infinity of that sign.
        if int(words.view(f"<i{bits // 8}").max()) <= infinity and int(words.max()) <= sign + infinity:
            return self.data
        word = words.dtype.type
        is_nan = (words & word(sign - 1)) > word(infinity)
        return numpy.where(is_nan, word(sign - 1), words).astype(words.dtype).view("u1").data

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tensor) or (self.dtype, self.shape) != (other.dtype, other.shape):
            return False
        return self.packed == other.packed or self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash((self.dtype, self.shape))

    def __repr__(self) -> str:
        return f"<Tensor {self.fingerprint}>"
