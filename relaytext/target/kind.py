"""Target kinds and tags. The built-in ones are read from ``kinds.json`` and ``tags.json`` on first use."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import cache
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

from relaytext.target.target import Target

Config: TypeAlias = dict[str, Any]
Parser: TypeAlias = Callable[[Config], Config]

FIELDS = ("kind", "tag", "keys", "host")  # the entries of a config that are not attributes
COMMON_OPTIONS: dict[str, Any] = {
    "keys": list[str],
    "tag": str,
    "device": str,
    "model": str,
    "libs": list[str],
    "host": Target,
    "from_device": int,
    "target_device_type": int,
}

_TYPES = {
    "str": str,
    "int": int,
    "bool": bool,
    "list[str]": list[str],
    "list[int]": list[int],
    "list[Target]": list[Target],
}
_registry: dict[str, TargetKind] = {}


class TargetKind(NamedTuple):
    """A family of targets, with its options. One that nobody registered has a name and nothing else."""

    name: str
    default_device_type: int = -1
    default_keys: tuple[str, ...] = ()
    options: Mapping[str, Any] = MappingProxyType({})
    defaults: Mapping[str, Any] = MappingProxyType({})
    target_parser: Parser | None = None
    is_external_codegen: bool = False
    is_builtin: bool = False

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<TargetKind {self.name}>"

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return kind_named, (self.name,)


def kind_named(name: str) -> TargetKind:
    """The registered kind, or else a stand-in."""
    return registry().get(name) or TargetKind(name)


def registry() -> dict[str, TargetKind]:
    """Every kind, by name."""
    if not _registry:
        # One update, so that no other thread sees half of the kinds.
        _registry.update({name: _builtin(name, entry) for name, entry in _load("kinds.json").items()})
    return _registry


@cache
def tags() -> dict[str, Config]:
    """The config of every tag. Each name has a slash in it, which the name of no kind has."""
    return {name: entry["config"] for entry in _load("tags.json") for name in entry["names"].split()}


def _builtin(name: str, entry: Config) -> TargetKind:
    from relaytext.target.parsers import PARSERS

    own = {
        option: _TYPES[type_] for type_, names in entry.get("options", {}).items() for option in names.split()
    }
    defaults = {
        option: tuple(value) if isinstance(value, list) else value
        for option, value in entry.get("defaults", {}).items()
    }
    return TargetKind(
        name,
        entry["device_type"],
        tuple(entry.get("keys", ())),
        MappingProxyType(COMMON_OPTIONS | own),
        MappingProxyType(defaults),
        PARSERS[entry["parser"]] if "parser" in entry else None,
        is_external_codegen=entry.get("external", False),
        is_builtin=True,
    )


def _load(filename: str) -> Any:
    import json

    # importlib.resources takes longer to import than a whole command may.
    with open(os.path.join(os.path.dirname(__file__), filename), encoding="utf-8") as file:
        return json.load(file)
