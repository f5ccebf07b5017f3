"""Matching one text of a pattern at one node."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from relaytext.analysis.effects import operands_in_order
from relaytext.analysis.problems import named
from relaytext.errors import RelayValueError
from relaytext.ir import Call, Constructor, Expr, Op, Var
from relaytext.ir.order import post_order
from relaytext.transform.patterns.differences import (
    Why,
    are_one_value,
    detail_differs,
    form_differs,
    in_words,
)
from relaytext.transform.patterns.subject import Subject
from relaytext.transform.patterns.template import EITHER, IS_CONSTANT, Template, parts_below

#: The ways that one match may try. Each commutative call in a pattern can double them.
MAX_TRIES = 100_000


class Miss(NamedTuple):
    #: How many tests were passed.
    progress: int
    node: Expr
    why: Callable[[], str]


class Hit:
    """One way to lay a template over a program. The search fills it in, a step at a time."""

    def __init__(self, template: Template, root: Expr) -> None:
        self.template, self.root = template, root
        #: The node of each part. It is the let's value for a part that has looked through a variable.
        self.nodes: dict[Expr, Expr] = {template.root: root}
        #: The alternative that each ``either`` took, and a 1 for each call whose operands are swapped.
        self.choices: dict[Expr, int] = {}
        #: The variables of the lets that it has looked through.
        self.variables: list[Expr] = []

    def with_choice(self, part: Expr, choice: int) -> Hit:
        other = Hit(self.template, self.root)
        other.nodes, other.variables = dict(self.nodes), list(self.variables)
        other.choices = {**self.choices, part: choice}
        return other

    def below(self, part: Expr) -> Sequence[Expr]:
        """The parts below a part, in the order of the nodes that they have matched."""
        parts = parts_below(part)
        choice = self.choices.get(part, 0)
        if part in self.template.markers:
            return (parts[choice],)
        return parts[::-1] if choice else parts

    def unmarked(self, part: Expr) -> Expr:
        """The part that an ``either``, an ``is_constant`` or a ``has_dtype`` stands for."""
        while part in self.template.markers:
            (part,) = self.below(part)
        return part

    @cached_property
    def inner(self) -> list[Expr]:
        """The parts that have matched a node with children, inputs first."""
        return [part for part in self.template.inner if part in self.nodes]

    @cached_property
    def wildcards(self) -> list[Var]:
        """Those of the alternatives that were taken."""
        return [var for var in self.template.wildcards if var in self.nodes]

    @cached_property
    def values(self) -> list[Var]:
        """The wildcards that stand for values. One can also stand for the operator of a call."""
        return [var for var in self.wildcards if type(self.nodes[var]) not in (Op, Constructor)]

    @cached_property
    def inputs(self) -> list[Expr]:
        """What the match leaves open: the nodes of its wildcards, and the operands of a bare operator."""
        bare = [node for part, node in self.nodes.items() if type(part) is Op]
        return [
            *[self.nodes[var] for var in self.values],
            *[each for node in bare for each in node.operands()],
        ]

    def in_running_order(self) -> list[Expr]:
        """The parts, in the order in which the program computes their nodes."""

        def earlier(part: Expr) -> Sequence[Expr]:
            if type(part) is Call and type(part.op) is not Op:
                return operands_in_order(part)
            return self.below(part)

        return post_order([self.template.root], earlier)


def attempts(
    template: Template, root: Expr, subject: Subject, is_thorough: bool = False
) -> Iterator[Hit | Miss]:
    """The outcome of each way to match at a node: each alternative, and each order of operands.

    A thorough attempt goes on past an attribute or a type that differs, to tell how much else fits.
    """
    waiting = [_Way(Hit(template, root), 0, None)]
    tried: set[Hashable] = set()
    has_matched = False
    for _ in range(MAX_TRIES):
        if not waiting:
            return
        attempt = waiting.pop()
        if attempt.step or attempt.match.choices:
            # Two ways that leave the same to be matched end alike, so only the first is taken. Once there
            # is a match, the order of operands tells ways apart too, since a check may want the other.
            key = attempt.rest(), attempt.swapped() if has_matched else ()
            if key in tried:
                continue
            tried.add(key)
        outcome = attempt.run(subject, waiting, is_thorough)
        has_matched = has_matched or type(outcome) is Hit
        yield outcome
    raise RelayValueError(f"this pattern can match its operands in more than {MAX_TRIES:,} orders")


class _Way(NamedTuple):
    match: Hit
    #: The position of the next part to test.
    step: int
    #: The first detail that differed, and its node.
    flaw: tuple[Expr, Callable[[], str]] | None

    def rest(self) -> Hashable:
        """All that the remaining steps depend on."""
        template, nodes = self.match.template, self.match.nodes
        open_parts = frozenset([pair for pair in nodes.items() if template.rank[pair[0]] >= self.step])
        return self.step, self.match.choices[template.steps[self.step]], open_parts, self.flaw is None

    def swapped(self) -> Hashable:
        return frozenset([part for part in self.match.choices if part in self.match.template.commuting])

    def run(self, subject: Subject, waiting: list[_Way], is_thorough: bool) -> Hit | Miss:
        """Take the first way at each choice, and leave the others in ``waiting``."""
        match, first_step, flaw = self
        template, nodes = match.template, match.nodes
        progress = 2 * sum([part in nodes for part in template.steps[:first_step]]) if is_thorough else 0
        for step in range(first_step, len(template.steps)):
            part = template.steps[step]
            if part not in nodes:  # it lies in an alternative that was not taken
                continue
            marker, node = template.markers.get(part), nodes[part]
            is_open = type(part) is Var or (marker and marker != IS_CONSTANT)
            may_look_through = type(node) is Var and not is_open and node is not match.root
            if may_look_through and (value := subject.value_of(node)) is not node:
                match.variables.append(node)
                node = nodes[part] = value
            if not is_open and not marker and (why := form_differs(part, node)):
                return Miss(progress, node, why)
            if why := detail_differs(part, node, subject):
                if not is_thorough:
                    return Miss(progress, node, why)
                flaw = flaw or (node, why)
            if part.is_atom:
                progress += 2 if type(part) is not Var else 0
                continue

            choice = match.choices.get(part, 0)
            ways = len(parts_below(part)) if marker == EITHER else 2 if part in template.commuting else 1
            if choice + 1 < ways:
                waiting.append(_Way(match.with_choice(part, choice + 1), step, flaw))
            if why := _assign(match, part, node, subject):
                return Miss(progress + 1, node, why)
            progress += 0 if marker else 2
        return Miss(progress, *flaw) if flaw else match


def _assign(match: Hit, part: Expr, node: Expr, subject: Subject) -> Why:
    """Give the parts below a part their nodes. One that has a node already must get the same."""
    parts, children = match.below(part), node.children()
    if part in match.template.markers:
        children = (node,)
    elif len(parts) < len(children):  # the operator was tested with the call
        children = children[1:]
    for below, child in zip(parts, children, strict=True):
        known = match.nodes.setdefault(below, child)
        if known is not child:
            if not are_one_value(subject.value_of(known), subject.value_of(child)):
                return lambda: (
                    f"{named(below)} would be both {in_words(known)} and another, {in_words(child)}"
                )
            if type(below) is not Var:
                match.variables += [each for each in (known, child) if subject.value_of(each) is not each]
    return None
