"""How errors about targets quote their input."""

from __future__ import annotations

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.wording import clip


class WrongType(RelayTypeError, RelayValueError):
    """A part of a target has the wrong type. TVM raises either class for that, so this is both."""


def show(value: object) -> str:
    """Quote any value, however long, deep or unprintable, in a few words."""
    if isinstance(value, str):
        return repr(clip(value))
    if isinstance(value, int) and value.bit_length() > 128:
        return f"a number of {value.bit_length()} bits"
    if value is None or isinstance(value, (int, float)):
        return repr(value)
    return f"a value of type {type(value).__name__}"


def wrong_type(what: str, expected: str, value: object) -> WrongType:
    return WrongType(f"{what} must be {expected}, not {show(value)}")
