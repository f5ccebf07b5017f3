"""Structural equality and hashing. Both read one trace of a program, so they cannot disagree."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from hashlib import sha256
from typing import Any

from relaytext.ir.attrs import NO_ATTRS, Attrs, essential, fields_of, value_key
from relaytext.ir.collector import collector_paused
from relaytext.ir.expr import Call, Function, Match, PrimFunc, Tuple, TupleGetItem, binders, dependencies
from relaytext.ir.module import Module, TypeData
from relaytext.ir.node import Constant, Constructor, Expr, GlobalVar, Op, OpaqueExpr, Var
from relaytext.ir.order import post_order
from relaytext.ir.patterns import Pattern
from relaytext.ir.types import Type, TypeVar, rename_type_vars
from relaytext.target import VirtualDevice

#: Kinds of node that compare by value: it does not matter whether two uses share one.
BY_VALUE = frozenset({Op, GlobalVar, Constructor, Constant, OpaqueExpr, PrimFunc})


class Labeller:
    """Tells what a node says apart from its children, in a form that can be compared and hashed.

    One labeller serves one comparison: it remembers the attributes it has seen.
    """

    def __init__(self) -> None:
        #: The type parameters in scope, numbered by position, since their names do not count.
        self.type_vars: dict[str, str] = {}
        self._attrs: dict[tuple[int, str | None], tuple[str, Attrs]] = {}
        self._devices: dict[int, tuple[str, VirtualDevice]] = {}
        self._digests: dict[Expr, str] = {}

    def label(self, node: Expr) -> Hashable:
        return _LABELS.get(type(node), _kind)(self, node)

    def type(self, annotation: Type | None) -> str | None:
        if annotation is None:
            return None
        text = annotation.fingerprint
        return rename_type_vars(text, self.type_vars) if self.type_vars else text

    def device(self, device: VirtualDevice) -> str | None:
        if device.is_fully_unconstrained:
            return None
        if id(device) not in self._devices:
            self._devices[id(device)] = device.fingerprint, device
        return self._devices[id(device)][0]

    def attrs(self, attrs: Attrs, op_name: str | None = None) -> str:
        if attrs is NO_ATTRS:
            return "{}"
        key = id(attrs), op_name
        if key not in self._attrs:
            self._attrs[key] = self.value(essential(attrs, fields_of(op_name, attrs))), attrs
        return self._attrs[key][0]

    def value(self, value: Any) -> str:
        return value_key(value, self._digest)

    def enter(self, params: tuple[TypeVar, ...]) -> dict[str, str]:
        """Bring type parameters into scope, and return the scope to go back to."""
        outer = self.type_vars
        level = outer.get("", "") + "'"
        self.type_vars = {**outer, "": level, **{p.fingerprint: f"{level}{i}" for i, p in enumerate(params)}}
        return outer

    def _digest(self, expr: Expr) -> str:
        """Text cuts an expression in an attribute off from the program, so only its shape counts."""
        done = self._digests
        for node in post_order([expr], dependencies, done):
            done[node] = _digest((self.label(node), [done[child] for child in node.children()]))
        return done[expr]


def _kind(_: Labeller, node: Expr) -> Hashable:
    return type(node).__name__


def _call(labeller: Labeller, call: Call) -> Hashable:
    if call.attrs is NO_ATTRS:
        return "Call", len(call.args), "{}"
    return "Call", len(call.args), labeller.attrs(call.attrs, call.op.name if type(call.op) is Op else None)


def _var(labeller: Labeller, var: Var) -> Hashable:
    device = None if var.virtual_device.is_fully_unconstrained else labeller.device(var.virtual_device)
    return "Var", labeller.type(var.type_annotation), device


def _function(labeller: Labeller, fn: Function) -> Hashable:
    counts = len(fn.params), len(fn.type_params)
    return (
        "Function",
        counts,
        labeller.type(fn.ret_type),
        labeller.attrs(fn.attrs),
        labeller.device(fn.virtual_device),
    )


def _outline(pattern: Pattern) -> str:
    return f"{type(pattern).__name__}({','.join(map(_outline, pattern.parts()))})"


def tir_lines(text: str) -> Iterator[str]:
    """What counts in the text of a TIR function: indentation and blank lines do not."""
    return filter(None, map(str.strip, text.split("\n")))


def _opaque(_: Labeller, expr: OpaqueExpr) -> Hashable:
    if isinstance(expr.node, str):
        return "primfn", "\n".join(tir_lines(expr.node))
    return "Opaque", expr.node.fingerprint


_LABELS: dict[type, Callable[[Labeller, Any], Hashable]] = {
    Var: _var,
    GlobalVar: lambda _, var: ("GlobalVar", var.name_hint),
    # Where its data type is not in the text, only a capital tells a constructor from an operator.
    Op: lambda _, op: ("Op", op.name),
    Constructor: lambda _, constructor: ("Op", constructor.name_hint),
    Constant: lambda _, constant: ("Constant", constant.data),
    Call: _call,
    Tuple: lambda _, node: ("Tuple", len(node.fields)),
    TupleGetItem: lambda _, node: ("TupleGetItem", node.index),
    Function: _function,
    Match: lambda _, node: ("Match", node.complete, tuple(_outline(c.lhs) for c in node.clauses)),
    OpaqueExpr: _opaque,
    PrimFunc: _opaque,
}


def _digest(value: object) -> str:
    return sha256(ascii(value).encode()).hexdigest()


def _trace(root: Expr, labeller: Labeller, numbers: dict[Expr, int]) -> list[Hashable]:
    """The labels of a graph, parents first. A node met again is given by its number."""
    trace: list[Hashable] = []
    stack: list[Any] = [root]
    while stack:
        node = stack.pop()
        kind = type(node)
        if kind in BY_VALUE:
            trace.append(_LABELS[kind](labeller, node))
        elif kind is dict:
            labeller.type_vars = node
        elif node in numbers:
            trace.append(numbers[node])
        else:
            numbers[node] = len(numbers)
            if kind is Function and node.type_params:
                stack.append(labeller.enter(node.type_params))
            trace.append(_LABELS.get(kind, _kind)(labeller, node))
            if kind is not Var:
                stack += node.children()[::-1]
    return trace


def type_data_label(data: TypeData) -> Hashable:
    labeller = Labeller()
    labeller.enter(tuple(data.type_vars))
    constructors = tuple((c.name_hint, tuple(map(labeller.type, c.inputs))) for c in data.constructors)
    return len(data.type_vars), constructors


def _describe(node: Any, numbers: dict[Expr, int]) -> object:
    labeller = Labeller()
    if isinstance(node, Expr):
        return _trace(node, labeller, numbers)
    if not isinstance(node, Module):
        return labeller.value(Attrs({"": node}))
    functions = [(name, _trace(node.functions[name], labeller, {})) for name in sorted(node.functions)]
    types = sorted((name, type_data_label(data)) for name, data in node.type_definitions.items())
    return functions, types, labeller.attrs(node.attrs)


@collector_paused()
def structural_equal(a: Any, b: Any, map_free_vars: bool = False) -> bool:
    """Whether two modules, expressions, types or attribute values say the same.

    Names of variables, spans, inferred types and spelling do not count. Sharing within a function and every
    device do. The free variables of two expressions must be the same objects, unless ``map_free_vars``;
    those of two modules are always matched by position.

    >>> from relaytext import parse
    >>> structural_equal(parse("fn (%x) { %x + 1 }"), parse("fn (%y) { add(%y, 1) }"))
    True
    """
    ours: dict[Expr, int] = {}
    theirs: dict[Expr, int] = {}
    if _describe(a, ours) != _describe(b, theirs):
        return False
    if map_free_vars:
        return True
    bound = {var for node in ours if type(node) not in (Call, Var) for var in binders(node)}
    return all(x is y for x, y in zip(ours, theirs, strict=True) if type(x) is Var and x not in bound)


@collector_paused()
def structural_hash(node: Any, map_free_vars: bool = False) -> int:
    """A 64-bit hash that is the same for structurally equal values, and the same in every run.

    Free variables always count by position, so one hash suits both kinds of equality.
    """
    return int(_digest(_describe(node, {}))[:16], 16)
