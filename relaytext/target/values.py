"""The values that a target holds: their types, their frozen form and their limits."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from relaytext.errors import RelayValueError
from relaytext.target.messages import show, wrong_type
from relaytext.target.target import Target

MAX_DEPTH = 16
MAX_VALUES = 100_000

T = TypeVar("T")

_SCALARS = {str: "a string", int: "an integer", bool: "true or false", float: "a number"}


def checked(expected: Any, value: Any, what: str, depth: int = 0) -> Any:
    """``value``, frozen, if it has the type ``expected``. ``depth`` counts the targets around it."""
    if expected is Target:
        from relaytext.target.reader import read

        if not isinstance(value, (str, Mapping, Target)):
            raise wrong_type(what, "a string, a dict or a Target", value)
        return read(value, depth + 1)
    if expected in _SCALARS:
        if not isinstance(value, expected) or (expected is int and isinstance(value, bool)):
            raise wrong_type(what, _SCALARS[expected], value)
        if expected is int and not -(2**63) <= value < 2**63:
            raise RelayValueError(f"{what} must fit in 64 bits, which {show(value)} does not")
        return str.__str__(value) if expected is str else expected(value)  # an enum becomes its value
    inner = expected.__args__[-1]
    if expected.__origin__ is list:
        if not isinstance(value, (list, tuple)):
            raise wrong_type(what, "a list", value)
        return tuple([checked(inner, item, f"each item of {what}", depth) for item in value])
    if not isinstance(value, Mapping):
        raise wrong_type(what, "a dict", value)
    return MappingProxyType(
        {
            checked(str, key, f"each key of {what}"): checked(inner, item, f"each value of {what}", depth)
            for key, item in value.items()
        }
    )


def frozen_table(table: object, what: str) -> dict[str, Any]:
    """Named values of any types that a target can hold, frozen."""
    if not isinstance(table, Mapping):
        raise wrong_type(what, "a dict", table)
    within_limits(table)
    return {checked(str, name, f"each name in {what}"): _frozen(item, what) for name, item in table.items()}


def _frozen(value: Any, what: str) -> Any:
    if isinstance(value, (Target, bool)):
        return value
    if isinstance(value, int) and 2**63 <= value < 2**64:  # unsigned, in a target that TVM printed
        return int(value)
    for scalar in _SCALARS:
        if isinstance(value, scalar):
            return checked(scalar, value, f"a number in {what}")
    if isinstance(value, (list, tuple)):
        return tuple([_frozen(item, what) for item in value])
    if isinstance(value, Mapping):
        return MappingProxyType({_key(key, what): _frozen(item, what) for key, item in value.items()})
    raise wrong_type(f"each value in {what}", "a string, number, bool, Target, list or dict", value)


def _key(key: object, what: str) -> Any:
    return checked(int if type(key) is int else str, key, f"each key in {what}")


def thawed(value: Any, convert: Callable[[Target], Any] = lambda target: target) -> Any:
    """A frozen value in fresh lists and dicts, with ``convert`` applied to the targets in it."""
    if isinstance(value, tuple):
        return [thawed(item, convert) for item in value]
    if isinstance(value, (dict, MappingProxyType)):
        return {key: thawed(item, convert) for key, item in value.items()}
    return convert(value) if isinstance(value, Target) else value


def fingerprint(value: Any) -> str:
    """Text that tells frozen values apart, True from 1 included, whatever the order of their dicts."""
    if isinstance(value, tuple):
        return f"({','.join(map(fingerprint, value))})"
    if isinstance(value, (dict, MappingProxyType)):
        entries = sorted([f"{key!a}:{fingerprint(item)}" for key, item in value.items()])
        return f"{{{','.join(entries)}}}"
    return value.fingerprint if isinstance(value, Target) else ascii(value)


def too_deep() -> RelayValueError:
    return RelayValueError(f"a target's hosts and values may be nested {MAX_DEPTH} deep at most")


def within_limits(root: T, slack: int = 1) -> T:
    """Refuse a target or config that is too deep or too large, without recursion.

    A shared part counts each time it is used, as it would when printed. A config spends more levels
    and values than its target has, so it is given ``slack`` times the limits.
    """
    level: list[Any] = [root]
    room = MAX_VALUES * slack
    for _ in range(MAX_DEPTH * slack + 1):
        below: list[Any] = []
        for holder in level:
            parts = _parts(holder)
            room -= len(parts)
            if room < 0:
                raise RelayValueError(f"a target may hold {MAX_VALUES:,} values at most")
            below += [part for part in parts if type(part) not in _SCALARS and _holds_values(part)]
        if not below:
            return root
        level = below
    raise too_deep()


def _holds_values(value: object) -> bool:
    return isinstance(value, (Target, tuple, list, Mapping))


def _parts(holder: Target | Mapping[Any, Any] | Iterable[Any]) -> list[Any]:
    if isinstance(holder, Target):
        return [*holder._keys, *holder._attrs.values(), holder._host]
    return list(holder.values() if isinstance(holder, Mapping) else holder)
