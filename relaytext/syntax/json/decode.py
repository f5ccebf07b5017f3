"""From TVM's node graph to relaytext's nodes."""

from __future__ import annotations

import base64
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from relaytext import ir
from relaytext.errors import RelayTextError, RelayValueError, clip
from relaytext.ir import Attrs, Expr, Opaque, Type
from relaytext.ir.attrs import BARE_KEYS, NO_ATTRS, RECORD, TYPE_KEY, Meta, as_written, essential
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.limits import MAX_DIGITS
from relaytext.ir.nodegraph import GraphError, NodeGraph
from relaytext.ir.ops import PLAIN_TYPES, operators, records
from relaytext.ir.order import post_order
from relaytext.target import Target, VirtualDevice
from relaytext.target.device import UNCONSTRAINED

T = TypeVar("T")

#: The expressions that are nothing but their children, with the fields that hold those.
SIMPLE_EXPRS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "relay.Let": (ir.Let, ("var", "value", "body")),
    "relay.If": (ir.If, ("cond", "true_branch", "false_branch")),
    "relay.RefCreate": (ir.RefCreate, ("value",)),
    "relay.RefRead": (ir.RefRead, ("ref",)),
    "relay.RefWrite": (ir.RefWrite, ("ref", "value")),
}
#: A node of our own, for an absent ``meta[...]`` within an entry of the metadata.
ABSENT = "relaytext.Absent"
_MODULE_EXTRAS = ("source_map", "global_infos")
_OTHER_SCOPES = ("_checked_type_", "type_args")


def text_of(node: dict[str, Any]) -> str:
    """The string that a node such as an operator or a runtime.String is."""
    if "repr_b64" in node:
        return base64.b64decode(node["repr_b64"])[8:].decode("utf-8", "surrogateescape")
    return node.get("repr_str") or node.get("global_key", "")  # type: ignore[no-any-return]


def _integer(text: str) -> int:
    return int(text if len(text) <= MAX_DIGITS else "too long a number")


class SharedName(str):
    """The name of several variables that have one ``relay.Id``, which TVM's equality notices."""


