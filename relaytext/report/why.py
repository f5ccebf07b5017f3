"""In words, why a value is on its device."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, repeat

from relaytext.analysis.devices.annotations import regions_of
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.reasons import chains, claimed
from relaytext.analysis.problems import named
from relaytext.ir import Call, Expr, Function, Graph, Var
from relaytext.target import VirtualDevice
from relaytext.wording import clip, printable

_MOST_STEPS = 12


def why(constraints: Constraints, node: Expr) -> list[str]:
    """Lines that explain a node's device. Constraints that have a config must have their defaults too."""
    return [printable(line) for line in _Explanation(constraints).lines(node)]


class _Explanation:
    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints
        self._names: dict[Expr, str] = {function: name for name, function in constraints.functions.items()}

    def lines(self, node: Expr) -> Iterator[str]:
        constraints, subject = self._constraints, self._located(node)
        graph = Graph(constraints.module)
        callee = (graph.callee_of(node) if isinstance(node, Call) else graph.function_of(node)) or node
        regions = regions_of(constraints.module, graph)
        if region := regions.get(node) or regions.get(callee):
            how = "is in" if node in regions and node is not region.function else "runs"
            yield f"{subject} is on {clip(region.compiler)}"
            yield f"  it {how} {self._located(region.function)}, which is marked for that compiler"
            return
        start = node
        if node not in constraints.domains:
            sealed = (fn for fn in constraints.order if fn in constraints.sealed)
            if (holder := next((fn for fn in sealed if node in Graph(fn).order), None)) is None:
                raise node.error("a TIR function has no device of its own; ask about a call of it")
            start = holder
        device, found = constraints.device(start), chains(constraints, start)
        if not device.is_fully_unconstrained:
            yield f"{subject} is on {device}"
        else:
            yield f"{subject} {'stays on the host' if regions else 'has no device yet'}"
        if regions:
            yield "  it is in no function for an external compiler"
        if (move := constraints.moves.get(node)) and move.is_hint:
            yield f"  it has its argument computed on {move.source}, and lets the result be copied"
        if start is not node:
            yield f"  it is in {self._located(start)}"
        for claim, steps in found:
            pronouns = chain(["it"] if start is node else [], repeat("which"))
            lines = [f"  {next(pronouns)} {relation} {self._located(to)}" for relation, to in steps]
            if len(lines) > _MOST_STEPS:
                half, gap = _MOST_STEPS // 2, f"  ... {len(lines) - _MOST_STEPS:,} more steps"
                lines = [*lines[:half], gap, *lines[-half:]]
            yield from lines
            says = "is annotated with" if isinstance(claim.node, Var) else "asks for"
            says = "has its result annotated with" if isinstance(claim.node, Function) else says
            yield f"  {self._located(claim.node)} {says} {claim.device}"
        if not found:
            yield "  no annotation reaches it"
        yield from self._default(claimed(constraints, start), device, is_annotated=bool(found))

    def _default(self, annotated: VirtualDevice, device: VirtualDevice, is_annotated: bool) -> Iterator[str]:
        config = self._constraints.config
        if config is None:
            if not is_annotated:
                yield "  planning will give it a default; --target and --fallback show which"
        elif is_annotated:
            if str(annotated) != str(device):
                yield f"  planning fills in what that leaves open, which makes it {device}"
        elif device == config.default_virtual_device:
            yield f"  so it gets a default, which is the fallback device, {device}"
        else:
            yield f"  so it gets a default, which is the device of the result that it leads to, {device}"

    def _located(self, node: Expr) -> str:
        name = f"@{clip(self._names[node], 120)}" if node in self._names else named(node)
        return f"{name} (line {node.location.line})" if node.location else name
