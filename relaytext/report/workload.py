"""How often each part of a program runs, and the multiply-accumulates (MACs) of each call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from relaytext import ir
from relaytext.analysis.devices.places import Types
from relaytext.ir.order import post_order
from relaytext.op.cost import has_macs, macs_of
from relaytext.op.registry import find_op
from relaytext.op.sizes import Refusal
from relaytext.wording import clip


class Doubt(NamedTuple):
    """Why the MACs of a call are not known."""

    call: ir.Call
    reason: str


def total(figures: Iterable[int | None]) -> int | None:
    """The sum, which is not known if one of its terms is not."""
    known = 0
    for figure in figures:
        if figure is None:
            return None
        known += figure
    return known


def lowered_callee(call: ir.Call, graph: ir.Graph) -> ir.Expr | None:
    """The kernel that a call of a lowered program runs: a function of the module, or else only its name."""
    if call.op_name not in ("call_lowered", "vm.invoke_tvm_op") or len(call.args) < 2:
        return None
    return graph.function_of(call.args[0]) or graph.value_of(call.args[0])


class Workload:
    """A function counts once for each call of it, a loop counts once, and every branch counts."""

    def __init__(self, mod: ir.Module, graph: ir.Graph, types: Types) -> None:
        self._graph, self._types = graph, types
        self._given: dict[ir.Expr, ir.Expr | None] = {}
        #: The nodes of each function, without those of the functions within it.
        self.members: dict[ir.Expr, list[ir.Expr]] = {}
        for node in graph.order:
            self.members.setdefault(graph.owners.get(node, node), []).append(node)
        #: The functions that another one is known to call.
        self._called = {
            callee
            for call in graph.order
            if type(call) is ir.Call and (callee := self.callee(call)) is not graph.owners.get(call)
        }
        #: ``@main``, or without one the functions that nothing calls.
        self.entries: list[ir.Expr] = [mod["main"]] if "main" in mod else self._uncalled(mod)
        self._callees = {function: self._run_by(nodes) for function, nodes in self.members.items()}
        #: The functions that run, each after those that it calls.
        self.functions: list[ir.Expr] = post_order(
            self.entries, lambda each: list(self._callees.get(each, ()))
        )
        self.has_loop = False
        self._runs = self._count_runs()
        self.doubts: list[Doubt] = []

    def _uncalled(self, mod: ir.Module) -> list[ir.Expr]:
        functions: list[ir.Expr] = list(mod.functions.values())
        return [function for function in functions if function not in self._called] or functions[:1]

    def callee(self, call: ir.Call) -> ir.Expr | None:
        if type(call.op) is ir.Op:
            return lowered_callee(call, self._graph)
        return self._graph.callee_of(call) or self._function_given_by(call.op)

    def is_indirect(self, call: ir.Call) -> bool:
        """Whether it calls a function, and the program does not tell which."""
        return not isinstance(call.op, (ir.Op, ir.Constructor, ir.GlobalVar)) and not self.callee(call)

    def _function_given_by(self, node: ir.Expr) -> ir.Expr | None:
        """The function of a parameter that always gets the same, or of a call that returns a closure."""
        if node not in self._given:
            ends = [each for each in post_order([node], self._sources) if not self._sources(each)]
            functions = set(map(self._graph.function_of, ends))
            self._given[node] = functions.pop() if len(functions) == 1 else None
        return self._given[node]

    def _sources(self, node: ir.Expr) -> list[ir.Expr]:
        """The nodes that hand their value to this one through a let, an argument or a result."""
        graph = self._graph
        if (value := graph.value_of(node)) is not node:
            return [value]
        if type(node) is ir.Call and isinstance(callee := graph.callee_of(node), ir.Function):
            return [callee.body]
        if isinstance(owner := graph.owners.get(node), ir.Function) and node in owner.params:
            at = owner.params.index(node)
            return [call.args[at] for call in graph.calls.get(owner, ()) if at < len(call.args)]
        return []

    def _run_by(self, nodes: list[ir.Expr]) -> Counter[ir.Expr]:
        """The functions that some nodes call. One that they only hand on is taken to run once."""
        graph = self._graph
        callees = Counter(filter(None, [self.callee(node) for node in nodes if type(node) is ir.Call]))
        named = (
            each for node in nodes for each in node.operands() if type(each) in (ir.Function, ir.GlobalVar)
        )
        for function in filter(None, map(graph.function_of, named)):
            if function not in self._called:
                callees.setdefault(function, 1)
        return callees

    def _count_runs(self) -> Counter[ir.Expr]:
        runs = Counter(self.entries)
        counted: set[ir.Expr] = set()
        for function in reversed(self.functions):
            counted.add(function)
            for callee, count in self._callees.get(function, {}).items():
                if callee in counted:
                    self.has_loop = True
                else:
                    runs[callee] += count * runs[function]
        return runs

    def runs(self, node: ir.Expr) -> int:
        """How often a node is computed. One that several global functions share counts once."""
        owner = self._graph.owners.get(node)
        return 1 if owner is None else self._runs[owner]

    def macs(self, call: ir.Call) -> int | None:
        """Those of an operator's call, in all its runs. If they are not known, ``doubts`` says why."""
        if not self.runs(call):
            return 0
        try:
            return self._macs_of_one_run(call) * self.runs(call)
        except Refusal as refusal:
            self.doubts.append(Doubt(call, str(refusal)))
            return None

    def _macs_of_one_run(self, call: ir.Call) -> int:
        if has_macs(call):
            types = [type_ for type_ in map(self._types, call.args) if type_]
            if len(types) < len(call.args):
                raise Refusal(f"{call.op_name}: the type of an argument is not known")
            return macs_of(call, types)
        kernel = self.callee(call)
        if isinstance(kernel, (ir.PrimFunc, ir.GlobalVar)):
            raise Refusal("a TIR function is not read")
        if call.op_name and find_op(call.op_name) is None:
            raise Refusal(f"{clip(call.op_name)} is neither an operator of TVM 0.19 nor a registered one")
        return 0
