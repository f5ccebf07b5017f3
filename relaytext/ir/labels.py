"""What counts in the values that nodes hold. Equality, hashing and the diff all compare by it."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

from relaytext.ir.attrs import Attrs, essential, fields_of, value_key
from relaytext.ir.expr import dependencies
from relaytext.ir.node import Expr
from relaytext.ir.order import post_order
from relaytext.ir.types import Type, TypeVar
from relaytext.target import VirtualDevice

TypeScope = ChainMap[str, str]


def digest(text: str) -> str:
    from hashlib import sha256

    return sha256(text.encode()).hexdigest()


class Labeller:
    """Gives a text for each value, the same for those that are equal. One serves one comparison."""

    def __init__(self) -> None:
        #: The type parameters in scope, numbered by position, since their names do not count.
        self.type_vars: TypeScope = ChainMap()
        self._attrs: dict[tuple[int, str | None], tuple[str, Attrs]] = {}
        self._devices: dict[int, tuple[str, VirtualDevice]] = {}
        self._digests: dict[Expr, str] = {}

    count = staticmethod(len)

    def type(self, annotation: Type | None) -> str | None:
        if annotation is None:
            return None
        return (
            annotation.fingerprint_under(self.type_vars) if annotation.free_names else annotation.fingerprint
        )

    def device(self, device: VirtualDevice) -> str | None:
        if device.is_fully_unconstrained:
            return None
        if id(device) not in self._devices:
            self._devices[id(device)] = device.fingerprint, device
        return self._devices[id(device)][0]

    def attrs(self, attrs: Attrs, op_name: str | None = None) -> str:
        key = id(attrs), op_name
        if (known := self._attrs.get(key)) is None:
            known = self._attrs[key] = self.value(self.said_by(attrs, op_name)), attrs
        return known[0]

    def said_by(self, attrs: Attrs, op_name: str | None) -> Mapping[Any, Any]:
        return essential(attrs, fields_of(op_name, attrs))

    def value(self, value: Any) -> str:
        return value_key(value, self._digest)

    def enter(self, params: Sequence[TypeVar]) -> TypeScope:
        """Bring type parameters into scope, and return the scope to go back to."""
        outer = self.type_vars
        level = "'" * len(outer.maps)
        self.type_vars = outer.new_child({p.name_hint: f"{level}{i}" for i, p in enumerate(params)})
        return outer

    def _digest(self, expr: Expr) -> str:
        """Text cuts an expression in an attribute off from the program, so only its shape counts."""
        done = self._digests
        for node in post_order([expr], dependencies, done):
            done[node] = digest(ascii((node.label(self), [done[child] for child in node.children()])))
        return done[expr]
