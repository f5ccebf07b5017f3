"""Types and shapes in a few words, for messages and reports. The text is not meant to be read back."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relaytext.ir.formulas import spelled
from relaytext.ir.opaque import Opaque
from relaytext.ir.types import (
    Dim,
    FuncType,
    GlobalTypeVar,
    OpaqueType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
)
from relaytext.wording import clip


def shown(thing: Type | Sequence[Dim]) -> str:
    """A type or a shape, for a message."""
    if isinstance(thing, TypeVar):
        return f"the type parameter {clip(thing.name_hint)}"
    if isinstance(thing, Type):
        return clip(type_text(thing, depth=3, most=12), 300)
    return clip(f"({', '.join(map(shown_size, thing[:50]))})", 200)


def shown_size(size: Dim) -> str:
    if isinstance(size, Opaque):
        return clip(spelled(size))
    return str(int(size)) if isinstance(size, int) else str(size)


def type_text(type_: Type, depth: int = 50, most: int = 1000, size: Callable[[Dim], str] = shown_size) -> str:
    """A type with ``...`` for what is nested beyond ``depth``, and past the first ``most`` of each list.

    >>> scalar = TensorType((), "int8")
    >>> type_text(FuncType([TensorType((2, 3)), scalar, scalar], TupleType([scalar])), most=2)
    'fn (Tensor[(2, 3), float32], int8, ...) -> (int8,)'
    """

    def inner(*parts: Type) -> str:
        texts = [type_text(part, depth - 1, most, size) for part in parts[:most]] if depth else []
        return ", ".join(texts if len(texts) == len(parts) else [*texts, "..."])

    if isinstance(type_, TensorType):
        dtype = type_.dtype or "void"
        return f"Tensor[({', '.join(map(size, type_.shape))}), {dtype}]" if type_.shape else dtype
    if isinstance(type_, TupleType):
        return f"({inner(*type_.fields)},)" if len(type_.fields) == 1 else f"({inner(*type_.fields)})"
    if isinstance(type_, FuncType):
        params = f"[{inner(*type_.type_params)}]" if type_.type_params else ""
        return f"fn {params}({inner(*type_.arg_types)}) -> {inner(type_.ret_type)}"
    if isinstance(type_, TypeCall):
        return f"{type_.func.name_hint}[{inner(*type_.args)}]"
    if isinstance(type_, RefType):
        return f"ref({inner(type_.value)})"
    if isinstance(type_, OpaqueType):
        return str(type_.node)
    if isinstance(type_, GlobalTypeVar):
        return f"{type_.name_hint}[]"
    assert isinstance(type_, TypeVar)
    return type_.name_hint