class Decoder:
    """Decodes each node once, children first. A node of a type without a reader becomes an Opaque."""

    def __init__(self, graph: NodeGraph) -> None:
        self._graph = graph
        self._values: dict[int, Any] = {}
        self._readers = [_READERS.get(node["type_key"]) or _reader_of_other(node) for node in graph.nodes]
        pairs = zip(self._readers, graph.children, strict=True)
        self._needs = [[] if reader is Decoder._opaque else children for reader, children in pairs]
        self._type_var_names: dict[int, str] | None = None
        self._id_uses: Counter[int] | None = None
        # The node that is being decoded.
        self._index = 0
        self._node: dict[str, Any] = {}
        self._fields: dict[str, str] = {}
        self._links: dict[str, int] = {}

    def decode(self, root: int) -> Any:
        nodes, links = self._graph.nodes, self._graph.links
        for index in post_order([root], self._needs.__getitem__, self._values):
            self._index, self._node = index, nodes[index]
            self._fields, self._links = self._node.get("attrs", {}), links[index]
            try:
                self._values[index] = self._readers[index](self)
            except RelayTextError as error:
                raise GraphError(str(error), index) from None
            except KeyError as error:
                raise GraphError(f"this {self._node['type_key']} has no field {error}", index) from None
            except (ValueError, OverflowError) as error:
                raise GraphError(
                    f"this {self._node['type_key']} is malformed: {clip(str(error))}", index
                ) from None
        return self._values[root]

    def decode_root(self, root: int) -> Any:
        value = self.decode(root)
        if isinstance(value, tuple) and type(value) is not ir.Span:
            return Attrs({"": value})[""]  # which checks how deep it is
        return value

    # Fields

    def _raw(self, name: str) -> Any:
        """The value that a field links to. A field that older releases lack is null."""
        return self._values[self._links[name]] if name in self._links else None

    def _as(self, kind: type[T], value: Any, name: str) -> T:
        if isinstance(value, kind):
            return value
        if isinstance(value, ir.MetaRef) and kind in (Expr, Type):
            is_constant = value.type_key == "relay.Constant"
            return (ir.OpaqueType if kind is Type else ir.Constant if is_constant else ir.OpaqueExpr)(value)  # type: ignore[return-value]
        if isinstance(value, Opaque) and kind in (Expr, Type) and not value.type_key.endswith("Attrs"):
            key = -value.index if kind is Expr else ~value.index - len(self._graph.nodes)
            wrapper = (
                ir.OpaqueType
                if kind is Type
                else ir.PrimFunc
                if "PrimFunc" in value.type_key
                else ir.OpaqueExpr
            )
            return self._values.setdefault(key, wrapper(value))  # type: ignore[no-any-return]
        raise RelayValueError(
            f'the field "{name}" of this {self._node["type_key"]} must be of type {kind.__name__}'
        )

    def _get(self, name: str, kind: type[T]) -> T:
        return self._as(kind, self._raw(name), name)

    def _maybe(self, name: str, kind: type[T]) -> T | None:
        value = self._values[self._links[name]] if name in self._links else None
        return value if value is None or type(value) is kind else self._as(kind, value, name)

    def _all(self, name: str, kind: type[T]) -> list[T]:
        return [self._as(kind, item, name) for item in self._maybe(name, tuple) or ()]

    def _text(self, name: str) -> str:
        """A string, which older releases wrote in the field itself."""
        return self._fields[name] if self._raw(name) is None else self._get(name, str)

    def _span(self) -> ir.Span | None:
        span = self._raw("span")
        return span if isinstance(span, ir.Span) else None

    def _trivia(self, has_device: bool = False) -> dict[str, Any]:
        if not has_device and not self._device().is_fully_unconstrained:
            raise RelayValueError(f"a {self._node['type_key']} cannot have a device; use on_device")
        return {"checked_type": self._maybe("_checked_type_", Type), "span": self._span()}

    def _device(self) -> VirtualDevice:
        return self._maybe("virtual_device_", VirtualDevice) or UNCONSTRAINED

    def _dictionary(self, name: str) -> Attrs:
        found = self._maybe(name, Attrs)
        return self._as(Attrs, found.get("__dict__") or NO_ATTRS, name) if found else NO_ATTRS

    # Values

    def _opaque(self) -> Opaque:
        return Opaque(self._graph, self._index)

    def _absent(self) -> Any:
        ref = ir.MetaRef.parse(text_of(self._node))
        return VirtualDevice.absent(ref.index) if ref.type_key == "VirtualDevice" else ref

    def _array(self) -> tuple[Any, ...]:
        return tuple([self._values[item] for item in self._node.get("data", ())])

    def _map(self) -> Any:
        items = self._array()
        keys, values = (self._node["keys"], items) if self._node.get("keys") else (items[::2], items[1::2])
        if any(isinstance(value, (ir.TypeData, ir.Module)) for value in values):
            return dict(enumerate(values))
        return Attrs(zip(keys, values, strict=True))

    def _number(self) -> Any:
        dtype, text = self._fields["dtype"], self._fields["value"]
        if self._node["type_key"] == "FloatImm":
            known = dtype in ("float16", "float64", "bfloat16")
            return (
                float(text)
                if dtype == "float32"
                else ir.FloatImm(dtype, float(text))
                if known
                else self._opaque()
            )
        value = _integer(text)
        if dtype == "int32" and len(text) < 10:
            return value
        return (
            bool(value) if dtype == "bool" else value if dtype == dtype_of(value) else ir.IntImm(dtype, value)
        )

    def _boxed(self) -> Meta:
        key, text = self._node["type_key"], text_of(self._node)
        value = (
            _integer(text)
            if key.endswith("Int")
            else float(text)
            if key.endswith("Float")
            else text == "true"
        )
        return Meta(key, value, self._opaque())

    def _record(self) -> Attrs:
        record = records()[self._node["type_key"]]
        read: dict[str, Callable[[str], Any]] = {"int": _integer, "bool": lambda t: t != "0", "float": float}
        values = {
            name: read.get(field.type, str)(self._fields[name])
            if field.type in PLAIN_TYPES
            else self._raw(name)
            for name, field in record.fields.items()
            if name in self._fields
        }
        values |= {
            k: self._text(k)
            for k, f in record.fields.items()
            if f.type == "String" and self._fields.get(k, "0") != "0"
        }
        said = essential(Attrs(values), record.fields)
        shown = {
            k: said.get(k) for k, f in record.fields.items() if k in said or (f.required and k in values)
        }
        return Attrs({**shown, TYPE_KEY: record.type_key}, BARE_KEYS)

    def _target(self) -> Target:
        attrs, features = (_unboxed(self._maybe(name, Attrs) or {}) for name in ("attrs", "features"))
        parts: dict[str, Any] = {"tag": self._text("tag"), "keys": self._all("keys", str)}
        return Target.verbatim(
            self._text("kind"), attrs=attrs, features=features, host=self._raw("host"), **parts
        )

    def _virtual_device(self) -> VirtualDevice:
        is_open = self._fields["device_type_int"] == self._fields["virtual_device_id"] == "-1"
        if is_open and not self._raw("target") and not self._raw("memory_scope"):  # as nearly all are
            return UNCONSTRAINED
        code, number = _integer(self._fields["device_type_int"]), _integer(self._fields["virtual_device_id"])
        return VirtualDevice(code, number, self._maybe("target", Target), self._maybe("memory_scope", str))

    def _span_node(self) -> ir.Span:
        get = self._fields.get
        lines = _integer(get("line", "0")), _integer(get("end_line", "0"))
        columns = _integer(get("column", "0")), _integer(get("end_column", "0"))
        return ir.Span(self._maybe("source_name", str) or "", *lines, *columns)

    # Types

    def _tensor_type(self) -> Type:
        shape = [dim.value if isinstance(dim, Meta) else dim for dim in self._maybe("shape", tuple) or ()]
        return ir.TensorType(shape, self._fields["dtype"], span=self._span())

    def _type_var(self) -> Type:
        if self._type_var_names is None:
            self._type_var_names = _distinct_type_var_names(self._graph)
        name = self._type_var_names.get(self._index) or self._text("name_hint")
        return ir.TypeVar(name, _integer(self._fields["kind"]), span=self._span())

    def _func_type(self) -> Type:
        link = self._links.get("type_constraints", 0)
        constraints = Opaque(self._graph, link) if self._raw("type_constraints") else None
        parts = (
            self._all("arg_types", Type),
            self._get("ret_type", Type),
            self._all("type_params", ir.TypeVar),
        )
        return ir.FuncType(*parts, constraints, span=self._span())

    # Expressions

    def _id(self) -> str:
        if self._id_uses is None:
            self._id_uses = Counter(links["vid"] for links in self._graph.links if "vid" in links)
        name = self._text("name_hint")
        return SharedName(name) if self._id_uses[self._index] > 1 else name

    def _var(self) -> Expr:
        name, annotation = self._get("vid", str), self._maybe("type_annotation", Type)
        return ir.Var(name, annotation, self._device(), **self._trivia(has_device=True))

    def _constant(self) -> Expr:
        return ir.Constant(
            self._graph.tensors[self._graph.tensor_links[self._index]["data"]], **self._trivia()
        )

    def _constructor(self) -> Expr:
        parts = self._text("name_hint"), self._all("inputs", Type), self._maybe("belong_to", ir.GlobalTypeVar)
        return ir.Constructor(*parts, tag=_integer(self._fields["tag"]), **self._trivia())

    def _call(self) -> Expr:
        op = self._get("op", Expr)
        attrs = call_attrs(self._raw("attrs"), op.name if isinstance(op, ir.Op) else None)
        return ir.Call(
            op, self._all("args", Expr), attrs, tuple(self._all("type_args", Type)), **self._trivia()
        )

    def _function(self) -> Expr:
        head = self._all("params", ir.Var), self._get("body", Expr), self._maybe("ret_type", Type)
        rest = self._all("type_params", ir.TypeVar), self._dictionary("attrs"), self._device()
        return ir.Function(*head, *rest, **self._trivia(has_device=True))

    def _simple(self) -> Any:
        kind, names = SIMPLE_EXPRS[self._node["type_key"]]
        return kind(*(self._get(name, ir.Var if name == "var" else Expr) for name in names), **self._trivia())

    def _match(self) -> Expr:
        complete = self._fields["complete"] != "0"
        return ir.Match(self._get("data", Expr), self._all("clauses", ir.Clause), complete, **self._trivia())

    def _type_data(self) -> ir.TypeData:
        lists = self._all("type_vars", ir.TypeVar), self._all("constructors", ir.Constructor)
        return ir.TypeData(self._get("header", ir.GlobalTypeVar), *lists, span=self._span())

    def _module(self) -> ir.Module:
        links = self._links
        functions: dict[Any, Any] = {
            self._as(ir.GlobalVar, key, "functions"): self._as(Expr, value, "functions")
            for key, value in as_written(self._maybe("functions", Attrs) or NO_ATTRS).items()
        }
        types = self._raw("type_definitions") or {}
        found = [
            self._as(ir.TypeData, data, "type_definitions")
            for data in self._as(dict, types, "types").values()
        ]
        extras = {name: Opaque(self._graph, links[name]) for name in _MODULE_EXTRAS if name in links}
        return ir.Module(functions, dict(enumerate(found)), self._dictionary("attrs"), extras=extras)  # type: ignore[arg-type]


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


