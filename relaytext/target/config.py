"""The targets of one compilation, and the devices that follow from them."""

from __future__ import annotations

from relaytext.errors import RelayValueError
from relaytext.target.canon import Targets, target_list
from relaytext.target.device import CPU, HEXAGON, OPEN, VirtualDevice, device_name, device_type_of
from relaytext.target.messages import show
from relaytext.target.target import Target


class CompilationConfig:
    """The host, the targets that operators run on, and the device of whatever is left unplaced.

    >>> config = CompilationConfig(["cuda", "llvm"], fallback_device_type="cuda")
    >>> print(config.host_virtual_device, config.default_virtual_device)
    cpu:0 cuda:0
    """

    def __init__(self, targets: Targets, fallback_device_type: int | str | None = None) -> None:
        given = target_list(targets)
        if not given:
            raise RelayValueError("a CompilationConfig needs at least one target")
        self._host = _choose_host(given).with_host(None)
        self._targets = tuple(target.with_host(self._host) for target in given)
        self._by_type = _first_of_each_type(self._targets)
        self._shared_targets = {target: target for target in (self._host, *self._targets)}
        self._canonical: dict[VirtualDevice, VirtualDevice] = {}

        if fallback_device_type is not None:
            default = device_type_of(fallback_device_type)
            if default <= 0:
                raise RelayValueError(f"the fallback device type must be positive, not {default}")
        elif len(self._by_type) == 1:
            (default,) = self._by_type
        elif CPU in self._by_type:
            default = CPU
        else:
            raise RelayValueError(
                f"the targets are for {self._device_names()} and none is for cpu, "
                "so a fallback device type must say which is the default"
            )
        self._default_device = self.canonical_virtual_device(VirtualDevice(default, 0))
        self._host_device = self.canonical_virtual_device(VirtualDevice(OPEN, 0, self._host))

    @property
    def host_target(self) -> Target:
        return self._host

    @property
    def primitive_targets(self) -> tuple[Target, ...]:
        """The targets as given, each with ``host_target`` as its host."""
        return self._targets

    @property
    def host_virtual_device(self) -> VirtualDevice:
        """Where shapes live. It differs from the CPU device, whose target has a host."""
        return self._host_device

    @property
    def default_virtual_device(self) -> VirtualDevice:
        return self._default_device

    def canonical_virtual_device(self, device: VirtualDevice) -> VirtualDevice:
        """``device`` with the first target of its type if it has none. Equal results are one object.

        The unconstrained device stays unconstrained.
        """
        found = self._canonical.get(device)
        if found is None:
            full = self._completed(device)
            found = self._canonical[device] = self._canonical.setdefault(full, full)
        return found

    def _completed(self, device: VirtualDevice) -> VirtualDevice:
        if device.absent_index is not None:
            raise RelayValueError(f"the device {device} is not known, because the text's metadata is missing")
        if device.target is not None:
            target = self._shared_targets.get(device.target, device.target)
        elif device.is_fully_unconstrained:
            target = None
        elif device.device_type == OPEN:
            raise RelayValueError(f"the device {show(str(device))} needs a device type or a target")
        elif (target := self._by_type.get(device.device_type)) is None:
            raise RelayValueError(
                f"there is no target for {device_name(device.device_type)} "
                f"(device type {device.device_type}); the targets are for {self._device_names()}"
            )
        return VirtualDevice(device.device_type, device.virtual_device_id, target, device.memory_scope)

    def _device_names(self) -> str:
        return ", ".join(map(device_name, self._by_type))

    def __repr__(self) -> str:
        default = self._default_device.device_type
        return f"CompilationConfig({list(self._targets)}, fallback_device_type={default})"


def _choose_host(targets: list[Target]) -> Target:
    for target in targets:
        if target.host is not None:
            return target.host
    for target in targets:
        if target.get_target_device_type() in (CPU, HEXAGON):
            return target
    return Target("llvm")


def _first_of_each_type(targets: tuple[Target, ...]) -> dict[int, Target]:
    by_type: dict[int, Target] = {}
    kinds: set[str] = set()
    for target in targets:
        kind, code = target.kind, target.get_target_device_type()
        if code <= 0:
            raise RelayValueError(f"the target {show(kind.name)} has no known device type")
        if kind.name in kinds:
            raise RelayValueError(f"two targets are of the kind {kind.name}; each kind may appear once")
        kinds.add(kind.name)
        first = by_type.setdefault(code, target)
        if first is not target and (first.kind.is_external_codegen or not kind.is_external_codegen):
            raise RelayValueError(
                f"{first.kind.name} and {kind.name} are both for {device_name(code)}; "
                "the first must be an ordinary target and the others external code generators"
            )
    return by_type
