"""From relaytext's nodes and values to TVM's node graph."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

from relaytext import ir
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Attrs, Expr, Opaque, Type
from relaytext.ir.attrs import RECORD, TYPE_KEY, Meta, as_written, has_bare_keys, value_key
from relaytext.ir.declare import Node
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.expr import dependencies
from relaytext.ir.ops import PLAIN_TYPES, Record, operators
from relaytext.ir.order import post_order
from relaytext.syntax.json.records import field_values, record_of
from relaytext.syntax.json.schema import ABSENT, BOXES, DEVICE, SharedName, slots, type_key
from relaytext.syntax.json.text import string
from relaytext.syntax.json.writer import GraphWriter
from relaytext.target import UNCONSTRAINED, Target, VirtualDevice
from relaytext.wording import clip

#: TVM's TypeKind of the name of a data type.
_DATA_TYPE_KIND = 5


@cache
def _template(key: str, *names: str) -> str:
    """The JSON of a node with these fields, for the ``%`` operator to fill from a dict."""
    fields = ",".join(f'"{name}":"%({name})s"' for name in sorted(names))
    return f'{{"type_key":"{key}","attrs":{{{fields}}}}}'


def _plain(value: object) -> str:
    """What stands between the quotes of a field that holds its value itself."""
    if isinstance(value, str):
        return string(value)[1:-1]
    return f"{int(value) if type(value) is bool else value}"


class Encoder:
    """Adds values to a graph, each once.

    With ``bare``, spans and inferred types are left out. Unless it is ``for_tvm``, the graph may have absent
    references in it, as nodes of our own.
    """

    def __init__(self, writer: GraphWriter, *, bare: bool = False, for_tvm: bool = True) -> None:
        self._writer, self._bare, self._for_tvm = writer, bare, for_tvm
        self.add = writer.add
        self._names: dict[tuple[str, str], int] = {}
        self._exprs: dict[Expr, int] = {}
        self._constructors: dict[str, int] = {}
        self._by_value: dict[Any, int] = {}
        #: Each entry also holds its object, which keeps the id from being used again.
        self._by_identity: dict[tuple[object, object], tuple[int, object]] = {}
        #: The type parameters in scope. Each scope is a dict, and all are kept so that ids stay distinct.
        self._scopes: list[dict[str, int]] = [{}]
        self._scope = self._scopes[0]
        self._writers: dict[Any, Callable[[Any], int]] = {
            **dict.fromkeys((Expr, ir.Var), self._exprs.__getitem__),
            **dict.fromkeys((ir.Pattern, ir.Clause), self._declared),
            Type: self.type,
            Attrs: self._dictionary,
        }

    def _node(self, key: str, **fields: object) -> int:
        """A field is the index of a node, or a value that has been through ``_plain``."""
        return self.add(_template(key, *fields) % fields)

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

    def _declared(self, node: Node, **given: object) -> int:
        """A node of a declared kind. Each field that is not ``given`` is written as the declaration says."""
        if "checked_type" in node.declared and "virtual_device" not in node.declared:
            given.setdefault("virtual_device_", self._no_device)
        for name, key, field, is_plain in slots(type(node)):
            if key in given:
                continue
            value = getattr(node, name)
            if is_plain:
                given[key] = _plain(value)
            elif value is None or (self._bare and name == "checked_type"):
                given[key] = 0
            else:
                # Types and patterns nest deep, so their parts are written with no calls in between.
                write = self._writers.get(field.kind, self.value)
                given[key] = self.array(list(map(write, value))) if field.many else write(value)
        return self.add(_template(type_key(node), *given) % given)

    # Values

    def value(self, value: Any, boxed: bool = False) -> int:
        """Anything that a field can hold. TVM boxes the numbers of a target and of a few attributes."""
        if isinstance(value, Meta):
            value, boxed = value.value, boxed or value.type_key in BOXES.values()
        if method := _method_for(type(value)):  # type: ignore[arg-type]
            return method(self, value)
        if isinstance(value, (int, float)):
            return self._number(value, boxed)
        if isinstance(value, (tuple, list)):
            return self.array([self.value(item, boxed) for item in value])
        if isinstance(value, Mapping):
            return self._mapping_value(value, boxed)
        raise RelayTypeError(
            f"TVM's JSON has no form for {clip(getattr(value, 'fingerprint', type(value).__name__))}"
        )

    def _absent(self, ref: ir.MetaRef) -> int:
        if self._for_tvm:
            raise RelayValueError(ref.complaint)
        return self._named(ABSENT, str(ref))

    def _number(self, number: float, boxed: bool) -> int:
        digits = float.__repr__(number) if isinstance(number, float) else int(number)
        if boxed and type(number) in BOXES:
            return self._named(BOXES[type(number)], str(number).lower())
        fields = f'"dtype":"{dtype_of(number)}","span":"0","value":"{digits}"'
        return self._shared(f'{{"type_key":"{type_key(number)}","attrs":{{{fields}}}}}')

    def _mapping_value(self, mapping: Mapping[Any, Any], boxed: bool) -> int:
        items = as_written(mapping) if isinstance(mapping, Attrs) else mapping
        if isinstance(mapping, Attrs) and has_bare_keys(mapping):
            if list(items) == ["__dict__"] and isinstance(mapping["__dict__"], Attrs):
                return self._dictionary(mapping["__dict__"])
            if (record := record_of(mapping, None)) and record.fields:
                return self.record(mapping, record)
        keys = sorted(items, key=repr) if self._bare else items
        return self.mapping({key: self.value(items[key], boxed) for key in keys})

    def _dictionary(self, attrs: Attrs) -> int:
        values = self.mapping({key: self.value(value) for key, value in as_written(attrs).items()})
        return self._shared(f'{{"type_key":"DictAttrs","attrs":{{"__dict__":"{values}"}}}}')

    def record(self, attrs: Attrs, record: Record) -> int:
        fields: dict[str, object] = {}
        for name, value in field_values(attrs, record).items():
            if record.fields[name].type not in PLAIN_TYPES:
                fields[name] = self.value(value, boxed=name == "indices_or_sections")
            else:
                fields[name] = _plain(value.value if isinstance(value, Meta) else value)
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
            rest = {
                key: value for key, value in as_written(attrs).items() if key not in ("__dict__", TYPE_KEY)
            }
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
                return self._absent(ir.MetaRef(DEVICE, device.absent_index))
            self._by_value[device] = self._node(
                DEVICE,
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
        if type(type_) is ir.TensorType:
            return self._declared(type_, shape=self.array(map(self._size, type_.shape)))
        if isinstance(type_, ir.OpaqueType):
            return self.value(type_.node)
        if isinstance(type_, ir.TypeVar) and type_.name_hint in self._scope:
            return self._scope[type_.name_hint]
        if isinstance(type_, (ir.TypeVar, ir.GlobalTypeVar)):
            if type_ not in self._by_value:
                self._by_value[type_] = self._declared(type_, kind=getattr(type_, "kind", _DATA_TYPE_KIND))
            return self._by_value[type_]
        if not isinstance(type_, ir.FuncType):
            return self._declared(type_)
        with self._within(type_.type_params):
            return self._declared(type_, type_constraints=self.value(type_.type_constraints or ()))

    def _size(self, size: Any) -> int:
        if type(size) is not int:
            return self.value(size)
        return self._by_value.get(size) or self._by_value.setdefault(size, self.value(size))

    def _scope_with(self, params: Sequence[ir.TypeVar]) -> dict[str, int]:
        if params:
            self._scopes.append(self._scope | {param.name_hint: self._declared(param) for param in params})
        return self._scopes[-1] if params else self._scope

    @contextmanager
    def _within(self, params: Sequence[ir.TypeVar]) -> Iterator[None]:
        outer, self._scope = self._scope, self._scope_with(params)
        yield
        self._scope = outer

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
        if type(node) is ir.Call:
            return self._call(node)
        if type(node) is ir.Var:
            return self._var(node)
        if type(node) is ir.Op:
            return self._named("Op", node.name)
        if type(node) is ir.GlobalVar:
            return self._global_var(node)
        if type(node) is ir.Constructor:
            return self._constructors.get(node.name_hint) or self._constructor(node, node.belong_to, 0)
        if type(node) is ir.Constant:
            data = node.data
            return (
                self._absent(data)
                if isinstance(data, ir.MetaRef)
                else self._declared(node, data=self._writer.tensor(data))
            )
        if isinstance(node, ir.OpaqueExpr) and isinstance(node.node, str):
            raise RelayValueError("a TIR function that was read as text has no JSON form")
        return self.value(node.node) if isinstance(node, ir.OpaqueExpr) else self._declared(node)

    # Most nodes are calls and variables, so these two kinds are written out by hand.

    def _var(self, var: ir.Var) -> int:
        vid, annotation, place = self._id(var.name_hint), self.type(var.type_annotation), var.virtual_device
        device = self._no_device if place is UNCONSTRAINED else self.device(place)
        checked = 0 if self._bare else self.type(var.checked_type)
        return self.add(
            f'{{"type_key":"relay.Var","attrs":{{"_checked_type_":"{checked}","type_annotation":"{annotation}",'
            f'"vid":"{vid}","span":"{self._span(var.span)}","virtual_device_":"{device}"}}}}'
        )

    def _call(self, call: ir.Call) -> int:
        key = value_key(call.attrs) if self._bare else id(call.attrs), call.op_name
        if key not in self._by_identity:
            self._by_identity[key] = self.call_attrs(call.attrs, call.op_name), call.attrs
        (attrs, _), args = self._by_identity[key], self.array([self._exprs[arg] for arg in call.args])
        type_args = self.array(map(self.type, call.type_args) if call.type_args and not self._bare else ())
        device = self._no_device
        checked = 0 if self._bare else self.type(call.checked_type)
        return self.add(
            f'{{"type_key":"relay.Call","attrs":{{"_checked_type_":"{checked}","args":"{args}","attrs":"{attrs}",'
            f'"op":"{self._exprs[call.op]}","type_args":"{type_args}","span":"{self._span(call.span)}",'
            f'"virtual_device_":"{device}"}}}}'
        )

    @cached_property
    def _no_device(self) -> int:
        return self.device(UNCONSTRAINED)

    def _id(self, name: str) -> int:
        node = f'{{"type_key":"relay.Id","attrs":{{"name_hint":"{self.text(name)}"}}}}'
        if type(name) is SharedName:
            return self._by_identity.setdefault((id(name), 0), (self.add(node), name))[0]
        return self.add(node)

    def _global_var(self, var: ir.GlobalVar) -> int:
        if (key := ("GlobalVar", var.name_hint)) not in self._by_value:
            self._by_value[key] = self._declared(var, struct_info_=0, virtual_device_=0)
        return self._by_value[key]

    def _constructor(self, node: ir.Constructor, owner: ir.GlobalTypeVar | None, position: int) -> int:
        if owner is None:
            raise RelayValueError(
                f"the data type of the constructor {clip(node.name_hint)} is not in the module"
            )
        # A tag is the constructor's position, under one byte of a hash of its type's name.
        tag = (zlib.crc32(ascii(owner.name_hint).encode()) & 0x7F) << 24 | position
        placed = node.replace(belong_to=owner, tag=tag if node.tag is None else node.tag, checked_type=None)
        self._constructors[node.name_hint] = self._declared(placed)
        return self._constructors[node.name_hint]

    # Modules

    def _type_data(self, data: ir.TypeData) -> int:
        with self._within(data.type_vars):
            constructors = [self._constructor(c, data.header, i) for i, c in enumerate(data.constructors)]
            return self._declared(data, constructors=self.array(constructors))

    def _module(self, module: ir.Module) -> int:
        self._writer.unify = self._unified
        types = module.type_definitions
        definitions = self.mapping({data.header: self._type_data(data) for data in types.values()})
        names = {
            name: self._global_var(ir.GlobalVar(name, checked_type=f.checked_type))
            for name, f in module.functions.items()
        }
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
        return self._by_value.get(("GlobalVar", node.graph.text(link))) if link else None


_METHODS: dict[type, Callable[[Encoder, Any], int]] = {
    type(None): lambda encoder, _: 0,
    str: Encoder.text,
    Expr: Encoder.expr,
    Type: Encoder.type,
    ir.Module: Encoder._module,
    ir.Span: Encoder._span,
    VirtualDevice: Encoder.device,
    Target: Encoder._target,
    ir.MetaRef: Encoder._absent,
    Opaque: lambda encoder, node: encoder._writer.copy(node),
    ir.Any: lambda encoder, _: encoder._node("tir.Any", dtype="int32", span=0),
    ir.Tensor: lambda encoder, tensor: encoder._named("runtime.NDArray", tensor.encoded),
}


@cache
def _method_for(kind: type) -> Callable[[Encoder, Any], int] | None:
    return next((_METHODS[base] for base in kind.__mro__ if base in _METHODS), None)
