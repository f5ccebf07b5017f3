"""Structural equality, as one walk over both programs."""

from __future__ import annotations

import marshal
from collections import ChainMap, Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from relaytext.ir.absent import absent_ref, kept_apart, values_of
from relaytext.ir.agreement import are_equal, types_agree
from relaytext.ir.attrs import NO_ATTRS, Attrs, as_written, leaves_of
from relaytext.ir.dtypes import IntImm
from relaytext.ir.expr import Call, Function
from relaytext.ir.hashing import structural_hash as structural_hash
from relaytext.ir.labels import Labeller
from relaytext.ir.module import Module
from relaytext.ir.node import Constant, Expr, Op, OpaqueExpr, Var
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.spelling import Meta
from relaytext.ir.types import AnyDim, TensorType, TupleType, Type
from relaytext.target import VirtualDevice

__all__ = ["structural_equal", "structural_hash"]

#: The classes for which `==` between two of one class leaves nothing out.
_EXACT = frozenset({int, bool, str, type(None), AnyDim})


def structural_equal(a: Any, b: Any, map_free_vars: bool = False) -> bool:
    """Whether two modules, expressions, types or attribute values say the same.

    Names of bound variables, spans, inferred types and spelling do not count. Sharing within a function and
    every device do. The free variables of two expressions must be the same objects. Those of two modules
    are matched by name where both have the name. With ``map_free_vars`` all are matched by position.

    >>> from relaytext import parse
    >>> structural_equal(parse("fn (%x) { %x + 1 }"), parse("fn (%y) { add(%y, 1) }"))
    True
    """
    comparison = _Comparison()
    if isinstance(a, Module) and isinstance(b, Module):
        return comparison.modules(a, b, map_free_vars)
    if isinstance(a, Expr) and isinstance(b, Expr):
        partners = comparison.graphs(a, b)
        if comparison.met_absent:  # the parts of an expression may be from texts whose indexes are unrelated
            partners = _Comparison().graphs(*kept_apart([a]), *kept_apart([b]))
        return partners is not None and (map_free_vars or all(x is y for x, y in _free_pairs(partners)))
    if isinstance(a, (Module, Expr)) or isinstance(b, (Module, Expr)):
        return False
    return comparison.values(Attrs({"": a}), Attrs({"": b}))


class _Comparison:
    def __init__(self) -> None:
        self._left, self._right = Labeller(), Labeller()
        #: The id of a value of the left side, and that of a value of the right which is known to be the same.
        self._alike: dict[int, int] = {}
        #: The symbolic sizes that correspond, from left to right and from right to left.
        self._forward: dict[Hashable, Hashable] = {}
        self._backward: dict[Hashable, Hashable] = {}
        #: Whether two variables of the latest two graphs were paired although their names differ.
        self._renamed = False
        #: Whether an absent ``meta[...]`` was compared.
        self.met_absent = False

    def modules(self, a: Module, b: Module, map_free_vars: bool) -> bool:
        if a.functions.keys() != b.functions.keys() or a.type_definitions.keys() != b.type_definitions.keys():
            return False
        for name, f in a.functions.items():
            g = b.functions[name]
            if (partners := self.graphs(f, g)) is None:
                return False
            if not map_free_vars and self._renamed and not _free_names_agree(f, g, partners):
                return False
        for name, data in a.type_definitions.items():
            other = b.type_definitions[name]
            ours, theirs = (tuple([c.inputs for c in each.constructors]) for each in (data, other))
            if data.label(self._left) != other.label(self._right) or not self._same_symbols(ours, theirs):
                return False
        return self._same_field(a.attrs, b.attrs, "attrs")

    def values(self, a: Attrs, b: Attrs) -> bool:
        return self._left.value(a) == self._right.value(b) and self._same_symbols(a, b)

    def graphs(self, a: Expr, b: Expr) -> dict[Expr, Expr] | None:
        """The partner of each node of ``a`` that does not compare by value, or None if the two differ."""
        partners: dict[Expr, Expr] = {}
        left: list[Any] = [a]
        right: list[Any] = [b]
        alike, self._renamed = self._alike, False
        while left:
            x, y = left.pop(), right.pop()
            kind = type(x)
            if kind is ChainMap:  # the end of a generic function
                self._left.type_vars, self._right.type_vars = x, y
            elif x.by_value:
                if not self._same_leaf(x, y):
                    return None
            elif x in partners:
                if partners[x] is not y:
                    return None
            elif kind is not type(y):
                return None
            elif kind is Call:  # as most nodes are
                partners[x] = y
                if type(x.op) is not Op or type(y.op) is not Op or x.op.name != y.op.name:
                    left.append(x.op)
                    right.append(y.op)
                left += x.args
                right += y.args
                is_known = x.attrs is y.attrs is NO_ATTRS or alike.get(id(x.attrs)) == id(y.attrs)
                if len(left) != len(right) or not (is_known or self._same_call(x, y)):
                    return None
            else:
                partners[x] = y
                if kind is Var:
                    self._renamed = self._renamed or x.name_hint != y.name_hint
                else:
                    if kind is Function and x.type_params:
                        left.append(self._left.enter(x.type_params))
                        right.append(self._right.enter(y.type_params))
                    # Reversed, so that a variable is first met where it is bound.
                    left += x.children()[::-1]
                    right += y.children()[::-1]
                for key, view in kind.compared:
                    u, v = getattr(x, key), getattr(y, key)
                    is_known = u is v is None or alike.get(id(u)) == id(v)
                    if not (is_known or self._same_field(u, v, view)):
                        return None
        is_one_to_one = len(set(partners.values())) == len(partners)
        return partners if is_one_to_one else None

    def _same_leaf(self, x: Expr, y: Expr) -> bool:
        if type(x) is Constant and type(y) is Constant:
            if type(x.data) is not MetaRef:
                return x.data is y.data or x.data == y.data
            self.met_absent = True
            return x.data == y.data and recorded_types_agree(x, y)
        if not isinstance(x, OpaqueExpr):
            return x.label(self._left) == y.label(self._right)
        is_absent = self._names_absent(x.node)
        return (
            x.label(self._left) == y.label(self._right)
            and self._same_symbols(x.node, values_of(y)["node"])
            and (not is_absent or recorded_types_agree(x, y))
        )

    def _same_call(self, x: Call, y: Call) -> bool:
        if not _plainly_same(as_written(x.attrs), as_written(y.attrs)):
            is_absent = self._names_absent(x.attrs)
            if x.label(self._left) != y.label(self._right) or not self._same_symbols(x.attrs, y.attrs):
                return False
            if is_absent and any(isinstance(leaf, MetaRef) for leaf in leaves_of(x.attrs)):
                return recorded_types_agree(x, y)
            if self._left.value(x.attrs) != self._right.value(y.attrs):
                return True  # the same only by the defaults of this operator, so it is not remembered
        self._alike[id(x.attrs)] = id(y.attrs)
        return True

    def _same_field(self, u: Any, v: Any, view: str) -> bool:
        """``view`` says how the field is compared: see ``Field.comparison``."""
        if not view:
            return bool(u == v)
        if view == "count":
            return len(u) == len(v)
        if view == "nested":
            return _labels(u, self._left) == _labels(v, self._right)
        if not (_plainly_same(as_written(u), as_written(v)) if view == "attrs" else _same_tensors(u, v)):
            self._names_absent(u)
            if getattr(self._left, view)(u) != getattr(self._right, view)(v) or not self._same_symbols(u, v):
                return False
            if isinstance(u, Type) and u.free_names:  # which mean something else in another scope
                return True
        self._alike[id(u)] = id(v)
        return True

    def _names_absent(self, value: Any) -> bool:
        is_absent = any(map(absent_ref, leaves_of(value)))
        self.met_absent |= is_absent
        return is_absent

    def _same_symbols(self, u: Any, v: Any) -> bool:
        """For two values that say the same, whether their symbolic sizes correspond one to one."""
        ours, theirs = symbols_in(u), symbols_in(v)
        return len(ours) == len(theirs) and all(
            self._forward.setdefault(x, y) == y and self._backward.setdefault(y, x) == x
            for x, y in zip(ours, theirs, strict=True)
        )


