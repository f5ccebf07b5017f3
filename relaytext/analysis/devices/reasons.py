"""Why a value is on its device: the shortest chain from it to an annotation."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import NamedTuple

from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.domains import Claim, place_of
from relaytext.ir import Call, Expr, Function, Graph, Let, Op
from relaytext.target import UNCONSTRAINED, VirtualDevice


class Link(NamedTuple):
    """A node that must share a device with the one before it in a chain, and what it is to that one."""

    relation: str
    node: Expr


def claimed(constraints: Constraints, node: Expr) -> VirtualDevice:
    """What the annotations say of a node's device, before any default."""
    device = UNCONSTRAINED
    for claim in place_of(constraints.domains[node]).claims:
        device = device.join(claim.device) or device
    return device


def chains(constraints: Constraints, node: Expr) -> list[tuple[Claim, list[Link]]]:
    """The annotations that decide a node's device, each with the steps that lead to it.

    Annotations add up where each gives only some fields. Where the way leads through a function that is
    passed as a value, it is one step.
    """
    links: dict[Expr, list[Link]] = defaultdict(list)
    for user, to_value, value, to_user in _links(constraints):
        links[user].append(Link(to_value, value))
        links[value].append(Link(to_user, user))
    device = claimed(constraints, node)
    place = place_of(constraints.domains[node])
    # The solver keeps only the claims that added a field. One that says as much may be nearer.
    claims = {claim.node: claim for claim in place.claims}
    whole = {
        claim.node: claim
        for claim, spot in constraints.claims
        if claim.device == device and place_of(spot) is place
    }
    before: dict[Expr, tuple[Expr, Link] | None] = {node: None}
    waiting = deque([node])
    while waiting:
        current = waiting.popleft()
        if current in whole:
            return [(whole[current], _steps(before, current))]
        if place_of(constraints.domains[current]).claims is not place.claims:
            continue  # an annotation, which does not have to be on the device that it asks for
        for step in links[current]:
            if step.node not in before:
                before[step.node] = current, step
                waiting.append(step.node)
    return [
        (claim, _steps(before, end) if end in before else [Link("is tied by a call to", end)])
        for end, claim in claims.items()
    ]


def _steps(before: dict[Expr, tuple[Expr, Link] | None], end: Expr) -> list[Link]:
    steps = []
    while link := before[end]:
        end, step = link
        steps.append(step)
    return steps[::-1]


def _links(constraints: Constraints) -> Iterator[tuple[Expr, str, Expr, str]]:
    """Pairs of nodes that may have to be together, each followed by what the other is to it."""
    graph = Graph(constraints.module)
    for node in constraints.order:
        operands = constraints.operands[node]
        if isinstance(node, Let):
            yield node.var, "is bound to", node.value, "is the value of"
            yield node, "has the result", node.body, "is the result of"
        elif isinstance(node, Function):
            if node.body in operands:
                yield node, "returns", node.body, "is returned by"
            for var in operands if node in constraints.sealed else ():
                yield node, "runs as one operator on", var, "is an input of"
        elif isinstance(node, Call) and not isinstance(node.op, Op):
            callee: Expr | None = graph.callee_of(node)
            if not isinstance(callee, Function) or callee not in constraints.domains:
                callee = graph.value_of(node.op)
            yield node, "is the result of", callee, "is called by"
            params = callee.params if isinstance(callee, Function) else ()
            for param, arg in zip(params, node.args, strict=False):
                yield param, "is given", arg, "is passed as"
            if node not in constraints.parameters:  # a constructor
                yield from ((node, "takes", arg, "is used by") for arg in node.args)
        else:
            for operand in node.args if isinstance(node, Call) else operands:
                yield node, "takes", operand, "is used by"
