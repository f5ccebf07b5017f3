"""Types and shapes in a few words, for messages and reports."""

from __future__ import annotations

from collections.abc import Sequence

from relaytext.ir.formulas import spelled
from relaytext.ir.opaque import Opaque
from relaytext.ir.types import Dim, TensorType, TupleType, Type, TypeVar
from relaytext.wording import clip


def shown(thing: Type | Sequence[Dim]) -> str:
    """A type or a shape, for a message."""
    if isinstance(thing, TensorType):
        return f"Tensor[{shown(thing.shape)}, {thing.dtype}]" if thing.shape else thing.dtype
    if isinstance(thing, TupleType) and thing._depth < 4:
        return clip(f"({', '.join(map(shown, thing.fields[:12]))}{',' * (len(thing.fields) == 1)})", 300)
    if isinstance(thing, TypeVar):
        return f"the type parameter {clip(thing.name_hint)}"
    if isinstance(thing, Type):
        return clip(repr(thing), 200)
    return clip(f"({', '.join(map(shown_size, thing[:50]))})", 200)


def shown_size(size: Dim) -> str:
    if isinstance(size, Opaque):
        return clip(spelled(size))
    return str(int(size)) if isinstance(size, int) else str(size)
