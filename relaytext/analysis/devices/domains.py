"""Unification of devices.

Data has one device, a ``DataDomain``. A function has one for each parameter and one for its result, so
whatever may be a function gets a ``FunctionDomain``. A function that is unified with data, as in a tuple,
collapses: all of it is then on that device. This is all that planning has to know of types.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from relaytext.ir import Expr
from relaytext.target import UNCONSTRAINED, VirtualDevice


class Claim(NamedTuple):
    """A device, and the node that asks for it."""

    device: VirtualDevice
    node: Expr


class Clash(NamedTuple):
    """Two claims that cannot both hold."""

    wanted: Claim
    found: Claim

    @property
    def is_of_scopes(self) -> bool:
        """Whether they differ in their memory scopes alone."""
        a, b = (_without_host(device, "") for device, _ in self)
        return self.wanted.device.memory_scope != self.found.device.memory_scope and a.join(b) is not None

    @property
    def is_of_hosts(self) -> bool:
        """Whether they differ in the hosts of their targets alone, which says nothing of where data is."""
        a, b = (_without_host(device, device.memory_scope) for device, _ in self)
        return a.join(b) is not None


def _without_host(device: VirtualDevice, scope: str) -> VirtualDevice:
    if device.absent_index is not None:
        return device
    target = device.target and device.target.with_host(None)
    return VirtualDevice(device.device_type, device.virtual_device_id, target, scope)


class DataDomain:
    """The device of some expressions that must be together. Only a root's fields count."""

    __slots__ = ("parent", "device", "claims")

    def __init__(self, claim: Claim | None = None) -> None:
        self.parent: DataDomain | None = None
        self.device = claim.device if claim else UNCONSTRAINED
        #: The annotations that set the device. One is added only if it fills an open field, so few are.
        self.claims: tuple[Claim, ...] = (claim,) if claim and not claim.device.is_fully_unconstrained else ()


class FunctionDomain:
    """A function's parameters and then its result, or no ``parts`` until it is known to be a function."""

    __slots__ = ("parent", "place", "parts")

    def __init__(self, place: DataDomain, parts: Sequence[Domain] = ()) -> None:
        self.parent: Domain | None = None
        #: That of the innermost result, which is what an annotation on a function speaks of.
        self.place = place
        self.parts = parts


Domain = DataDomain | FunctionDomain


def root_of(domain: Domain) -> Domain:
    while (parent := domain.parent) is not None:
        if parent.parent is None:
            return parent
        domain.parent = parent.parent  # which halves the way for the next search
        domain = parent.parent
    return domain


def place_of(domain: Domain) -> DataDomain:
    """The domain that holds the device of some data, or of a function's result."""
    place = domain.place if type(domain) is FunctionDomain else domain
    return place if place.parent is None else root_of(place)  # type: ignore[return-value]


def parts_of(domain: Domain) -> Sequence[Domain]:
    root = root_of(domain)
    return root.parts if isinstance(root, FunctionDomain) else ()


def as_function(domain: Domain, arity: int) -> Sequence[Domain]:
    """The domains of the parameters and the result of something that is called."""
    root = root_of(domain)
    if isinstance(root, DataDomain):
        return [root] * (arity + 1)
    if not root.parts:
        root.parts = [*(FunctionDomain(DataDomain()) for _ in range(arity)), FunctionDomain(root.place)]
    return root.parts if len(root.parts) == arity + 1 else [root.place] * (arity + 1)


def merge(wanted: DataDomain, found: DataDomain) -> Clash | None:
    """Make two roots one. If their devices disagree they stay as they are."""
    if wanted is found:
        return None
    if found.claims:
        joined = wanted.device.join(found.device)
        if joined is None:
            pairs = (Clash(a, b) for a in wanted.claims for b in found.claims)
            clashes = (pair for pair in pairs if pair.wanted.device.join(pair.found.device) is None)
            return min(clashes, key=lambda clash: clash.is_of_hosts)
        if joined is not wanted.device:
            wanted.device, wanted.claims = joined, wanted.claims + found.claims
    found.parent = wanted
    return None


def unify(wanted: Domain, found: Domain) -> Clash | None:
    """Make two domains one, as far as their devices allow, and give the first disagreement.

    A disagreement that is only about the hosts of targets is given only if there is no other.
    """
    if type(wanted) is DataDomain and type(found) is DataDomain:
        return merge(place_of(wanted), place_of(found))
    first: Clash | None = None
    pairs: list[tuple[Domain, Domain]] = [(wanted, found)]
    while pairs:
        a, b = map(root_of, pairs.pop())
        if a is b:
            continue
        if clash := merge(place_of(a), place_of(b)):
            first = clash if first is None or first.is_of_hosts else first
            if not clash.is_of_hosts:
                continue
        if isinstance(a, FunctionDomain) and isinstance(b, FunctionDomain):
            if a.parts and b.parts and len(a.parts) != len(b.parts):  # both were given to a generic function
                pairs += [(a.place, a), (a.place, b)]
            else:
                pairs += zip(a.parts, b.parts, strict=False)
                a.parts = a.parts or b.parts
                b.parent = a
        elif isinstance(a, FunctionDomain):
            pairs += [(part, b) for part in a.parts]
            a.parent = b
        elif isinstance(b, FunctionDomain):
            pairs += [(a, part) for part in b.parts]
            b.parent = a
    return first
