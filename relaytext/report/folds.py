"""The regions and composites that a picture shows as one box each."""

from __future__ import annotations

from collections import Counter
from textwrap import fill

from relaytext import ir
from relaytext.report.workload import lowered_callee
from relaytext.wording import clip, counted, listed

_MARKS = ("Compiler", "Extern", "Composite")


class Folds:
    def __init__(self, graph: ir.Graph, is_on: bool) -> None:
        #: The function that each box runs, by its call.
        self.calls: dict[ir.Expr, ir.Function] = {}
        #: Those functions, the nodes within them, and the ``weights``.
        self.hidden: set[ir.Expr] = set()
        #: The constants and the parameters that only a box uses, after its first argument.
        self.weights: dict[ir.Expr, list[ir.Expr]] = {}
        self._within: dict[ir.Expr, list[ir.Expr]] = {}
        if not is_on:
            return
        for call in graph.order:
            callee = (graph.callee_of(call) or lowered_callee(call, graph)) if type(call) is ir.Call else None
            if type(callee) is ir.Function and any(map(callee.attrs.get, _MARKS)):
                self.calls[call] = callee
        functions: set[ir.Expr] = set(self.calls.values())
        around = graph.enclosing(functions)
        self.hidden = {*functions, *around}
        for call in self.calls:
            self.weights[call] = [arg for arg in call.operands()[2:] if _is_weight(arg, graph)]
            self.hidden.update(self.weights[call])
        for node, function in around.items():
            self._within.setdefault(function, []).append(node)

    def contents(self, box: ir.Expr) -> str:
        """The commonest of its operators and composites, and the count of its weights."""
        calls = [node for node in reversed(self._within.get(self.calls[box], [])) if type(node) is ir.Call]
        names = Counter(filter(None, map(self._name, calls)))
        text = fill(listed([name if n == 1 else f"{name}×{n}" for name, n in names.most_common()]), 44)
        weights = len(self.weights[box])
        return f"{text}\n+ {counted(weights, 'input')} of its own" if weights else text

    def _name(self, call: ir.Call) -> str:
        name = self.calls[call].attrs.get("Composite") if call in self.calls else call.op_name
        return clip(name, 40) if isinstance(name, str) else ""


def _is_weight(node: ir.Expr, graph: ir.Graph) -> bool:
    is_parameter = (
        type(node) is ir.Var
        and graph.owners.get(node) is graph.functions.get("main")
        and node not in graph.lets
    )
    return (is_parameter or type(node) is ir.Constant) and graph.use_counts[node] == 1
