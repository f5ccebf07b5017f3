"""Virtual devices: where a value lives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.target.messages import show
from relaytext.target.target import Target, TargetLike
from relaytext.wording import near_miss

OPEN, CPU, HEXAGON = -1, 1, 16

DEVICE_NAMES: dict[int, str] = {
    1: "cpu",
    2: "cuda",
    3: "cuda_host",
    4: "opencl",
    7: "vulkan",
    8: "metal",
    9: "vpi",
    10: "rocm",
    11: "rocm_host",
    12: "ext_dev",
    13: "cuda_managed",
    14: "oneapi",
    15: "webgpu",
    16: "hexagon",
    32: "aocl",
    34: "opengl",  # 33 has no name here, since TVM reads "sdaccel" as 4
    35: "microdev",
}
_ALIASES = {1: "llvm c stackvm test hybrid composite", 2: "nvptx", 4: "cl sdaccel", 32: "aocl_sw_emu"}
_CODES = {
    name: code
    for table in (DEVICE_NAMES, _ALIASES)
    for code, names in table.items()
    for name in names.split()
}


def device_type_of(device: int | str | None) -> int:
    """The number of a device type that is given by number or by name. None is open."""
    if not isinstance(device, str):
        return _number(device, "a device type")
    if device not in _CODES:
        hint = near_miss(device, _CODES) or f"; the devices are {', '.join(DEVICE_NAMES.values())}"
        raise RelayValueError(f"unknown device {show(device)}{hint}")
    return _CODES[device]


def device_name(device_type: int) -> str:
    return DEVICE_NAMES.get(device_type) or f"device_type({device_type})"


def _number(value: object, what: str) -> int:
    if value is None:
        return OPEN
    if not isinstance(value, int) or isinstance(value, bool):
        raise RelayTypeError(f"{what} must be an integer, not {show(value)}")
    if not OPEN <= value < 2**63:
        raise RelayValueError(f"{what} must be -1 (open) or more and fit in 64 bits, not {show(value)}")
    return int(value)


class VirtualDevice:
    """A device type, a device number, a target and a memory scope, each of which may be open.

    >>> print(VirtualDevice("opencl", 0).join(VirtualDevice(memory_scope="global.texture")))
    opencl:0 global.texture
    """

    __slots__ = (
        "device_type",
        "virtual_device_id",
        "target",
        "memory_scope",
        "absent_index",
        "spelling",
        "is_fully_unconstrained",
        "_fields",
        "_hash",
    )

    _fields: tuple[int, int, Target | None, str, int | None]
    _hash: int

    if TYPE_CHECKING:  # plain slots at run time, where __setattr__ guards them

        @property
        def device_type(self) -> int: ...
        @property
        def virtual_device_id(self) -> int: ...
        @property
        def target(self) -> Target | None: ...
        @property
        def memory_scope(self) -> str: ...
        @property
        def absent_index(self) -> int | None: ...
        @property
        def spelling(self) -> Any: ...
        @property
        def is_fully_unconstrained(self) -> bool: ...

    def __new__(
        cls,
        device_type: int | str | None = OPEN,
        virtual_device_id: int | None = OPEN,
        target: TargetLike | None = None,
        memory_scope: str | None = "",
    ) -> VirtualDevice:
        code = device_type_of(device_type)
        if memory_scope is not None and not isinstance(memory_scope, str):
            raise RelayTypeError(f"a memory scope must be a string, not {show(memory_scope)}")
        found = None if target is None else Target(target)
        if found is not None and (own := found.get_target_device_type()) >= 0:
            if code not in (OPEN, own):
                raise RelayValueError(
                    f"the target {show(found.kind.name)} is for {device_name(own)}, "
                    f"but the device is {device_name(code)}"
                )
            code = own
        return _make(code, _number(virtual_device_id, "a device id"), found, str.__str__(memory_scope or ""))

    @staticmethod
    def parse(text: str) -> VirtualDevice:
        """Read ``"cuda:1"``, or ``"cuda"``, which leaves the id open."""
        if not isinstance(text, str):
            raise RelayTypeError(f"a device must be a string such as 'cuda:0', not {show(text)}")
        name, colon, digits = text.partition(":")
        if colon and not (digits.isascii() and digits.isdigit() and len(digits) < 20):
            raise RelayValueError(f"expected a device such as 'cuda' or 'cuda:0', not {show(text)}")
        return VirtualDevice(name, int(digits) if colon else OPEN)

    @staticmethod
    def absent(index: int) -> VirtualDevice:
        """The device ``meta[VirtualDevice][index]`` of a text whose metadata was left out."""
        if _number(index, "a metadata index") == OPEN:
            raise RelayValueError(f"a metadata index must be 0 or more, not {show(index)}")
        return _make(OPEN, OPEN, None, "", int(index))

    def spelled(self, spelling: object) -> VirtualDevice:
        """An equal device that remembers how a text wrote it."""
        return _make(*self._fields, spelling)

    @property
    def is_fully_constrained(self) -> bool:
        return self.target is not None and self.virtual_device_id != OPEN and self.memory_scope != ""

    @property
    def fingerprint(self) -> str:
        """ASCII text that equal devices share, and no others, in every run."""
        code, number, target, scope, index = self._fields
        return f"VirtualDevice({code},{number},{target and target.fingerprint},{scope!a},{index})"

    def join(self, other: VirtualDevice) -> VirtualDevice | None:
        """The device with everything that either one sets, or None if they disagree."""
        if other.is_fully_unconstrained or self == other:
            return self
        if self.is_fully_unconstrained:
            return other
        if self.absent_index is not None or other.absent_index is not None:
            return None
        joined = []
        for mine, theirs, unset in zip(self._fields, other._fields, _NOTHING, strict=True):
            if mine != unset and theirs != unset and mine != theirs:
                return None
            joined.append(theirs if mine == unset else mine)
        return self._or_new(other, tuple(joined))

    def default(self, other: VirtualDevice) -> VirtualDevice:
        """This device with its open fields taken from ``other``; the target only if it suits."""
        if self.is_fully_unconstrained:
            return other
        if self.absent_index is not None:
            return self
        code = other.device_type if self.device_type == OPEN else self.device_type
        number = other.virtual_device_id if self.virtual_device_id == OPEN else self.virtual_device_id
        target = self.target or (other.target if other.device_type == code else None)
        return self._or_new(other, (code, number, target, self.memory_scope or other.memory_scope, None))

    def _or_new(self, other: VirtualDevice, fields: tuple[Any, ...]) -> VirtualDevice:
        """A device with these fields: one of the two, if it has them."""
        if fields == self._fields:
            return self
        return other if fields == other._fields else _make(*fields)

    def __eq__(self, other: object) -> bool:
        return self._fields == other._fields if isinstance(other, VirtualDevice) else NotImplemented

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        if self.absent_index is not None:
            return f"meta[VirtualDevice][{self.absent_index}]"
        if self.is_fully_unconstrained:
            return "unconstrained"
        name = "any" if self.device_type == OPEN else device_name(self.device_type)
        number = "" if self.virtual_device_id == OPEN else f":{self.virtual_device_id}"
        return f"{name}{number} {self.memory_scope}" if self.memory_scope else name + number

    def __repr__(self) -> str:
        if self.absent_index is not None:
            return f"VirtualDevice.absent({self.absent_index})"
        fields = zip(self.__slots__, self._fields, _NOTHING, strict=False)
        given = [f"{name}={value!r}" for name, value, unset in fields if value != unset]
        return f"VirtualDevice({', '.join(given)})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _make, (*self._fields, self.spelling)

    if not TYPE_CHECKING:  # a visible __setattr__ would let the type checker pass any assignment

        def __setattr__(self, name, value):
            raise AttributeError("a VirtualDevice cannot be changed")

        def __delattr__(self, name):
            raise AttributeError("a VirtualDevice cannot be changed")


_NOTHING = (OPEN, OPEN, None, "", None)


def _make(
    code: int,
    number: int,
    target: Target | None,
    scope: str,
    index: int | None = None,
    spelling: object = None,
) -> VirtualDevice:
    device = object.__new__(VirtualDevice)
    fields = (code, number, target, scope, index)
    slots = (*fields, spelling, fields == _NOTHING, fields, hash(fields))
    for name, value in zip(VirtualDevice.__slots__, slots, strict=True):
        object.__setattr__(device, name, value)
    return device


UNCONSTRAINED = VirtualDevice()
