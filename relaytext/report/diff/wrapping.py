"""What a function that groups operators can change, although the data flows through it as before.

It can state another device or a type that does not fit. And since its arguments are computed first, it can
take a call out of its branch or move it across an effect.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from relaytext import ir
from relaytext.analysis.devices.places import placement_of, read_devices, types_in
from relaytext.analysis.effects import Effects, operands_in_order
from relaytext.ir.agreement import either_is_open, types_agree
from relaytext.ir.module import to_module
from relaytext.ir.order import post_order
from relaytext.ir.short import shown
from relaytext.report.diff import sketch
from relaytext.report.diff.changes import Place
from relaytext.report.diff.findings import Finding
from relaytext.report.diff.flow import VARIABLES, Flow, Vertex
from relaytext.report.diff.values import devices
from relaytext.report.groups import Group
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.wording import clip


class Analyses:
    """What is known of one whole program. Each part is worked out when it is first asked for."""

    def __init__(self, program: ir.Module | ir.Expr) -> None:
        self._program = program

    @cached_property
    def _module(self) -> ir.Module:
        return to_module(self._program)

    @cached_property
    def type_of(self) -> Callable[[ir.Expr], ir.Type | None]:
        return types_in(self._module)

    @cached_property
    def devices(self) -> Mapping[ir.Expr, VirtualDevice]:
        return placement_of(read_devices(self._module), lambda _: None).devices

    @cached_property
    def effects(self) -> Effects:
        return Effects(ir.Graph(self._program))


class Wrapping:
    """The findings of that sort for two aligned graphs."""

    def __init__(self, old: Flow, new: Flow, analyses: Sequence[Analyses], places: sketch.Places) -> None:
        self._old, self._new, self._places = old, new, places
        self._analyses = {old: analyses[0], new: analyses[1]}

    def annotations(self, group: Group, is_new: bool, place: Place) -> Iterator[Finding]:
        """For a group that has no like on the other side, whose annotations it could be compared with."""
        flow, other = (self._new, self._old) if is_new else (self._old, self._new)
        function = group.function
        type_of = self._analyses[flow].type_of
        # The type of the result can decide that of a parameter which has no annotation.
        types = [var.type_annotation or (function.ret_type and type_of(var)) for var in function.params]
        claims = [
            (clip(repr(var)), type_, var.virtual_device, arg)
            for var, type_, arg in zip(function.params, types, group.call.args, strict=True)
        ]
        claims.append(("the result", function.ret_type, function.virtual_device, function.body))
        title = f"the {'new' if is_new else 'old'} {group.sort} function"
        for subject, type_, device, value in claims:
            found = type_ and type_of(value)
            if type_ and found and not types_agree(type_, found, excused=either_is_open):
                message = f"{title} has {subject} as {shown(type_)}, but the value is {shown(found)}"
                yield Finding("changed", message, place)
            if device != UNCONSTRAINED and (twin := _twin(flow, value) or _twin(flow, function.body)):
                there = self._analyses[other].devices.get(twin.node, UNCONSTRAINED)
                if there != device:
                    change = (there, device) if is_new else (device, there)
                    text = f"device {devices(*change)}"
                    yield Finding("device", f"{subject} of {title}: {text}", place, change, text, subject)

    def order(self) -> Iterator[Finding]:
        yield from self._left_branches()
        if all(analyses.effects.has_state for analyses in self._analyses.values()):
            yield from self._crossed_effects()

    def _left_branches(self) -> Iterator[Finding]:
        old, new = self._old, self._new
        arguments = [vertex for group in new.groups for vertex in new.inputs_of(group)]
        arguments += [vertex and vertex.partner for group in old.groups for vertex in old.inputs_of(group)]
        before, after = _Guards(old), _Guards(new)
        for b in dict.fromkeys(arguments):
            if b is None or (a := b.partner) is None or b.kind in VARIABLES:
                continue
            ours, theirs = before.of(a), after.of(b)
            if any(guard and guard.is_alone for guard in (ours, theirs)) or (ours and ours.partner) is theirs:
                continue
            message = f"{sketch.title(b)} is now computed {_within(theirs)}, and was {_within(ours)}"
            yield Finding("moved", message, self._places.of(a, b))

    def _crossed_effects(self) -> Iterator[Finding]:
        """One finding is enough: after the first effect that is out of turn, all may see other values."""
        before, after = self._latest_writes(self._old), self._latest_writes(self._new)
        for b, write in after.items():
            a = b.partner
            if a is None or a not in before:
                continue
            earlier = before[a]
            if earlier is not (write and write.partner) and (crossed := earlier or write):
                message = f"{sketch.title(b)} and {sketch.title(crossed)} now run in the other order"
                yield Finding("moved", message, self._places.of(a, b))
                return

    def _latest_writes(self, flow: Flow) -> dict[Vertex, Vertex | None]:
        """For each aligned vertex that has an effect, in the order in which they run, the write before it."""
        effects, group_calls = self._analyses[flow].effects, {group.call: group for group in flow.groups}

        def steps(node: ir.Expr) -> Sequence[ir.Expr]:
            group = group_calls.get(node)  # type: ignore[call-overload]
            return (*group.call.args, group.function) if group else operands_in_order(node)

        found: dict[Vertex, Vertex | None] = {}
        latest = None
        for node in post_order([flow.root.node], steps):
            vertex = None if node in group_calls else flow.vertex_of(node)
            if vertex and vertex.partner and vertex.node is node and effects.acts(node):
                found[vertex] = latest
                latest = vertex if effects.writes(node) else latest
        return found


def _twin(flow: Flow, node: ir.Expr) -> Vertex | None:
    vertex = flow.vertex_of(node)
    return vertex.partner if vertex else None


def _within(guard: Vertex | None) -> str:
    if guard is None:
        return "unconditionally"
    place = guard.node.location
    return f"within the {guard.kind} of line {place.line}" if place else f"within a {guard.kind}"


class _Guards:
    """The innermost ``if``, ``match`` or function that decides whether a value is computed."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._partitions = {group.name: group for group in flow.groups if group.name}
        graph = ir.Graph(flow.root.node, *(group.function for group in self._partitions.values()))
        groups = {group.function for group in flow.groups}
        guards = {node for node in graph.order if node.has_blocks and type(node) is not ir.Let} - groups
        # With no more than the function itself, nothing is guarded.
        self._around = graph.enclosing(guards) if guards - {flow.root.node} else {}

    def of(self, vertex: Vertex) -> Vertex | None:
        guard = self._around.get(vertex.node)
        if guard is None and vertex.group and vertex.group.partition:
            guard = self._around.get(self._partitions[vertex.group.partition].call)
        return None if guard is None or guard is self._flow.root.node else self._flow.vertex_of(guard)
