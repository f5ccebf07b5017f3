"""The most memory that a program's values take at once, if each is freed after its last use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from relaytext import ir
from relaytext.analysis.devices.places import Types, size_of
from relaytext.report.workload import Workload, total

Sizes = Callable[[ir.Expr], int | None]
Uses = Mapping[ir.Expr, Sequence[ir.Expr]]


def sizes_by(types: Types) -> Sizes:
    """The bytes of each node's value. Many nodes share one type."""
    known: dict[int, int | None] = {}

    def size(node: ir.Expr) -> int | None:
        type_ = types(node)
        if id(type_) not in known:
            known[id(type_)] = _bytes_of(type_)
        return known[id(type_)]

    return size


def _bytes_of(type_: ir.Type | None) -> int | None:
    """The bytes of the tensors in a value. A function, a reference or a data type has none of its own."""
    if isinstance(type_, ir.TupleType):
        return total(map(_bytes_of, type_.fields))
    return 0 if isinstance(type_, (ir.FuncType, ir.RefType, ir.TypeCall)) else size_of(type_)


def peak_bytes(graph: ir.Graph, workload: Workload, bytes_of: Sizes) -> int | None:
    """Inputs count and constants do not. It is None if the size of some value is not known."""
    #: What each function needs beyond its arguments, which its caller holds.
    peaks: dict[ir.Expr | None, int] = {}
    entry_peak, uses = 0, _uses(graph)
    for function in workload.functions:
        if not isinstance(function, ir.Function):
            continue
        steps = _in_printed_order(function, workload.members.get(function, []), uses)
        sizes = {node: bytes_of(node) for node in (*function.params, *filter(_allocates, steps))}
        known = {node: size for node, size in sizes.items() if size is not None}
        if len(known) < len(sizes):
            return None
        within = {node: peaks.get(workload.callee(node), 0) for node in steps if type(node) is ir.Call}
        last_uses = _last_uses(graph, steps, uses)
        own = {node: size for node, size in known.items() if type(node) is not ir.Var}
        peaks[function] = _peak(steps, last_uses, own, within)
        if function in workload.entries:
            entry_peak = max(entry_peak, _peak(steps, last_uses, known, within))
    return entry_peak


def _uses(graph: ir.Graph) -> Uses:
    """A node uses its operands. A function uses the values from outside that it captures."""
    owners = graph.owners
    uses = {node: [] if type(node) is ir.Function else [*node.operands()] for node in graph.order}
    if all(function not in owners for function in set(owners.values())):  # no function is within another
        return uses
    for node in graph.order:
        for operand in node.operands():
            function = node if type(node) is ir.Function else owners.get(node)
            while function and function is not owners.get(operand) and not operand.by_value:
                uses[function].append(operand)
                function = owners.get(function)
    return uses


def _allocates(node: ir.Expr) -> bool:
    """Any other node only names values that exist, as a tuple or a field does."""
    return type(node) in (ir.If, ir.Match, ir.RefRead) or (
        type(node) is ir.Call and node.op_name != "on_device"
    )


def _in_printed_order(function: ir.Function, members: Sequence[ir.Expr], uses: Uses) -> list[ir.Expr]:
    """As in TVM's text, a let's value gets its line at once, and any other when its first user is built."""
    let_values = {node.value for node in members if type(node) is ir.Let}
    lines: list[ir.Expr] = []
    for node in members:
        lines += uses[node]
        if node in let_values:
            lines.append(node)
    own = set(members)
    return [node for node in dict.fromkeys([*lines, function.body]) if node in own and not node.is_atom]


def _last_uses(graph: ir.Graph, steps: Sequence[ir.Expr], uses: Uses) -> dict[ir.Expr, int]:
    """The last step that needs each value. A value lives as long as whatever names it."""
    last: dict[ir.Expr, int] = {}
    for step, node in reversed(list(enumerate(steps))):
        last.setdefault(node, step)
        until = step if _allocates(node) else last[node]
        for operand in map(graph.value_of, [node.body] if type(node) is ir.Let else uses[node]):
            last[operand] = max(last.get(operand, 0), until)
    return last


def _peak(
    steps: Sequence[ir.Expr],
    last_uses: dict[ir.Expr, int],
    sizes: dict[ir.Expr, int],
    within: Mapping[Any, int],
) -> int:
    """``within`` has what a call of a function needs while it runs, its result included."""
    freed: Counter[int] = Counter()
    for node, size in sizes.items():
        freed[last_uses.get(node, 0)] += size
    peak = live = sum(size for node, size in sizes.items() if type(node) is ir.Var)
    for step, node in enumerate(steps):
        size = sizes.get(node, 0)
        peak = max(peak, live + max(size, within.get(node, 0)))
        live += size - freed[step]
    return peak
