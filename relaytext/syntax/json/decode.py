"""From TVM's node graph to relaytext's nodes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

from relaytext import ir
from relaytext.errors import RelayTextError, RelayValueError
from relaytext.ir import Attrs, Expr, MetaRef, Opaque, Type
from relaytext.ir.attrs import BARE_KEYS, NO_ATTRS, TYPE_KEY, Meta, as_written, plain, stated
from relaytext.ir.declare import REQUIRED
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.limits import MAX_DIGITS
from relaytext.ir.nodegraph import NodeGraph
from relaytext.ir.ops import PLAIN_TYPES, records
from relaytext.ir.order import post_order
from relaytext.syntax.json.linking import GraphError
from relaytext.syntax.json.records import call_attrs
from relaytext.syntax.json.schema import ABSENT, BOXES, CONSTANT, DEVICE, KINDS, SharedName, slots
from relaytext.target import UNCONSTRAINED, Target, VirtualDevice
from relaytext.wording import clip

_MODULE_EXTRAS = ("source_map", "global_infos")
_NOT_NODES = frozenset({Opaque, MetaRef, type(None)})
_OTHER_SCOPES = ("_checked_type_", "type_args")


def _integer(text: str) -> int:
    return int(text if len(text) <= MAX_DIGITS else "too long a number")


#: How a field is read that holds its value itself, by the name of its type. Any other is a string.
_PLAIN: dict[str, Callable[[str], Any]] = {"int": _integer, "bool": lambda text: text != "0", "float": float}


class Decoder:
    """Decodes each node once, children first. A node of a type without a reader becomes an Opaque."""

    def __init__(self, graph: NodeGraph) -> None:
        self._graph = graph
        self._values: dict[int, Any] = {}
        self._stand_ins: dict[int, Expr] = {}
        self._call_attrs: dict[tuple[int | None, str | None], Attrs] = {}
        self._readers = [_READERS.get(node["type_key"]) or _reader_of_other(node) for node in graph.nodes]
        pairs = zip(self._readers, graph.children, strict=True)
        self._needs = [[] if reader is Decoder._opaque else children for reader, children in pairs]
        # The node that is being decoded.
        self._index, self._key = 0, ""
        self._fields: dict[str, str] = {}
        self._links: dict[str, int] = {}

    def decode(self, root: int) -> Any:
        nodes, links = self._graph.nodes, self._graph.links
        for index in post_order([root], self._needs.__getitem__, self._values):
            self._index, self._key = index, nodes[index]["type_key"]
            self._fields, self._links = nodes[index].get("attrs", {}), links[index]
            try:
                self._values[index] = self._readers[index](self)
            except RelayTextError as error:
                raise GraphError(str(error), index) from None
            except KeyError as error:
                raise GraphError(f"this {self._key} has no field {error}", index) from None
            except (ValueError, OverflowError) as error:
                raise GraphError(f"this {self._key} is malformed: {clip(str(error))}", index) from None
        return self._values[root]

    def decode_root(self, root: int) -> Any:
        value = self.decode(root)
        return Attrs({"": value})[""] if type(value) is tuple else value  # which checks how deep it is

    # Fields

    def _raw(self, key: str) -> Any:
        """The value that a field links to. A field that older releases lack is null."""
        return self._values[self._links[key]] if key in self._links else None

    def _as(self, kind: Any, value: Any, key: str) -> Any:
        """A value of the given class. What is absent or opaque can stand for an expression or a type."""
        if isinstance(value, kind):
            return value
        if kind is Type and isinstance(value, (MetaRef, Opaque)) and not value.type_key.endswith("Attrs"):
            return ir.OpaqueType(value)
        if kind is Expr and isinstance(value, MetaRef):
            return ir.Constant(value) if value.type_key == CONSTANT else ir.OpaqueExpr(value)
        if kind is Expr and isinstance(value, Opaque) and not value.type_key.endswith("Attrs"):
            wrapper = ir.PrimFunc if "PrimFunc" in value.type_key else ir.OpaqueExpr
            return self._stand_ins.setdefault(value.index, wrapper(value))
        raise RelayValueError(f'the field "{key}" of this {self._key} must be of type {kind.__name__}')

    def _get(self, key: str, kind: Any, default: Any = None) -> Any:
        value = self._raw(key)
        return default if value is None else self._as(kind, value, key)

    def _text(self) -> str:
        return self._graph.text(self._index)

    def _dictionary(self) -> Any:
        return self._as(Attrs, self._get("attrs", Attrs, NO_ATTRS).get("__dict__") or NO_ATTRS, "attrs")

    def _declared(self, **given: Any) -> Any:
        """A node of a declared kind. Each field that is not ``given`` is read as the declaration says."""
        kind, values, links = KINDS[self._key], self._values, self._links
        for name, key, field, is_plain in slots(kind):
            if name in given:
                continue
            value = values[links[key]] if key in links else None
            if is_plain:
                text = self._fields[key]
                given[name] = _PLAIN[field.kind.__name__](text) if field.kind else text
            elif value is None and field.default is not REQUIRED:
                continue
            elif field.many:
                items = value if type(value) is tuple else self._get(key, tuple, ())
                is_ready = _NOT_NODES.isdisjoint(map(type, items))
                given[name] = items if is_ready else [self._as(field.kind, item, key) for item in items]
            elif type(value) not in _NOT_NODES:  # the constructor checks its class
                given[name] = value
            elif name != "span":  # a span of another sort is left out
                given[name] = self._as(field.kind, value, key)
        # TVM's passes copy a tuple's device to each field that is taken from it, and never read it there.
        device = values.get(links.get("virtual_device_", 0))
        if device is None or device is UNCONSTRAINED or "virtual_device" in given or kind is ir.TupleGetItem:
            return kind(**given)
        self._as(VirtualDevice, device, "virtual_device_")
        raise RelayValueError(f"a {self._key} cannot have a device; use on_device")

    # Values

    def _opaque(self) -> Opaque:
        return Opaque(self._graph, self._index)

    def _absent(self) -> Any:
        ref = MetaRef.parse(self._text())
        return VirtualDevice.absent(ref.index) if ref.type_key == DEVICE else ref

    def _array(self) -> tuple[Any, ...]:
        return tuple(map(self._values.__getitem__, self._graph.children[self._index]))

    def _map(self) -> Any:
        items, names = self._array(), self._graph.nodes[self._index].get("keys")
        keys, values = (names, items) if names else (items[::2], items[1::2])
        if any(isinstance(value, (ir.TypeData, ir.Module)) for value in values):  # which Attrs cannot hold
            return dict(enumerate(values))
        return Attrs(zip(keys, values, strict=True))

    def _int(self) -> int:
        dtype, value = self._fields["dtype"], _integer(self._fields["value"])
        if dtype == "bool":
            return bool(value)
        return value if dtype == dtype_of(value) else ir.IntImm(dtype, value)

    def _float(self) -> float | Opaque:
        dtype, value = self._fields["dtype"], float(self._fields["value"])
        if dtype == "float32":
            return value
        return ir.FloatImm(dtype, value) if dtype in ("float16", "float64", "bfloat16") else self._opaque()

    def _box(self, value: object) -> Meta:
        return Meta(self._key, value, self._opaque())

    def _record(self) -> Attrs:
        fields, values = records()[self._key].fields, {}
        for key, text in self._fields.items():
            # Older releases wrote a String in the field itself.
            is_plain = fields[key].type in PLAIN_TYPES or (
                fields[key].type == "String" and not text.isdigit()
            )
            values[key] = _PLAIN.get(fields[key].type, str)(text) if is_plain else self._raw(key)
        said = stated(Attrs(values), fields)
        shown = {
            key: said.get(key) for key, f in fields.items() if key in said or (f.required and key in values)
        }
        return Attrs({**shown, TYPE_KEY: self._key}, BARE_KEYS)

    def _target(self) -> Target:
        parts = {key: _unboxed(self._get(key, Attrs, NO_ATTRS)) for key in ("attrs", "features")}
        parts["keys"] = [self._as(str, key, "keys") for key in self._get("keys", tuple, ())]
        kind = self._as(str, self._raw("kind"), "kind")
        return Target.verbatim(kind, tag=self._get("tag", str, ""), host=self._raw("host"), **parts)

    def _device(self) -> VirtualDevice:
        code, number = _integer(self._fields["device_type_int"]), _integer(self._fields["virtual_device_id"])
        target, scope = self._get("target", Target), self._get("memory_scope", str)
        is_open = code == number == -1 and target is None and not scope  # as nearly all are
        return UNCONSTRAINED if is_open else VirtualDevice(code, number, target, scope)

    def _span(self) -> ir.Span:
        field = self._fields.get
        return ir.Span(
            self._get("source_name", str, ""),
            _integer(field("line", "0")),
            _integer(field("end_line", "0")),
            _integer(field("column", "0")),
            _integer(field("end_column", "0")),
        )

    # The nodes that differ from their declarations

    def _tensor_type(self) -> Any:
        return self._declared(shape=plain(self._get("shape", tuple, ())))

    def _type_var(self) -> Any:
        name = self._type_var_names.get(self._index)
        return self._declared(name_hint=name) if name else self._declared()

    def _func_type(self) -> Any:
        has_any = self._raw("type_constraints")
        return self._declared(
            type_constraints=Opaque(self._graph, self._links["type_constraints"]) if has_any else None
        )

    @cached_property
    def _id_uses(self) -> Counter[int]:
        return Counter(links["vid"] for links in self._graph.links if "vid" in links)

    def _id(self) -> Any:
        name = self._as(str, self._raw("name_hint"), "name_hint")
        return SharedName(name) if self._id_uses[self._index] > 1 else name

    def _call(self) -> Any:
        op = self._raw("op")
        key = self._links.get("attrs"), op.name if isinstance(op, ir.Op) else None
        if key not in self._call_attrs:
            self._call_attrs[key] = call_attrs(self._raw("attrs"), key[1])
        return self._declared(attrs=self._call_attrs[key])

    def _module(self) -> ir.Module:
        functions = {
            self._as(ir.GlobalVar, name, "functions"): self._as(Expr, function, "functions")
            for name, function in as_written(self._get("functions", Attrs, NO_ATTRS)).items()
        }
        types = self._as(dict, self._raw("type_definitions") or {}, "type_definitions")
        extras = {key: Opaque(self._graph, self._links[key]) for key in _MODULE_EXTRAS if key in self._links}
        return ir.Module(functions, types, self._dictionary(), extras=extras)

    @cached_property
    def _type_var_names(self) -> dict[int, str]:
        """New names for type variables that share one within a function: TVM tells them apart by identity."""
        nodes, links = self._graph.nodes, self._graph.links

        def within(index: int) -> list[int]:
            if nodes[index]["type_key"] in ("GlobalVar", "relay.Constructor"):
                return []
            return [
                *nodes[index].get("data", ()),
                *(v for k, v in links[index].items() if k not in _OTHER_SCOPES),
            ]

        module = next((links[i] for i, node in enumerate(nodes) if node["type_key"] == "IRModule"), {})
        tables = [nodes[module.get(key, 0)] for key in ("functions", "type_definitions")]
        renamed: dict[int, str] = {}
        seen: set[int] = set()
        for root in [item for table in tables for item in table.get("data", ())] or [self._graph.root]:
            seen.update(reached := post_order([root], within, seen))
            earlier: Counter[str] = Counter()
            for index in (index for index in reached if nodes[index]["type_key"] == "TypeVar"):
                if earlier[name := self._graph.text(links[index].get("name_hint", 0))]:
                    renamed[index] = f"{name}.{earlier[name]}"
                earlier[name] += 1
        return renamed


def _reader_of_other(node: dict[str, Any]) -> Callable[[Decoder], Any]:
    record = records().get(node["type_key"])
    return (
        Decoder._record
        if record and record.fields.keys() >= node.get("attrs", {}).keys()
        else Decoder._opaque
    )


def _unboxed(value: Any) -> Any:
    if isinstance(value, Attrs):
        return {key: _unboxed(item) for key, item in value.items()}
    return tuple(map(_unboxed, value)) if type(value) is tuple else value


_READERS: dict[str, Callable[[Decoder], Any]] = dict.fromkeys(KINDS, Decoder._declared) | {
    "": lambda d: None,
    ABSENT: Decoder._absent,
    "Array": Decoder._array,
    "Map": Decoder._map,
    **dict.fromkeys(("runtime.String", "SourceName", "TargetKind"), Decoder._text),
    "IntImm": Decoder._int,
    "FloatImm": Decoder._float,
    BOXES[int]: lambda d: d._box(_integer(d._text())),
    BOXES[float]: lambda d: d._box(float(d._text())),
    BOXES[bool]: lambda d: d._box(d._text() == "true"),
    "runtime.NDArray": lambda d: ir.Tensor.decode(d._text()),
    "tir.Any": lambda d: ir.Any(),
    "DictAttrs": lambda d: Attrs({"__dict__": d._get("__dict__", Attrs, NO_ATTRS)}, BARE_KEYS),
    "Target": Decoder._target,
    DEVICE: Decoder._device,
    "Span": Decoder._span,
    "relay.TensorType": Decoder._tensor_type,
    "TypeVar": Decoder._type_var,
    "FuncType": Decoder._func_type,
    "relay.Id": Decoder._id,
    "Op": lambda d: ir.Op(d._text()),
    CONSTANT: lambda d: d._declared(data=d._graph.tensors[d._graph.tensor_links[d._index]["data"]]),
    "relay.Call": Decoder._call,
    "relay.Function": lambda d: d._declared(attrs=d._dictionary()),
    "IRModule": Decoder._module,
}
