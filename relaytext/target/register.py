"""Adding target kinds."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from types import GenericAlias, MappingProxyType
from typing import Any, get_args, get_origin

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.target.device import CPU, device_type_of
from relaytext.target.kind import COMMON_OPTIONS, FIELDS, Config, Parser, TargetKind, registry
from relaytext.target.messages import show, wrong_type
from relaytext.target.target import Target
from relaytext.target.values import checked, thawed
from relaytext.wording import clip

_RESERVED = {*COMMON_OPTIONS, "kind", "features", "parsed", "verbatim"}


def register_target_kind(
    name: str,
    device_type: int | str,
    *,
    options: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
    default_keys: Sequence[str] = (),
    target_parser: Parser | None = None,
    attrs_preprocessor: Parser | None = None,
) -> TargetKind:
    """Add a kind. ``options`` maps names to types such as ``int``, ``list[str]`` or ``Target``.

    ``target_parser`` takes the whole config and returns the one to use. The deprecated
    ``attrs_preprocessor`` does the same for the attributes alone.
    """
    if target_parser is not None and attrs_preprocessor is not None:
        raise RelayValueError("a target kind cannot have both a target_parser and an attrs_preprocessor")
    for hook in (target_parser, attrs_preprocessor):
        if hook is not None and not callable(hook):
            raise wrong_type("a target_parser or attrs_preprocessor", "a function", hook)
    kind = _new_kind(name, device_type, COMMON_OPTIONS, options, defaults, default_keys)
    if attrs_preprocessor is not None:
        warnings.warn("attrs_preprocessor is deprecated; use target_parser", DeprecationWarning, stacklevel=2)
        target_parser = _as_parser(attrs_preprocessor, kind)
    if target_parser is not None:
        with_parsed = MappingProxyType({**kind.options, "parsed": bool})
        kind = kind._replace(target_parser=target_parser, options=with_parsed)
    return _add(kind)


def register_uma_target(
    name: str, attrs: Mapping[str, str | int | bool], *, exist_ok: bool = False
) -> TargetKind:
    """Add the kind of an accelerator: external codegen on the CPU. ``attrs`` maps options to defaults.

    With ``exist_ok``, a kind that already has the name is left alone and returned.
    """
    if exist_ok and _name(name, "a target kind") in registry():
        return registry()[name]
    options = {}
    for option, default in _table(attrs, "attrs").items():
        _option_name(option)
        problem = f"the default of option {option} must be a str, int or bool, not {show(default)}"
        if default is None:
            raise RelayValueError(problem)
        if not isinstance(default, (str, int)):
            raise RelayTypeError(problem)
        options[option] = next(type_ for type_ in (bool, int, str) if isinstance(default, type_))
    common = {option: type_ for option, type_ in COMMON_OPTIONS.items() if option != "target_device_type"}
    kind = _new_kind(name, CPU, common, options, attrs, ())
    return _add(kind._replace(is_external_codegen=True), exist_ok)


def _new_kind(
    name: str, device_type: int | str, common: Config, options: object, defaults: object, keys: object
) -> TargetKind:
    name = _name(name, "a target kind")
    if (code := device_type_of(device_type)) <= 0:
        raise RelayValueError(f"the device type of {name} must be positive, not {code}")
    types = common | {
        _option_name(option): _option_type(option, type_)
        for option, type_ in _table(options, "options").items()
    }
    frozen = {}
    for option, value in _table(defaults, "defaults").items():
        if option not in types or option in (*FIELDS, "device", "from_device"):
            raise RelayValueError(f"{name} has no option {show(option)} that could have a default")
        frozen[option] = checked(types[option], value, f"the default of option {option}")
    unique_keys = tuple(dict.fromkeys(checked(list[str], keys, "default_keys")))
    return TargetKind(name, code, unique_keys, MappingProxyType(types), MappingProxyType(frozen))


def _add(kind: TargetKind, exist_ok: bool = False) -> TargetKind:
    registered = registry().setdefault(kind.name, kind)  # one step, so only one thread can win
    if registered is not kind and not exist_ok:
        raise RelayValueError(f"the target kind {kind.name} is already registered")
    return registered


def _table(table: object, what: str) -> Mapping[Any, Any]:
    if table is not None and not isinstance(table, Mapping):
        raise wrong_type(what, "a dict", table)
    return table or {}


def _name(name: object, what: str) -> str:
    text: str = checked(str, name, f"the name of {what}")
    if not re.fullmatch(r"\w[\w.+-]*", text):
        raise RelayValueError(f"the name of {what} must be letters, digits and _.+-, not {show(text)}")
    return text


def _option_name(name: object) -> str:
    if name in _RESERVED:
        raise RelayValueError(f"the option {name} is already registered: it is reserved in every kind")
    return _name(name, "an option")


def _option_type(option: str, type_: Any) -> Any:
    if type_ in (str, int, bool, float, Target):
        return type_
    origin, arguments = get_origin(type_), get_args(type_)
    if (origin is list and len(arguments) == 1) or (origin is dict and arguments[:-1] == (str,)):
        return GenericAlias(origin, (*arguments[:-1], _option_type(option, arguments[-1])))
    raise RelayTypeError(
        f"the type of option {option} must be str, int, bool, float, Target, list[...] or dict[str, ...], "
        f"not {clip(repr(type_))}"
    )


def _as_parser(preprocessor: Parser, kind: TargetKind) -> Parser:
    def parser(config: Config) -> Config:
        fields = {name: config.pop(name) for name in FIELDS if name in config}
        attrs = preprocessor(thawed(kind.defaults) | config)
        if not isinstance(attrs, Mapping):
            raise wrong_type(f"the result of the attrs_preprocessor of {kind.name}", "a dict", attrs)
        return {**attrs, **fields}

    return parser
