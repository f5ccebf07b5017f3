"""What a program costs: its arithmetic, its weights and its memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from relaytext import ir
from relaytext.analysis.types import infer_types, inference
from relaytext.collector import pauses_collector
from relaytext.ir.graph import roots_of
from relaytext.ir.module import to_module
from relaytext.report.memory import Sizes, peak_bytes, sizes_by
from relaytext.report.tables import figure, percentage, share, table
from relaytext.report.workload import Workload, total
from relaytext.wording import counted


@dataclass(frozen=True)
class OperatorStats:
    """All the calls of one operator."""

    name: str
    calls: int
    macs: int | None
    output_bytes: int | None


@dataclass(frozen=True)
class Stats:
    """A figure is None if it cannot be known, as when it needs a ``?``. Its ``str`` is the report."""

    #: The multiply-accumulates of convolutions and matrix products.
    macs: int | None
    #: The bytes of the constants, and of the parameters of ``@main``.
    weight_bytes: int | None
    input_bytes: int | None
    #: The most that is live at once, constants aside, if the calls run in the order of the text.
    peak_bytes: int | None
    #: The largest first.
    operators: Sequence[OperatorStats]
    #: What a reader of the figures must know, such as that a loop counts once.
    notes: Sequence[str]

    def export(self) -> dict[str, Any]:
        """Plain dicts and lists, as ``relaytext stats --json`` prints them."""
        return asdict(self)

    def __str__(self) -> str:
        figures = [
            ("MACs", self.macs),
            ("bytes of weights", self.weight_bytes),
            ("bytes of inputs", self.input_bytes),
            ("bytes live at the peak", self.peak_bytes),
        ]
        width = max(len(figure(number)) for _, number in figures)
        totals = [f"{figure(number):>{width}} {what}" for what, number in figures]
        heads = ["operator", "calls", "MACs", "share", "output bytes"]
        parts = [totals, table(heads, map(self._cells, self.operators), right=heads[1:]), self.notes]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def _cells(self, row: OperatorStats) -> list[str]:
        macs = ["", ""] if row.macs == 0 else [figure(row.macs), share(percentage(row.macs, self.macs))]
        return [row.name, figure(row.calls), *macs, figure(row.output_bytes)]


@pauses_collector
def stats(node: ir.Module | ir.Expr) -> Stats:
    """The cost of running ``@main``, a function or an expression once.

    >>> from relaytext import parse
    >>> found = stats(parse("fn (%x: Tensor[(2, 8), int8], %w: Tensor[(5, 8), int8]) { nn.dense(%x, %w) }"))
    >>> found.macs, found.input_bytes, found.peak_bytes
    (80, 56, 66)
    """
    roots_of(node)  # which refuses anything else
    mod = to_module(node)
    found = inference(mod)
    if found.problems:
        infer_types(mod)  # which raises them
    graph = ir.Graph(mod)
    workload, bytes_of = Workload(mod, graph, found.types.get), sizes_by(found.types.get)
    running = [each for each in graph.order if workload.runs(each)]
    operators = _operators([each for each in running if type(each) is ir.Call], workload, bytes_of)
    params = [param for function in workload.entries for param in function.binders()]
    return Stats(
        macs=total(row.macs for row in operators),
        weight_bytes=_weight_bytes(running, bytes_of),
        input_bytes=total(bytes_of(param) for param in params),
        peak_bytes=peak_bytes(graph, workload, bytes_of),
        operators=operators,
        notes=list(_notes(running, workload)),
    )


def _operators(calls: Sequence[ir.Call], workload: Workload, bytes_of: Sizes) -> list[OperatorStats]:
    by_name: dict[str, list[ir.Call]] = {}
    for call in calls:
        if call.op_name and call.op_name != "on_device":
            by_name.setdefault(call.op_name, []).append(call)
        elif isinstance(workload.callee(call), ir.PrimFunc):
            by_name.setdefault(repr(call.op), []).append(call)

    def output_bytes(call: ir.Call) -> int | None:
        size = bytes_of(call)
        return size and size * workload.runs(call)

    rows = [
        OperatorStats(
            name,
            sum(map(workload.runs, alike)),
            total([workload.macs(call) for call in alike]),
            total(map(output_bytes, alike)),
        )
        for name, alike in by_name.items()
    ]
    return sorted(rows, key=lambda row: (row.macs == 0, -(row.macs or 0), -(row.output_bytes or 0), row.name))


def _weight_bytes(nodes: Sequence[ir.Expr], bytes_of: Sizes) -> int | None:
    """Two nodes can name one absent constant."""
    constants = [node for node in nodes if type(node) is ir.Constant]
    distinct = {node.data if isinstance(node.data, ir.MetaRef) else node: node for node in constants}
    return total(bytes_of(node) for node in distinct.values())


def _notes(nodes: Sequence[ir.Expr], workload: Workload) -> Iterator[str]:
    if workload.has_loop:
        yield "The body of a loop counts once, however often it runs."
    if any(type(node) in (ir.If, ir.Match) for node in nodes):
        yield "Every branch counts, although only one runs."
    if any(type(node) is ir.Call and workload.is_indirect(node) for node in nodes):
        yield "A function that is chosen at run time counts once, however often it is called."
    if workload.doubts:
        call, reason = min(workload.doubts, key=lambda doubt: doubt.call.at)
        first = f"{call.location}: {reason}" if call.location else reason
        yield f"The MACs of {counted(len(workload.doubts), 'call')} are not known. The first is {first}."
