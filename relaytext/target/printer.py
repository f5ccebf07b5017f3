"""From a Target to its config, and to a string that reads back equal."""

from __future__ import annotations

from typing import Any

from relaytext.errors import RelayTextError
from relaytext.target import exact, reader, values
from relaytext.target.kind import FIELDS, Config, TargetKind, kind_named
from relaytext.target.quoting import quote, split
from relaytext.target.target import Target


def export(target: Target) -> Config:
    if not target._attrs.keys().isdisjoint(FIELDS):  # a verbatim attribute that a config has no room for
        return exact.encode(target)
    config = _own_config(target)
    if "parsed" in target.kind.options:
        config = _faithful_config(target) or config
    exported: Config = values.thawed(config, export)
    return exported


def text(target: Target) -> str:
    """An option string where one can say everything, and else JSON."""
    if (options := _option_string(target)) is not None:
        return options
    import json

    # With ASCII escapes, two lone surrogates in a row would come back as one character.
    return json.dumps(_json_config(target), ensure_ascii=False, sort_keys=True)


def _own_config(target: Target) -> Config:
    """The config, with its values still frozen and the targets in it left as they are."""
    config: Config = {"kind": target._name, "tag": target._tag, "keys": target._keys}
    config.update(sorted(target._attrs.items()))
    if target._host is not None:
        config["host"] = target._host
    return config


def _faithful_config(target: Target) -> Config | None:
    """A config that reads back as ``target``, if there is one."""
    config = _own_config(target)
    if target._regular or _reads_as(config, target):
        return config
    config["parsed"] = True  # a registered parser may change its own result, so keep it from running
    return config if _reads_as(config, target) else None


def _reads_as(config: Config, target: Target) -> bool:
    try:
        return reader.read(config, 0) == target
    except Exception:  # a registered parser may refuse with any error
        return False


def _json_config(target: Target) -> Any:
    config = _faithful_config(target)
    return exact.encode(target) if config is None else values.thawed(config, _json_config)


def _option_string(target: Target) -> str | None:
    kind = kind_named(target._name)
    options = sorted(target._attrs.items())
    if not target._regular:
        if (config := _faithful_config(target)) is None:
            return None
        if "parsed" in config:
            options.append(("parsed", True))
    # What is empty anyway goes unsaid, unless a registered parser could tell the difference.
    terse = "parsed" not in kind.options
    if target._keys or kind.default_keys or not terse:
        options.insert(0, ("keys", target._keys))
    if target._tag:
        options.append(("tag", target._tag))
    if target._host is not None:
        options.append(("host", target._host))
    line = kind.name
    for name, value in options:
        if type(value) is int or (type(value) is str and value.isidentifier()):
            line += f" -{name}={value}"
        elif value or not (terse and value in ("", ()) and kind.defaults.get(name) == value):
            spelling = _spell_list(kind, name, value) if type(value) is tuple else _spell(value)
            if spelling is None:
                return None
            line += f" -{name}={spelling}"
    return line


def _spell(value: Any) -> str | None:
    """The value as an option string writes it, or None if it cannot."""
    if type(value) is str:
        return (quote(value, " ") or "''") if value == value.strip(" ") else None
    if isinstance(value, (int, float)):
        return repr(+value)  # a bool is 0 or 1
    if isinstance(value, Target):
        # Each level of quoting doubles the backslashes, so only one target goes inside another.
        flat = value._host is None and (inner := str(value))[0] != "{" and "\\" not in inner
        return quote(inner, " ") if flat else None
    return None


def _spell_list(kind: TargetKind, name: str, items: tuple[Any, ...]) -> str | None:
    """The list as TVM writes it if that reads back, else in a way that does, else None."""
    if not items:
        return ","
    if type(items[0]) is not str:
        return ",".join([repr(+item) for item in items]) if isinstance(items[0], (int, float)) else None
    bare = ",".join(items)
    if not (" " in bare or "'" in bare or "\\" in bare or "" in items) and bare.count(",") < len(items):
        return bare
    as_tvm = bare if name == "keys" else ",".join([quote(quote(item, " "), ",") for item in items])
    quoted_twice = quote(",".join([quote(item, ",") for item in items]), " ")
    return next((each for each in (as_tvm, quoted_twice) if _decodes_to(each, kind, name, items)), None)


def _decodes_to(spelling: str, kind: TargetKind, name: str, value: tuple[str, ...]) -> bool:
    try:
        one_word = split(f"{spelling} -next", " ") == [spelling, "-next"]
        return one_word and reader.decode(list[str], spelling, kind, name, 0) == value
    except RelayTextError:
        return False
