"""Structural equality, as one walk over both programs, and a hash that agrees with it."""

from __future__ import annotations

import marshal
from collections import ChainMap
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from relaytext.ir.absent import kept_apart, values_of
from relaytext.ir.attrs import NO_ATTRS, Attrs, as_written, essential, fields_of, leaves_of, value_key
from relaytext.ir.dtypes import IntImm
from relaytext.ir.expr import Call, Function, dependencies
from relaytext.ir.module import Module
from relaytext.ir.node import Constant, Expr, Op, OpaqueExpr, Var
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.order import post_order
from relaytext.ir.spelling import Meta
from relaytext.ir.types import AnyDim, FuncType, TensorType, TupleType, Type, TypeVar
from relaytext.target import VirtualDevice

__all__ = ["structural_equal", "structural_hash"]

TypeScope = ChainMap[str, str]
#: The classes for which `==` between two of one class leaves nothing out, a width aside.
_EXACT = frozenset({int, IntImm, bool, str, type(None), AnyDim, VirtualDevice})


class Labeller:
    """Tells what counts in the values that nodes hold. One serves one comparison, and remembers them."""

    def __init__(self) -> None:
        #: The type parameters in scope, numbered by position, since their names do not count.
        self.type_vars: TypeScope = ChainMap()
        self._attrs: dict[tuple[int, str | None], tuple[str, Attrs]] = {}
        self._devices: dict[int, tuple[str, VirtualDevice]] = {}
        self._digests: dict[Expr, str] = {}

    count = staticmethod(len)

    def type(self, annotation: Type | None) -> str | None:
        if annotation is None:
            return None
        return (
            annotation.fingerprint_under(self.type_vars) if annotation.free_names else annotation.fingerprint
        )

    def device(self, device: VirtualDevice) -> str | None:
        if device.is_fully_unconstrained:
            return None
        if id(device) not in self._devices:
            self._devices[id(device)] = device.fingerprint, device
        return self._devices[id(device)][0]

    def attrs(self, attrs: Attrs, op_name: str | None = None) -> str:
        key = id(attrs), op_name
        if (known := self._attrs.get(key)) is None:
            known = self._attrs[key] = self.value(self.said_by(attrs, op_name)), attrs
        return known[0]

    def said_by(self, attrs: Attrs, op_name: str | None) -> Mapping[Any, Any]:
        return essential(attrs, fields_of(op_name, attrs))

    def value(self, value: Any) -> str:
        return value_key(value, self._digest)

    def enter(self, params: Sequence[TypeVar]) -> TypeScope:
        """Bring type parameters into scope, and return the scope to go back to."""
        outer = self.type_vars
        level = "'" * len(outer.maps)
        self.type_vars = outer.new_child({p.name_hint: f"{level}{i}" for i, p in enumerate(params)})
        return outer

    def _digest(self, expr: Expr) -> str:
        """Text cuts an expression in an attribute off from the program, so only its shape counts."""
        done = self._digests
        for node in post_order([expr], dependencies, done):
            done[node] = _digest((node.label(self), [done[child] for child in node.children()]))
        return done[expr]


def structural_equal(a: Any, b: Any, map_free_vars: bool = False) -> bool:
    """Whether two modules, expressions, types or attribute values say the same.

    Names of bound variables, spans, inferred types and spelling do not count. Sharing within a function and
    every device do. The free variables of two expressions must be the same objects, and those of two modules
    are matched by name if both have the same names. With ``map_free_vars`` they are matched by position.

    >>> from relaytext import parse
    >>> structural_equal(parse("fn (%x) { %x + 1 }"), parse("fn (%y) { add(%y, 1) }"))
    True
    """
    comparison = _Comparison()
    if isinstance(a, Module) and isinstance(b, Module):
        return comparison.modules(a, b, map_free_vars)
    if isinstance(a, Expr) and isinstance(b, Expr):
        (a,), (b,) = kept_apart([a]), kept_apart([b])
        partners = comparison.graphs(a, b)
        return partners is not None and (map_free_vars or all(x is y for x, y in _free_pairs(partners)))
    if isinstance(a, (Module, Expr)) or isinstance(b, (Module, Expr)):
        return False
    return comparison.values(Attrs({"": a}), Attrs({"": b}))


