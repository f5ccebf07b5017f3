"""From expressions and modules to TVM's node graph."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError, clip
from relaytext.ir import Expr, Opaque, Type
from relaytext.ir.attrs import value_key
from relaytext.ir.expr import dependencies
from relaytext.ir.order import post_order
from relaytext.syntax.json.decode import SIMPLE_EXPRS, SharedName, text_of
from relaytext.syntax.json.encode_values import ValueEncoder, type_key
from relaytext.syntax.json.writer import GraphWriter
from relaytext.target.device import UNCONSTRAINED

_SIMPLE_KEYS = {kind: (key, names) for key, (kind, names) in SIMPLE_EXPRS.items()}


class Encoder(ValueEncoder):
    def __init__(self, writer: GraphWriter, *, bare: bool = False, for_tvm: bool = True) -> None:
        super().__init__(writer, bare=bare, for_tvm=for_tvm)
        self._exprs: dict[Expr, int] = {}
        self._constructors: dict[str, int] = {}
        self._no_device = 0

    def other(self, value: Any) -> int:
        if isinstance(value, ir.Module):
            return self._module(value)
        return self.expr(value) if isinstance(value, Expr) else super().other(value)

    # Expressions

    def expr(self, root: Expr) -> int:
        outer, done = self._scope, self._exprs
        scopes: dict[Expr, dict[str, int]] = {}

        def enter(node: Expr) -> Sequence[Expr]:
            below = dependencies(node)
            if type(node) is ir.Function and node.type_params:
                self._scope = scopes.get(node, outer)
                scopes[node] = self._scope_with(node.type_params)
            if scopes and node in scopes:
                scopes.update((child, scopes[node]) for child in below if child not in scopes)
            return below

        for node in post_order([root], enter, done):
            self._scope = scopes.get(node, outer)
            try:
                done[node] = self._new_expr(node)
            except RelayValueError as error:
                raise node.error(str(error)) from None
        self._scope = outer
        return done[root]

    def _new_expr(self, node: Expr) -> int:
        done, device = self._exprs, UNCONSTRAINED
        if isinstance(node, ir.Call):
            name = node.op.name if isinstance(node.op, ir.Op) else None
            if (
                key := (value_key(node.attrs) if self._bare else id(node.attrs), hash(name))
            ) not in self._by_identity:
                self._by_identity[key] = self.call_attrs(node.attrs, name), node.attrs
            args = self.array([done[arg] for arg in node.args])
            type_args = self.array(() if self._bare else list(map(self.type, node.type_args)))
            attrs = self._by_identity[key][0]
            fields = f'"args":"{args}","attrs":"{attrs}","op":"{done[node.op]}","type_args":"{type_args}"'
        elif isinstance(node, ir.Var):
            vid = self._id(node.name_hint)
            fields, device = (
                f'"type_annotation":"{self.type(node.type_annotation)}","vid":"{vid}"',
                node.virtual_device,
            )
        elif isinstance(node, ir.Op):
            return self._named("Op", node.name)
        elif isinstance(node, ir.GlobalVar):
            return self.global_var(node.name_hint, node.checked_type, node.span)
        elif isinstance(node, ir.Constructor):
            return self._constructors.get(node.name_hint) or self._constructor(node, node.belong_to, 0)
        elif isinstance(node, ir.Constant) and isinstance(node.data, ir.MetaRef):
            return self._absent(node.data)
        elif isinstance(node, ir.OpaqueExpr):
            if isinstance(node.node, str):
                raise RelayValueError("a TIR function that was read as text has no JSON form")
            return self.value(node.node)
        else:
            fields = ",".join([f'"{name}":"{value}"' for name, value in self._fields(node).items()])
            device = node.virtual_device if isinstance(node, ir.Function) else device
        if device is UNCONSTRAINED:
            place = self._no_device = self._no_device or self.device(device)
        else:
            place = self.device(device)
        checked = 0 if self._bare else self.type(node.checked_type)
        return self.add(
            f'{{"type_key":"relay.{type(node).__name__}","attrs":{{"_checked_type_":"{checked}",{fields},'
            f'"span":"{self._span(node.span)}","virtual_device_":"{place}"}}}}'
        )

    def _id(self, name: str) -> int:
        node = f'{{"type_key":"relay.Id","attrs":{{"name_hint":"{self.text(name)}"}}}}'
        if type(name) is SharedName:
            return self._by_identity.setdefault((id(name), 0), (self.add(node), name))[0]
        return self.add(node)

    def _fields(self, node: Expr) -> dict[str, int]:
        done = self._exprs
        if isinstance(node, ir.Function):
            return {
                "attrs": self._dictionary(node.attrs),
                "body": done[node.body],
                "params": self.array([done[param] for param in node.params]),
                "ret_type": self.type(node.ret_type),
                "type_params": self.array(list(map(self.type, node.type_params))),
            }
        if isinstance(node, ir.Constant) and isinstance(node.data, ir.Tensor):
            return {"data": self._writer.tensor(node.data)}
        if isinstance(node, ir.Tuple):
            return {"fields": self.array([done[field] for field in node.fields])}
        if isinstance(node, ir.TupleGetItem):
            return {"index": node.index, "tuple_value": done[node.tuple_value]}
        if isinstance(node, ir.Match):
            clauses = [
                self._node("relay.Clause", lhs=self._pattern(c.lhs), rhs=done[c.rhs]) for c in node.clauses
            ]
            return {"clauses": self.array(clauses), "complete": int(node.complete), "data": done[node.data]}
        return {name: done[getattr(node, name)] for name in _SIMPLE_KEYS[type(node)][1]}

    def _pattern(self, pattern: ir.Pattern) -> int:
        fields = {
            name: self._exprs[getattr(pattern, name)]
            for name in ("var", "constructor")
            if hasattr(pattern, name)
        }
        if isinstance(pattern, (ir.PatternTuple, ir.PatternConstructor)):
            fields["patterns"] = self.array(list(map(self._pattern, pattern.patterns)))
        return self._node(type_key(pattern), span=self._span(pattern.span), **fields)

    def global_var(self, name: str, checked_type: Type | None = None, span: ir.Span | None = None) -> int:
        if (key := ("GlobalVar", name)) not in self._by_value:
            trivia = {
                "_checked_type_": 0 if self._bare else self.type(checked_type),
                "span": self._span(span),
            }
            self._by_value[key] = self._node(
                "GlobalVar", name_hint=self.text(name), struct_info_=0, virtual_device_=0, **trivia
            )
        return self._by_value[key]

    def _constructor(self, node: ir.Constructor, owner: ir.GlobalTypeVar | None, position: int) -> int:
        if owner is None:
            raise RelayValueError(
                f"the data type of the constructor {clip(node.name_hint)} is not in the module"
            )
        # A tag is the constructor's position, under one byte of a hash of its type's name.
        tag = (zlib.crc32(ascii(owner.name_hint).encode()) & 0x7F) << 24 | position
        self._constructors[node.name_hint] = self._node(
            "relay.Constructor",
            _checked_type_=0,
            belong_to=self.type(owner),
            inputs=self.array(list(map(self.type, node.inputs))),
            name_hint=self.text(node.name_hint),
            span=self._span(node.span),
            tag=tag if node.tag is None else node.tag,
        )
        return self._constructors[node.name_hint]

    # Modules

    def _type_data(self, data: ir.TypeData) -> int:
        outer, self._scope = self._scope, self._scope_with(data.type_vars)
        constructors = [self._constructor(c, data.header, i) for i, c in enumerate(data.constructors)]
        lists = {
            "constructors": self.array(constructors),
            "type_vars": self.array(list(map(self.type, data.type_vars))),
        }
        self._scope = outer
        return self._node(
            "relay.TypeData", header=self.type(data.header), span=self._span(data.span), **lists
        )

    def _module(self, module: ir.Module) -> int:
        self._writer.unify = self._unified
        types = module.type_definitions
        definitions = self.mapping({data.header: self._type_data(data) for data in types.values()})
        names = {name: self.global_var(name, f.checked_type) for name, f in module.functions.items()}
        functions = self.mapping({ir.GlobalVar(name): self.expr(f) for name, f in module.functions.items()})
        extras = {name: self.value(node) for name, node in module.extras.items()}
        return self._node(
            "IRModule",
            attrs=self._dictionary(module.attrs),
            functions=functions,
            global_infos=extras.get("global_infos") or self.mapping({}),
            global_type_var_map_=self.mapping({name: self.type(data.header) for name, data in types.items()}),
            global_var_map_=self.mapping(names),
            source_map=extras.get("source_map") or self._node("SourceMap", source_map=self.mapping({})),
            type_definitions=definitions,
        )

    def _unified(self, node: Opaque) -> int | None:
        """A global within a node that is copied as it stands, such as a TIR function, is the module's own."""
        link = node.graph.links[node.index].get("name_hint") if node.type_key == "GlobalVar" else None
        return self._by_value.get(("GlobalVar", text_of(node.graph.nodes[link]))) if link else None
