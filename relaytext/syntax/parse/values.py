"""Builds types, attributes and the comments that carry inferred types and spans."""

from __future__ import annotations

import re
from typing import Any

from relaytext.errors import RelayTextError, RelayValueError
from relaytext.ir import (
    Attrs,
    Constructor,
    Expr,
    FuncType,
    GlobalTypeVar,
    GlobalVar,
    MetaRef,
    Op,
    Opaque,
    OpaqueType,
    RefType,
    Span,
    TensorType,
    TupleType,
    Type,
    TypeCall,
    TypeVar,
)
from relaytext.ir.attrs import BARE_KEYS, TYPE_KEY, Meta, as_written
from relaytext.ir.dtypes import DTYPE, normal_dtype
from relaytext.ir.ops import operators, records
from relaytext.ir.spelling import DeviceName, Text
from relaytext.ir.types import AnyDim, Dim
from relaytext.syntax.grammar.lexer import Fault, terminal
from relaytext.syntax.grammar.literals import (
    misspelt_dtype,
    quote,
    read_number,
    read_word,
    unquote,
    with_voids_written,
    without_sigil,
)
from relaytext.syntax.parse.building import Builder
from relaytext.syntax.parse.devices import DeviceBuilder
from relaytext.syntax.parse.metadata import Table
from relaytext.target import VirtualDevice
from relaytext.wording import clip, near_miss

#: One attribute and the number of its token, or a run of them that was one token.
Attr = tuple[Any, Any, int] | tuple[Attrs, int]
Annotation = tuple[Type | None, Span | None]

_SHARED = frozenset({Op, GlobalVar, Constructor})
_set_type, _set_span = vars(Expr)["checked_type"].__set__, vars(Expr)["span"].__set__  # a quicker `settle`
_PLAIN_TENSOR = terminal("PLAIN_TENSOR")
_SPAN_KEY = re.compile(r"(?:^|\s)span(?: = ?|=)")
_SPAN = re.compile(r"(.*):(-?[0-9]{1,10}):(-?[0-9]{1,10})", re.DOTALL)


