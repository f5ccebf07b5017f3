"""Builds a device that is spelled out, as ``print(mod)`` shows it in TVM."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

from relaytext.errors import RelayTextError, RelayValueError
from relaytext.ir.attrs import Verbatim
from relaytext.syntax.grammar.lexer import Fault, is_comment
from relaytext.syntax.grammar.literals import quote, unquote
from relaytext.syntax.parse.building import Builder
from relaytext.target import Target, VirtualDevice
from relaytext.wording import clip, near_miss

_SPACED = {",": ", ", ":": ": "}
_DEVICE_FIELDS = {"device_type": int, "virtual_device_id": int, "target": Target, "memory_scope": str}
_TARGET_FIELDS = {"kind": str, "tag": str, "keys": tuple, "attrs": dict, "host": Target}
_IN_WORDS = {int: "an integer", str: "a string", tuple: "a set of strings", dict: "a map", Target: "a target"}


class _Word(NamedTuple):
    """A number whose base depends on where it stands."""

    text: str
    at: int

    def number(self, base: int) -> int:
        if not re.fullmatch("-?[0-9a-f]{1,20}" if base == 16 else "-?[0-9]{1,20}", self.text):
            raise Fault(
                f"expected {'a hexadecimal' if base == 16 else 'an'} integer, found {clip(self.text)}",
                self.at,
            )
        value = int(self.text, base)
        return value - 2**64 if base == 16 and 2**63 <= value < 2**64 else value

    def real(self) -> float:
        try:
            return float(self.text if self.text.endswith("inf") else self.text.removesuffix("f"))
        except ValueError:
            raise Fault(f"expected a number, found {clip(self.text)}", self.at) from None


class DeviceBuilder(Builder):
    """Builds the rules under ``device``."""

    @cached_property
    def _bare_base(self) -> int:
        """TVM prints a target's address in hexadecimal and forgets to switch back.

        Releases that box their integers print those in hexadecimal, and bare ones in decimal.
        """
        tokens = self.tokens
        has_address = any(tokens[at : at + 3] == ["Target", "(", "id"] for at in range(len(tokens)))
        return 16 if has_address and not any(token.startswith("runtime.Box") for token in tokens) else 10

    def device(self, record: Any) -> VirtualDevice | Verbatim:
        code = (token for token in self.tokens if not is_comment(token))
        spelling = "".join(quote(unquote(t)) if t[:1] == '"' else _SPACED.get(t, t) for t in code)
        return record.spelled(spelling) if isinstance(record, VirtualDevice) else Verbatim(spelling)

    def record(self, at: int, fields: list[tuple[int | None, Any]] | None) -> Any:
        name, fields = self.tokens[at], fields or []
        only = fields[0][1] if len(fields) == 1 and fields[0][0] is None else None
        if self.tokens[0] == "SEScope":
            return None
        if name == "VirtualDevice":
            unconstrained = isinstance(only, _Word) and only.text == "?"
            return VirtualDevice(**({} if unconstrained else self._named(at, fields, _DEVICE_FIELDS)))
        if name == "Target":
            parts = self._named(at, fields, _TARGET_FIELDS)
            if "kind" not in parts:
                raise Fault("this target has no kind", at)
            return Target.verbatim(parts.pop("kind"), **parts)
        if isinstance(only, _Word) and name == "runtime.BoxInt":
            return only.number(16)
        if isinstance(only, _Word) and name == "runtime.BoxFloat":
            return only.real()
        if isinstance(only, _Word) and name == "runtime.BoxBool" and only.text in ("true", "false"):
            return only.text == "true"
        raise Fault(f"cannot read {clip(name)}(...) in a device", at)

    def _named(
        self, at: int, fields: list[tuple[int | None, Any]], types: Mapping[str, type]
    ) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key_at, value in fields:
            if key_at is None:
                raise Fault(
                    f"each part of a {self.tokens[at]} needs its name, as in {next(iter(types))}=...", at
                )
            key = self.tokens[key_at]
            if key == "id":
                continue
            if key not in types or key in found:
                reason = "is given twice" if key in found else f"is no part of a {self.tokens[at]}"
                raise Fault(f"{clip(key)} {reason}{near_miss(key, types.keys() - {key})}", key_at)
            found[key] = self._typed(value, types[key], key_at)
        return found

    def _typed(self, value: Any, wanted: type, key_at: int) -> Any:
        if wanted is int and isinstance(value, _Word):
            return value.number(10)
        if wanted is Target and isinstance(value, str):
            try:
                return Target(value)
            except RelayTextError as error:
                raise Fault(str(error), key_at + 2) from None
        if wanted is tuple and value == {}:
            return ()
        if type(value) is not wanted or (isinstance(value, tuple) and not all(type(k) is str for k in value)):
            raise Fault(f"{self.tokens[key_at]} must be {_IN_WORDS[wanted]}", key_at)
        return value

    def field(self, key: int | None, datum: Any) -> tuple[int | None, Any]:
        return key, datum

    def word(self, at: int) -> _Word:
        return _Word(self.tokens[at], at)

    def text(self, at: int) -> str:
        token = self.tokens[at]
        if len(token) < 2 or token[-1] != token[0]:
            raise Fault("this string is never closed", at)
        return token[1:-1] if token[0] == "'" else unquote(token)

    def options(self, at: int) -> Target:
        """A target within an attribute, which TVM prints as its option string."""
        with contextlib.suppress(RelayTextError):
            return Target(self.tokens[at])
        kind, *options = self.tokens[at].strip().split(" -")
        attrs = dict(option.partition("=")[::2] for option in options)
        return Target.verbatim(kind, keys=tuple(filter(None, attrs.pop("keys", "").split(","))), attrs=attrs)

    def cast(self, dtype: int, digits: int) -> int:
        is_bool = self.tokens[dtype] == "bool"
        return bool(self.word(digits).number(10)) if is_bool else self.word(digits).number(self._bare_base)

    def _value(self, datum: Any) -> Any:
        if isinstance(datum, _Word):
            return datum.real() if "." in datum.text else datum.number(self._bare_base)
        return datum

    def array(self, items: list[Any] | None) -> tuple[Any, ...]:
        return tuple(map(self._value, items or ()))

    def member(self, key: Any, value: Any) -> tuple[Any, Any]:
        return key, self._value(value)

    def members(self, members: list[tuple[Any, Any]] | None) -> tuple[Any, ...] | dict[str, Any]:
        if self.tokens[0] == "SEScope" or not members:
            return {}
        if all(value is None for _, value in members):
            return tuple(key for key, _ in members)
        if not all(isinstance(key, str) and value is not None for key, value in members):
            raise RelayValueError("a map in a target takes 'name': value for each entry")
        if len(found := dict(members)) < len(members):
            raise RelayValueError("a map in a target has a name twice")
        return found
