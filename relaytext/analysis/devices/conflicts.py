"""Values that are used on another device than their own."""

from __future__ import annotations

from relaytext.analysis.devices.annotations import operator_name
from relaytext.analysis.devices.constraints import Constraints, Demand, close
from relaytext.analysis.devices.domains import Clash, parts_of, place_of
from relaytext.analysis.problems import Problem, in_reading_order, named, problem
from relaytext.ir import Call, Constant, Function, Let, Module
from relaytext.target import VirtualDevice
from relaytext.wording import clip, printable


def check_devices(mod: Module) -> list[Problem]:
    """Every place where a value is used on another device with no copy.

    Where an ``on_device`` still lets planning add the copy, it is a note. If the module also lacks the
    device of some parameter or result, such places are left out.

    >>> from relaytext import parse
    >>> print(*check_devices(parse('fn (%x <virtual_device="cpu">, virtual_device="cuda") { exp(%x) }')))
    <string>:1:57: %x is on cpu, but exp(...) needs it on cuda, and there is no copy
    """
    return missing_copies(Constraints(mod))


def missing_copies(constraints: Constraints) -> list[Problem]:
    """For constraints that have not been read as a plan yet."""
    moves, conflicts = constraints.moves, constraints.conflicts
    if not constraints.has_signatures:
        hints = {call for call, move in moves.items() if not move.is_copy}
        conflicts = [(use, clash) for use, clash in conflicts if not hints >= {claim.node for claim in clash}]
    lowered = {
        call.args[-1]
        for call in constraints.parameters
        if isinstance(call, Call) and operator_name(call) == "call_lowered"
    }
    found = [
        _problem(use, clash, is_allowed=False)
        for use, clash in conflicts
        # Each device can have a constant of its own, and a TIR function chooses the scope of each buffer.
        if not isinstance(use.value, Constant)
        and not clash.is_of_hosts
        and not (use.user in lowered and clash.is_of_scopes)
    ]
    for bridge in constraints.bridges if constraints.has_signatures else ():
        if (clash := close(bridge)) and not clash.is_of_hosts:
            is_allowed = any(end in moves and not moves[end].is_pin for end in (bridge.user, bridge.value))
            found.append(_problem(bridge, clash, is_allowed))
    return in_reading_order(dict.fromkeys(found))


def _problem(use: Demand, clash: Clash, is_allowed: bool) -> Problem:
    wanted, found = told_apart(clash)
    at = use.user
    if isinstance(at, Function):
        user = "the function's result must be"
    elif isinstance(at, Let):
        user = f"{named(at.var)} is"
    else:
        user = f"{named(at)} needs it"
    value = named(use.value)
    if parts_of(use.found) and place_of(use.wanted) is place_of(use.found):
        value = f"a parameter of {value}"
    message = f"{value} is on {found}, but {user} on {wanted}, and there is no copy"
    if any(claim.device.absent_index is not None for claim in clash):
        return problem(at, f"{message}; without the metadata, the two may be one device", "note")
    if is_allowed:
        return problem(at, f"{message} yet; planning will add it", "note")
    return problem(at, message)


def told_apart(clash: Clash) -> tuple[str, str]:
    """Short names of the two devices, or long ones if only their targets differ."""
    a, b = clash.wanted.device, clash.found.device
    if a.target is None or b.target is None or a.target == b.target or a.device_type != b.device_type:
        return printable(str(a)), printable(str(b))
    return _with_target(a), _with_target(b)


def _with_target(device: VirtualDevice) -> str:
    return printable(f"{device} ({clip(str(device.target).rstrip(), 400)})")
