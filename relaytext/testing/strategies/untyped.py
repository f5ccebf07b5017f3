"""Programs that are well scoped and nothing more, with every kind of node."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from hypothesis import strategies as st

from relaytext import ir
from relaytext.ir import Expr
from relaytext.ir.ops import operators
from relaytext.ir.spelling import Spelling
from relaytext.target import VirtualDevice
from relaytext.testing.strategies.values import ValueMaker, opaque

_OPERATORS = ("exp", "add", "nn.conv2d", "nn.leaky_relu", "cast", "concatenate", "split", "sum", "reshape")
_PRIMFN = """primfn(a: handle) -> ()
  attr = {"global_symbol": "kernel"}
  buffer_map = {a: A} {
  A[0] = 1f32
}"""
_MAX_DEPTH = 5
_MAX_INNER_NODES = 12


class WellScopedMaker(ValueMaker):
    def __init__(self, draw: st.DrawFn, devices: Sequence[VirtualDevice] | None) -> None:
        super().__init__(draw, devices)
        self._globals: list[str] = []
        self._constructors: list[ir.Constructor] = []
        self._scope: list[ir.Var] = []
        #: The variables and type parameters that each node needs. It can be shared where they are in scope.
        self._needs: dict[Expr, set[object]] = {}
        self._depth = 0
        self._fuel = _MAX_INNER_NODES
        self._annotated = self.one_in(3)

    def module(self) -> ir.Module:
        types = self._data_types() if self.one_in(2) else {}
        self._globals = [] if self.one_in(30) else list(dict.fromkeys(["main", *self.names(2)]))
        if len(self._globals) > 1 and self.one_in(4):
            self._globals.remove("main")
        functions = {name: self._definition(name) for name in self._globals}
        return ir.Module(functions, types, ir.Attrs(self.maybe(self.attrs, 5) or {}))

    def open_expr(self) -> Expr:
        self._scope = self.some(self._var, 2)
        return self.expr()

    def _data_types(self) -> dict[str, ir.TypeData]:
        params = {name: [ir.TypeVar(param) for param in self.names(2)] for name in self.names(2)}
        self.data_types = {name: len(params[name]) for name in params}
        types = {}
        for name, self.type_vars in params.items():
            header, taken = ir.GlobalTypeVar(name), {c.name_hint for c in self._constructors}
            words = [word for word in self.names(3) if word not in taken]
            made = [ir.Constructor(word, self.some(lambda: self.type(1), 2), header) for word in words]
            types[name] = ir.TypeData(header, self.type_vars, made)
            self._constructors += made
        self.type_vars = []
        return types

    def _definition(self, name: str) -> ir.Function | ir.PrimFunc:
        if name != "main" and self.one_in(8):
            return ir.PrimFunc(_PRIMFN if self.index(2) == 0 else self.absent("tir.PrimFunc"))
        self._fuel = max(self._fuel, 3)
        return self.function()

    @contextmanager
    def _seeing(self, variables: Sequence[ir.Var]) -> Iterator[None]:
        outer, self._scope = self._scope, [*self._scope, *variables]
        yield
        self._scope = outer

    def expr(self) -> Expr:
        return self.unit(self._expr)

    def _expr(self) -> Expr:
        leaves = (self._use, self._use, self._constant, self._shared, self._shared, self._atom)
        inner = (
            *(self._operator_call, self._let, self._tuple, self._projection, self._if, self.function),
            *(self._call, self._match, self._move, self._reference, self._operator_call, self._let),
        )
        makers: Sequence[Callable[[], Expr]] = (*leaves, *inner)
        # One list for both cases, so that a choice means the same after the shrinker has moved it.
        index = self.index(len(makers))
        if self._fuel <= 0 or self._depth >= _MAX_DEPTH:
            index %= len(leaves)
        self._fuel -= index >= len(leaves)
        self._depth += 1
        node = makers[index]()
        self._depth -= 1
        if isinstance(node, ir.Var) or node in self._needs:
            return node
        if notes := self._notes():
            node = node.replace(**notes)
        self._needs[node] = {*ir.free_vars(node), *map(id, self.type_vars)}
        return node

    def _notes(self) -> dict[str, Any]:
        if not self._annotated:
            return {}
        return {"checked_type": self.maybe(lambda: self.type(1), 3), "span": self.maybe(self.span, 3)}

    def _var(self) -> ir.Var:
        name, annotation, device = self.text(), self.maybe(self.type), self.place()
        angled = not device.is_fully_unconstrained and self.one_in(3)
        return ir.Var(name, annotation, device, spelling=Spelling(angled=angled), **self._notes())

    def _use(self) -> Expr:
        return self.pick(self._scope[::-1]) if self._scope else self._constant()

    def _shared(self) -> Expr:
        visible = {*self._scope, *map(id, self.type_vars)}
        found = [node for node, needs in self._needs.items() if needs <= visible]
        return self.pick([node for node in found if node.children()][::-1] or found) if found else self._use()

    def _constant(self) -> Expr:
        return ir.Constant(self.absent("relay.Constant") if self.one_in(8) else self.tensor())

    def _atom(self) -> Expr:
        kind = self.index(6)
        if kind < 2 and self._globals:
            return ir.GlobalVar(self.pick(self._globals))
        if kind < 4 and self._constructors:
            return self.pick(self._constructors)
        if kind == 5:
            return ir.OpaqueExpr(
                self.absent("vendor.Expr") if self.one_in(2) else opaque("vendor.Expr", span="0")
            )
        return ir.Op(self.text() if kind == 4 else self.pick(_OPERATORS))

    def _operator_call(self) -> Expr:
        name = self.pick(_OPERATORS if self.index(4) < 3 else _portable_operators())
        fields, count = operators()[name].fields, operators()[name].num_inputs
        keys = [key for key in fields if fields[key].required]
        keys += self.some(lambda: self.pick(list(fields)), 2) if fields else []
        args = [self.expr() for _ in range(count)] if count >= 0 else self.some(self.expr, 2)
        return ir.Call(ir.Op(name), args, ir.Attrs({key: self.field_value(fields[key]) for key in keys}))

    def _call(self) -> Expr:
        callee = self.one_of(self._atom, self.expr, lambda: ir.Op(self.text()))
        args, attrs = self.some(self.expr, 3), self.maybe(self.attrs) or {}
        return ir.Call(callee, args, ir.Attrs(attrs), (self.type(1),) if self.one_in(8) else ())

    def _move(self) -> Expr:
        if not self.has_devices:
            return self._call()
        if self.one_in(3):
            return ir.device_copy(self.expr(), self.device(), self.device())
        return ir.on_device(self.expr(), self.device(), self.one_in(3), not self.one_in(3))

    def _tuple(self) -> Expr:
        return ir.Tuple(self.some(self.expr, 3))

    def _projection(self) -> Expr:
        return ir.TupleGetItem(self.expr(), self.pick((0, 1, 10, 2**31 - 1)))

    def _if(self) -> Expr:
        return ir.If(self.expr(), self.expr(), self.expr())

    def _reference(self) -> Expr:
        kind = self.index(3)
        return (
            ir.RefWrite(self.expr(), self.expr())
            if kind == 2
            else (ir.RefCreate, ir.RefRead)[kind](self.expr())
        )

    def _let(self) -> Expr:
        var, recursive = self._var(), self.one_in(4)
        with self._seeing([var] * recursive):
            value = self.function() if recursive else self.expr()
        with self._seeing([var]):
            return ir.Let(var, value, self.expr())

    def function(self) -> ir.Function:
        outer, type_params = self.type_vars, self.open_type_params()
        params = self.some(self._var, 3)
        with self._seeing(params):
            body = self.expr()
        attrs = ir.Attrs(self.maybe(self.attrs, 4) or {})
        made = ir.Function(params, body, self.maybe(self.type, 3), type_params, attrs, self.place())
        self.type_vars = outer
        return made

    def _match(self) -> Expr:
        return ir.Match(self.expr(), self.some(self._clause, 3), complete=not self.one_in(3))

    def _clause(self) -> ir.Clause:
        pattern = self._pattern(2)
        with self._seeing(pattern.binders()):
            return ir.Clause(pattern, self.expr())

    def _pattern(self, depth: int) -> ir.Pattern:
        kind = self.index(5 if depth else 2)
        if kind < 2:
            return ir.PatternVar(self._var()) if kind else ir.PatternWildcard()
        if kind == 2 or not self._constructors:
            return ir.PatternTuple(self.some(lambda: self._pattern(depth - 1), 2))
        constructor = self.pick(self._constructors)
        return ir.PatternConstructor(constructor, [self._pattern(depth - 1) for _ in constructor.inputs])


@cache
def _portable_operators() -> list[str]:
    """Those that name no device, which must come from the devices that were asked for."""
    return [name for name, op in operators().items() if all(f.type != "device" for f in op.fields.values())]
