"""Values that hold values of their own kind: types, patterns and attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

from relaytext.ir.order import post_order

_SHALLOW = 20


class Nested:
    """Lets pickle and deepcopy reach the limit of nesting, though they take several frames a level."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def depth(self) -> int: ...

    def parts(self) -> Sequence[Nested]:
        return ()

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        usual = object.__reduce_ex__(self, 2)
        if self.depth <= _SHALLOW:
            return usual
        # Given the deep parts innermost first, they find each one's own parts already done.
        deep = post_order([self], lambda value: [part for part in value.parts() if part.depth > _SHALLOW])
        return _blank, (type(self), deep[:-1]), *usual[2:]


def _blank(kind: type, _parts: object) -> object:
    return object.__new__(kind)
