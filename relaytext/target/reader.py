"""From an option string, a tag, JSON or a dict to a Target."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from relaytext.collector import call_back
from relaytext.errors import RelayValueError
from relaytext.target import exact, values
from relaytext.target.kind import Config, TargetKind, registry, tags
from relaytext.target.messages import show, wrong_type
from relaytext.target.quoting import split, unquote
from relaytext.target.target import Target, assemble
from relaytext.wording import near_miss

_TRUTHS = {"true": 1, "false": 0}
_CONFIG_SLACK = 5  # see values.within_limits


def read(spec: object, depth: int) -> Target:
    """The target that ``spec`` describes. ``depth`` counts the targets that it lies within."""
    if depth > values.MAX_DEPTH:
        raise values.too_deep()
    if isinstance(spec, str):
        if spec[:1] == "{":
            spec = _decode_json(spec)
        elif "/" in spec and " " not in spec and spec in tags():
            return _from_config(tags()[spec], depth)
        else:
            return _from_options(spec, depth)
    if isinstance(spec, Target):
        return spec
    if not isinstance(spec, Mapping):
        raise wrong_type("a target", "a string, a dict or a Target", spec)
    return values.within_limits(_from_config(values.within_limits(spec, _CONFIG_SLACK), depth))


def _from_options(text: str, depth: int) -> Target:
    words = split(text, " ")
    if not words:
        raise RelayValueError("a target cannot be empty; it starts with its kind, such as llvm")
    words.reverse()
    kind = _find_kind(words.pop())
    options = kind.options
    config: Config = {"kind": kind.name}
    while words:
        word = words.pop()
        name, equals, value = word.partition("=")
        name = name.lstrip("-")
        if word[0] != "-" or not name or (equals and not value):
            raise RelayValueError(f"expected an option such as -name=value in a target, not {show(word)}")
        if not equals:
            value = words.pop() if words and words[-1][0] != "-" else "1"
        if name not in options:
            raise _unknown_option(kind, name)
        if name in config:
            raise RelayValueError(f"option {name} of {kind.name} is given twice")
        config[name] = decode(options[name], value, kind, name, depth)
    target = _build(kind, config, depth)
    if len(text) < values.MAX_VALUES // 2 and _is_shallow(kind, target):
        return target  # far from any limit
    return values.within_limits(target)


def _is_shallow(kind: TargetKind, target: Target) -> bool:
    """Whether there is nothing inside but scalars, lists of them and one host of that sort."""
    if not (kind.is_builtin and target._regular) or "devices" in target._attrs:
        return False
    host = target._host
    return host is None or (host._host is None and _is_shallow(host.kind, host))


def decode(expected: Any, text: str, kind: TargetKind, name: str, depth: int) -> Any:
    """The value of an option that is written as ``text``."""
    text = unquote(text)
    if expected is str:
        return text.strip(" ")
    if expected is int or expected is bool:
        if len(text) < 19 and text.isascii() and text.isdigit():
            return expected(int(text))
        return expected(_integer(text, expected, _label(kind, name)))
    if expected is Target:
        return read(text, depth + 1)
    if expected is float:
        try:
            return float(text)
        except ValueError:
            raise wrong_type(_label(kind, name), "a number", text) from None
    if expected.__origin__ is not list:
        raise RelayValueError(f"{_label(kind, name)} is a dict, so the target must be a dict or JSON")
    (inner,) = expected.__args__
    return tuple([decode(inner, piece, kind, name, depth) for piece in split(text, ",")])


def _integer(text: str, expected: type, what: str) -> int:
    word = text.strip(" ").lower()
    if word in _TRUTHS:
        return _TRUTHS[word]
    sign, digits = (word[0], word[1:]) if word.startswith(("+", "-")) else ("", word)
    if not (digits.isascii() and digits.isdigit()):
        raise wrong_type(what, "an integer" if expected is int else "0, 1, true or false", text)
    number = int(sign + (digits.lstrip("0")[:20] or "0"))  # 20 digits are too many already
    if not -(2**63) <= number < 2**63:
        raise RelayValueError(f"{what} must fit in 64 bits, which {show(text)} does not")
    return number


def _decode_json(text: str) -> Any:
    import json

    try:
        return json.loads(text, object_pairs_hook=_json_object, parse_int=_json_integer)
    except json.JSONDecodeError as error:
        raise RelayValueError(f"the target {show(text)} is not valid JSON: {error}") from None
    except RecursionError:
        raise values.too_deep() from None


def _json_object(pairs: list[tuple[str, Any]]) -> Config:
    config: Config = {}
    for name, value in pairs:
        if name in config:
            raise RelayValueError(f"{show(name)} is given twice in a target")
        config[name] = value
    return config


def _json_integer(digits: str) -> int:
    if len(digits) > 100:  # int() is quadratic
        raise RelayValueError(f"a number in a target must fit in 64 bits, which {show(digits)} does not")
    return int(digits)


def _from_config(config: Mapping[Any, Any], depth: int) -> Target:
    if "kind" not in config:
        raise RelayValueError('a target\'s config needs a "kind", such as "llvm"')
    if "verbatim" in config:
        return exact.decode(config)
    kind = _find_kind(values.checked(str, config["kind"], "a target's kind"))
    return _build(kind, _checked(kind, config, depth), depth)


def _checked(kind: TargetKind, config: Mapping[Any, Any], depth: int) -> Config:
    result: Config = {"kind": kind.name}
    for name, value in config.items():
        expected = kind.options.get(name)
        if expected is None:
            if name != "kind":
                raise _unknown_option(kind, name)
        elif value is not None or name != "host":
            result[str.__str__(name)] = values.checked(expected, value, _label(kind, name), depth)
    return result


def _build(kind: TargetKind, config: Config, depth: int) -> Target:
    """Run the parser on a checked config, then settle the keys and add the defaults."""
    if "from_device" in config:
        raise RelayValueError("option from_device asks the hardware for values; write them out instead")
    last_keys = () if "keys" in config else kind.default_keys
    parser, builtin = kind.target_parser, kind.is_builtin
    if parser is not None:
        config = parser(config) if builtin else _run_registered_parser(kind, config, depth)
    del config["kind"]
    keys = config.pop("keys", ())
    if "device" in config:
        keys += (config["device"],)
    keys = tuple(dict.fromkeys(keys + last_keys)) if keys else last_keys
    tag, host, features = config.pop("tag", ""), config.pop("host", None), config.pop("features", {})
    for name, value in kind.defaults.items():
        if name not in config:
            config[name] = value
    return assemble(kind.name, tag, keys, config, host, features, builtin or parser is None)


def _run_registered_parser(kind: TargetKind, config: Config, depth: int) -> Config:
    assert kind.target_parser is not None
    if config.pop("parsed", False):
        return config | {"features": None}
    result = call_back(kind.target_parser, values.thawed(config))
    what = f"the result of the parser of {kind.name}"
    if not isinstance(result, Mapping):
        raise wrong_type(what, "a dict", result)
    result = values.within_limits(dict(result), _CONFIG_SLACK)
    if result.get("kind", kind.name) != kind.name:
        raise RelayValueError(f"{what} must keep its kind, not change it to {show(result['kind'])}")
    features = values.frozen_table(result.pop("features", {}), f"the features of {kind.name}")
    return _checked(kind, result, depth) | {"features": features}


def derive_features(target: Target) -> Mapping[str, Any]:
    """What the kind's parser makes of those options of ``target`` that the kind has."""
    kind = target.kind
    if kind.target_parser is None:
        return {}
    known = {name: value for name, value in target._attrs.items() if name in kind.options}
    try:
        return _from_config({**known, "kind": kind.name, "keys": target._keys}, 0)._features or {}
    except Exception:  # a registered parser may refuse with any error
        return {}


