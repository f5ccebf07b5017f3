"""How the small parts of a program are spelled: types, attributes, devices, constants and comments."""

from __future__ import annotations

import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any, cast

from relaytext import ir
from relaytext.ir import Attrs, Expr, MetaRef, Module, Opaque, Type
from relaytext.ir.attrs import RECORD, Meta, Verbatim, as_written, has_bare_keys, short_devices, spelling_of
from relaytext.ir.dtypes import DTYPE, dtype_of
from relaytext.ir.limits import deep_parts
from relaytext.ir.node import name_of
from relaytext.ir.ops import operators
from relaytext.ir.spelling import DeviceName, Frame
from relaytext.syntax.grammar.lexer import terminal
from relaytext.syntax.grammar.literals import (
    LITERAL_DTYPES,
    VOID,
    WIDE_DTYPES,
    is_capitalised,
    is_signature,
    is_word,
    misspelt_dtype,
    number_text,
    quote,
    ticked,
    with_sigil,
    with_voids_blank,
    word,
)
from relaytext.syntax.json.schema import CONSTANT, DEVICE, type_key
from relaytext.syntax.print.devices import TooDeep, spell_out
from relaytext.syntax.print.numbering import Numbering
from relaytext.target import VirtualDevice

_PLAIN_KEY = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_ODD_KEYS = re.compile(r"(?:inf|nan)f(?:16|32|64)?|v0\.0\.[0-9]")
_ENDS_A_SPAN = re.compile(r"^`|:-?[0-9]+:-?[0-9]+ \*/|/\* (?:ty|span)=")


