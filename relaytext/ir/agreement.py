"""The one walk that compares two types. The caller says when two sizes agree."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from relaytext.ir.types import (
    AnyDim,
    Dim,
    FuncType,
    GlobalTypeVar,
    OpaqueType,
    TensorType,
    Type,
    TypeCall,
    TypeVar,
)

SizeTest = Callable[[Dim, Dim], bool]
TypeTest = Callable[[Type, Type], bool]


def may_be_equal(a: Dim, b: Dim) -> bool:
    """Only two different numbers disagree, since ``?`` or a symbol can stand for any size."""
    return not (isinstance(a, int) and isinstance(b, int)) or a == b


def are_equal(a: Dim, b: Dim) -> bool:
    """The same number, of whatever width, or the same symbol, or both ``?``."""
    if isinstance(a, int) or isinstance(b, int):
        return a == b
    return a.fingerprint == b.fingerprint


def first_allows(wanted: Dim, found: Dim) -> bool:
    """A ``?`` in the first type takes any size, and any other size only itself."""
    return isinstance(wanted, AnyDim) or are_equal(wanted, found)


def either_is_open(a: Type, b: Type) -> bool:
    """Whether one is a type parameter, or a type that cannot be read. Either may stand for any type."""
    return isinstance(a, (TypeVar, OpaqueType)) or isinstance(b, (TypeVar, OpaqueType))


def one_is_more_generic(a: Type, b: Type) -> bool:
    """Whether both are function types, and one may be the other with some type parameters filled in."""
    if not (isinstance(a, FuncType) and isinstance(b, FuncType)):
        return False
    return len(a.type_params) != len(b.type_params) and len(a.arg_types) == len(b.arg_types)


def types_agree(a: Type, b: Type, sizes: SizeTest = may_be_equal, excused: TypeTest | None = None) -> bool:
    """Whether two types have the same form, dtypes and data types, and each two of their sizes pass a test.

    Two parts that are ``excused`` agree whatever they hold.

    >>> open_, fixed = TensorType((AnyDim(), 3)), TensorType((2, 3))
    >>> types_agree(open_, fixed), types_agree(open_, fixed, are_equal)
    (True, False)
    """
    return a is b or _agree(a, b, sizes, excused, {}, {})


def _agree(
    a: Type,
    b: Type,
    sizes: SizeTest,
    excused: TypeTest | None,
    names_a: Mapping[str, str],
    names_b: Mapping[str, str],
) -> bool:
    """The two mappings give the same name to the type parameters that correspond."""
    if type(a) is TensorType and type(b) is TensorType:
        return a.dtype == b.dtype and len(a.shape) == len(b.shape) and all(map(sizes, a.shape, b.shape))
    if excused and excused(a, b):
        return True
    if _form(a, names_a) != _form(b, names_b):
        return False
    if isinstance(a, FuncType) and isinstance(b, FuncType) and a.type_params:
        common = [f"{a._depth}.{position}" for position in range(len(a.type_params))]
        names_a = {**names_a, **{p.name_hint: name for p, name in zip(a.type_params, common, strict=True)}}
        names_b = {**names_b, **{p.name_hint: name for p, name in zip(b.type_params, common, strict=True)}}
    for ours, theirs in zip(a.parts(), b.parts(), strict=True):
        if not _agree(ours, theirs, sizes, excused, names_a, names_b):
            return False
    return True


def _form(type_: Type, names: Mapping[str, str]) -> object:
    """All that a type says, apart from its parts."""
    if isinstance(type_, GlobalTypeVar):
        return TypeCall, type_.name_hint, 0
    if isinstance(type_, TypeCall):
        return TypeCall, type_.func.name_hint, len(type_.args)
    if isinstance(type_, FuncType):
        return FuncType, len(type_.type_params), len(type_.arg_types)
    if isinstance(type_, (TypeVar, OpaqueType)):
        return type_.fingerprint_under(names)
    return type(type_), len(type_.parts())