_NULL_RECORD = Attrs((), Meta("", None))


def call_attrs(record: Any, op_name: str | None, entry: Opaque | None = None) -> Attrs:
    """A decoded record as the attributes of a call. They name its class if the operator does not."""
    operator = operators().get(op_name or "")
    if record is None:
        return _NULL_RECORD if operator and operator.actual else NO_ATTRS
    if isinstance(record, (Opaque, ir.MetaRef)):
        return Attrs({RECORD: record})
    if not isinstance(record, Attrs):
        raise RelayValueError("the attributes of a call must be a record")
    values = dict(as_written(record))
    type_key = values.pop(TYPE_KEY, "DictAttrs")
    if not (operator and any(r and r.type_key == type_key for r in (operator.declared, operator.actual))):
        values[TYPE_KEY] = type_key
    elif values.get("__dict__") == NO_ATTRS:
        values.clear()
    return Attrs(values, Meta(type_key, None, entry))


def _distinct_type_var_names(graph: NodeGraph) -> dict[int, str]:
    """New names for type variables that share one within a function: TVM tells them apart by identity."""
    nodes, links = graph.nodes, graph.links

    def name(index: int) -> str:
        link = links[index].get("name_hint")
        return text_of(nodes[link]) if link else nodes[index].get("attrs", {}).get("name_hint", "")

    def within(index: int) -> list[int]:
        if nodes[index]["type_key"] in ("GlobalVar", "relay.Constructor"):
            return []
        return [
            *nodes[index].get("data", ()),
            *(v for k, v in links[index].items() if k not in _OTHER_SCOPES),
        ]

    items = [links[graph.root].get(field, 0) for field in ("functions", "type_definitions")]
    renamed: dict[int, str] = {}
    seen: set[int] = set()
    for root in [item for table in items for item in nodes[table].get("data", ())] or [graph.root]:
        reached = post_order([root], within, seen)
        seen.update(reached)
        counts: dict[str, int] = {}
        for index in (index for index in reached if nodes[index]["type_key"] == "TypeVar"):
            counts[name(index)] = count = counts.get(name(index), -1) + 1
            if count:
                renamed[index] = f"{name(index)}.{count}"
    return renamed


