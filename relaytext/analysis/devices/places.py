"""Where the values of a planned module live."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from relaytext.analysis.devices.annotations import move_of
from relaytext.analysis.devices.constraints import Constraints
from relaytext.analysis.devices.domains import place_of
from relaytext.analysis.problems import require_module
from relaytext.analysis.types import inference
from relaytext.ir import (
    Call,
    Constructor,
    Expr,
    Function,
    Graph,
    Module,
    Op,
    TensorType,
    TupleType,
    Type,
    Var,
)
from relaytext.ir.attrs import DEVICE_OPERATORS
from relaytext.ir.dtypes import layout
from relaytext.ir.graph import roots_of
from relaytext.ir.module import to_module
from relaytext.ir.node import children_of
from relaytext.ir.order import post_order
from relaytext.target import UNCONSTRAINED, Target, VirtualDevice
from relaytext.target.device import device_type_of

Types = Callable[[Expr], Type | None]


class Copy(NamedTuple):
    """A ``device_copy``. ``bytes`` is None where the size of what is copied is not known."""

    call: Call
    source: VirtualDevice
    destination: VirtualDevice
    bytes: int | None


@dataclass(frozen=True, repr=False)
class Placement:
    """The device of every expression of a module, and its copies in the order in which they are computed."""

    devices: Mapping[Expr, VirtualDevice]
    copies: Sequence[Copy]

    def __getitem__(self, expr: Expr) -> VirtualDevice:
        return self.devices[expr]

    def __contains__(self, expr: Expr) -> bool:
        return expr in self.devices

    def __repr__(self) -> str:
        return f"<Placement of {len(self.devices)} expressions with {len(self.copies)} copies>"


def is_planned(mod: Module) -> bool:
    """Whether every parameter and result has a device, and no ``on_device`` is still a mere hint."""
    return Constraints(mod).is_planned


def read_devices(mod: Module) -> Constraints:
    """The constraints of a module, with all that follows from taking its annotations as a plan."""
    return Constraints(mod).read_as_planned()


def placement(mod: Module) -> Placement:
    """The device of every expression. Where the module does not tell, it is unconstrained.

    A function's device is that of its result. An operator has none, but each call of it has.

    >>> from relaytext import parse
    >>> mod = parse('fn (%x, virtual_device="cuda:0") { exp(%x) }')
    >>> print(placement(mod)[mod["main"].params[0]])
    cuda:0
    """
    return placement_of(read_devices(mod), types_in(mod))


def placement_of(constraints: Constraints, types: Types) -> Placement:
    mod = constraints.module
    devices = {node: place_of(domain).device for node, domain in constraints.domains.items()}
    for function in constraints.order:
        if isinstance(function, Function) and function in constraints.sealed:
            inside = post_order([function.body], children_of, devices)
            devices.update(dict.fromkeys(inside, devices[function]))
    devices.update({node: UNCONSTRAINED for node in devices if type(node) in (Op, Constructor)})
    devices.update(
        {function: UNCONSTRAINED for function in mod.functions.values() if function not in devices}
    )
    copies = [
        Copy(call, place_of(constraints.parameters[call][0]).device, devices[call], size_of(types(call)))
        for call, move in constraints.moves.items()
        if move.is_copy and isinstance(call, Call)
    ]
    return Placement(devices, copies)


def stated_devices(node: Module | Expr, graph: Graph) -> Mapping[Expr, VirtualDevice]:
    """Where values are, as far as a program tells. It is empty for one that names no device."""
    written = _written_devices(graph.order)
    return _spelled(read_devices(to_module(node)), written) if written else {}


def planned_devices(node: Module | Expr) -> Mapping[Expr, VirtualDevice]:
    """The devices of a planned program, which a pass must give to a new parameter. Any other has none."""
    if all(root.virtual_device == UNCONSTRAINED for root in roots_of(node) if isinstance(root, Function)):
        return {}
    constraints = read_devices(to_module(node))
    return _spelled(constraints, _written_devices(constraints.order)) if constraints.is_planned else {}


def _written_devices(nodes: Sequence[Expr]) -> list[VirtualDevice]:
    written = [node.virtual_device for node in nodes if type(node) is Var or type(node) is Function]
    if any(type(node) is Op and node.name in DEVICE_OPERATORS for node in nodes):
        moves = filter(None, map(move_of, nodes))
        written += [end for move in moves for end in (move.source, move.destination)]
    return [device for device in written if not device.is_fully_unconstrained]


def _spelled(constraints: Constraints, written: Sequence[VirtualDevice]) -> dict[Expr, VirtualDevice]:
    """The device of each value, spelled as the text first spells it."""
    spelled = {device: device for device in reversed(written)}
    devices = placement_of(constraints, lambda _: None).devices
    return {node: spelled.get(device, device) for node, device in devices.items()}


def types_in(mod: Module) -> Types:
    """The inferred type of each node, where there is one. Inference waits for the first question."""

    @cache
    def inferred() -> Mapping[Expr, Type | None]:
        return inference(mod).types

    return lambda node: inferred().get(node)


def size_of(*types: Type | None) -> int | None:
    """The bytes that values of these types take together, or None if some size is not known."""
    sizes = [size for size in map(_bytes, types) if size is not None]
    return sum(sizes) if len(sizes) == len(types) else None


def _bytes(type_: Type | None) -> int | None:
    if isinstance(type_, TupleType):
        return size_of(*type_.fields)
    if not isinstance(type_, TensorType) or not type_.dtype:
        return None
    _, bits, lanes = layout(type_.dtype)
    dims = [dim for dim in type_.shape if isinstance(dim, int) and dim >= 0]
    return math.prod(dims) * -(-bits * lanes // 8) if len(dims) == len(type_.shape) and lanes > 0 else None


def functions_by_target(mod: Module) -> dict[Target | None, list[str]]:
    """The names of the global functions, by the target of their result's device.

    Functions for external code generators, and those that have no target, are under None.
    """
    require_module(mod)
    external = device_type_of("ext_dev")
    groups: dict[Target | None, list[str]] = {}
    for name, function in mod.functions.items():
        is_ours = isinstance(function, Function) and "Compiler" not in function.attrs
        device = function.virtual_device if isinstance(function, Function) and is_ours else UNCONSTRAINED
        groups.setdefault(None if device.device_type == external else device.target, []).append(name)
    return groups
