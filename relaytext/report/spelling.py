"""Types, devices and attribute values as a report shows them: short, and with no metadata to look up."""

from __future__ import annotations

from typing import Any

from relaytext import ir
from relaytext.ir.attrs import Meta
from relaytext.ir.short import shown_size, type_text
from relaytext.ir.tensor import FORMATS
from relaytext.ir.types import Dim
from relaytext.syntax.print.lines import REFERENCES
from relaytext.syntax.print.numbering import Numbering
from relaytext.syntax.print.style import Style
from relaytext.target import VirtualDevice

#: The callees that are no more than a name.
NAMED = (ir.Op, ir.Constructor, ir.GlobalVar)


def keyword(node: ir.Expr) -> str:
    """The word for a node that is neither a call nor a name."""
    return REFERENCES.get(type(node)) or type(node).__name__.lower()


class Plain(Style):
    """A style for readers. Its text does not parse, and two values may look alike in it."""

    def __init__(self) -> None:
        super().__init__(ir.Module(), None, Numbering({}))

    def value(self, value: Any) -> str:
        if isinstance(value, Meta):
            return self.value(value.value)
        if isinstance(value, ir.Type):
            return self.type(value)
        if isinstance(value, ir.Constant):
            return self.constant(value)
        if isinstance(value, (ir.Expr, ir.Opaque)):
            return repr(value)
        return super().value(tuple(value) if isinstance(value, list) else value)

    def entry(self, key: str, value: Any) -> str:
        return value.summary if isinstance(value, ir.Tensor) else str(value)

    def number(self, number: float) -> str:
        return repr(number) if type(number) is float else super().number(number)

    def device(self, device: VirtualDevice) -> str:
        return str(device)

    def type(self, type_: ir.Type) -> str:
        return type_text(type_, size=self._size)

    def _size(self, size: Dim) -> str:
        """With its width, since that may be all that differs."""
        return self.number(size) if isinstance(size, int) else shown_size(size)

    def type_var(self, name: str) -> str:
        return name

    def constant(self, node: ir.Constant) -> str:
        data = node.data
        if isinstance(data, ir.MetaRef):
            return str(data)
        if not data.shape and data.dtype in FORMATS:
            return self.scalar(data) if self.is_literal(data) else f"{data.dtype}({data.item()})"
        return f"constant {data.summary}"
