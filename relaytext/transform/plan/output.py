"""Writing a plan into a module, so that a reader finds each device without unifying anything."""

from __future__ import annotations

from collections.abc import Iterator

from relaytext.analysis.devices.annotations import Marker
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.domains import Domain, place_of
from relaytext.ir import Call, Constant, Expr, Function, Let, Var, rewrite
from relaytext.ir.attrs import Meta
from relaytext.target import VirtualDevice


def planned_functions(plan: Constraints, given: Constraints) -> dict[str, Function]:
    """The functions of ``plan``, in which every place has its device, spelled as in ``given``."""
    writer = _Writer(plan, given)
    for node in plan.order:
        if plan.operands[node] or type(node) is Var:
            writer.write(node)
    written = {name: writer.done.get(function, function) for name, function in plan.functions.items()}
    return {name: function for name, function in written.items() if isinstance(function, Function)}


class _Writer:
    def __init__(self, plan: Constraints, given: Constraints) -> None:
        self.plan, self.canonical = plan, plan.canonical
        self.mark = Marker()
        self.done: dict[Expr, Expr] = {}
        #: Where the value of an annotation really is, now that the annotation is gone.
        self.homes: dict[Expr, VirtualDevice] = {}
        self.spelled = {device: device for device in _written_devices(given) if device.spelling is not None}
        #: Whether the text has its devices in the metadata, or has metadata and no devices yet.
        self.in_metadata = any(isinstance(device.spelling, Meta) for device in self.spelled) or (
            not self.spelled and any(type(node) is Constant and node.entry for node in given.order)
        )
        functions = [node for node in plan.order if isinstance(node, Function)]
        self.params = {param for f in functions if f not in plan.sealed for param in f.params}
        self.sealed_params = {param for f in plan.sealed for param in f.params}

    def device(self, domain: Domain) -> VirtualDevice:
        return self.spell(place_of(domain).device)

    def spell(self, device: VirtualDevice) -> VirtualDevice:
        """One object for each value, spelled the way that the text has its devices."""
        found = self.spelled.get(device)
        if found is None:
            spelling = Meta("VirtualDevice", None) if self.in_metadata else None
            found = self.spelled[device] = device.spelled(spelling)
        return found

    def write(self, node: Expr) -> None:
        here = self.device(self.plan.domains[node])
        new: Expr
        if type(node) is Var:
            is_placed = node in self.params or not node.virtual_device.is_fully_unconstrained
            changes = is_placed and node.virtual_device != here and node not in self.sealed_params
            new = node.replace(virtual_device=here) if changes else node
        elif type(node) is Call and node in self.plan.parameters:
            new = self.call(node, here)
        elif type(node) is Let:
            there = self.device(self.plan.domains[node.var])
            value = self.mark.pinned(self.on(node.value, there), there)
            new = _with(node, self.done.get(node.var, node.var), value, self.on(node.body, here))
        elif type(node) is Function:
            new = self.function(node, here)
        else:
            done, homes = self.done, self.homes
            new = _with(node, *[self.on(c, here) if c in homes else done.get(c, c) for c in node.children()])
        if new is not node:
            self.done[node] = new

    def call(self, call: Call, here: VirtualDevice) -> Expr:
        wanted = list(map(self.device, self.plan.parameters[call]))
        args = [self.on(arg, there) for arg, there in zip(call.args, wanted, strict=True)]
        move = self.plan.moves.get(call)
        if move is None:
            args = [
                arg if there is here else self.mark.pinned(arg, there)
                for arg, there in zip(args, wanted, strict=True)
            ]
            return _with(call, self.done.get(call.op, call.op), *args)
        # A copy keeps the source that it names, even where more is known of it.
        source = wanted[0] if move.source.is_fully_unconstrained else self.spell(self.canonical(move.source))
        if not move.is_copy or source is here or source == self.canonical(move.destination):
            self.homes[call] = wanted[0]
            return args[0]
        copy = self.mark.copied(args[0], source, here)
        return call.replace(args=copy.args, attrs=copy.attrs)

    def function(self, function: Function, here: VirtualDevice) -> Expr:
        if function in self.plan.sealed:
            seen = {var: self.done[var] for var in self.plan.operands[function] if var in self.done}
            return rewrite(function, lambda node: seen.get(node, node)) if seen else function
        params = [self.done.get(param, param) for param in function.params]
        new = _with(function, *params, self.on(function.body, here))
        return new if function.virtual_device == here else new.replace(virtual_device=here)

    def on(self, old: Expr, wanted: VirtualDevice) -> Expr:
        """The new form of an expression, copied if it is not on the device where this use wants it."""
        new, home = self.done.get(old, old), self.homes.get(old, wanted)
        return new if home is wanted else self.mark.copied(new, home, wanted)


def _with(node: Expr, *children: Expr) -> Expr:
    return node if children == node.children() else node.with_children(children)


def _written_devices(given: Constraints) -> Iterator[VirtualDevice]:
    for node in given.order:
        if isinstance(node, (Var, Function)):
            yield node.virtual_device
    for move in given.moves.values():
        yield from (move.source, move.destination)
