"""Types with holes in them, and how two of them are made one."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from operator import is_
from typing import Any, TypeAlias

from relaytext.ir import (
    Constructor,
    FuncType,
    GlobalTypeVar,
    OpaqueType,
    RefType,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeData,
    TypeVar,
)
from relaytext.ir.limits import check_extent
from relaytext.ir.short import type_text
from relaytext.ir.types import AnyDim, Dim
from relaytext.op.sizes import symbol
from relaytext.wording import clip


class Hole:
    """A type that is not known yet. A sealed one is not to be guessed from its uses: it stays unknown."""

    __slots__ = ("link", "is_sealed", "waiting", "loose")

    def __init__(self, is_sealed: bool = False, loose: Type | None = None) -> None:
        self.link: Term | None = None
        self.is_sealed = is_sealed
        self.waiting: list[Callable[[], None]] = []
        #: A type whose ? stay ? in what fills the hole.
        self.loose = loose


class Compound:
    """A tuple, reference, function or data type that has a hole among its parts."""

    __slots__ = ("kind", "detail", "parts")

    def __init__(self, kind: type, detail: Any, parts: Sequence[Term]) -> None:
        #: The detail is a function's type parameters, or a data type's name. A function's result comes last.
        self.kind, self.detail, self.parts = kind, detail, parts


Term: TypeAlias = Type | Hole | Compound


class Mismatch(Exception):
    """Two types cannot be made one."""


def compound(kind: type, detail: Any, parts: Sequence[Any]) -> Term:
    """A type of these parts, which is an ordinary one if they all are."""
    for part in parts:
        if type(part) is Hole or type(part) is Compound:
            return Compound(kind, detail, parts)
    if kind is TupleType:
        return TupleType.make(tuple(parts))
    if kind is FuncType:
        return FuncType.make(tuple(parts[:-1]), parts[-1], tuple(detail))
    return RefType.make(*parts) if kind is RefType else TypeCall.make(detail, tuple(parts))


def taken_apart(term: Term) -> Compound | None:
    """The inverse of ``compound``. It is None for a term that has no parts."""
    term = resolved(term)
    if type(term) is Compound:
        return term
    if type(term) is TypeCall:
        return Compound(TypeCall, term.func, term.args)
    if type(term) is TupleType or type(term) is RefType:
        return Compound(type(term), None, term.parts())
    if type(term) is FuncType:
        return Compound(FuncType, term.type_params, term.parts())
    return Compound(TypeCall, term, ()) if type(term) is GlobalTypeVar else None


def _last(hole: Hole) -> Hole:
    """The hole that stands for all those that were joined with this one."""
    last = hole
    while isinstance(last.link, Hole):
        last = last.link
    while hole is not last and isinstance(following := hole.link, Hole):
        hole.link, hole = last, following
    return last


def resolved(term: Term) -> Term:
    """What fills a hole, if anything does."""
    if not isinstance(term, Hole):
        return term
    last = _last(term)
    return last if last.link is None else last.link


def is_sealed(term: Term) -> bool:
    term = resolved(term)
    return isinstance(term, Hole) and term.is_sealed


def holes_in(term: Term) -> list[Hole]:
    holes: dict[Hole, None] = {}
    level, depth = [term], 0
    seen: set[Compound] = set()
    while level:
        check_extent("type", depth := depth + 1)
        parts, level = map(resolved, level), []
        for part in parts:
            if isinstance(part, Hole):
                holes[part] = None
            elif isinstance(part, Compound) and part not in seen:
                seen.add(part)
                level += part.parts
    return list(holes)


def as_type(term: Term, done: dict[Compound, Type | None] | None = None, depth: int = 0) -> Type | None:
    """The type, or None while it has an empty hole."""
    term = resolved(term)
    if not isinstance(term, Compound):
        return None if isinstance(term, Hole) else term
    done = {} if done is None else done
    if term not in done:
        check_extent("type", depth)
        done[term] = None
        parts = []
        for part in term.parts:
            if (found := as_type(part, done, depth + 1)) is None:
                return None
            parts.append(found)
        done[term] = as_type(compound(term.kind, term.detail, parts))
    return done[term]


def mapped(
    term: Term, names: Mapping[str, Term], done: dict[int, Term] | None = None, depth: int = 0
) -> Term:
    """A term with others in place of some type variables."""
    found = resolved(term)
    if isinstance(found, TypeVar):
        return names.get(found.name_hint, found)
    if (isinstance(found, Type) and not found.free_names) or (whole := taken_apart(found)) is None:
        return term
    done = {} if done is None else done
    if id(found) not in done:
        check_extent("type", depth)
        if whole.kind is FuncType and whole.detail:
            own = {param.name_hint for param in whole.detail}
            names, done = {name: names[name] for name in names.keys() - own}, {}
        parts = [mapped(part, names, done, depth + 1) for part in whole.parts]
        done[id(found)] = compound(whole.kind, whole.detail, parts)
    return done[id(found)]


def instantiated(function: Compound, given: Iterable[Term] = ()) -> Sequence[Term]:
    """The parts of a function's type, with ``given`` and then fresh holes for its type parameters."""
    if not function.detail:
        return function.parts
    rest = iter(given)
    names = {param.name_hint: next(rest, None) or Hole() for param in function.detail}
    return [mapped(part, names) for part in function.parts]


