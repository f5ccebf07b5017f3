"""What differs between two programs: each change once, whatever the names, numbering and spelling."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from relaytext import ir
from relaytext.errors import RelayValueError
from relaytext.ir.collector import collector_paused
from relaytext.ir.equality import Labeller
from relaytext.report.diff import signatures
from relaytext.report.diff.align import align
from relaytext.report.diff.changes import Change, Diff, Place
from relaytext.report.diff.edits import Edits
from relaytext.report.diff.findings import Finding, merge
from relaytext.report.diff.flow import Flow
from relaytext.report.diff.items import item_findings, renamed_functions
from relaytext.report.diff.values import values
from relaytext.report.spelling import Plain, counted

__all__ = ["Change", "Diff", "NotEqualError", "Place", "assert_structural_equal", "diff"]

#: The kinds of finding that a wrong hint can cause.
_DOUBTFUL = frozenset({"added", "removed", "replaced", "rewired", "moved"})


class NotEqualError(RelayValueError, AssertionError):
    """Two programs differ. It is a failed assertion to a test runner, and a ValueError as in TVM."""


@collector_paused()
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
    with collector_paused():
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
    # The data flow shows all but which binding is meant where one variable is bound more than once.
    last_resort = Change("sharing", "a variable is bound in more than one place, and not alike on both sides")
    return merge(list(_findings(a, b, map_free_vars))) or [last_resort]


def _findings(a: Any, b: Any, map_free_vars: bool) -> Iterator[Finding]:
    if isinstance(a, ir.Expr) and isinstance(b, ir.Expr):
        yield from _compare(None, a, b, {}, same_free_vars=not map_free_vars)
    elif isinstance(a, ir.Module) and isinstance(b, ir.Module):
        renamed = renamed_functions(a, b)
        yield from item_findings(a, b, renamed)
        for name in sorted(a.functions.keys() & b.functions.keys()):
            if len(a.functions) == 1 or not ir.structural_equal(a[name], b[name], True) or _absent(a[name]):
                yield from _compare(name, a[name], b[name], renamed, same_free_vars=False)
    elif isinstance(a, (ir.Module, ir.Expr)) and isinstance(b, (ir.Module, ir.Expr)):
        kinds = ("a module" if isinstance(side, ir.Module) else "an expression" for side in (a, b))
        yield Finding("replaced", " -> ".join(kinds), Place())
        a, b = (side if isinstance(side, ir.Module) else ir.Module.from_expr(side) for side in (a, b))
        yield from _findings(a, b, map_free_vars)
    else:
        a, b = (repr(side) if isinstance(side, ir.Module) else side for side in (a, b))
        yield Finding("changed", values(a, b, Plain()), Place())


def _compare(
    name: str | None, a: ir.Expr, b: ir.Expr, renamed: Mapping[str, str], same_free_vars: bool
) -> list[Finding]:
    """Align with the help of names. They may mislead, so in doubt try without, and take the shorter."""
    labeller = Labeller()
    old, new = Flow(a, labeller, renamed), Flow(b, labeller, {})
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