class ValueBuilder(Builder):
    def __init__(self, source: Text, table: Table) -> None:
        super().__init__()
        self.source, self.table = source, table
        self.data_types: set[str] = set()
        #: ``#[device name = ...]``
        self.devices: dict[str, VirtualDevice] = {}
        self.type_scopes: list[set[str]] = []
        # What each coarse token came to, by its text.
        self._decoded: dict[str, Any] = {}
        self._annotations: dict[str, Annotation] = {}
        self._comment_types: dict[str, Type | None] = {}

    def _once(self, start: str, at: int) -> Any:
        token = self.tokens[at]
        builder = DeviceBuilder() if start == "device" else self
        value = self._decoded[token] = self.decode(start, token, at, builder)
        return value

    # Types

    def tensor_token(self, at: int) -> Any:
        return self._decoded.get(self.tokens[at]) or self._once("tensor", at)

    def plain_tensor(self, at: int) -> Any:
        return self._decoded.get(self.tokens[at]) or self._plain_tensor(self.tokens[at])

    def _plain_tensor(self, token: str) -> TensorType:
        sizes, _, dtype = token[len("Tensor[(") : -1].partition("), ")
        found = self._decoded[token] = TensorType.make(tuple(map(int, sizes.split(", "))), dtype)
        return found

    def tensor(self, shape: list[Dim] | None, dtype: int | None) -> TensorType:
        return TensorType(shape or (), "" if dtype is None else self._dtype(dtype))

    def _dtype(self, at: int) -> str:
        try:
            return normal_dtype(self.tokens[at])
        except RelayTextError as error:
            raise Fault(str(error), at) from None

    def dim(self, at: int) -> Dim:
        token = self.tokens[at]
        if token.isdigit():
            return int(read_number(token))
        if token == "?":
            return AnyDim()
        size = self.table.read(token) if token.startswith("meta") else read_number(token)
        size = size.value if isinstance(size, Meta) else size
        if isinstance(size, bool) or not isinstance(size, (int, AnyDim, Opaque, MetaRef)):
            raise Fault(f"a size is an integer, ? or a symbolic meta[...], not {clip(token)}", at)
        return size

    def named_type(self, at: int) -> Type:
        name = self.tokens[at]
        if name[0] == "`" or any(name in scope for scope in self.type_scopes):
            return TypeVar(read_word(name))
        if name in self.data_types:
            return TypeCall(GlobalTypeVar(name))
        if DTYPE.fullmatch(name):
            return TensorType((), self._dtype(at))
        if offer := misspelt_dtype(name):
            raise Fault(f"{clip(name)} is not a dtype{offer}", at)
        return TypeVar(name)

    def type_call(self, at: int, args: list[Type | None] | None) -> Type:
        return TypeCall(GlobalTypeVar(read_word(self.tokens[at])), self.spelled_out(args))

    def tuple_type(self, fields: list[Type | None] | None) -> Type:
        return TupleType.make(tuple(self.spelled_out(fields)))

    def function_type(self, params: tuple[TypeVar, ...] | None, args: Any, result: Type | None) -> Type:
        self.close_type_params(params)
        return FuncType(self.spelled_out(args), self.spelled_out([result])[0], params or ())

    def ref_type(self, value: Type | None) -> Type:
        return RefType(*self.spelled_out([value]))

    def meta_type(self, at: int) -> Type:
        value = self.table.read(self.tokens[at])
        value = value.value if isinstance(value, Meta) else value
        if not isinstance(value, (Type, Opaque, MetaRef)):
            raise Fault(f"{self.tokens[at]} is not a type", at)
        return value if isinstance(value, Type) else OpaqueType(value)

    def void_type(self) -> Type:
        return TensorType((), "")

    def no_type(self) -> None:
        return None

    def spelled_out(self, types: list[Type | None] | None) -> list[Type]:
        found = [part for part in types or () if part is not None]
        if len(found) < len(types or ()):
            raise RelayValueError("`_` can stand for a whole type, but not for a part of one")
        return found

    def type_params(self, names: list[int] | None) -> tuple[TypeVar, ...]:
        params: dict[str, TypeVar] = {}
        for at in names or ():
            if (name := read_word(self.tokens[at])) in params:
                raise Fault(f"the type parameter {clip(name)} is listed twice", at)
            params[name] = TypeVar(name)
        self.type_scopes.append({self.tokens[at] for at in names or ()})
        self._forget_comments(self.type_scopes[-1])
        return tuple(params.values())

    def close_type_params(self, params: tuple[TypeVar, ...] | None) -> None:
        if params is not None:
            self._forget_comments(self.type_scopes.pop())

    def _forget_comments(self, names: set[str]) -> None:
        """A parameter that hides another meaning of its name changes what the same comment says."""
        if any(name in self.data_types or DTYPE.fullmatch(name) or misspelt_dtype(name) for name in names):
            self._annotations.clear()
            self._comment_types.clear()

    # Comments

    def annotated(self, node: Expr, at: int) -> Expr:
        """Give a node what its comment says, unless an earlier one has, or the node is the caller's."""
        checked_type, span = self._annotations.get(self.tokens[at]) or self.annotation(at)
        if node.source is self.source and type(node) not in _SHARED:
            if node.checked_type is None:
                _set_type(node, checked_type)
            if span is not None and node.span is None:
                _set_span(node, span)
        return node

    def annotation(self, at: int) -> Annotation:
        """The type and span in ``/* ty=... span=... */``."""
        token = self.tokens[at]
        written, _, place = token[2:-2].partition(" span=")
        if not (place and token.isascii()) and "span" in token:  # a fork's spaces, or a web page's
            parts = _SPAN_KEY.split(token[2:-2].replace("\xa0", " "), maxsplit=1)
            written, place = parts if len(parts) == 2 else (parts[0], "")
        if written not in self._comment_types:
            text = written.strip()
            self._comment_types[written] = self._comment_type(text.removeprefix("ty="), at) if text else None
        span = _span(place.rstrip()) if place else None
        found = self._annotations[token] = self._comment_types[written], span
        return found

    def _comment_type(self, text: str, at: int) -> Any:
        if _PLAIN_TENSOR.fullmatch(text):
            return self._decoded.get(text) or self._plain_tensor(text)
        depth = len(self.type_scopes)
        try:
            return self.decode("type", with_voids_written(text.replace("\xa0", " ")), at)
        except Fault:  # it is only a comment
            del self.type_scopes[depth:]
            return None

    # Attributes

    def attrs_token(self, at: int) -> Attr:
        found = self._decoded.get(self.tokens[at])
        return self._once("attrs", at) if found is None else found, at

    def key(self, at: int) -> int:
        return at

    def attr(self, at: int, value: Any) -> Attr:
        token = self.tokens[at]
        return unquote(token) if token[0] in '"`' else token, value, at

    def odd_attr(self, at: int, value: Any) -> Attr:
        return self.tokens[at][:-1], value, at

    def braced_attrs(self, at: int, parts: list[Attr] | None) -> Attr:
        name = self.tokens[at]
        if not name.endswith("Attrs"):
            raise Fault(f"expected `=` after {clip(name)}", at + 1)
        named: list[Attr] = [] if name in records() else [(TYPE_KEY, name, at)]
        return self.attrs([*(parts or ()), *named]), at

    def braced_device_attrs(self, at: int, brace: int, value: Any, rest: list[Attr] | None) -> Attr:
        return self.braced_attrs(at, [("virtual_device", value, brace), *(rest or ())])

    def map_entry(self, key: Any, value: Any) -> Attr:
        return key, value, -1

    def attrs(self, parts: list[Attr], bare_keys: bool = False) -> Attrs:
        if len(parts) == 1 and len(parts[0]) == 2 and not bare_keys:
            return parts[0][0]
        pairs: list[tuple[Any, Any]] = []
        names: set[str] = set()
        for part in parts:
            for pair in as_written(part[0]).items() if len(part) == 2 else (part[:2],):
                if type(key := pair[0]) is str:
                    if key in names:
                        raise self.fault_at_key(f"the attribute {clip(key)} is given twice", key, part[-1])
                    names.add(key)
                pairs.append(pair)
        return Attrs(pairs, BARE_KEYS if bare_keys else None)

    def fault_at_key(self, message: str, key: str, at: int) -> Fault:
        found = re.search(rf"(?:^|, ){re.escape(key)}=", self.tokens[at])
        return Fault(message, at, found.end() - len(key) - 1 if found else 0)

    def mapping(self, parts: list[Attr] | None) -> Attrs:
        at = parts[0][-1] if parts else -1
        return self.attrs(parts or [], bare_keys=at >= 0 and self.tokens[at][0] != '"')

    def device_mapping(self, at: int, value: Any, rest: list[Attr] | None) -> Attrs:
        return self.attrs([("virtual_device", value, at), *(rest or ())], bare_keys=True)

    def list_value(self, items: list[Any] | None) -> tuple[Any, ...]:
        return tuple(items or ())

    def integers(self, at: int) -> tuple[int, ...]:
        return tuple(map(int, self.tokens[at][1:-1].split(", ")))

    def string(self, at: int) -> str:
        return unquote(self.tokens[at])

    def number(self, at: int) -> float:
        return read_number(self.tokens[at])

    def boolean(self, at: int) -> bool:
        return self.tokens[at] == "True"

    def any_dim(self, at: int) -> AnyDim:
        return AnyDim()

    def meta_value(self, at: int) -> Any:
        return self.table.read(self.tokens[at])

    def device_token(self, at: int) -> Any:
        return self._decoded.get(self.tokens[at]) or self._once("device", at)

    def global_value(self, at: int) -> Expr:
        token = self.tokens[at]
        return GlobalVar(token[1:-1] if token[0] == "'" else without_sigil(token))

    def named_value(self, at: int) -> Any:
        name, devices = read_word(self.tokens[at]), self.devices
        if name in ("None", "nullptr"):
            return None
        if name in devices:
            return devices[name].spelled(DeviceName(name, devices[name]))
        if name in operators():
            return Op(name)
        offer = (
            near_miss(name, [*devices, "None", "True", "False"]) or f'; for a string, write "{clip(name)}"'
        )
        raise Fault(f"{clip(name)} is not a value or a declared device{offer}", at)

    def as_device(self, value: Any, at: int) -> VirtualDevice:
        """The value that stands where only a device can."""
        if isinstance(value, VirtualDevice):
            return value
        if not isinstance(value, str):
            raise Fault(
                'expected a device, such as "cuda:0", VirtualDevice(...) or meta[VirtualDevice][0]', at
            )
        if (key := f"device {value}") not in self._decoded:
            try:
                self._decoded[key] = VirtualDevice.parse(value).spelled(quote(value))
            except RelayTextError as error:
                raise Fault(str(error), at) from None
        return self._decoded[key]  # type: ignore[no-any-return]


def _span(text: str) -> Span:
    if text.endswith(":0:0"):  # as all of an importer's do
        name, line, column = text[:-4], 0, 0
    else:
        match = _SPAN.fullmatch(text)
        name, line, column = (match[1], int(match[2]), int(match[3])) if match else (text, 0, 0)
    if len(name) > 1 and name[0] == name[-1] == "`":
        name = unquote(name)
    return tuple.__new__(Span, (name, line, line, column, column))  # in a third of the time of Span(...)
