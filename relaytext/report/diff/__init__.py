"""What differs between two programs: each change once, whatever the names, numbering and spelling."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

from relaytext import ir
from relaytext.collector import pauses_collector
from relaytext.errors import RelayValueError
from relaytext.ir.graph import roots_of
from relaytext.ir.labels import Labeller
from relaytext.ir.module import to_module
from relaytext.report.diff import signatures
from relaytext.report.diff.align import align
from relaytext.report.diff.changes import Change, Diff, Place
from relaytext.report.diff.edits import Edits
from relaytext.report.diff.findings import Finding, merge
from relaytext.report.diff.flow import Flow
from relaytext.report.diff.items import item_findings, renamed_functions, weight_findings
from relaytext.report.diff.tolerance import ROUNDING, Tolerance
from relaytext.report.diff.values import values
from relaytext.report.diff.wrapping import Analyses
from relaytext.report.groups import Groups, Partitions, partitions_of
from relaytext.report.spelling import Plain
from relaytext.wording import counted

__all__ = ["Change", "Diff", "NotEqualError", "Place", "assert_structural_equal", "diff"]

#: The kinds of finding that a wrong hint can cause.
_MISLED = frozenset({"added", "removed", "replaced", "rewired", "moved"})
#: For the little that the data flow does not show.
LAST_RESORT = Change(
    "sharing",
    "a variable is bound in more than one place, or a symbolic size is shared, and not alike on both sides",
)


class NotEqualError(RelayValueError, AssertionError):
    """Two programs differ. It is a failed assertion to a test runner, and a ValueError as in TVM."""


@pauses_collector
def diff(
    a: ir.Module | ir.Expr,
    b: ir.Module | ir.Expr,
    map_free_vars: bool = False,
    *,
    rtol: float = 0,
    atol: float = 0,
) -> Diff:
    """The changes from ``a`` to ``b``. There are none exactly when they are structurally equal.

    Two archives must also agree in the weights that they have beside their programs.
    With ``rtol`` or ``atol``, float constants and attributes need only be close, as in ``numpy.allclose``.

    >>> from relaytext import parse
    >>> print(diff(parse("fn (%x) { exp(%x) + %x }"), parse("fn (%y) { exp(abs(%y)) + %y }")))
    @main, line 1: + abs(%y), 1 use
    """
    comparison = _Sides(a, b, map_free_vars, Tolerance(rtol, atol))
    return comparison.result(()) if comparison.holds() else comparison.report()


def assert_structural_equal(
    lhs: Any, rhs: Any, map_free_vars: bool = False, *, rtol: float = 0, atol: float = 0
) -> None:
    """Raise NotEqualError, with the report of ``diff``, unless that is empty."""
    __tracebackhide__ = True  # pytest then points at the caller
    comparison = _Sides(lhs, rhs, map_free_vars, Tolerance(rtol, atol))
    if not comparison.holds():
        changes = comparison.report()
        raise NotEqualError(f"not structurally equal, {counted(len(changes), 'change')}:\n{changes}")


@dataclass
class _Sides:
    a: Any
    b: Any
    map_free_vars: bool
    tolerance: Tolerance
    #: Whether functions that only group operators are taken away first.
    sees_through: bool = True
    graph_of: Callable[[ir.Expr], ir.Graph] = field(default_factory=lambda: cache(ir.Graph))

    @cached_property
    def _analyses(self) -> list[Analyses]:
        return [Analyses(self.a), Analyses(self.b)]

    @cached_property
    def _left_out(self) -> list[dict[str, ir.Tensor]]:
        """The weights that each side's archive has beside its program."""
        sides = self.a, self.b
        return [dict(side.spelling.weights_left_out) if isinstance(side, ir.Module) else {} for side in sides]

    @cached_property
    def _weight_changes(self) -> Sequence[Change]:
        old, new = self._left_out
        return merge(list(weight_findings(old, new, self.tolerance))) if old and new else ()

    def result(self, changes: Sequence[Change], only_rounding: bool = False) -> Diff:
        absent = max(len(self._absent(side)) for side in (self.a, self.b))
        left_out = 0 if all(self._left_out) else max(map(len, self._left_out))
        weights = self._weight_changes
        return Diff([*changes, *weights], absent, left_out, only_rounding and not weights)

    def _absent(self, program: object) -> set[ir.MetaRef]:
        roots = roots_of(program) if isinstance(program, (ir.Module, ir.Expr)) else ()
        constants = [
            node for root in roots for node in self.graph_of(root).order if type(node) is ir.Constant
        ]
        return {node.data for node in constants if isinstance(node.data, ir.MetaRef)}

    def holds(self) -> bool:
        return self._have_equal_programs and not self._weight_changes

    @cached_property
    def _have_equal_programs(self) -> bool:
        sides = self.a, self.b, self.map_free_vars
        return ir.structural_equal(*sides) or (bool(self.tolerance) and self.tolerance.equates(*sides))

    def report(self) -> Diff:
        """For two that are known to differ."""
        if self._have_equal_programs:
            return self.result(())
        found = list(self._findings())
        changes = merge(found)
        if all(change.kind == "numbering" for change in changes):  # what differs may be the wrapping itself
            changes = merge(list(replace(self, sees_through=False)._findings()))
        is_rounded = any(finding.is_rounding for finding in found)
        only_rounding = is_rounded and ROUNDING.equates(self.a, self.b, self.map_free_vars)
        return self.result(changes or [LAST_RESORT], only_rounding)

    def _findings(self) -> Iterator[Finding]:
        a, b = self.a, self.b
        if isinstance(a, ir.Expr) and isinstance(b, ir.Expr):
            yield from self._compare(None, *self._flows(a, b, {}, {}, {}))
        elif isinstance(a, ir.Module) and isinstance(b, ir.Module):
            yield from self._module_findings(a, b)
        elif isinstance(a, (ir.Module, ir.Expr)) and isinstance(b, (ir.Module, ir.Expr)):
            kinds = ("a module" if isinstance(side, ir.Module) else "an expression" for side in (a, b))
            yield Finding("replaced", " -> ".join(kinds), Place())
            yield from self._module_findings(to_module(a), to_module(b))
        else:
            a, b = (repr(side) if isinstance(side, ir.Module) else side for side in (a, b))
            yield Finding("changed", values(a, b, Plain()), Place())

    def _module_findings(self, a: ir.Module, b: ir.Module) -> Iterator[Finding]:
        ours, theirs = (partitions_of(a), partitions_of(b)) if self.sees_through else ({}, {})
        # A function that only one side can see through is compared with its namesake.
        kept = (a.functions.keys() - ours.keys()) | (b.functions.keys() - theirs.keys())
        ours, theirs = ({name: side[name] for name in side if name not in kept} for side in (ours, theirs))
        if ours or theirs:
            a, b = (m.replace(functions={n: f for n, f in m.functions.items() if n in kept}) for m in (a, b))
        renamed = renamed_functions(a, b)
        yield from item_findings(a, b, renamed, self.tolerance)
        for name in sorted(a.functions.keys() & b.functions.keys()):
            old, new = a[name], b[name]
            # Functions that are equal alone may still not share their metadata alike.
            is_needed = len(a.functions) == 1 or ours or not self.sees_through
            if is_needed or not ir.structural_equal(old, new, self.map_free_vars) or self._absent(old):
                yield from self._compare(name, *self._flows(old, new, renamed, ours, theirs))

    def _flows(
        self, a: ir.Expr, b: ir.Expr, renamed: Mapping[str, str], ours: Partitions, theirs: Partitions
    ) -> tuple[Flow, Flow]:
        labeller = Labeller()
        old, new = self.graph_of(a), self.graph_of(b)
        groups = (Groups(old, ours), Groups(new, theirs)) if self.sees_through else (None, None)
        return Flow(old, labeller, renamed, groups[0]), Flow(new, labeller, {}, groups[1])

    def _compare(self, name: str | None, old: Flow, new: Flow) -> list[Finding]:
        """Align with the help of names. They may mislead, so in doubt try without, and take the shorter."""
        signatures.note_likeness(old)
        signatures.note_likeness(new)

        def attempt(hint: signatures.Hint) -> tuple[int, list[Finding]]:
            signatures.sign(old, hint)
            signatures.sign(new, hint)
            align(old, new)
            found = Edits(name, old, new, self.map_free_vars, self.tolerance, self._analyses).find()
            return len(merge(found, explained=True)), found

        count, found = attempt(signatures.hints_for(old, new))
        if count > 1 and any(finding.kind in _MISLED for finding in found):
            other_count, other = attempt(signatures.no_hint)
            return other if other_count < count else found
        return found
