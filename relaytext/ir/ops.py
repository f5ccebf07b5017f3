"""TVM 0.19's operators: the arguments of each, and its attributes with their types and defaults."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

#: The types that TVM stores in a record itself. The others (``list``, ``String``, ``Integer``, ``Bool``,
#: ``device`` and ``node``) are nodes of their own, and may be null.
PLAIN_TYPES = frozenset({"int", "bool", "float", "str", "dtype"})


#: The defaults of the attributes that users have registered, by operator. Equality never reads them.
REGISTERED_DEFAULTS: dict[str, dict[str, Any]] = {}
#: The attributes that TVM gives these operators are not those that it declares for them.
_UNDECLARED: dict[str, dict[str, Any]] = {
    "relay.op.annotation.simulated_quantize": {"kind": None, "sign": True, "rounding": "round"},
    "vision.regular_non_max_suppression": dict.fromkeys(
        ("max_detections_per_class", "max_detections", "num_classes", "iou_threshold", "score_threshold")
    ),
}


class RecordField(NamedTuple):
    type: str
    required: bool
    #: A required field has one only if older releases lacked the field: it is what those did.
    default: Any

    @property
    def may_be_left_out(self) -> bool:
        """TVM's parser wants every required field, but most of those that are nodes can be null."""
        return not self.required or self.default is not None or self.type in ("Integer", "list", "node")


class Record(NamedTuple):
    """A class of attributes, such as ``relay.attrs.Conv2DAttrs``. The fields are in TVM's order."""

    type_key: str
    fields: dict[str, RecordField]


class Entry(NamedTuple):
    """``declared`` is the record that TVM's parser builds; ``actual`` is the one its passes expect.

    They differ for about twenty operators, whose attributes TVM can only read from the metadata.
    """

    #: A name for each argument, or None if it takes any number.
    arguments: list[str] | None
    declared: Record | None
    actual: Record | None

    @property
    def num_inputs(self) -> int:
        return -1 if self.arguments is None else len(self.arguments)

    @property
    def fields(self) -> dict[str, RecordField]:
        if self.declared is None or self.actual is None or self.declared is self.actual:
            return self.actual.fields if self.actual else {}
        return self.declared.fields | self.actual.fields

    def record_for(self, keys: Iterable[str]) -> Record | None:
        """The record that has all of ``keys``."""
        wanted = set(keys)
        return next((r for r in (self.actual, self.declared) if r and wanted <= r.fields.keys()), None)


@cache
def _table() -> Any:
    return json.loads(Path(__file__).with_name("ops.json").read_bytes())


@cache
def records() -> dict[str, Record]:
    def field(kind: str, *default: Any) -> RecordField:
        value = default[0] if default else None
        return RecordField(
            kind,
            not default or default[1:] == ("required",),
            tuple(value) if isinstance(value, list) else value,
        )

    return {
        key: Record(key, {name: field(*rest) for name, *rest in fields})
        for key, fields in _table()["records"].items()
    }


@cache
def operators() -> dict[str, Entry]:
    def operator(arguments: str | None, declared: str = "", actual: str = "") -> Entry:
        names = None if arguments is None else arguments.split()
        return Entry(names, records().get(declared), records().get(actual or declared))

    return {name: operator(*entry) for name, entry in _table()["operators"].items()}


@cache
def built_in_defaults(name: str) -> Mapping[str, Any]:
    return {key: field.default for key, field in operators()[name].fields.items()} | _UNDECLARED.get(name, {})


def defaults_of(name: str | None) -> Mapping[str, Any]:
    """Every attribute of an operator, built in or registered, with its default, or None if it has none."""
    own = built_in_defaults(name) if name in operators() else {}
    return {**own, **REGISTERED_DEFAULTS[name]} if name in REGISTERED_DEFAULTS else own
