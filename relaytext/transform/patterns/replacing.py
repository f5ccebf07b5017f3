"""Putting a replacement in the place of each match."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence

from relaytext.analysis.effects import operands_in_order
from relaytext.errors import RelayTypeError
from relaytext.ir import Call, Constant, Expr, If, Let, Op, Tensor, Var
from relaytext.ir.graph import inputs_of
from relaytext.ir.node import children_of
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import with_repeated_arguments
from relaytext.transform.patterns.matching import Hit
from relaytext.transform.patterns.subject import WholeProgram

#: A match, and the node of each of its parts now that the matches below it have been replaced.
Make = Callable[[Hit, Mapping[Expr, Expr]], Expr]


class Replacer:
    """A rule that replaces the chosen matches. It shows each as it is once its inputs have been replaced."""

    def __init__(self, program: WholeProgram, chosen: Mapping[Expr, Hit], make: Make) -> None:
        self._program, self._chosen, self._make = program, chosen, make
        #: Each node of the program with its children replaced, and what then became of it.
        self._rebuilt: dict[Expr, Expr] = {}
        self._results: dict[Expr, Expr] = {}
        self._seen: set[Expr] = set()
        #: The copy of each new node that has its span. Two replacements may share one.
        self._placed: dict[Expr, Expr] = {}

    def step(self, old: Expr, new: Expr) -> Expr:
        if new is not old:
            self._results.update(zip(old.children(), new.children(), strict=True))
            self._seen.update(new.children())
        self._rebuilt[old] = new
        self._seen.add(new)
        if (match := self._chosen.get(old)) is None:
            return new
        nodes = {
            part: (self._results if type(part) is Var and node is not old else self._rebuilt).get(node, node)
            for part, node in match.nodes.items()
        }
        result = self._make(match, nodes)
        if not isinstance(result, Expr):
            raise RelayTypeError(f"a replacement must give an expression, not {type(result).__name__}")
        if type(new) is Call and type(result) is Call and result is not new:
            result = with_repeated_arguments(new, result)
        if self._program.effects and old in self._program.effects:
            result = self._with_effects_in_order(match, result) or new
        if result in self._placed:
            return self._placed[result]
        return result if result in self._seen else self._in_place_of(new, result)

    def _with_effects_in_order(self, match: Hit, result: Expr) -> Expr | None:
        """If a replacement drops or reorders inputs that have effects, lets run them first, as they ran.

        No let can run an input that lay in a branch. If its turn would change, there is no such replacement.
        """
        latest = {node: self._results.get(node, node) for node in match.inputs}
        if match.root in latest:
            latest[match.root] = self._rebuilt[match.root]
        acting = {node for node in latest if node in self._program.effects}
        before = [turn and latest[turn] for turn in _turns(match.root, latest, acting)]
        after = _turns(result, set(latest.values()), {latest[node] for node in acting})
        if None in before:
            return result if after == before else None
        if list(filter(None, after)) != before:
            for value in filter(None, reversed(before)):
                result = Let(Var("effect", checked_type=value.checked_type), value, result)
        return result

    def _in_place_of(self, old: Expr, result: Expr) -> Expr:
        """The new nodes take the span and the line of the old one."""
        placed = self._placed
        for fresh in post_order(
            [result], lambda node: () if node in placed else children_of(node), self._seen
        ):
            if fresh not in placed and type(fresh) not in (Var, Op):
                children = tuple([placed.get(child, child) for child in fresh.children()])
                new = fresh.remade(children, fresh.checked_type)
                if fresh.source is None:
                    new = new.replace(span=new.span or old.span, source=old.source, at=old.at)
                placed[fresh] = new
        return placed.get(result, result)


def _turns(root: Expr, inputs: Container[Expr], acting: Container[Expr]) -> list[Expr | None]:
    """The ``acting`` inputs of an expression, in the order in which they run. One that may not is None."""

    def may_run(node: Expr) -> Sequence[Expr]:
        if node in inputs:
            return ()
        if type(node) is If and type(node.cond) is Constant and isinstance(node.cond.data, Tensor):
            return (node.true_branch if node.cond.numpy().all() else node.false_branch,)
        return operands_in_order(node)

    def must_run(node: Expr) -> Sequence[Expr]:
        operands = may_run(node)
        if type(node) is If and len(set(operands[1:])) < 2:  # there is only one way to go
            return operands
        return inputs_of(node) if operands and node.has_blocks and type(node) is not Let else operands

    certain = set(post_order([root], must_run))
    return [node if node in certain else None for node in post_order([root], may_run) if node in acting]
