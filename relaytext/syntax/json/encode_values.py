"""From attribute values, devices and types to TVM's node graph."""

from __future__ import annotations

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.errors import RelayTypeError, RelayValueError, clip
from relaytext.ir import Attrs, Opaque, Type
from relaytext.ir.attrs import RECORD, TYPE_KEY, Meta, as_written, has_bare_keys
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.ops import PLAIN_TYPES, Record, operators
from relaytext.syntax.json.decode import ABSENT
from relaytext.syntax.json.records import field_values, record_of
from relaytext.syntax.json.text import string
from relaytext.syntax.json.writer import GraphWriter
from relaytext.target import Target, VirtualDevice

_BOXES = {bool: "runtime.BoxBool", int: "runtime.BoxInt", float: "runtime.BoxFloat"}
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


class ValueEncoder:
    """Adds values to a graph, each once.

    With ``bare``, spans and inferred types are left out. Unless it is ``for_tvm``, the graph may have absent
    references in it, as nodes of our own.
    """

    def __init__(self, writer: GraphWriter, *, bare: bool = False, for_tvm: bool = True) -> None:
        self._writer, self._bare, self._for_tvm = writer, bare, for_tvm
        self.add = writer.add
        self._names: dict[tuple[str, str], int] = {}

        self._by_value: dict[Any, int] = {}
        self._by_identity: dict[tuple[object, int], tuple[int, object]] = {}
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
        return self.other(value)

    def other(self, value: Any) -> int:
        for kind, method in _METHODS:
            if isinstance(value, kind):
                return method(self, value)
        raise RelayTypeError(
            f"TVM's JSON has no form for {clip(getattr(value, 'fingerprint', type(value).__name__))}"
        )

    def _absent(self, ref: ir.MetaRef) -> int:
        if self._for_tvm:
            raise RelayValueError(ref.complaint)
        return self._named(ABSENT, str(ref))

    def _number(self, number: float, boxed: bool) -> int:
        digits = float.__repr__(number) if isinstance(number, float) else int(number)
        if boxed and type(number) in _BOXES:
            return self._named(_BOXES[type(number)], str(number).lower())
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


_METHODS: list[tuple[type, Callable[[ValueEncoder, Any], int]]] = [
    (Type, ValueEncoder.type),
    (VirtualDevice, ValueEncoder.device),
    (Target, ValueEncoder._target),
    (ir.MetaRef, ValueEncoder._absent),
    (Opaque, lambda encoder, node: encoder._writer.copy(node)),
    (ir.Any, lambda encoder, _: encoder._node("tir.Any", dtype="int32", span=0)),
    (ir.Tensor, lambda encoder, tensor: encoder._named("runtime.NDArray", tensor.encoded)),
]
