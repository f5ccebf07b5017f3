"""From relaytext's nodes to TVM's node graph."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.errors import RelayTypeError, RelayValueError, clip
from relaytext.ir import Attrs, Expr, Opaque, Type
from relaytext.ir.attrs import RECORD, TYPE_KEY, Meta, converted
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.expr import dependencies
from relaytext.ir.ops import PLAIN_TYPES, Field, Record, operators, records
from relaytext.ir.order import post_order
from relaytext.syntax.decode import ABSENT, SIMPLE_EXPRS, SharedName, text_of
from relaytext.syntax.nodegraph import GraphWriter, string
from relaytext.target import Target, VirtualDevice
from relaytext.target.device import UNCONSTRAINED

_BOXES = {bool: "runtime.BoxBool", int: "runtime.BoxInt", float: "runtime.BoxFloat"}
_SIMPLE_KEYS = {kind: (key, names) for key, (kind, names) in SIMPLE_EXPRS.items()}
_TYPE_KEYS: dict[type, str] = {
    **{str: "runtime.String", tuple: "Array", Attrs: "Map", ir.Tensor: "runtime.NDArray", ir.Any: "tir.Any"},
    **{bool: "IntImm", int: "IntImm", ir.IntImm: "IntImm", float: "FloatImm", ir.FloatImm: "FloatImm"},
    **{kind: kind.__name__ for kind in (Target, VirtualDevice, ir.Op, ir.GlobalVar, ir.GlobalTypeVar)},
    **{kind: kind.__name__ for kind in (ir.TupleType, ir.TypeVar, ir.TypeCall, ir.FuncType)},
}


def type_key(value: Any) -> str:
    """TVM's name for the class of a value."""
    if isinstance(value, (ir.OpaqueExpr, ir.OpaqueType)) and not isinstance(value.node, str):
        return value.node.type_key
    return _TYPE_KEYS.get(type(value)) or f"relay.{type(value).__name__}"


def record_of(attrs: Attrs, op_name: str | None) -> Record | None:
    """The class of a call's attributes, if it is one of TVM's."""
    named = attrs.get(TYPE_KEY, attrs.record.type_key if attrs.record else None)
    if isinstance(named, str):
        return records().get(named)
    operator = operators().get(op_name or "")
    record = operator.record_for(attrs) if operator else None
    # With no attributes written, a record that needs some was null.
    return None if record and not attrs and any(f.required for f in record.fields.values()) else record


def field_values(attrs: Attrs, record: Record) -> dict[str, Any]:
    """A value for every field of a record."""
    name = record.type_key.rpartition(".")[2]
    for key in attrs:
        if key != TYPE_KEY and key not in record.fields:
            raise RelayValueError(f"TVM's {name} has no attribute {clip(str(key))}")
    values = {}
    for key, field in record.fields.items():
        if key not in attrs and field.required and field.type in (*PLAIN_TYPES, "String", "device"):
            raise RelayValueError(f"TVM's {name} needs the attribute {key}")
        values[key] = converted(attrs.written.get(key, field.default), field)
        _check_suits(key, values[key], field)
    return values


def _check_suits(key: str, value: Any, field: Field) -> None:
    value = value.value if isinstance(value, Meta) else value
    kinds: dict[str, Any] = {"int": int, "bool": bool, "float": float, "str": str, "dtype": str}
    nullable: dict[str, Any] = {"String": str, "list": (tuple, list), "device": VirtualDevice}
    if field.type in kinds:
        suits = isinstance(value, kinds[field.type]) and not (
            field.type == "int" and not -(2**31) <= value < 2**31
        )
    else:
        suits = value is None or isinstance(value, nullable.get(field.type, object))
    if not suits and not isinstance(value, (Opaque, ir.MetaRef)):
        wanted = "int32" if field.type == "int" else field.type.lower()
        raise RelayValueError(f"TVM's attribute {key} must be of type {wanted}, not {clip(repr(value))}")


