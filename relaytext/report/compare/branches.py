"""The branches that no made-up input takes, and what a program would give if it took them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

from relaytext.analysis.effects import Effects
from relaytext.evaluation.machine import Program
from relaytext.evaluation.uses import numbers_read_by
from relaytext.evaluation.values import EvaluationError, Value
from relaytext.ir import Call, Expr, Function, Graph, If, Let, Match, Var
from relaytext.ir.order import post_order

#: Unusual inputs or a forced branch can make a loop endless, which is no reason to wait.
CALLS_OF_UNUSUAL_RUN = 20_000


class Choices:
    """The branches that each if and match has taken, by their positions."""

    def __init__(self) -> None:
        self.taken: dict[Expr, set[int]] = {}

    def note(self, node: Expr, position: int) -> int:
        self.taken.setdefault(node, set()).add(position)
        return position


class Coverage:
    """What the runs of one program have reached."""

    def __init__(self, program: Program, made_up: Collection[Var]) -> None:
        self._program, self._made_up = program, made_up
        self._all = Choices()
        #: The number of the first run that came to each if and match.
        self.first_runs: dict[Expr, int] = {}

    def add(self, run: int, choices: Choices) -> None:
        for node, positions in choices.taken.items():
            self.first_runs.setdefault(node, run)
            self._all.taken.setdefault(node, set()).update(positions)

    def missed(self) -> list[Expr]:
        """Each if and match with a branch that no run took, though other made-up inputs might."""
        missed: list[Expr] = []
        for node, positions in self._all.taken.items():
            assert isinstance(node, (If, Match))
            subject, count = (node.cond, 2) if isinstance(node, If) else (node.data, len(node.clauses))
            if len(positions) < count and subject in self._following_inputs:
                missed.append(node)
        return missed

    def forced(self, choice: If, values: Mapping[Var, Value]) -> Value | None:
        """The result if an if takes its other branch the first time that it runs. None if the run fails."""
        waiting: set[Expr] = {choice}

        def steer(node: Expr, position: int) -> int:
            if node not in waiting:
                return position
            waiting.clear()
            return 1 - position

        try:
            return self._program.run(values, max_calls=CALLS_OF_UNUSUAL_RUN, steer=steer)
        except EvaluationError:
            return None

    def result_depends_on(self, params: Collection[Var]) -> bool:
        """Whether the numbers of some parameters, and not only their shapes, may bear on the result."""
        return not set(params).isdisjoint(post_order([self._program.entry], self._read_by))

    @cached_property
    def _graph(self) -> Graph:
        return Graph(self._program.node)

    @cached_property
    def _effects(self) -> Effects:
        return Effects(self._graph)

    def _read_by(self, node: Expr) -> Sequence[Expr]:
        if isinstance(node, Call):
            return node.op, *numbers_read_by(node, node.args)
        if isinstance(node, Let) and node.value not in self._effects:
            return (node.body,)
        return (self._graph.lets[node].value,) if node in self._graph.lets else node.operands()

    @cached_property
    def _following_inputs(self) -> set[Expr]:
        """The nodes whose numbers may change with the made-up inputs."""
        readers: dict[Expr, list[Expr]] = {}
        for node in self._graph.order:
            for source in self._read_by(node):
                readers.setdefault(source, []).append(node)
            if isinstance(node, Call) and isinstance(callee := self._graph.callee_of(node), Function):
                for arg, param in zip(node.args, callee.params, strict=False):
                    readers.setdefault(arg, []).append(param)
        for var, binders in self._graph.binders.items():
            for binder in binders:
                if isinstance(binder, Match):
                    readers.setdefault(binder.data, []).append(var)
        inputs: list[Expr] = [*self._made_up]
        return set(post_order(inputs, lambda node: readers.get(node, ())))