def field_types(data: TypeData, constructor: Constructor, args: Sequence[Type]) -> list[Type | None]:
    """The types of a constructor's fields, where its data type has these arguments."""
    names = dict(zip([var.name_hint for var in data.type_vars], args, strict=False))
    return [as_type(mapped(field, names)) for field in constructor.inputs]


def as_term(written: Type) -> Term:
    """An annotation, with a hole for each part that TVM had left open or that cannot be read."""
    if type(written) is OpaqueType:
        return Hole()
    parts = [*map(as_term, written.parts())]
    if all(map(is_, parts, written.parts())) or (whole := taken_apart(written)) is None:
        return written
    return Compound(whole.kind, whole.detail, parts)


def described(term: Term) -> str:
    """A term for a message, with _ for a hole."""
    return clip(type_text(_with_blanks(term, levels=5), depth=3, most=12), 300)


def _with_blanks(term: Term, levels: int) -> Any:
    term = resolved(term)
    if isinstance(term, Type):
        return term
    if isinstance(term, Hole) or not levels:
        return TypeVar("_" if isinstance(term, Hole) else "...")
    parts = [*term.parts[:12], term.parts[-1]] if len(term.parts) > 13 else term.parts  # more are not shown
    return compound(term.kind, term.detail, [_with_blanks(part, levels - 1) for part in parts])


def _plain_data_type(term: Term) -> str | None:
    """The name of a data type that has no arguments."""
    return term.func.name_hint if type(term) is TypeCall and not term.args else None


def _loosened(term: Term, loose: Type) -> Term:
    if isinstance(term, TensorType) and isinstance(loose, TensorType) and len(term.shape) == len(loose.shape):
        shape = [
            old if isinstance(old, AnyDim) else new for new, old in zip(term.shape, loose.shape, strict=True)
        ]
        return TensorType(shape, term.dtype)
    if isinstance(term, TupleType) and isinstance(loose, TupleType) and len(term.fields) == len(loose.fields):
        return compound(TupleType, None, list(map(_loosened, term.fields, loose.fields)))
    return term