def _labels(nested: Any, labeller: Labeller) -> list[Hashable]:
    return [part.label(labeller) for part in (nested if type(nested) is tuple else [nested])]


def _same_tensors(u: Any, v: Any) -> bool:
    """Whether two values are tensor types, or tuples of them, and plainly the same."""
    if type(u) is type(v) is TupleType:
        return len(u.fields) == len(v.fields) and all(map(_same_tensors, u.fields, v.fields))
    return type(u) is type(v) is TensorType and u.dtype == v.dtype and _plainly_same(u.shape, v.shape)


def _plainly_same(u: Any, v: Any) -> bool:
    """Whether two values are built-in ones and identical. Python's ``==`` would take 1 for True and 1.0."""
    try:
        return marshal.dumps(u, 2) == marshal.dumps(v, 2)
    except ValueError:  # they hold something else
        return _identical(u, v)


def _identical(u: Any, v: Any) -> bool:
    """The same for the values that importers leave: numbers of a stated width, or from the metadata."""
    kind = type(u)
    if kind is not type(v):
        return False
    if kind is dict:
        return _identical((*u, *u.values()), (*v, *v.values()))
    if kind is tuple:
        return len(u) == len(v) and all(map(_identical, u, v))
    if kind is Meta:
        return _identical(u.value, v.value)
    if kind is IntImm:
        return bool(u == v and u.dtype == v.dtype)
    if kind is VirtualDevice:
        return u.absent_index is None and bool(u == v)
    return kind in _EXACT and u == v


def symbols_in(value: Any) -> list[Hashable]:
    """What tells apart the symbolic sizes in a type or an attribute value, in a fixed order."""
    return [symbol for leaf in leaves_of(value) if isinstance(leaf, Opaque) for symbol in leaf.symbols]


def recorded_types_agree(x: Expr, y: Expr) -> bool:
    """Where a value is absent, the type that the text records is all that is known of it."""
    return not (x.checked_type and y.checked_type) or types_agree(x.checked_type, y.checked_type, are_equal)


def _free_pairs(partners: Mapping[Expr, Expr]) -> list[tuple[Var, Any]]:
    bound = {var for node in partners if node.binds for var in node.binders()}
    return [(x, y) for x, y in partners.items() if type(x) is Var and x not in bound]


def _free_names_agree(f: Expr, g: Expr, partners: Mapping[Expr, Expr]) -> bool:
    """Whether each free name that both functions have is paired with itself."""
    pairs = _free_pairs(partners)
    if isinstance(f, Function) and isinstance(g, Function) and (f.implicit or g.implicit):
        pairs += zip(f.params, g.params, strict=True)
    kept = Counter(x.name_hint for x, y in pairs if x.name_hint == y.name_hint)
    return kept == shared_names([x for x, _ in pairs], [y for _, y in pairs])


def shared_names(ours: Sequence[Var], theirs: Sequence[Var]) -> Counter[str]:
    return Counter(var.name_hint for var in ours) & Counter(var.name_hint for var in theirs)
