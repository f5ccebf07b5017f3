"""Comparing sizes and computing with them. A size is a number, ``?``, or a symbol from TVM's metadata."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from relaytext.errors import RelayValueError
from relaytext.ir import IntImm, Opaque, TensorType
from relaytext.ir.agreement import may_be_equal
from relaytext.ir.formulas import formula, without_number
from relaytext.ir.short import shown
from relaytext.ir.types import AnyDim, Dim

ANY = AnyDim()
Shape = Sequence[Dim]

#: An attribute of a few digits can ask for any number of axes or results, so both are bounded.
MAX_RANK = 1_000
MAX_RESULTS = 100_000
_MAX_SIZE = 2**63 - 1


class Refusal(RelayValueError):
    """A call is ill-typed. The text says why, without the operator's name or the place."""


def tensor(shape: Shape, dtype: str) -> TensorType:
    """The type of a result, whose sizes must be possible."""
    for size in shape:
        if isinstance(size, int) and not 0 <= size <= _MAX_SIZE:
            raise Refusal(f"the result would have a size {'below 0' if size < 0 else 'beyond int64'}")
    if len(shape) > MAX_RANK:
        raise Refusal(f"the result would have more than the limit of {MAX_RANK:,} axes")
    return TensorType.make(tuple(shape), dtype)


def repeated(size: Dim, count: int) -> tuple[Dim, ...]:
    if count > MAX_RANK:
        raise Refusal(f"the result would have more than the limit of {MAX_RANK:,} axes")
    return (size,) * count


def replaced(shape: Shape, axis: int, *sizes: Dim) -> tuple[Dim, ...]:
    """A shape with any number of sizes in place of the one at ``axis``."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def numbers(shape: Shape) -> tuple[int, ...]:
    """A shape whose sizes must all be known."""
    known = tuple(int(size) for size in shape if isinstance(size, int))
    if len(known) < len(shape):
        raise Refusal(f"this needs sizes that are known, and has {shown(shape)}")
    return known


def number(size: Dim) -> int:
    return int(size) if isinstance(size, int) else numbers([size])[0]


# Comparing


def symbol(size: Dim) -> tuple[int, int] | None:
    """The identity of a named size. Two with the same name can be different sizes."""
    if isinstance(size, Opaque) and size.type_key in ("tir.Var", "tir.SizeVar"):
        return id(size.graph), size.index
    return None


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes are sure to be different."""
    return not may_be_equal(a, b)


def exceeds(a: Dim, b: Dim) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a > b


def shapes_differ(a: Shape, b: Shape) -> bool:
    return a != b and (len(a) != len(b) or any(map(differ, a, b)))


def best_known(a: Dim, b: Dim) -> Dim:
    """Of two sizes that must be equal, the one that says more."""
    return b if not isinstance(a, int) and (isinstance(b, int) or isinstance(a, AnyDim)) else a


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape that both broadcast to. It is ``a`` or ``b`` itself where one of them will do.

    >>> broadcast((3, 1, ANY), (2, 4))
    (3, 2, 4)
    """
    longer, shorter = (a, b) if len(a) >= len(b) else (b, a)
    result = longer
    for axis, y in enumerate(shorter, len(longer) - len(shorter)):
        x = longer[axis]
        if x is y or y == 1 or (x == y and isinstance(x, int)):
            continue
        if x != 1 and _cannot_broadcast(x, y):
            raise Refusal(f"the shapes {shown(a)} and {shown(b)} do not broadcast")
        if x == 1 or best_known(x, y) is not x:
            result = replaced(result, axis, y)
    return result


def _cannot_broadcast(a: Dim, b: Dim) -> bool:
    """A named size might be anything, so it goes only with itself."""
    return all(isinstance(size, int) or symbol(size) for size in (a, b)) and (
        symbol(a) is None or symbol(a) != symbol(b)
    )


# Arithmetic


def _as_wide(value: int, a: int, b: int) -> int:
    """A result as wide as the wider operand, as in TVM."""
    if abs(value) > _MAX_SIZE:
        raise Refusal("a size would be beyond int64")
    if type(a) is int and type(b) is int:
        return value
    is_wide = any(isinstance(size, IntImm) and size.dtype == "int64" for size in (a, b))
    return IntImm("int64", value) if is_wide else value


def plus(a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int:
        return a + b
    if isinstance(a, int) and isinstance(b, int):
        return _as_wide(a + b, a, b)
    return _combined("tir.Add", a, b, plus, 0)


def times(a: Dim, b: Dim) -> Dim:
    if type(a) is int and type(b) is int and abs(value := a * b) <= _MAX_SIZE:
        return value
    if isinstance(a, int) and isinstance(b, int):
        return _as_wide(a * b, a, b)
    return _combined("tir.Mul", a, b, times, 1)


def floor_divided(a: Dim, b: Dim) -> Dim:
    if b == 0:
        raise Refusal("a size would be divided by 0")
    if isinstance(a, int) and isinstance(b, int):
        return _as_wide(a // b, a, b)
    if isinstance(b, int) and (scaled := without_number(a, "tir.Mul")) and scaled[1] % b == 0:
        return times(scaled[0], scaled[1] // b)
    return a if b == 1 else formula("tir.FloorDiv", a, b)


def ceil_divided(a: Dim, b: int) -> Dim:
    return floor_divided(plus(a, b - 1), b)


def divided(a: Dim, b: int, what: str) -> Dim:
    """``a / b``, which must leave nothing over. ``what`` names ``b`` in the message."""
    if isinstance(a, int) and a % b:
        raise Refusal(f"the size {int(a)} is not a multiple of {what}, which is {int(b)}")
    return floor_divided(a, b)


def product(sizes: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = times(result, size)
    return result


def _combined(kind: str, a: Dim, b: Dim, combine: Callable[[Dim, Dim], Dim], neutral: int) -> Dim:
    """A sum or product that is not of two numbers. Numbers go last and are folded: n + 2 - 2 is n again."""
    a, b = (b, a) if isinstance(a, int) else (a, b)
    if isinstance(b, int) and (operands := without_number(a, kind)):
        a, b = operands[0], combine(operands[1], b)
    return a if b == neutral else formula(kind, a, b)
