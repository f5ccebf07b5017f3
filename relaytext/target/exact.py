"""A JSON form for the targets that no config describes, such as those of an unknown kind.

The attributes lie under ``"verbatim"``. No kind says what their types are, so each object among them
says what it is: ``{"target": {...}}`` or ``{"dict": [[key, value], ...]}``.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from relaytext.errors import RelayValueError
from relaytext.target.target import Target


def encode(target: Target) -> dict[str, Any]:
    attrs = {name: _encode_value(value) for name, value in target.attrs.items()}
    config = {"kind": target._name, "tag": target.tag, "keys": list(target.keys), "verbatim": attrs}
    return config if target.host is None else config | {"host": encode(target.host)}


def _encode_value(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_encode_value(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [[key, _encode_value(value[key])] for key in sorted(value, key=ascii)]}
    return {"target": encode(value)} if isinstance(value, Target) else value


def decode(config: Any) -> Target:
    """Read what ``encode`` gave. The caller has limited its depth."""
    match config:
        case {"kind": kind, "tag": tag, "keys": keys, "verbatim": dict(table), **rest} if set(rest) <= {
            "host"
        }:
            attrs = {name: _decode_value(value) for name, value in table.items()}
            host = decode(rest["host"]) if rest else None
            return Target.verbatim(kind, tag=tag, keys=keys, attrs=attrs, host=host)
    raise RelayValueError('a verbatim target has "kind", "tag", "keys", a dict "verbatim" and maybe "host"')


def _decode_value(value: Any) -> Any:
    match value:
        case [*items]:
            return [_decode_value(item) for item in items]
        case {"target": config, **rest} if not rest:
            return decode(config)
        case {"dict": [*pairs], **rest} if not rest and all(map(_is_entry, pairs)):
            if len(entries := {key: _decode_value(item) for key, item in pairs}) < len(pairs):
                raise RelayValueError("a dict in a verbatim target has the same key twice")
            return entries
        case {}:
            raise RelayValueError('an object in a verbatim target is {"target": {...}} or {"dict": [pairs]}')
    return value


def _is_entry(pair: object) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], (str, int))
