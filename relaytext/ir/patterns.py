"""The patterns of a ``match``."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field

from relaytext.ir.document import Span
from relaytext.ir.frozen import frozen, settle
from relaytext.ir.limits import check_extent
from relaytext.ir.nested import Nested
from relaytext.ir.node import Constructor, Expr, Var


@frozen
class Pattern(Nested):
    span: Span | None = field(default=None, kw_only=True)
    depth: int = field(default=1, init=False)

    def parts(self) -> Sequence[Pattern]:
        return getattr(self, "patterns", ())

    def leaves(self) -> list[Expr]:
        """The constructors and variables, from left to right."""
        return []

    @property
    def variables(self) -> list[Var]:
        return [leaf for leaf in self.leaves() if isinstance(leaf, Var)]

    def with_leaves(self, leaves: Iterator[Expr]) -> Pattern:
        """A copy that takes its constructors and variables from ``leaves``."""
        return self

    def _hold(self, patterns: Sequence[Pattern]) -> None:
        settle(self, "patterns", tuple(patterns))
        settle(self, "depth", 1 + max((pattern.depth for pattern in patterns), default=0))
        check_extent("pattern", self.depth)


@frozen
class PatternWildcard(Pattern):
    """``_``"""


@frozen
class PatternVar(Pattern):
    var: Var

    def leaves(self) -> list[Expr]:
        return [self.var]

    def with_leaves(self, leaves: Iterator[Expr]) -> Pattern:
        return PatternVar(binder(next(leaves)), span=self.span)


@frozen
class PatternTuple(Pattern):
    patterns: Sequence[Pattern]

    def __post_init__(self) -> None:
        self._hold(self.patterns)

    def leaves(self) -> list[Expr]:
        return [leaf for pattern in self.patterns for leaf in pattern.leaves()]

    def with_leaves(self, leaves: Iterator[Expr]) -> Pattern:
        return PatternTuple([pattern.with_leaves(leaves) for pattern in self.patterns], span=self.span)


@frozen
class PatternConstructor(Pattern):
    constructor: Constructor
    patterns: Sequence[Pattern] = ()

    def __post_init__(self) -> None:
        self._hold(self.patterns)

    def leaves(self) -> list[Expr]:
        return [self.constructor, *[leaf for pattern in self.patterns for leaf in pattern.leaves()]]

    def with_leaves(self, leaves: Iterator[Expr]) -> Pattern:
        constructor = next(leaves)
        return PatternConstructor(constructor, [p.with_leaves(leaves) for p in self.patterns], span=self.span)  # type: ignore[arg-type]


@frozen
class Clause:
    """``lhs => rhs``"""

    lhs: Pattern
    rhs: Expr

    @property
    def variables(self) -> list[Var]:
        return self.lhs.variables


def binder(node: Expr) -> Var:
    if not isinstance(node, Var):
        raise node.error(f"only a variable can be bound, not {node!r}")
    return node