def _find_kind(name: str) -> TargetKind:
    if (kind := registry().get(name)) is not None:
        return kind
    if "/" not in name:
        raise RelayValueError(f"unknown target kind {show(name)}{near_miss(name, registry())}")
    if name in tags():
        raise RelayValueError(f"{name} is a tag, so it must be the whole target, with no options or spaces")
    raise RelayValueError(f"unknown target tag {show(name)}{near_miss(name, tags())}")


def _label(kind: TargetKind, name: str) -> str:
    return f"option {name} of {kind.name}"


#: The options that older releases of TVM had.
_RETIRED = {
    "target": "; older releases called the triple that, and it is now -mtriple",
    **dict.fromkeys(("link-params", "unpacked-api", "interface-api"), "; it has moved to TVM's Executor"),
    "system-lib": "; it has moved to TVM's Runtime",
    **dict.fromkeys(("executor", "runtime"), "; it is now an argument of relay.build"),
}


def _unknown_option(kind: TargetKind, name: object) -> RelayValueError:
    if name == "features":
        return RelayValueError("a target's features come from its kind's parser and cannot be given")
    hint = _RETIRED.get(name) or near_miss(name, kind.options) if isinstance(name, str) else ""
    hint = hint or f"; it has {', '.join(sorted(kind.options))}"
    return RelayValueError(f"{kind.name} has no option {show(name)}{hint}")