class Style:
    """The default style: as the text was read, and otherwise as TVM prints. One object serves one print."""

    #: Whether entries of the metadata, spans and inferred types are given back as they were read.
    as_read = True
    #: Whether a temp or a variable of one function may be used by a later one, as in TVM's own output.
    shares_across_functions = True
    restarts_temps = False
    #: Whether each use of a constant is a constant of its own.
    unshares_constants = False
    #: Whether the text must do without the forms that TVM prints but cannot read.
    for_tvm = False

    def __init__(self, module: Module, frame: Frame | None, table: Numbering) -> None:
        self.module, self.table = module, table
        self.constructors = module.constructors
        #: The text of each device that is declared at the top, by its name.
        self.declarations: dict[str, str] = {}
        #: The globals, types and constructors whose names had to change, with their sigils.
        self.renamed: dict[str, str] = {}
        self._declared: dict[tuple[str, VirtualDevice], str] = {}
        # Spellings by the id of the value. The program keeps the values alive.
        self._texts: dict[int, str] = {}
        self._attrs: dict[tuple[int, str | None], str] = {}
        self._comments: dict[int, str] = {}
        self._span_names: dict[str, str] = {}
        self._keep: list[object] = []  # those that were made for this print
        self._tables: dict[int, dict[MetaRef, Opaque]] = {}
        self._parameters: set[str] = set()
        if frame and self.as_read:
            for name, device in frame.devices:
                self.declare(name, device)

    # Names

    def variable_name(self, name: str) -> str:
        return name or "v"

    def global_name(self, name: str) -> str:
        return with_sigil("@", name)

    def word(self, name: str) -> str:
        """The name of a data type."""
        return word(name)

    def constructor_name(self, node: ir.Constructor) -> str:
        return self.callee(node)

    def check_free(self, var: ir.Var) -> None:
        """A style that cannot say everything refuses here, and in the next two methods."""

    def check_local(self, var: ir.Var) -> None:
        """For the variable of a let or a pattern."""

    def check_rebound(self, var: ir.Var) -> None:
        """For a variable that is bound twice or used outside its scope."""

    def callee(self, node: ir.Op | ir.Constructor) -> str:
        name = name_of(node)
        return name if self._is_number(name) else word(name)

    def _is_number(self, name: str) -> bool:
        return name in self.constructors and name.isascii() and name.isdigit()

    def needs_no_brackets(self, node: ir.Op | ir.Constructor) -> bool:
        """Whether the bare name is read as a call with no arguments."""
        name, declared = name_of(node), self.constructors.get(name_of(node))
        bare = is_word(name) or self._is_number(name)
        return bare and (not declared.inputs if declared else is_capitalised(name))

    def uncalled(self, node: ir.Op | ir.Constructor, is_also_a_variable: bool) -> str:
        name = name_of(node)
        inputs = getattr(self.constructors.get(name, node), "inputs", ())
        shows_fields = self.as_read and inputs and not node.spelling.bare
        if shows_fields and is_word(name) and is_signature(name, inputs, self.constructors):
            return f"{name}({self.types(inputs)})"
        lacks_sigil = is_also_a_variable and name not in operators() and name not in self.constructors
        return ticked(name) if lacks_sigil or self.needs_no_brackets(node) else word(name)

    # Types

    def types(self, types: Iterable[Type]) -> str:
        return ", ".join(map(self.type, types))

    def type(self, type_: Type) -> str:
        return self._texts.get(id(type_)) or self._remember(type_)

    def annotation(self, type_: Type) -> str:
        """The type of a variable or a result. TVM leaves a void scalar blank, which reads back at the end."""
        text = self.type(type_)
        return text.removesuffix(VOID) if self.as_read else text

    def _remember(self, value: Type | Attrs) -> str:
        for part in (*deep_parts(value), value):
            if id(part) not in self._texts:
                self._texts[id(part)] = (
                    self.spell_type(part) if isinstance(part, Type) else self.mapping(part)
                )
        return self._texts[id(value)]

    def spell_type(self, type_: Type) -> str:
        if isinstance(type_, ir.TensorType):
            return self.tensor_type(type_)
        if isinstance(type_, ir.TupleType):
            fields = self.types(type_.fields)
            return f"({fields},)" if len(type_.fields) == 1 else f"({fields})"
        if isinstance(type_, ir.FuncType):
            head = f"fn {self.type_params(type_.type_params)}"
            return f"{head}({self.types(type_.arg_types)}) -> {self.type(type_.ret_type)}"
        if isinstance(type_, ir.TypeCall):
            return f"{self.word(type_.func.name_hint)}[{self.types(type_.args)}]"
        if isinstance(type_, ir.RefType):
            return f"ref({self.type(type_.value)})"
        if isinstance(type_, ir.TypeVar):
            return self.type_var(type_.name_hint)
        if isinstance(type_, ir.GlobalTypeVar):
            return f"{self.word(type_.name_hint)}[]"
        return self.value(cast(ir.OpaqueType, type_).node)

    def tensor_type(self, type_: ir.TensorType) -> str:
        if not type_.shape and type_.dtype and type_.dtype not in self.module.type_definitions:
            return type_.dtype
        dims = ", ".join([str(dim) if type(dim) is int else self.value(dim) for dim in type_.shape])
        return f"Tensor[({dims}), {type_.dtype}]"

    def type_params(self, params: Sequence[ir.TypeVar]) -> str:
        self._parameters.update(param.name_hint for param in params)
        return f"[{', '.join(self.type_var(param.name_hint) for param in params)}]" if params else ""

    def type_var(self, name: str) -> str:
        free = name not in self._parameters
        means_more = free and (name in self.module.type_definitions or misspelt_dtype(name))
        return ticked(name) if means_more or DTYPE.fullmatch(name) else word(name)

    # Attributes

    def call_attrs(self, attrs: Attrs, op_name: str | None) -> str:
        key = id(attrs), op_name
        if (text := self._attrs.get(key)) is None:
            for short in short_devices(op_name, attrs):
                VirtualDevice.parse(attrs[short])  # a string that names no device would not read back
            text = self._attrs[key] = (
                self.value(attrs[RECORD]) if self._is_record(attrs) else self.spell_attrs(attrs, op_name)
            )
        return text

    def _is_record(self, attrs: Attrs) -> bool:
        record = as_written(attrs).get(RECORD)
        return len(attrs) == 1 and isinstance(record, (Opaque, MetaRef)) and record.type_key.endswith("Attrs")

    def spell_attrs(self, attrs: Attrs, op_name: str | None) -> str:
        if (record := spelling_of(attrs)) and record.entry:
            return self.table.refer(record.type_key, record.entry)
        return self.pairs(as_written(attrs))

    def function_attrs(self, attrs: Attrs) -> str:
        if (key := (id(attrs), "")) not in self._attrs:
            self._attrs[key] = self.pairs(as_written(attrs))
            self._keep.append(attrs)
        return self._attrs[key]

    def pairs(self, items: Mapping[Any, Any], bare_keys: bool = True) -> str:
        return ", ".join([f"{self.key(key, bare_keys)}={self.value(value)}" for key, value in items.items()])

    def key(self, key: Any, bare: bool) -> str:
        if not isinstance(key, str):
            text = self.value(key)
            needs_brackets = key is None or type(key) in (bool, tuple, Attrs)
            return f"({text})" if needs_brackets else text
        plain = _PLAIN_KEY.fullmatch(key) or terminal("ODD_KEY").fullmatch(f"{key}=")
        return key if bare and plain and not _ODD_KEYS.fullmatch(key) else quote(key)

    def value(self, value: Any) -> str:
        if isinstance(value, Meta):
            return self.meta(value)
        if isinstance(value, str):
            return quote(value)
        if isinstance(value, (int, float)):
            return self.number(value)
        if isinstance(value, tuple):
            return f"[{', '.join(map(self.value, value))}]"
        if isinstance(value, Attrs):
            return self._texts.get(id(value)) or self._remember(value)
        if isinstance(value, VirtualDevice):
            return self.device(value)
        if isinstance(value, Opaque):
            return self.table.refer(value.type_key, value)
        if isinstance(value, MetaRef):
            return self.table.reserve(value)
        if isinstance(value, ir.GlobalVar):
            name = value.name_hint
            return f"'{name}'" if name.isprintable() and "'" not in name else self.global_name(name)
        if value is None or isinstance(value, ir.Any):
            return "None" if value is None else "?"
        if isinstance(value, Verbatim):
            return value.text
        return self.entry(type_key(value), value)

    def entry(self, key: str, value: Any) -> str:
        """A new entry of the metadata for a value."""
        return self.table.refer(key, lambda encoder: encoder.value(Meta(key, value)), self.identity(value))

    def identity(self, value: Any) -> Hashable:
        """Values that have the same identity share an entry."""
        return id(value)

    def meta(self, value: Meta) -> str:
        return (
            self.table.refer(value.type_key, value.entry)
            if value.entry
            else self.entry(value.type_key, value.value)
        )

    def number(self, number: float) -> str:
        has_no_literal = dtype_of(number) == "bfloat16" and not math.isfinite(number)
        return self.entry("FloatImm", number) if has_no_literal else number_text(number)

    def mapping(self, attrs: Attrs) -> str:
        return f"{{{self.pairs(as_written(attrs), has_bare_keys(attrs))}}}"

    # Devices

    def placed(self, var: ir.Var) -> str:
        device = self.device(var.virtual_device)
        return (
            f" <virtual_device={device}>"
            if var.spelling.angled and self.as_read
            else f" {{virtual_device={device}}}"
        )

    def device(self, device: VirtualDevice) -> str:
        if id(device) not in self._texts:
            absent = device.absent_index
            text = self.spell_device(device) if absent is None else self.value(MetaRef(DEVICE, absent))
            if absent is not None and isinstance(device.spelling, DeviceName) and self.as_read:
                text = self.declare(*device.spelling)
            self._texts[id(device)] = text
            self._keep.append(device)
        return self._texts[id(device)]

    def spell_device(self, device: VirtualDevice) -> str:
        spelling = device.spelling
        if isinstance(spelling, DeviceName):
            return self.declare(*spelling)
        if isinstance(spelling, Meta):
            return self.table.refer(DEVICE, spelling.entry) if spelling.entry else self.device_entry(device)
        return spelling or self.spelled_out(device)

    def spelled_out(self, device: VirtualDevice) -> str:
        try:
            return spell_out(device, canonical=not self.as_read)
        except TooDeep:
            return self.device_entry(device)

    def device_entry(self, device: VirtualDevice) -> str:
        return self.table.refer(DEVICE, lambda encoder: encoder.device(device), device)

    def declare(self, name: str, device: VirtualDevice) -> str:
        """The name of a device, which gets a number if nodes from another text use it for another."""
        if (name, device) not in self._declared:
            text, taken = self.declared_as(device), self.declarations
            free = (
                name
                if name not in taken
                else next(n for i in count(len(taken)) if (n := f"{name}_{i}") not in taken)
            )
            self._declared[name, device], self.declarations[free] = free, text
        return word(self._declared[name, device])

    def declared_as(self, device: VirtualDevice) -> str:
        return self.device(device)

    # Constants and comments

    def constant(self, node: ir.Constant) -> str:
        data = node.data
        if isinstance(data, MetaRef):
            return self.value(data)
        if node.spelling.entry and self.as_read:
            return self.table.refer(CONSTANT, node.spelling.entry)
        if node.spelling.digits and node.checked_type and self.as_read:
            return node.spelling.digits
        if data.shape or not self.is_literal(data):
            own = ir.Constant(data) if self.unshares_constants else node
            return self.table.refer(CONSTANT, lambda encoder: encoder.expr(own), id(own))
        if data.dtype == "int32" and self.as_read and getattr(node.checked_type, "dtype", "") in WIDE_DTYPES:
            return f"{self.scalar(data)}i32"  # with no suffix, a false comment would decide its dtype
        if id(data) not in self._texts:
            self._texts[id(data)] = self.scalar(data)
        return self._texts[id(data)]

    def is_literal(self, scalar: ir.Tensor) -> bool:
        return scalar.dtype in LITERAL_DTYPES

    def scalar(self, scalar: ir.Tensor) -> str:
        return number_text(scalar.item(), scalar.dtype)

    def primfn(self, function: ir.PrimFunc) -> str:
        if not isinstance(function.node, str):
            return self.value(function.node)
        table = self._tables.get(id(kept := function.spelling.kept)) or self._tables.setdefault(
            id(kept), dict(kept)
        )
        for ref in map(MetaRef.parse, terminal("META").findall(function.node)):
            self.table.reserve(ref, table.get(ref))
        return function.node

    def comment(self, node: Expr) -> str:
        checked, span = node.checked_type, node.span
        if span is None:
            if checked is None:
                return ""
            return f" /* {self._comments.get(id(checked)) or self._type_comment(checked)}*/"
        name = self._span_names.get(span.source_name) or self._span_name(span.source_name)
        type_ = "" if checked is None else self._comments.get(id(checked)) or self._type_comment(checked)
        return f" /* {type_}span={name}:{span.line}:{span.column} */"

    def _type_comment(self, type_: Type) -> str:
        text = self._comments[id(type_)] = f"ty={with_voids_blank(self.type(type_))} "
        return text

    def _span_name(self, name: str) -> str:
        self._span_names[name] = (
            name if name.isprintable() and not _ENDS_A_SPAN.search(name) else ticked(name)
        )
        return self._span_names[name]
