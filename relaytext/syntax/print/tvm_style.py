"""The style that TVM 0.19's parser reads as the same program."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir.attrs import RECORD, TYPE_KEY, Meta, Verbatim, as_written, spelling_of
from relaytext.ir.dtypes import dtype_of
from relaytext.ir.ops import PLAIN_TYPES, operators
from relaytext.ir.spelling import Frame
from relaytext.op.registry import Operator, find_op
from relaytext.syntax.grammar.literals import quote
from relaytext.syntax.json.records import field_values, record_of
from relaytext.syntax.json.schema import type_key
from relaytext.syntax.print.numbering import Numbering
from relaytext.syntax.print.style import Style
from relaytext.target import VirtualDevice
from relaytext.wording import clip

_KEYWORDS = "def|type|extern|fn|let|if|else|match|free_var|ref|ref_read|ref_write"
_NAME = re.compile(rf"(?!(?:{_KEYWORDS})$|inff)[A-Za-z_][A-Za-z0-9_/]*")
_WORD = re.compile(rf"(?!(?:{_KEYWORDS}|True|False|_|meta|Tensor)$|inff|nanf)[A-Za-z_][A-Za-z0-9_]*")
_DTYPE_PREFIXES = ("int", "uint", "float", "bool")
_LEAST_NORMAL = {"float16": 0.0, "float32": 0.0, "float64": 2.2250738585072014e-308}
_LARGEST = {"float16": 65504.0, "float32": 3.4028234663852886e38, "float64": math.inf}


def unreadable(what: str, node: ir.Expr | None = None) -> RelayValueError:
    message = f"TVM's parser cannot read {what}; save_json writes a form that TVM can load"
    return node.error(message) if node else RelayValueError(message)


def _is_readable(number: float, dtype: str) -> bool:
    if dtype in _LARGEST:
        finite = abs(number) <= _LARGEST[dtype] and (number == 0 or abs(number) >= _LEAST_NORMAL[dtype])
        return dtype == "float32" if math.isinf(number) else finite
    return dtype in ("int16", "int32", "int64", "bool") and number != -(2**63)


class TvmStyle(Style):
    as_read = False
    shares_across_functions = False
    for_tvm = True

    def __init__(self, module: ir.Module, frame: Frame | None, table: Numbering) -> None:
        super().__init__(module, frame, table)
        self._taken = {
            *(f"@{name}" for name in module.functions),
            *module.type_definitions,
            *self.constructors,
        }
        self._is_module = bool(module.functions or module.type_definitions)
        if module.attrs:
            raise unreadable("the attributes of a module")

    # Names

    def variable_name(self, name: str) -> str:
        if _NAME.fullmatch(name) and not name.endswith("/"):
            return name
        name = re.sub(r"\W", "_", name, flags=re.ASCII)
        return name if _NAME.fullmatch(name) else f"v{name}"

    def _rename(self, sigil: str, name: str) -> str:
        if sigil + name not in self.renamed:
            legal = re.sub(r"\W", "_", name, flags=re.ASCII)
            legal = sigil + (
                legal if _WORD.fullmatch(legal) and not legal.startswith(_DTYPE_PREFIXES) else f"v{legal}"
            )
            while legal in self._taken:
                legal += "_"
            self._taken.add(legal)
            self.renamed[sigil + name] = legal
        return self.renamed[sigil + name]

    def global_name(self, name: str) -> str:
        if self._is_module and name not in self.module.functions:
            raise unreadable(f"a call of @{clip(name)}, which the module does not define")
        return f"@{name}" if _NAME.fullmatch(name) else self._rename("@", name)

    def word(self, name: str) -> str:
        if name not in self.module.type_definitions:
            raise unreadable(f"the data type {clip(name)}, which the module does not define")
        return self.type_var(name)

    def type_var(self, name: str) -> str:
        return (
            name if _WORD.fullmatch(name) and not name.startswith(_DTYPE_PREFIXES) else self._rename("", name)
        )

    def constructor_name(self, node: ir.Constructor) -> str:
        if node.name_hint not in self.constructors:
            raise unreadable(f"the constructor {clip(node.name_hint)} without its data type", node)
        return node.name_hint if _WORD.fullmatch(node.name_hint) else self._rename("", node.name_hint)

    def callee(self, node: ir.Op | ir.Constructor) -> str:
        if isinstance(node, ir.Constructor):
            return self.constructor_name(node)
        if find_op(node.name) is None:
            raise unreadable(f"{clip(node.name)}, which is not an operator of TVM 0.19", node)
        return node.name

    def needs_no_brackets(self, node: ir.Op | ir.Constructor) -> bool:
        return isinstance(node, ir.Constructor) and not node.inputs

    def uncalled(self, node: ir.Op | ir.Constructor, is_also_a_variable: bool) -> str:
        if isinstance(node, ir.Constructor) and not self.constructors.get(node.name_hint, node).inputs:
            raise unreadable(f"{clip(node.name_hint)} as a function, since it has no fields", node)
        return self.callee(node)

    def check_free(self, var: ir.Var) -> None:
        if self._is_module:
            raise unreadable(f"a function with the free variable {clip(repr(var))}", var)
        self.check_local(var)

    def check_local(self, var: ir.Var) -> None:
        if not var.virtual_device.is_fully_unconstrained:
            raise unreadable(f"the device of {clip(repr(var))}, which is not a parameter", var)

    def check_rebound(self, var: ir.Var) -> None:
        raise unreadable(f"{clip(repr(var))}, which is bound twice or used outside its scope", var)

    # Types

    def spell_type(self, type_: ir.Type) -> str:
        if isinstance(type_, ir.RefType):
            raise unreadable("the type of a reference")
        if isinstance(type_, ir.OpaqueType):
            raise unreadable(f"the type meta[{type_.node.type_key}]")
        if isinstance(type_, ir.FuncType) and type_.type_params:
            raise unreadable("the type of a generic function")
        return super().spell_type(type_)

    def tensor_type(self, type_: ir.TensorType) -> str:
        if not type_.dtype or "[" in type_.dtype:
            raise unreadable(f"the dtype {type_.dtype or 'void'}")
        text = super().tensor_type(type_)
        return text if type_.shape or text.startswith((*_DTYPE_PREFIXES, "Tensor")) else f"Tensor[(), {text}]"

    # Attributes

    def spell_attrs(self, attrs: ir.Attrs, op_name: str | None) -> str:
        if (known := find_op(op_name)) and (not known.is_built_in or known.added.keys() & attrs.keys()):
            return self._of_a_fork(attrs, known)
        operator, record = operators().get(op_name or ""), record_of(attrs, op_name)
        declared = operator.declared if operator else None
        if (
            declared
            and not spelling_of(attrs)
            and TYPE_KEY not in attrs
            and declared.fields.keys() >= attrs.keys()
        ):
            record = declared
        if record is None and not attrs:
            return ""
        if record and record is declared:
            values = field_values(attrs, record)
            wanted = [key for key, field in record.fields.items() if key in attrs or field.required]
            plain = [values[key] for key in wanted if record.fields[key].type in PLAIN_TYPES]
            if all(self._is_inline(value) for value in plain):
                return self.pairs({key: values[key] for key in wanted})
        key = record.type_key if record else "DictAttrs"
        if key == "DictAttrs" and not (declared and declared.type_key == key):
            raise unreadable(f"the attributes {clip(', '.join(map(str, attrs)))} of {op_name or 'this call'}")
        return self.table.refer(key, lambda encoder: encoder.call_attrs(attrs, op_name), object())

    def _of_a_fork(self, attrs: ir.Attrs, operator: Operator) -> str:
        """Only the fork has the class of these attributes, so they cannot go into the metadata."""
        for key, value in attrs.items():
            is_known = key in operator.defaults or (operator.is_open and key != RECORD)
            if not (is_known and isinstance(key, str) and _WORD.fullmatch(key) and self._is_inline(value)):
                raise unreadable(f"the attribute {clip(str(key))} of {clip(operator.name)}")
        return self.pairs(dict(attrs))

    def _is_inline(self, value: Any) -> bool:
        if isinstance(value, str):
            return quote(value) == f'"{value}"'
        return not isinstance(value, (int, float)) or _is_readable(value, dtype_of(value))

    def function_attrs(self, attrs: ir.Attrs) -> str:
        for key in attrs:
            if not isinstance(key, str) or not all(map(_WORD.fullmatch, key.split("."))):
                raise unreadable(f"a function attribute named {clip(repr(key))}")
        keys = list(attrs)
        if "." in keys[0]:
            keys.sort(key=lambda key: "." in key)
        if "." in keys[0]:
            raise unreadable(f"a function whose first attribute has a dot in its name, {keys[0]}")
        return self.pairs({key: _booleans_in_table(as_written(attrs)[key]) for key in keys})

    def pairs(self, items: Mapping[Any, Any], bare_keys: bool = True) -> str:
        return ", ".join([f"{key}={self.value(value)}" for key, value in items.items()])

    def value(self, value: Any) -> str:
        if isinstance(value, ir.MetaRef):
            raise RelayValueError(value.complaint)
        if isinstance(value, Verbatim):
            raise unreadable(clip(value.text))
        if isinstance(value, ir.GlobalVar):
            return self.global_name(value.name_hint)
        if isinstance(value, ir.Attrs) or not self._is_inline(value):
            return self.entry(type_key(value), value)
        return super().value(value)

    def spell_device(self, device: VirtualDevice) -> str:
        return self.device_entry(device)

    def meta(self, value: Meta) -> str:
        is_global = isinstance(value.value, ir.GlobalVar)  # a copy in the metadata would be another global
        return self.value(value.value) if is_global else self.entry(value.type_key, value.value)

    # Constants and comments

    def is_literal(self, scalar: ir.Tensor) -> bool:
        return super().is_literal(scalar) and _is_readable(scalar.item(), scalar.dtype)

    def scalar(self, scalar: ir.Tensor) -> str:
        # The shortest digits of the largest float32 are a little more than it, which TVM refuses.
        is_largest = scalar.dtype == "float32" and abs(scalar.item()) == _LARGEST["float32"]
        return f"{scalar.item()!r}f" if is_largest else super().scalar(scalar)

    def primfn(self, function: ir.PrimFunc) -> str:
        raise unreadable("a TIR function", function)

    def comment(self, node: ir.Expr) -> str:
        return ""


def _booleans_in_table(value: Any) -> Any:
    """TVM reads ``True`` among a function's attributes as the integer 1."""
    if type(value) is tuple:
        return tuple(map(_booleans_in_table, value))
    return Meta("IntImm", value) if isinstance(value, bool) else value
