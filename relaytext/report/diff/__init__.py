"""What differs between two programs: each change once, whatever the names, numbering and spelling."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir.equality import Labeller
from relaytext.report.diff import signatures
from relaytext.report.diff.align import align
from relaytext.report.diff.changes import Change, Diff, Place
from relaytext.report.diff.edits import Edits
from relaytext.report.diff.findings import Finding, merge
from relaytext.report.diff.flow import Flow
from relaytext.report.diff.items import item_findings, renamed_functions
from relaytext.report.diff.values import values
from relaytext.report.groups import Groups, partitions_of
from relaytext.report.spelling import Plain, counted

__all__ = ["Change", "Diff", "NotEqualError", "Place", "assert_structural_equal", "diff"]

#: The kinds of finding that a wrong hint can cause.
_DOUBTFUL = frozenset({"added", "removed", "replaced", "rewired", "moved"})


class NotEqualError(RelayValueError, AssertionError):
    """Two programs differ. It is a failed assertion to a test runner, and a ValueError as in TVM."""


def diff(a: ir.Module | ir.Expr, b: ir.Module | ir.Expr, map_free_vars: bool = False) -> Diff:
    """The changes from ``a`` to ``b``. There are none exactly when they are structurally equal.

    >>> from relaytext import parse
    >>> print(diff(parse("fn (%x) { exp(%x) + %x }"), parse("fn (%y) { exp(abs(%y)) + %y }")))
    @main, line 1: + abs(%y), 1 use
    """
    equal = ir.structural_equal(a, b, map_free_vars)
    return Diff(() if equal else _changes(a, b, map_free_vars), _uncompared(a, b))


def assert_structural_equal(lhs: Any, rhs: Any, map_free_vars: bool = False) -> None:
    """Raise NotEqualError, with the report of ``diff``, unless ``structural_equal`` holds."""
    __tracebackhide__ = True  # pytest then points at the caller
    if ir.structural_equal(lhs, rhs, map_free_vars):
        return
    changes = Diff(_changes(lhs, rhs, map_free_vars), _uncompared(lhs, rhs))
    raise NotEqualError(f"not structurally equal, {counted(len(changes), 'change')}:\n{changes}")


def _uncompared(a: object, b: object) -> int:
    return max(len(_absent(a)), len(_absent(b)))


def _absent(program: object) -> set[ir.MetaRef]:
    nodes = ir.walk(program) if isinstance(program, (ir.Module, ir.Expr)) else ()
    return {node.data for node in nodes if type(node) is ir.Constant and isinstance(node.data, ir.MetaRef)}


def _changes(a: Any, b: Any, map_free_vars: bool) -> list[Change]:
    """For two that are known to differ."""
    changes = merge(list(_findings(a, b, map_free_vars, see_through=True)))
    if all(change.kind == "numbering" for change in changes):  # what differs is in the wrapping itself
        changes = merge(list(_findings(a, b, map_free_vars, see_through=False)))
    # The data flow shows all but which binding is meant where one variable is bound more than once.
    last_resort = Change("sharing", "a variable is bound in more than one place, and not alike on both sides")
    return changes or [last_resort]


def _findings(a: Any, b: Any, map_free_vars: bool, see_through: bool) -> Iterator[Finding]:
    if isinstance(a, ir.Expr) and isinstance(b, ir.Expr):
        groups = [Groups(side, {}) if see_through else None for side in (a, b)]
        yield from _compare(None, a, b, groups, {}, same_free_vars=not map_free_vars)
    elif isinstance(a, ir.Module) and isinstance(b, ir.Module):
        yield from _module_findings(a, b, see_through)
    elif isinstance(a, (ir.Module, ir.Expr)) and isinstance(b, (ir.Module, ir.Expr)):
        kinds = ("a module" if isinstance(side, ir.Module) else "an expression" for side in (a, b))
        yield Finding("replaced", " -> ".join(kinds), Place())
        a, b = (side if isinstance(side, ir.Module) else ir.Module.from_expr(side) for side in (a, b))
        yield from _module_findings(a, b, see_through)
    else:
        a, b = (repr(side) if isinstance(side, ir.Module) else side for side in (a, b))
        yield Finding("changed", values(a, b, Plain()), Place())


def _module_findings(a: ir.Module, b: ir.Module, see_through: bool) -> Iterator[Finding]:
    ours, theirs = (partitions_of(a), partitions_of(b)) if see_through else ({}, {})
    # A function that only one side can see through is compared with its namesake.
    kept = (a.functions.keys() - ours.keys()) | (b.functions.keys() - theirs.keys())
    ours, theirs = ({name: side[name] for name in side if name not in kept} for side in (ours, theirs))
    if ours or theirs:
        a, b = (m.replace(functions={n: f for n, f in m.functions.items() if n in kept}) for m in (a, b))
    renamed = renamed_functions(a, b)
    yield from item_findings(a, b, renamed)
    for name in sorted(a.functions.keys() & b.functions.keys()):
        old, new = a[name], b[name]
        if len(a.functions) == 1 or ours or not ir.structural_equal(old, new, True) or _absent(old):
            groups = [Groups(old, ours), Groups(new, theirs)] if see_through else [None, None]
            yield from _compare(name, old, new, groups, renamed, same_free_vars=False)


def _compare(
    name: str | None,
    a: ir.Expr,
    b: ir.Expr,
    groups: Sequence[Groups | None],
    renamed: Mapping[str, str],
    same_free_vars: bool,
) -> list[Finding]:
    """Align with the help of names. They may mislead, so in doubt try without, and take the shorter."""
    labeller = Labeller()
    old, new = Flow(a, labeller, renamed, groups[0]), Flow(b, labeller, {}, groups[1])
    signatures.note_likeness(old)
    signatures.note_likeness(new)

    def attempt(hint: signatures.Hint) -> tuple[int, list[Finding]]:
        signatures.sign(old, hint)
        signatures.sign(new, hint)
        align(old, new)
        found = Edits(name, old, new, same_free_vars).find()
        return len(merge(found, explained=True)), found

    count, found = attempt(signatures.hints_for(old, new))
    if count > 1 and any(finding.kind in _DOUBTFUL for finding in found):
        other_count, other = attempt(signatures.no_hint)
        return other if other_count < count else found
    return found
