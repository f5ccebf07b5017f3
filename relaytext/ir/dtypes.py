"""Element types, and numbers that know theirs."""

from __future__ import annotations

import re
from typing import NamedTuple

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir.declare import Frozen, settle
from relaytext.wording import clip, near_miss

__all__ = ["FloatImm", "IntImm"]

#: TVM's type codes.
CODES = {"int": 0, "uint": 1, "float": 2, "handle": 3, "bfloat": 4, "e4m3_float": 6, "e5m2_float": 7}
COMMON = (
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bfloat16", "bool", "handle", "e4m3_float8", "e5m2_float8"),
)
DTYPE = re.compile(rf"bool|({'|'.join(CODES)}|custom\[\w+\])([0-9]*)(?:x((?:vscalex)?)([0-9]+))?")
_DEFAULT_BITS = {"handle": 64, "bfloat": 16, "e4m3_float": 8, "e5m2_float": 8}


class DataType(NamedTuple):
    kind: str
    bits: int
    lanes: int  # negative for a scalable vector

    def __str__(self) -> str:
        if self == ("uint", 1, 1):
            return "bool"
        bits = "" if self[:2] == ("handle", 64) else self.bits
        lanes = f"x{self.lanes}" if self.lanes > 0 else f"xvscalex{-self.lanes}"
        return f"{self.kind}{bits}" if self.lanes == 1 else f"{self.kind}{bits}{lanes}"


def layout(dtype: str) -> DataType:
    return _COMMON_LAYOUTS.get(dtype) or _read_layout(dtype)


def _read_layout(dtype: str) -> DataType:
    match = DTYPE.fullmatch(dtype) if len(dtype) < 100 else None
    if match is None:
        raise RelayValueError(f"{clip(dtype)} is not a dtype{near_miss(dtype, COMMON)}")
    kind, bits, scalable, lanes = match.groups()
    if kind is None:
        return DataType("uint", 1, 1)
    found = DataType(
        kind, int(bits or _DEFAULT_BITS.get(kind, 32)), int(lanes or 1) * (-1 if scalable else 1)
    )
    if not (0 < found.bits < 256 and 0 < abs(found.lanes) < 2**15):
        raise RelayValueError(f"{dtype} is not a dtype: it takes 1 to 255 bits and 1 to 32767 lanes")
    return found


_COMMON_LAYOUTS = {dtype: _read_layout(dtype) for dtype in COMMON}


def normal_dtype(dtype: str) -> str:
    """The dtype as TVM prints it. The empty string is void.

    >>> normal_dtype("float"), normal_dtype("uint1")
    ('float32', 'bool')
    """
    if not isinstance(dtype, str):
        raise RelayTypeError(f'a dtype is a string such as "float32", not {type(dtype).__name__}')
    return dtype if dtype in _COMMON_LAYOUTS or dtype == "" else str(layout(dtype))


def int_range(dtype: str) -> range:
    kind, bits, lanes = layout(dtype)
    if kind not in ("int", "uint") or lanes != 1:
        raise RelayValueError(f"{dtype} is not a dtype of integers")
    return range(-(1 << bits - 1), 1 << bits - 1) if kind == "int" else range(1 << bits)


class IntImm(int, Frozen):
    """An integer of a stated width, as in ``3i64``. A plain ``int`` is int32, or int64 if it must be."""

    dtype: str

    def __new__(cls, dtype: str, value: int) -> IntImm:
        if not hasattr(value, "__index__"):
            raise RelayTypeError(f"an IntImm takes an integer, not {type(value).__name__}")
        self = super().__new__(cls, value)
        settle(self, "dtype", normal_dtype(dtype))
        if self.dtype == "bool" or int(self) not in int_range(dtype):
            raise RelayValueError(f"{number_in_words(self)} does not fit in {dtype}")
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return IntImm, (self.dtype, int(self))


class FloatImm(float, Frozen):
    """A float of a stated width, as in ``1.5f64``. A plain ``float`` is float32. Both keep every digit."""

    dtype: str

    def __new__(cls, dtype: str, value: float) -> FloatImm:
        if dtype not in ("float16", "float32", "float64", "bfloat16"):
            raise RelayValueError(f"a float attribute is float16, float32, float64 or bfloat16, not {dtype}")
        try:
            self = super().__new__(cls, value)
        except (TypeError, ValueError, OverflowError):
            raise RelayValueError(f"a FloatImm cannot hold this {type(value).__name__}") from None
        settle(self, "dtype", dtype)
        return self

    def __reduce__(self) -> tuple[object, ...]:
        return FloatImm, (self.dtype, float(self))


def number_in_words(number: float) -> str:
    """For a message. Python refuses to convert a very long integer."""
    is_long = isinstance(number, int) and number.bit_length() > 200
    return f"an integer of {int(number).bit_length():,} bits" if is_long else str(number)


def dtype_of(number: float) -> str:
    """The dtype that a Python number stands for."""
    if isinstance(number, (IntImm, FloatImm)):
        return number.dtype
    if isinstance(number, bool):
        return "bool"
    if isinstance(number, float):
        return "float32"
    if -(2**63) <= number < 2**63:
        return "int32" if -(2**31) <= number < 2**31 else "int64"
    raise RelayValueError("this integer does not fit in int64")


def number_key(number: float) -> str:
    """A text that is the same exactly for equal numbers of one width. Every NaN has the same."""
    if type(number) is int and -(2**31) <= number < 2**31:
        return f"{number}:int32"
    digits = float.__repr__(number) if isinstance(number, float) else int(number)
    return f"{digits}:{dtype_of(number)}"
