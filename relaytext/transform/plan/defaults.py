"""Choosing a device for whatever the annotations leave open."""

from __future__ import annotations

from collections import defaultdict

from relaytext.analysis.devices.constraints import Constraints, Demand, close
from relaytext.analysis.devices.domains import DataDomain, Domain, parts_of, place_of, root_of
from relaytext.ir import Call, Expr, Function, Let
from relaytext.target import CompilationConfig, VirtualDevice
from relaytext.target.device import OPEN


def avoid_copies(constraints: Constraints) -> None:
    """Close each bridge, which is a place for a copy, unless a hint or the devices call for that copy."""
    moves = constraints.moves
    inside: dict[Expr, Demand] = {}
    aliases: list[Expr] = []
    for bridge in constraints.bridges:
        if bridge.user in moves and bridge.found is constraints.parameters[bridge.user][0]:
            inside[bridge.user] = bridge
        else:
            close(bridge)  # so all the users of one hint are on one device, if they can be
            hint = bridge.value
            if isinstance(bridge.user, (Let, Function)) and isinstance(hint, Call) and moves[hint].is_hint:
                # settle_hints leaves a hint here only around a variable, which is best used where it is.
                aliases += [hint.args[0], hint]
    flagless = [call for call, move in moves.items() if move.is_loose and not move.is_hint]
    for call in (*aliases, *flagless):
        if call in inside:
            close(inside[call])


def apply_defaults(constraints: Constraints, config: CompilationConfig) -> None:
    """From the top: a result takes the default device, and its parameters that of the result.

    The first default to arrive wins, field by field.
    """
    filler = _Filler(config)
    domains, default = constraints.domains, config.default_virtual_device
    followers: defaultdict[DataDomain, list[Domain]] = defaultdict(list)
    for node in constraints.operands:
        if type(node) is Call:
            below = constraints.parameters.get(node, ())
        elif type(node) is Let:
            below = (domains[node.var],)
        elif type(node) is Function and node not in constraints.sealed:
            below = (domains[node],)
        else:
            continue
        place = place_of(domains[node])
        if place.device.virtual_device_id == OPEN:
            filler.fill(place, default)
        if below:
            below = (*below, domains[node])
            followers[place] += below
            for domain in below:
                filler.fill(domain, place.device)
    # A memory scope can reach a result after its parameters had their turn. If it did not go on to them
    # now, it would when the module is planned again.
    while filler.scoped:
        place = filler.scoped.pop()
        for domain in followers.pop(place, ()):
            filler.fill(domain, place.device)
    for domain in domains.values():
        if place_of(domain).device.virtual_device_id == OPEN:
            filler.fill(domain, default)


class _Filler:
    def __init__(self, config: CompilationConfig) -> None:
        self.config = config
        #: The places that have just been given a memory scope.
        self.scoped: list[DataDomain] = []
        # A second default changes nothing, unless it is the first to have a scope.
        self._filled: set[tuple[Domain, bool]] = set()

    def fill(self, domain: Domain, default: VirtualDevice) -> None:
        """Fill in the open fields of a device, or of all the devices of a function."""
        stack = [domain]
        while stack:
            domain = root_of(stack.pop())
            place = place_of(domain)
            old = place.device
            gains_scope = bool(default.memory_scope) and not old.memory_scope
            if gains_scope or old.virtual_device_id == OPEN or old.target is None:
                place.device = self.config.canonical_virtual_device(old.default(default))
                if gains_scope:
                    self.scoped.append(place)
            if domain is not place and (key := (domain, bool(default.memory_scope))) not in self._filled:
                self._filled.add(key)
                stack += parts_of(domain)
