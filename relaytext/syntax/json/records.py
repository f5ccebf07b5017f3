"""A call's attributes as one of TVM's records, and back."""

from __future__ import annotations

from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir import Attrs, Opaque
from relaytext.ir.attrs import BARE_KEYS, NO_ATTRS, RECORD, TYPE_KEY, Meta, as_written, converted, spelling_of
from relaytext.ir.ops import Record, RecordField, operators, records
from relaytext.target import VirtualDevice
from relaytext.wording import clip

_NULL_RECORD = Attrs((), Meta("", None))
#: The classes that a field takes, by its type.
_PLAIN: dict[str, Any] = {"int": int, "bool": bool, "float": float, "str": str, "dtype": str}
_NULLABLE: dict[str, Any] = {"String": str, "list": (tuple, list), "device": VirtualDevice}


def record_of(attrs: Attrs, op_name: str | None) -> Record | None:
    """The class of a call's attributes, if it is one of TVM's."""
    spelling = spelling_of(attrs)
    named = attrs.get(TYPE_KEY, spelling.type_key if spelling and spelling != BARE_KEYS else None)
    if isinstance(named, str):
        return records().get(named)
    operator = operators().get(op_name or "")
    record = operator.record_for(attrs) if operator else None
    if operator and record and not attrs and operator.declared is None:
        # TVM's parser gives such a call no record, and one that needs a value cannot be made up.
        return None if any(field.required for field in record.fields.values()) else record
    return record


def field_values(attrs: Attrs, record: Record) -> dict[str, Any]:
    """A value for every field of a record."""
    name = record.type_key.rpartition(".")[2]
    for key in attrs:
        if key != TYPE_KEY and key not in record.fields:
            raise RelayValueError(f"TVM's {name} has no attribute {clip(str(key))}")
    values, given = {}, as_written(attrs)
    for key, field in record.fields.items():
        if key not in given and not field.may_be_left_out:
            raise RelayValueError(f"TVM's {name} needs the attribute {key}")
        values[key] = converted(given.get(key, field.default), field)
        _check_suits(key, values[key], field)
    return values


def _check_suits(key: str, value: Any, field: RecordField) -> None:
    value = value.value if isinstance(value, Meta) else value
    if field.type in _PLAIN:
        suits = isinstance(value, _PLAIN[field.type]) and not (
            field.type == "int" and not -(2**31) <= value < 2**31
        )
    else:
        suits = value is None or isinstance(value, _NULLABLE.get(field.type, object))
    if not suits and not isinstance(value, (Opaque, ir.MetaRef)):
        wanted = "int32" if field.type == "int" else field.type.lower()
        raise RelayValueError(f"TVM's attribute {key} must be of type {wanted}, not {clip(repr(value))}")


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
