"""Writing a plan into a module, so that a reader finds each device without unifying anything."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat
from typing import Any

from relaytext.analysis.devices.annotations import Marker
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.domains import Domain, place_of
from relaytext.ir import Call, Constant, Expr, Function, Let, Var, remake, replacements
from relaytext.ir.attrs import Meta
from relaytext.target import VirtualDevice


def planned_functions(plan: Constraints, given: Constraints) -> dict[str, Function]:
    """The functions of ``plan``, in which every place has its device, spelled as in ``given``."""
    order = [node for node in plan.order if plan.operands[node] or type(node) is Var]
    done: dict[Expr, Any] = replacements(
        plan.roots, _Writer(plan, given).write, order=order, keeps_types=True
    )
    return {name: done.get(function, function) for name, function in plan.functions.items()}


class _Writer:
    def __init__(self, plan: Constraints, given: Constraints) -> None:
        self.plan, self.canonical = plan, plan.canonical
        self.mark = Marker()
        self.variables: dict[Expr, Expr] = {}
        #: Where the value of an annotation really is, now that the annotation is gone.
        self.homes: dict[Expr, VirtualDevice] = {}
        self.spelled = {device: device for device in _written_devices(given) if device.spelling is not None}
        #: Whether the text has its devices in the metadata, or has metadata and no devices yet.
        self.in_metadata = any(isinstance(device.spelling, Meta) for device in self.spelled) or (
            not self.spelled and any(type(node) is Constant and node.spelling.entry for node in given.order)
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

    def write(self, old: Expr, new: Expr) -> Expr:
        plan, here = self.plan, self.device(self.plan.domains[old])
        if type(old) is Var:
            is_placed = old in self.params or not old.virtual_device.is_fully_unconstrained
            if is_placed and old.virtual_device != here and old not in self.sealed_params:
                new = self.variables[old] = old.replace(virtual_device=here)
            return new
        if type(old) is Call and type(new) is Call and old in plan.parameters:
            return self.call(old, new, here)
        if old in plan.sealed:
            seen = {var: self.variables[var] for var in plan.operands[old] if var in self.variables}
            return remake(old, given=seen, keeps_types=True) if seen else old
        if type(old) is Let and type(new) is Let:
            there = self.device(plan.domains[old.var])
            value = self.mark.pinned(self.on(old.value, new.value, there), there)
            return _with(new, new.var, value, self.on(old.body, new.body, here))
        if not self.homes.keys().isdisjoint(before := old.children()):
            new = _with(new, *map(self.on, before, new.children(), repeat(here)))
        return (
            new.replace(virtual_device=here) if type(new) is Function and new.virtual_device != here else new
        )

    def call(self, old: Call, new: Call, here: VirtualDevice) -> Expr:
        wanted = list(map(self.device, self.plan.parameters[old]))
        args = list(map(self.on, old.args, new.args, wanted))
        move = self.plan.moves.get(old)
        if move is None:
            args = [
                arg if there is here else self.mark.pinned(arg, there)
                for arg, there in zip(args, wanted, strict=True)
            ]
            return _with(new, new.op, *args)
        # A copy keeps the source that it names, even where more is known of it.
        source = wanted[0] if move.source.is_fully_unconstrained else self.spell(self.canonical(move.source))
        if not move.is_copy or source is here or source == self.canonical(move.destination):
            self.homes[old] = wanted[0]
            return args[0]
        copy = self.mark.copied(args[0], source, here)
        return old.replace(args=copy.args, attrs=copy.attrs, checked_type=old.checked_type)

    def on(self, old: Expr, new: Expr, wanted: VirtualDevice) -> Expr:
        """The new form of an expression, copied if it is not on the device where this use wants it."""
        home = self.homes.get(old, wanted)
        return new if home is wanted else self.mark.copied(new, home, wanted)


def _with(node: Expr, *children: Expr) -> Expr:
    """Only annotations and copies come and go, so the type stays."""
    return node if children == node.children() else node.remade(children, node.checked_type)


def _written_devices(given: Constraints) -> Iterator[VirtualDevice]:
    for node in given.order:
        if isinstance(node, (Var, Function)):
            yield node.virtual_device
    for move in given.moves.values():
        yield from (move.source, move.destination)
