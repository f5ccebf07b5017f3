"""The device table of TVM's virtual machine."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.analysis.devices.annotations import closure_of, own_functions
from relaytext.analysis.devices.places import placement_of, read_devices
from relaytext.analysis.problems import named
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Expr, Module, type_of, walk
from relaytext.target import CompilationConfig, VirtualDevice
from relaytext.target.device import OPEN


class DeviceTable(NamedTuple):
    """``devices[0]`` is the host. ``indexes`` has, for each function, the entry of each parameter."""

    devices: list[VirtualDevice]
    indexes: dict[str, list[int]]


def vm_param_devices(mod: Module, config: CompilationConfig) -> DeviceTable:
    """The table for a planned and lifted module. A closure's captures come before its own parameters."""
    require_config(config)
    places = placement_of(read_devices(mod), type_of)
    host = config.host_virtual_device
    entries = {host: 0}

    def index(node: Expr, device: VirtualDevice) -> int:
        try:
            device = config.canonical_virtual_device(device)
        except RelayValueError as error:
            raise node.error(str(error)) from None
        return 0 if _is_host_memory(device, host) else entries.setdefault(device, len(entries))

    indexes = {}
    for name, function in own_functions(mod).items():
        inner = closure_of(function)
        params = [*function.params, *(inner.params if inner else ())]
        for param in params:
            if param.virtual_device.is_fully_unconstrained:
                raise param.error(f"{named(param)} has no device; plan_devices gives it one")
        indexes[name] = [index(param, param.virtual_device) for param in params]
        for node in walk(function):
            if not places[node].is_fully_unconstrained:
                index(node, places[node])
    return DeviceTable(list(entries), indexes)


def _is_host_memory(device: VirtualDevice, host: VirtualDevice) -> bool:
    return (
        device.device_type == host.device_type
        and device.virtual_device_id in (OPEN, host.virtual_device_id)
        and device.memory_scope in ("", "global")
    )


def require_config(config: object) -> None:
    if not isinstance(config, CompilationConfig):
        raise RelayTypeError(f"expected a CompilationConfig, not {type(config).__name__}")
