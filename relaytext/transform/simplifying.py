"""The standard passes, until nothing changes."""

from __future__ import annotations

from collections.abc import Callable
from itertools import cycle, islice
from typing import Any, TypeVar

from relaytext.analysis.devices.annotations import is_composite, is_external
from relaytext.collector import pauses_collector
from relaytext.ir import Expr, Function, Module
from relaytext.transform.eliminating import eliminate_common_subexpr, eliminate_dead_code
from relaytext.transform.folding import fold_constants
from relaytext.transform.inlining import inlined

N = TypeVar("N", bound=Module | Expr)

#: Each pass does all that it can at once, so a few rounds do. Only an ill-typed program goes on for ever.
_MAX_ROUNDS = 50


@pauses_collector
def simplify(node: N) -> N:
    """Inline, fold constants, and drop repeated and dead code. ``Compiler`` and ``Composite`` functions stay.

    >>> from relaytext import parse_expr
    >>> print(simplify(parse_expr("fn (%x) { let %k = fn (%n) { %n * 2 }; %x + %k(3) }")))
    fn (%x) {
      add(%x, 6)
    }
    """
    passes: list[Callable[[Any], Any]] = [
        _inline,
        fold_constants,
        eliminate_common_subexpr,
        eliminate_dead_code,
    ]
    idle = 0
    for each in islice(cycle(passes), _MAX_ROUNDS * len(passes)):
        before, node = node, each(node)
        idle = idle + 1 if node is before else 0
        if idle == len(passes):
            break
    return node


def _inline(node: N) -> N:
    # A module without @main is a library, whose users may call any of its functions.
    library = set(node.functions.values()) if isinstance(node, Module) and "main" not in node else set()

    def may_go(function: Function) -> bool:
        return not (is_external(function) or is_composite(function) or function in library)

    return inlined(node, may_go)
