"""Spells a device out, as ``print(mod)`` shows it in TVM."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from relaytext.errors import RelayTextError
from relaytext.syntax.grammar.lexer import terminal
from relaytext.syntax.grammar.literals import quote
from relaytext.target import Target, VirtualDevice

#: The brackets that the grammar's DEVICE token can follow: enough for a target with three hosts.
_MAX_BRACKETS = 6


class TooDeep(Exception):
    """A device whose targets nest too far to be spelled out."""


def spell_out(device: VirtualDevice, *, canonical: bool = False) -> str:
    """TVM's inline form. The canonical one sorts attributes, and gives a target's string if it is exact."""
    name = quote if canonical else _raw_string
    parts = []
    if device.device_type != -1:
        parts.append(f"device_type={device.device_type}")
    if device.virtual_device_id != -1:
        parts.append(f"virtual_device_id={device.virtual_device_id}")
    if device.target is not None:
        exact = canonical and _has_exact_string(device.target)
        parts.append(
            f"target={quote(str(device.target).rstrip()) if exact else _datum(device.target, 2, canonical)}"
        )
    if device.memory_scope:
        parts.append(f"memory_scope={name(device.memory_scope)}")
    return f"VirtualDevice({', '.join(parts) or '?'})"


def _has_exact_string(target: Target) -> bool:
    """Whether any reader gets this target from its string: so no kind in it may be one that a user added."""
    host: Target | None = target
    while host is not None:
        if not host.kind.is_builtin or "devices" in host.attrs:
            return False
        host = host.host
    try:
        return Target(str(target).rstrip()) == target
    except RelayTextError:
        return False


def _raw_string(text: str) -> str:
    match = terminal("RAW_STRING").match(f"'{text}',")
    return f"'{text}'" if match and match.end() == len(text) + 2 and text.isprintable() else quote(text)


def _datum(value: Any, brackets: int, canonical: bool) -> str:
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, (tuple, list)):
        return f"[{', '.join(_datum(item, brackets, canonical) for item in value)}]"
    if isinstance(value, Mapping):
        items = sorted(value.items()) if canonical else value.items()
        return f"{{{', '.join(f'{_raw_string(k)}: {_datum(v, brackets, canonical)}' for k, v in items)}}}"
    if brackets > _MAX_BRACKETS:
        raise TooDeep
    if isinstance(value, bool):
        return f"runtime.BoxBool({str(value).lower()})"
    if isinstance(value, int):
        return str(value) if canonical else f"runtime.BoxInt({value % 2**64:x})"
    if isinstance(value, float):
        return f"runtime.BoxFloat({value!r})"
    parts = [f"kind={_raw_string(value.kind.name)}"]
    parts += [f"tag={_raw_string(value.tag)}"] if value.tag else []
    parts += [f"keys={{{', '.join(map(_raw_string, value.keys))}}}"] if value.keys else []
    parts += [f"attrs={_datum(value.attrs, brackets + 1, canonical)}"] if value.attrs else []
    parts += [f"host={_datum(value.host, brackets + 1, canonical)}"] if value.host else []
    return f"Target({', '.join(parts)})"
