"""The limits on what can be read, built and printed. docs/limits.md explains them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from relaytext.errors import RelayValueError
from relaytext.ir.order import post_order

#: Types, patterns and attribute values are handled by recursion, at most three frames a level.
MAX_DEPTH = 250
#: Blocks are not, but their indentation makes the text quadratic in their depth.
MAX_BLOCKS = 500
#: A type or attribute value that shares its parts is written out in full, so its unfolded size is bounded.
MAX_PARTS = 2_000_000
#: An absent ``meta[...]`` keeps its index, which can leave this many empty slots in a table.
MAX_META_INDEX = 1_000_000
#: The characters of a text, without its metadata.
MAX_CODE = 256_000_000
#: The tokens on one line, which leaves room for 100,000 parameters with their types and devices.
MAX_LINE_TOKENS = 1_500_000
#: The characters of one tensor type or one device.
MAX_COARSE_TOKEN = 1_000_000
#: The characters of one number. Converting a long one takes quadratic time.
MAX_DIGITS = 400
#: The bytes that a compressed file may unpack to, and that made-up constants may take.
MAX_UNPACKED = 4_000_000_000
_SHALLOW = 20


def check_extent(what: str, depth: int, parts: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RelayValueError(f"this {what} is nested more than {MAX_DEPTH} deep")
    if parts > MAX_PARTS:
        raise RelayValueError(f"this {what} has more than {MAX_PARTS:,} parts")


class Nested:
    """A value that holds values of its own kind: a type, a pattern or attributes."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def _depth(self) -> int: ...

    def _parts(self) -> Sequence[Nested]:
        return ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        usual = self.__reduce__()  # pickle takes several frames a level, so it gets the deep parts first
        return (_after, (deep, *usual)) if (deep := deep_parts(self)) else usual


def _after(_parts: object, make: Any, arguments: tuple[Any, ...]) -> object:
    return make(*arguments)


def deep_parts(value: Nested) -> list[Any]:
    """The parts, at any level, that are themselves deep, innermost first. Nearly always there are none.

    A recursive function that remembers its results stays shallow if it takes these first.
    """
    if value._depth <= _SHALLOW:
        return []
    found = {id(value): value}  # by id, since hashing one takes a look at all of it

    def below(key: int) -> list[int]:
        parts = {id(part): part for part in found[key]._parts() if part._depth >= _SHALLOW}
        found.update(parts)
        return list(parts)

    return [found[key] for key in post_order([id(value)], below)[:-1]]
