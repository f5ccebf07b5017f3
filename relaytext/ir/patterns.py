"""The patterns of a ``match``."""

from __future__ import annotations

from collections.abc import Sequence

from relaytext.ir.declare import Node, binder, block, derived, field, settle
from relaytext.ir.limits import Nested, check_extent
from relaytext.ir.node import Constructor, Expr, Var
from relaytext.ir.spelling import Span

__all__ = ["Clause", "Pattern", "PatternConstructor", "PatternTuple", "PatternVar", "PatternWildcard"]


class Pattern(Nested, Node):
    span: Span | None = field("note", Span, default=None, kw_only=True)
    _depth: int = derived(1)

    def _derive(self) -> None:
        settle(self, "_depth", 1 + max([part._depth for part in self._parts()], default=0))
        check_extent("pattern", self._depth)

    def _parts(self) -> Sequence[Pattern]:
        return getattr(self, "patterns", ())

    @property
    def outline(self) -> str:
        """Its shape, without its constructors and variables."""
        return f"{type(self).__name__}({','.join([part.outline for part in self._parts()])})"


class PatternWildcard(Pattern):
    """``_``"""


class PatternVar(Pattern):
    var: Var = binder()


class PatternTuple(Pattern):
    patterns: Sequence[Pattern] = field("nested", Pattern, many=True)


class PatternConstructor(Pattern):
    constructor: Constructor = field("operand", Constructor)
    patterns: Sequence[Pattern] = field("nested", Pattern, many=True, default=())


class Clause(Node):
    """``lhs => rhs``"""

    lhs: Pattern = field("nested", Pattern)
    rhs: Expr = block()