class _Comparison(Labeller):
    """The labeller of the left side, which also holds that of the right."""

    def __init__(self) -> None:
        super().__init__()
        self._right = Labeller()
        #: Values of the left side, by id, that are known to be the same as one of the right.
        self._alike: dict[int, Any] = {}
        #: The symbolic sizes that correspond, in both directions.
        self._symbols: tuple[dict[Hashable, Hashable], ...] = {}, {}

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
            inputs = (tuple([c.inputs for c in each.constructors]) for each in (data, other))
            if data.label(self) != other.label(self._right) or not self._same_symbols(*inputs):
                return False
        return self._same_field(a.attrs, b.attrs, "attrs")

    def values(self, a: Attrs, b: Attrs) -> bool:
        return self.value(a) == self._right.value(b) and self._same_symbols(a, b)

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
                self.type_vars, self._right.type_vars = x, y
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
                is_known = x.attrs is y.attrs is NO_ATTRS or alike.get(id(x.attrs)) is y.attrs
                if len(left) != len(right) or not (is_known or self._same_call(x, y)):
                    return None
            else:
                partners[x] = y
                if kind is Var:
                    self._renamed = self._renamed or x.name_hint != y.name_hint
                else:
                    if kind is Function and x.type_params:
                        left.append(self.enter(x.type_params))
                        right.append(self._right.enter(y.type_params))
                    # Reversed, so that a variable is first met where it is bound.
                    left += x.children()[::-1]
                    right += y.children()[::-1]
                for key, view in kind.compared:
                    u, v = getattr(x, key), getattr(y, key)
                    if not ((u is v and not u) or alike.get(id(u), x) is v or self._same_field(u, v, view)):
                        return None
        return partners if len(set(partners.values())) == len(partners) else None

    def _same_leaf(self, x: Expr, y: Expr) -> bool:
        if type(x) is Constant and type(y) is Constant:
            is_same = x.data is y.data or x.data == y.data
            return is_same and (type(x.data) is not MetaRef or recorded_types_agree(x, y))
        if x.label(self) != y.label(self._right):
            return False
        return not isinstance(x, OpaqueExpr) or (
            self._same_symbols(x.node, values_of(y)["node"])
            and (not isinstance(x.node, MetaRef) or recorded_types_agree(x, y))
        )

    def _same_call(self, x: Call, y: Call) -> bool:
        if _plainly_same(as_written(x.attrs), as_written(y.attrs)):
            self._alike[id(x.attrs)] = y.attrs
            return True
        if x.label(self) != y.label(self._right) or not self._same_symbols(x.attrs, y.attrs):
            return False
        if any(isinstance(leaf, MetaRef) for leaf in leaves_of(x.attrs)):
            return recorded_types_agree(x, y)
        if self.value(x.attrs) == self._right.value(y.attrs):  # so they are the same for any operator
            self._alike[id(x.attrs)] = y.attrs
        return True

    def _same_field(self, u: Any, v: Any, view: str) -> bool:
        if view == "count":
            return len(u) == len(v)
        if view == "nested":
            labels = (([*w] if type(w) is tuple else [w], side) for w, side in ((u, self), (v, self._right)))
            ours, theirs = ([part.label(side) for part in parts] for parts, side in labels)
            return ours == theirs
        if not view:
            return bool(u == v)
        if not (_plainly_same(as_written(u), as_written(v)) if view == "attrs" else _same_tensors(u, v)):
            if getattr(self, view)(u) != getattr(self._right, view)(v) or not self._same_symbols(u, v):
                return False
            if isinstance(u, Type) and u.free_names:  # which mean something else in another scope
                return True
        self._alike[id(u)] = v
        return True

    def _same_symbols(self, u: Any, v: Any) -> bool:
        """For two values that say the same, whether their symbolic sizes correspond one to one."""
        ours, theirs = symbols_in(u), symbols_in(v)
        forward, backward = self._symbols
        return len(ours) == len(theirs) and all(
            forward.setdefault(x, y) == y and backward.setdefault(y, x) == x
            for x, y in zip(ours, theirs, strict=True)
        )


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
    return kind in _EXACT and u == v and (kind is not IntImm or u.dtype == v.dtype)


