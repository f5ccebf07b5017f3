"""Values that hold values of their own kind: types, patterns and attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from relaytext.ir.order import post_order

_SHALLOW = 20


class Nested:
    """Lets code that takes several frames a level, such as pickle, reach the limit of nesting."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def depth(self) -> int: ...

    def parts(self) -> Sequence[Nested]:
        return ()

    def deep_parts(self) -> list[Any]:
        """The parts, at any level, that are themselves deep, innermost first. Nearly always there are none.

        A recursive function that remembers its results stays shallow if it takes these first.
        """
        if self.depth <= _SHALLOW:
            return []
        found: dict[int, Nested] = {id(self): self}  # by id, since hashing one takes a look at all of it

        def below(key: int) -> list[int]:
            parts = {id(part): part for part in found[key].parts() if part.depth >= _SHALLOW}
            found.update(parts)
            return list(parts)

        return [found[key] for key in post_order([id(self)], below)[:-1]]

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        usual = object.__reduce_ex__(self, 2)
        return (_blank, (type(self), deep), *usual[2:]) if (deep := self.deep_parts()) else usual


def _blank(kind: type, _parts: object) -> object:
    return object.__new__(kind)