class Unifier:
    """Fills holes, and keeps a list of what was waiting for them."""

    def __init__(self) -> None:
        self.woken: list[Callable[[], None]] = []
        #: The numbers that named sizes have turned out to be.
        self._symbols: dict[Hashable, Dim] = {}

    def wait(self, holes: Sequence[Hole], action: Callable[[], None]) -> None:
        """Put ``action`` on the list once all the holes are filled."""
        remaining = len(holes)

        def filled() -> None:
            nonlocal remaining
            remaining -= 1
            if not remaining:
                self.woken.append(action)

        for hole in holes:
            hole.waiting.append(filled)

    def unify(
        self, a: Term, b: Term, done: dict[tuple[int, int], Term] | None = None, depth: int = 0
    ) -> Term:
        """The type that both have, with ? where either has it. It is ``a`` itself if that says the same.

        A hole in ``a`` that was filled before takes on the new ? too.
        """
        left, right = resolved(a), resolved(b)
        if left is right:
            return a
        if isinstance(left, Hole) or isinstance(right, Hole):
            return self._fill(a, left, b, right)
        if type(left) is TensorType and type(right) is TensorType:
            merged: Term = self._tensors(left, right)
        else:
            done = {} if done is None else done
            if (key := (id(left), id(right))) not in done:
                done[key] = self._compounds(left, right, done, depth + 1)
            merged = done[key]
        if not isinstance(a, Hole):
            return merged
        if merged is not left:
            _last(a).link = merged
        return a

    def _fill(self, a: Term, left: Term, b: Term, right: Term) -> Term:
        free = [side for side in (left, right) if isinstance(side, Hole) and not side.is_sealed]
        if not free:
            return b if isinstance(left, Hole) else a
        # Of two holes, the one that holds less is linked to the other.
        hole = min(free, key=lambda each: (each.loose is not None, len(each.waiting)))
        value = right if hole is left else left
        if isinstance(value, Hole):
            value.waiting += hole.waiting
        else:
            if isinstance(value, Compound) and hole in holes_in(value):
                raise Mismatch
            value = _loosened(value, hole.loose) if hole.loose else value
            for filled in hole.waiting:
                filled()
        hole.link, hole.waiting = value, []
        return hole

    def _tensors(self, a: TensorType, b: TensorType) -> TensorType:
        if a.dtype != b.dtype or len(a.shape) != len(b.shape):
            raise Mismatch
        shape = [x if x is y else self._sizes(x, y) for x, y in zip(a.shape, b.shape, strict=True)]
        return a if all(map(is_, shape, a.shape)) else TensorType.make(tuple(shape), a.dtype)

    def _sizes(self, a: Dim, b: Dim) -> Dim:
        if isinstance(a, AnyDim) or isinstance(b, AnyDim):
            return a if isinstance(a, AnyDim) else b
        name_a, name_b = symbol(a), symbol(b)
        if name_a and name_a == name_b:
            return a
        a, b = self._symbols.get(name_a, a), self._symbols.get(name_b, b)
        if isinstance(a, int) and isinstance(b, int):
            if a != b:
                raise Mismatch
            return a
        if isinstance(a, int) or isinstance(b, int):
            number, name = (a, name_b) if isinstance(a, int) else (b, name_a)
            if name:
                self._symbols[name] = number
            return number
        if name_a and name_b:
            raise Mismatch
        return a

    def _compounds(self, a: Term, b: Term, done: dict[tuple[int, int], Term], depth: int) -> Term:
        if (name := _plain_data_type(a)) and name == _plain_data_type(b):
            return a
        check_extent("type", depth)
        left, right = taken_apart(a), taken_apart(b)
        if left is None or right is None:
            if a != b:
                raise Mismatch
            return a
        if left.kind is not right.kind or len(left.parts) != len(right.parts):
            raise Mismatch
        detail, ours, theirs = left.detail, left.parts, right.parts
        if left.kind is FuncType and (left.detail or right.detail):
            # A generic function can stand where one with fewer type parameters is wanted.
            detail = min(left.detail, right.detail, key=len)
            ours, theirs, done = instantiated(left, detail), instantiated(right, detail), {}
        elif left.kind is TypeCall and left.detail.name_hint != right.detail.name_hint:
            raise Mismatch
        parts = []
        for one, other in zip(ours, theirs, strict=True):
            parts.append(self.unify(one, other, done, depth))
        if detail is left.detail and all(map(is_, parts, ours)):
            return a
        return compound(left.kind, detail, parts)
