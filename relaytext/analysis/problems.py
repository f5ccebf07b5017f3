"""What the checks find."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from relaytext.errors import Location, RelayTypeError
from relaytext.ir import Call, Constant, Constructor, Expr, Function, GlobalVar, Let, Module, Op, Var
from relaytext.wording import clip

Severity = Literal["error", "note"]

_PHRASES = {
    Function: "the function",
    Constant: "the constant",
    Call: "the call",
}


class Problem(NamedTuple):
    """A mistake, or a ``"note"`` on something that a valid dump can have. Built nodes have no location."""

    message: str
    location: Location | None = None
    severity: Severity = "error"
    node: Expr | None = None

    def __str__(self) -> str:
        text = f"note: {self.message}" if self.severity == "note" else self.message
        return f"{self.location}: {text}" if self.location else text


def problem(node: Expr, message: str, severity: Severity = "error") -> Problem:
    return Problem(message, node.location, severity, node)


def in_reading_order(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(problems, key=lambda found: found.location or Location("", 0, 0))


def named(node: Expr) -> str:
    """A few words for a node in a message."""
    while isinstance(node, Let):
        node = node.body
    if isinstance(node, Call) and isinstance(node.op, (Op, Constructor, GlobalVar, Var)):
        return f"{clip(repr(node.op))}(...)"
    if isinstance(node, (Op, Constructor, GlobalVar, Var)):
        return clip(repr(node))
    return _PHRASES.get(type(node)) or f"the {type(node).__name__}"


def require_module(mod: object) -> None:
    if not isinstance(mod, Module):
        hint = "; Module.from_expr makes one" if isinstance(mod, Expr) else ""
        raise RelayTypeError(f"expected a module, not {type(mod).__name__}{hint}")