class Encoder:
    """Adds values to a graph, each once.

    With ``bare``, spans and inferred types are left out. Unless it is ``for_tvm``, the graph may have absent
    references in it, as nodes of our own.
    """

    def __init__(self, writer: GraphWriter, *, bare: bool = False, for_tvm: bool = True) -> None:
        self._writer, self._bare, self._for_tvm = writer, bare, for_tvm
        self.add = writer.add
        self._names: dict[tuple[str, str], int] = {}
        self._no_device = 0
        self._exprs: dict[Expr, int] = {}
        self._by_value: dict[Any, int] = {}
        self._by_identity: dict[tuple[object, int], tuple[int, object]] = {}
        self._constructors: dict[str, int] = {}
        #: The type parameters in scope. Each scope is a dict, and all are kept so that ids stay distinct.
        self._scopes: list[dict[str, int]] = [{}]
        self._scope = self._scopes[0]

    def _node(self, key: str, **fields: object) -> int:
        listed = ",".join([f'"{name}":{string(str(fields[name]))}' for name in sorted(fields)])
        return self.add(f'{{"type_key":"{key}","attrs":{{{listed}}}}}')

    def _shared(self, node: str) -> int:
        """A node that is the same wherever it is used."""
        return self._by_value.get(node) or self._by_value.setdefault(node, self.add(node))

    def _named(self, key: str, text: str) -> int:
        return self._names.get((key, text)) or self._names.setdefault((key, text), self._new_name(key, text))

    def _new_name(self, key: str, text: str) -> int:
        if text.isascii() and text.isprintable():
            return self.add(
                f'{{"type_key":"{key}","repr_str":{string(text)}}}' if text else f'{{"type_key":"{key}"}}'
            )
        try:
            data = text.encode("utf-8", "surrogateescape")
        except UnicodeError:
            raise RelayValueError(f"TVM's strings are UTF-8, which cannot hold {clip(ascii(text))}") from None
        encoded = base64.b64encode(len(data).to_bytes(8, "little") + data).decode()
        return self.add(f'{{"type_key":"{key}","repr_b64":"{encoded}"}}')

    def text(self, text: str) -> int:
        return self._named("runtime.String", text)

    def array(self, items: Iterable[int]) -> int:
        listed = list(items)
        return self.add(f'{{"type_key":"Array","data":{listed}}}') if listed else self._named("Array", "")

    def mapping(self, items: Mapping[Any, int]) -> int:
        if not items:
            return self._shared('{"type_key":"Map"}')
        if all(isinstance(key, str) for key in items):
            keys = ",".join(map(string, items))
            return self.add(f'{{"type_key":"Map","keys":[{keys}],"data":{list(items.values())}}}')
        data = [index for key, value in items.items() for index in (self.value(key), value)]
        return self.add(f'{{"type_key":"Map","data":{data}}}')

    # Values

    def value(self, value: Any, boxed: bool = False) -> int:
        """Anything that an attribute can hold. TVM boxes the numbers of a target and of a few attributes."""
        if isinstance(value, Meta):
            value, boxed = value.value, boxed or value.type_key in _BOXES.values()
        if value is None or isinstance(value, str):
            return 0 if value is None else self.text(value)
        if isinstance(value, (int, float)):
            return self._number(value, boxed)
        if isinstance(value, (tuple, list)):
            return self.array([self.value(item, boxed) for item in value])
        if isinstance(value, Mapping):
            return self._mapping_value(value, boxed)
        for kind, method in _METHODS:
            if isinstance(value, kind):
                return method(self, value)
        raise RelayTypeError(
            f"TVM's JSON has no form for {clip(getattr(value, 'fingerprint', type(value).__name__))}"
        )

    def _absent(self, ref: ir.MetaRef) -> int:
        if self._for_tvm:
            raise RelayValueError(f"{ref} has no value, because the text came without its metadata")
        return self._named(ABSENT, str(ref))

    def _number(self, number: float, boxed: bool) -> int:
        digits = float.__repr__(number) if isinstance(number, float) else int(number)
        if boxed and type(number) in _BOXES:
            return self._named(_BOXES[type(number)], str(number).lower())
        fields = f'"dtype":"{dtype_of(number)}","span":"0","value":"{digits}"'
        return self._shared(f'{{"type_key":"{type_key(number)}","attrs":{{{fields}}}}}')

    def _mapping_value(self, mapping: Mapping[Any, Any], boxed: bool) -> int:
        items = mapping.written if isinstance(mapping, Attrs) else mapping
        if isinstance(mapping, Attrs) and mapping.bare_keys:
            if list(items) == ["__dict__"] and isinstance(mapping["__dict__"], Attrs):
                return self._dictionary(mapping["__dict__"])
            if (record := record_of(mapping, None)) and record.fields:
                return self.record(mapping, record)
        keys = sorted(items, key=repr) if self._bare else items
        return self.mapping({key: self.value(items[key], boxed) for key in keys})

    def _dictionary(self, attrs: Attrs) -> int:
        values = self.mapping({key: self.value(value) for key, value in attrs.written.items()})
        return self._shared(f'{{"type_key":"DictAttrs","attrs":{{"__dict__":"{values}"}}}}')

    def record(self, attrs: Attrs, record: Record) -> int:
        fields: dict[str, object] = {}
        for name, value in field_values(attrs, record).items():
            if record.fields[name].type not in PLAIN_TYPES:
                fields[name] = self.value(value, boxed=name == "indices_or_sections")
            else:
                value = value.value if isinstance(value, Meta) else value
                fields[name] = int(value) if isinstance(value, bool) else value
        return (
            self._node(record.type_key, **fields)
            if fields
            else self._shared(f'{{"type_key":"{record.type_key}"}}')
        )

    def call_attrs(self, attrs: Attrs, op_name: str | None) -> int:
        if RECORD in attrs:
            return self.value(attrs[RECORD])
        record = record_of(attrs, op_name)
        if isinstance(attrs.get("__dict__"), Attrs) or (record and record.type_key == "DictAttrs"):
            rest = {key: value for key, value in attrs.written.items() if key not in ("__dict__", TYPE_KEY)}
            return self._dictionary(attrs.get("__dict__", Attrs()) | rest)
        if record is None and attrs:
            operator = operators().get(op_name or "")
            if not (operator and (record := operator.actual)):
                raise RelayValueError(f"TVM has no record for the attributes of {op_name or 'this call'}")
        return self.record(attrs, record) if record else 0

    def _target(self, target: Target) -> int:
        parts = {
            name: self.value(getattr(target, name), boxed=True)
            for name in ("tag", "keys", "attrs", "features")
        }
        return self._node(
            "Target", kind=self._named("TargetKind", target.kind.name), host=self.value(target.host), **parts
        )

    def device(self, device: VirtualDevice) -> int:
        if device not in self._by_value:
            if device.absent_index is not None:
                return self._absent(ir.MetaRef("VirtualDevice", device.absent_index))
            self._by_value[device] = self._node(
                "VirtualDevice",
                device_type_int=device.device_type,
                virtual_device_id=device.virtual_device_id,
                target=self.value(device.target),
                memory_scope=self.text(device.memory_scope),
            )
        return self._by_value[device]

    def _span(self, span: ir.Span | None) -> int:
        if span is None or self._bare:
            return 0
        name, line, end_line, column, end_column = span
        return self.add(
            f'{{"type_key":"Span","attrs":{{"column":"{column}","end_column":"{end_column}","end_line":"{end_line}",'
            f'"line":"{line}","source_name":"{self._named("SourceName", name)}"}}}}'
        )

    # Types

    def type(self, type_: Type | None) -> int:
        if type_ is None:
            return 0
        key = type_.fingerprint if self._bare else id(type_), id(self._scope)
        if key not in self._by_identity:
            self._by_identity[key] = self._new_type(type_), type_
        return self._by_identity[key][0]

    def _new_type(self, type_: Type) -> int:
        if isinstance(type_, ir.OpaqueType):
            return self.value(type_.node)
        if isinstance(type_, ir.TypeVar):
            name = type_.name_hint
            return self._scope.get(name) or self._free_type_var(type_)
        if isinstance(type_, ir.GlobalTypeVar):
            name_hint = self.text(type_.name_hint)
            return self._shared(
                f'{{"type_key":"GlobalTypeVar","attrs":{{"kind":"5","name_hint":"{name_hint}"}}}}'
            )
        fields: dict[str, object] = {"span": self._span(type_.span)}
        if isinstance(type_, ir.TensorType):
            fields |= {"shape": self.value(tuple(type_.shape)), "dtype": type_.dtype}
        elif isinstance(type_, ir.TupleType):
            fields["fields"] = self.array(list(map(self.type, type_.fields)))
        elif isinstance(type_, ir.TypeCall):
            fields |= {"func": self.type(type_.func), "args": self.array(list(map(self.type, type_.args)))}
        elif isinstance(type_, ir.RefType):
            fields["value"] = self.type(type_.value)
        elif isinstance(type_, ir.FuncType):
            outer, self._scope = self._scope, self._scope_with(type_.type_params)
            for name in ("type_params", "arg_types"):
                fields[name] = self.array(list(map(self.type, getattr(type_, name))))
            fields |= {
                "ret_type": self.type(type_.ret_type),
                "type_constraints": self.value(type_.type_constraints or ()),
            }
            self._scope = outer
        return self._node(type_key(type_), **fields)

    def _type_var(self, var: ir.TypeVar) -> int:
        return self._node(
            "TypeVar", kind=var.kind, name_hint=self.text(var.name_hint), span=self._span(var.span)
        )

    def _free_type_var(self, var: ir.TypeVar) -> int:
        return self._by_value.get(var) or self._by_value.setdefault(var, self._type_var(var))

    def _scope_with(self, params: Sequence[ir.TypeVar]) -> dict[str, int]:
        if params:
            self._scopes.append(self._scope | {param.name_hint: self._type_var(param) for param in params})
        return self._scopes[-1] if params else self._scope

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
            if (key := (id(node.attrs), hash(name))) not in self._by_identity:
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


_METHODS: list[tuple[type, Callable[[Encoder, Any], int]]] = [
    (Expr, Encoder.expr),
    (Type, Encoder.type),
    (VirtualDevice, Encoder.device),
    (Target, Encoder._target),
    (ir.MetaRef, Encoder._absent),
    (Opaque, lambda encoder, node: encoder._writer.copy(node)),
    (ir.Any, lambda encoder, _: encoder._node("tir.Any", dtype="int32", span=0)),
    (ir.Tensor, lambda encoder, tensor: encoder._named("runtime.NDArray", tensor.encoded)),
    (ir.Module, Encoder._module),
]
