"""The expressions that have children."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

from relaytext.errors import RelayValueError
from relaytext.ir.attrs import NO_ATTRS, Attrs
from relaytext.ir.frozen import frozen, settle
from relaytext.ir.node import Expr, OpaqueExpr, Var, as_device
from relaytext.ir.patterns import Clause, binder
from relaytext.ir.types import Type, TypeVar, type_parameters
from relaytext.target import VirtualDevice
from relaytext.target.device import UNCONSTRAINED


def _as_attrs(attrs: object) -> Attrs:
    return attrs if isinstance(attrs, Attrs) else Attrs(attrs or ())


@frozen
class Call(Expr):
    """``op(args, attrs)``. The callee is an operator, a constructor or any expression."""

    op: Expr
    args: Sequence[Expr]
    attrs: Attrs = NO_ATTRS
    type_args: Sequence[Type] = ()

    def __post_init__(self) -> None:
        if type(self.args) is not tuple or type(self.attrs) is not Attrs:
            settle(self, "args", tuple(self.args))
            settle(self, "attrs", _as_attrs(self.attrs))

    def children(self) -> tuple[Expr, ...]:
        return (self.op, *self.args)

    def with_children(self, children: Sequence[Expr]) -> Call:
        return Call(children[0], tuple(children[1:]), self.attrs, self.type_args)._spelled_like(self)


@frozen
class Tuple(Expr):
    fields: Sequence[Expr]

    def __post_init__(self) -> None:
        settle(self, "fields", tuple(self.fields))

    def children(self) -> tuple[Expr, ...]:
        return tuple(self.fields)

    def with_children(self, children: Sequence[Expr]) -> Tuple:
        return Tuple(children)._spelled_like(self)


@frozen
class TupleGetItem(Expr):
    """``tuple_value.index``"""

    tuple_value: Expr
    index: int

    def __post_init__(self) -> None:
        if not 0 <= self.index < 2**31:
            raise RelayValueError(f"the index of a field must be from 0 to {2**31 - 1}")

    def children(self) -> tuple[Expr, ...]:
        return (self.tuple_value,)

    def with_children(self, children: Sequence[Expr]) -> TupleGetItem:
        return TupleGetItem(children[0], self.index)._spelled_like(self)


@frozen
class Function(Expr):
    """``fn [type_params](params, attrs) -> ret_type { body }``. ``virtual_device`` is that of the result."""

    params: Sequence[Var]
    body: Expr
    ret_type: Type | None = None
    type_params: Sequence[TypeVar] = ()
    attrs: Attrs = NO_ATTRS
    virtual_device: VirtualDevice = field(default=UNCONSTRAINED)

    def __post_init__(self) -> None:
        settle(self, "params", tuple(self.params))
        settle(self, "type_params", type_parameters(self.type_params) if self.type_params else ())
        settle(self, "attrs", _as_attrs(self.attrs))
        settle(self, "virtual_device", as_device(self.virtual_device))
        if "virtual_device" in self.attrs.written:
            raise RelayValueError("give a function's device as virtual_device=, not among its attributes")

    def children(self) -> tuple[Expr, ...]:
        return (*self.params, self.body)

    def with_children(self, children: Sequence[Expr]) -> Function:
        params = tuple(map(binder, children[:-1]))
        rest = self.ret_type, self.type_params, self.attrs, self.virtual_device
        return Function(params, children[-1], *rest)._spelled_like(self)


@frozen
class PrimFunc(OpaqueExpr):
    """A TIR function. ``node`` is its text, from ``primfn`` to the closing brace, or TVM's node."""

    attrs: Attrs = field(default=NO_ATTRS, kw_only=True)  # always empty: those in the text are not read


@frozen
class Let(Expr):
    """``let var = value; body``. A function value sees ``var``, so it can call itself."""

    var: Var
    value: Expr
    body: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.var, self.value, self.body)

    def with_children(self, children: Sequence[Expr]) -> Let:
        return Let(binder(children[0]), children[1], children[2])._spelled_like(self)


@frozen
class If(Expr):
    cond: Expr
    true_branch: Expr
    false_branch: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.cond, self.true_branch, self.false_branch)

    def with_children(self, children: Sequence[Expr]) -> If:
        return If(*children)._spelled_like(self)


@frozen
class Match(Expr):
    """``match (data) { clauses }``, or ``match?`` if the clauses need not be ``complete``."""

    data: Expr
    clauses: Sequence[Clause]
    complete: bool = True

    def __post_init__(self) -> None:
        settle(self, "clauses", tuple(self.clauses))

    def children(self) -> tuple[Expr, ...]:
        return (self.data, *[part for clause in self.clauses for part in (*clause.lhs.leaves(), clause.rhs)])

    def with_children(self, children: Sequence[Expr]) -> Match:
        rest = iter(children[1:])
        clauses = [Clause(clause.lhs.with_leaves(rest), next(rest)) for clause in self.clauses]
        return Match(children[0], clauses, self.complete)._spelled_like(self)


@frozen
class RefCreate(Expr):
    """``ref(value)``"""

    value: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.value,)

    def with_children(self, children: Sequence[Expr]) -> RefCreate:
        return RefCreate(*children)._spelled_like(self)


@frozen
class RefRead(Expr):
    ref: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.ref,)

    def with_children(self, children: Sequence[Expr]) -> RefRead:
        return RefRead(*children)._spelled_like(self)


@frozen
class RefWrite(Expr):
    ref: Expr
    value: Expr

    def children(self) -> tuple[Expr, ...]:
        return (self.ref, self.value)

    def with_children(self, children: Sequence[Expr]) -> RefWrite:
        return RefWrite(*children)._spelled_like(self)


def binders(node: Expr) -> Sequence[Var]:
    """The variables that a node itself binds."""
    if isinstance(node, Let):
        return (node.var,)
    if isinstance(node, Function):
        return node.params
    return [var for clause in node.clauses for var in clause.variables] if isinstance(node, Match) else ()


def dependencies(node: Expr) -> tuple[Expr, ...]:
    """A node's children, and the expressions in its attributes."""
    if isinstance(node, (Call, Function)) and node.attrs.exprs:
        return (*node.children(), *node.attrs.exprs)
    return node.children()


def is_atom(node: Expr) -> bool:
    """Whether a node is printed where it is used, and so has no line of its own."""
    return not node.children() and not isinstance(node, Tuple)