_READERS: dict[str, Callable[[Decoder], Any]] = {
    "": lambda d: None,
    ABSENT: Decoder._absent,
    "Array": Decoder._array,
    **dict.fromkeys(("Map", "StrMap"), Decoder._map),
    **dict.fromkeys(("runtime.String", "SourceName", "TargetKind"), lambda d: text_of(d._node)),
    **dict.fromkeys(("IntImm", "FloatImm"), Decoder._number),
    **dict.fromkeys(("runtime.BoxInt", "runtime.BoxFloat", "runtime.BoxBool"), Decoder._boxed),
    "runtime.NDArray": lambda d: ir.Tensor.decode(text_of(d._node)),
    "tir.Any": lambda d: ir.Any(),
    "DictAttrs": lambda d: Attrs({"__dict__": d._maybe("__dict__", Attrs) or NO_ATTRS}, BARE_KEYS),
    "Target": Decoder._target,
    "VirtualDevice": Decoder._virtual_device,
    "Span": Decoder._span_node,
    "relay.TensorType": Decoder._tensor_type,
    "TupleType": lambda d: ir.TupleType(d._all("fields", Type), span=d._span()),
    "TypeVar": Decoder._type_var,
    "GlobalTypeVar": lambda d: ir.GlobalTypeVar(d._text("name_hint")),
    "TypeCall": lambda d: ir.TypeCall(d._get("func", ir.GlobalTypeVar), d._all("args", Type), span=d._span()),
    "FuncType": Decoder._func_type,
    "relay.RefType": lambda d: ir.RefType(d._get("value", Type), span=d._span()),
    "relay.Id": Decoder._id,
    "relay.Var": Decoder._var,
    "GlobalVar": lambda d: ir.GlobalVar(d._text("name_hint"), **d._trivia()),
    **dict.fromkeys(("Op", "relay.Op"), lambda d: ir.Op(text_of(d._node))),
    "relay.Constructor": Decoder._constructor,
    "relay.Constant": Decoder._constant,
    "relay.Call": Decoder._call,
    "relay.Function": Decoder._function,
    "relay.Tuple": lambda d: ir.Tuple(d._all("fields", Expr), **d._trivia()),
    "relay.TupleGetItem": lambda d: ir.TupleGetItem(
        d._get("tuple_value", Expr), _integer(d._fields["index"]), **d._trivia(has_device=True)
    ),
    **dict.fromkeys(SIMPLE_EXPRS, Decoder._simple),
    "relay.Match": Decoder._match,
    "relay.Clause": lambda d: ir.Clause(d._get("lhs", ir.Pattern), d._get("rhs", Expr)),
    "relay.PatternWildcard": lambda d: ir.PatternWildcard(span=d._span()),
    "relay.PatternVar": lambda d: ir.PatternVar(d._get("var", ir.Var), span=d._span()),
    "relay.PatternTuple": lambda d: ir.PatternTuple(d._all("patterns", ir.Pattern), span=d._span()),
    "relay.PatternConstructor": lambda d: ir.PatternConstructor(
        d._get("constructor", ir.Constructor), d._all("patterns", ir.Pattern), span=d._span()
    ),
    "relay.TypeData": Decoder._type_data,
    "IRModule": Decoder._module,
}
