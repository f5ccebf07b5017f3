"""Which variable a name means, while a text is read."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from relaytext.ir import Expr, Var
from relaytext.ir.declare import settle
from relaytext.ir.node import children_of
from relaytext.ir.order import post_order
from relaytext.syntax.grammar.lexer import Fault
from relaytext.wording import clip, near_miss

#: The names that some binders hid, to be restored when their scope ends.
Hidden = list[tuple[str, Var | None]]


class _Early(NamedTuple):
    """A variable that is used before its binder, and the names that were in scope there."""

    var: Var
    at: int
    offer: str


def key_of(name: str) -> str:
    """The bare token of a name, which is how nearly every use arrives."""
    return "%" + name if name[:1] != '"' else "\0" + name


class Scopes:
    def __init__(self) -> None:
        self.visible: dict[str, Var] = {}
        #: A ``free_var`` holds to the end of the file.
        self.free: dict[str, Var] = {}
        #: The latest variable of each name, in scope or not, for a binder marked as bound before.
        self.latest: dict[str, Var] = {}
        #: Variables that were marked as bound before, and whose real binder is still to come.
        self.promised: dict[str, Var] = {}
        #: TVM prints the temps of a recursive let's value above the let, so a use can come first.
        self.early: dict[str, _Early] = {}
        self._adopted: dict[Var, _Early] = {}
        self._reached: set[Expr] = set()

    def find(self, key: str) -> Var | None:
        return self.visible.get(key) or self.free.get(key)

    def bind(self, variables: Iterable[Var]) -> Hidden:
        hidden: Hidden = []
        visible = self.visible
        for var in variables:
            key = key_of(var.name_hint)
            hidden.append((key, visible.get(key)))
            visible[key] = var
        return hidden

    def unbind(self, hidden: Hidden) -> None:
        for key, var in reversed(hidden):
            if var is None:
                del self.visible[key]
            else:
                self.visible[key] = var

    def use_early(self, name: str, at: int) -> Var:
        key = key_of(name)
        if key not in self.early:
            # Only the first can be reported, and an offer takes a look at every name.
            offer = "" if self.early else self._offer(key)
            self.early[key] = _Early(Var(name), at, offer)
        return self.early[key].var

    def _offer(self, key: str) -> str:
        if key in self.latest:
            return ": its scope has ended"
        return "" if self._adopted or self._reached else near_miss(key, [*self.visible, *self.free])

    def adopt(self, var: Var) -> Var:
        """The variable of a let: the one that earlier temps have used, if they have."""
        if (early := self.early.pop(key_of(var.name_hint), None)) is None:
            return var
        self._adopted[early.var] = early
        return self.become(early.var, var)

    def become(self, stand_in: Var, var: Var) -> Var:
        for name in ("type_annotation", "virtual_device", "spelling", "checked_type", "span", "source", "at"):
            settle(stand_in, name, getattr(var, name))
        self.latest[key_of(var.name_hint)] = stand_in
        return stand_in

    def confirm(self, var: Var, value: Expr) -> None:
        """An early use is right only if it is part of the let's own value."""
        if early := self._adopted.pop(var, None):
            self._reached.update(post_order([value], children_of, self._reached))
            if var not in self._reached:
                raise Fault(f"%{clip(var.name_hint)} is used before it is defined", early.at)

    def finish(self) -> None:
        """At the end of a function, a use that is still early has no binder."""
        for var, at, offer in self.early.values():
            raise Fault(f"%{clip(var.name_hint)} is not defined here{offer}", at)