def symbols_in(value: Any) -> list[Hashable]:
    """What tells apart the symbolic sizes in a type or an attribute value, in a fixed order."""
    return [symbol for leaf in leaves_of(value) if isinstance(leaf, Opaque) for symbol in leaf.symbols]


def recorded_types_agree(x: Expr, y: Expr) -> bool:
    """Where a value is absent, the type that the text records is all that is known of it."""
    return not (x.checked_type and y.checked_type) or same_but_for_widths(x.checked_type, y.checked_type)


def same_but_for_widths(a: Type, b: Type) -> bool:
    """Whether two types are equal if ``5`` is ``5i64``, since that depends on how TVM came by the size."""
    return a is b or _outline(a) == _outline(b)


def _outline(type_: Type) -> Hashable:
    if isinstance(type_, TensorType):
        return type_.shape, type_.dtype
    if not type_.parts() or (isinstance(type_, FuncType) and type_.type_params):
        return type_
    return type(type_), getattr(type_, "func", None), *map(_outline, type_.parts())


def _free_pairs(partners: Mapping[Expr, Expr]) -> list[tuple[Var, Any]]:
    bound = {var for node in partners if node.binds for var in node.binders()}
    return [(x, y) for x, y in partners.items() if type(x) is Var and x not in bound]


def _free_names_agree(f: Expr, g: Expr, partners: Mapping[Expr, Expr]) -> bool:
    """False if two functions have the same free names, and match only with some of them exchanged."""
    pairs = _free_pairs(partners)
    if isinstance(f, Function) and isinstance(g, Function) and (f.implicit or g.implicit):
        pairs += zip(f.params, g.params, strict=True)
    ours, theirs = [x.name_hint for x, _ in pairs], [y.name_hint for _, y in pairs]
    return ours == theirs or sorted(ours) != sorted(theirs)


def _digest(value: object) -> str:
    from hashlib import sha256

    return sha256(ascii(value).encode()).hexdigest()


def _trace(root: Expr, labeller: Labeller) -> list[Hashable]:
    """The labels of a graph, parents first. A node met again is given by its number."""
    trace: list[Hashable] = []
    numbers: dict[Expr, int] = {}
    stack: list[Any] = [root]
    while True:  # Python 3.11 leaves a loop with a condition unoptimised for its first eight calls
        if not stack:
            return trace
        node = stack.pop()
        kind = type(node)
        if kind is ChainMap:
            labeller.type_vars = node
        elif node.by_value:
            trace.append(node.label(labeller))
        elif node in numbers:
            trace.append(numbers[node])
        elif kind is Call:  # as most nodes are
            numbers[node] = len(numbers)
            trace.append(node.label(labeller))
            stack += node.args[::-1]
            stack.append(node.op)
        else:
            numbers[node] = len(numbers)
            if kind is Function and node.type_params:
                stack.append(labeller.enter(node.type_params))
            trace.append(node.label(labeller))
            if kind is not Var:
                stack += node.children()[::-1]


def hash_with(labeller: Labeller, root: Expr) -> int:
    return int(_digest(_trace(root, labeller))[:16], 16)


def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    """A 64-bit hash that is the same for structurally equal values, and the same in every run.

    Free variables always count by position, so one hash suits both kinds of equality.
    """
    labeller = Labeller()
    said: object
    if isinstance(node, Module):
        functions = [(name, _trace(node.functions[name], labeller)) for name in sorted(node.functions)]
        types = sorted((name, data.label(labeller)) for name, data in node.type_definitions.items())
        said = functions, types, labeller.attrs(node.attrs)
    elif isinstance(node, Expr):
        return hash_with(labeller, kept_apart([node])[0])
    else:
        said = labeller.value(Attrs({"": node}))
    return int(_digest(said)[:16], 16)
