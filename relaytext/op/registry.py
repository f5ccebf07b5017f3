"""One record for each operator, whether TVM 0.19 has it or a user registered it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple

from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Attrs, Call, Module, Op, Type, ops
from relaytext.ir.attrs import RECORD, TYPE_KEY, fields_of
from relaytext.wording import clip

Infer = Callable[[Sequence[Any], Mapping[str, Any]], Type]
Evaluate = Callable[[Sequence[Any], Mapping[str, Any]], Any]
#: Where an argument or a result lives: on the host, on any device, on the one that the attributes name, or
#: on one device with all the others that are "together".
DeviceRole = Literal["host", "any", "named", "together"]


class Operator(NamedTuple):
    """What is known of an operator. Its type rule, kernel and lowering are loaded on first use."""

    name: str
    #: -1 for any number.
    num_inputs: int
    #: The position of each argument, by the name that its rule and its messages use.
    roles: Mapping[str, int]
    #: The type of each attribute that TVM declares.
    fields: Mapping[str, ops.RecordField]
    #: The rule and the kernel that ``register_op`` was given.
    infer: Infer | None = None
    evaluate: Evaluate | None = None
    #: Empty if the arguments and the result are on one device. Otherwise a role for each argument and then
    #: one for the result, for each number of arguments that it has ever taken.
    devices: Sequence[Sequence[DeviceRole]] = ()
    #: True if the first argument is a function that lowering has turned into TIR.
    calls_tir: bool = False
    #: The number of arguments that it took in an older release of TVM.
    older_num_inputs: int | None = None
    #: True if only TVM's passes write it, so that an older number of arguments is never a slip of the hand.
    is_generated: bool = False
    #: True if it takes any attribute at all.
    is_open: bool = False
    #: True if a pattern matches its two operands in either order.
    commutes: bool = False
    #: True if a call does more than give a value: it makes, fills or frees a buffer, or runs a user's hook.
    has_effects: bool = False
    #: The positions of the arguments that TVM can only compile when they are constants.
    constants: Sequence[int] = ()

    @property
    def is_built_in(self) -> bool:
        return self.name in ops.operators()

    @property
    def defaults(self) -> Mapping[str, Any]:
        """Every attribute and its default, which is None where there is none."""
        return ops.defaults_of(self.name)

    @property
    def added(self) -> Mapping[str, Any]:
        """The attributes that ``register_op`` declared, with their defaults."""
        return ops.REGISTERED_DEFAULTS.get(self.name, {})

    def device_roles(self, count: int) -> Sequence[DeviceRole]:
        """The roles in ``devices`` for a call with ``count`` arguments, or none."""
        return next((roles for roles in self.devices if len(roles) == count + 1), ())


_ALLOCATES = {"older_num_inputs": 2, "is_generated": True, "has_effects": True}
_FACTS: dict[str, dict[str, Any]] = {
    "add": {"commutes": True},
    "arange": {"constants": (0, 1, 2)},
    "call_lowered": {"devices": [("any", "together", "together")], "calls_tir": True},
    "debug": {"has_effects": True},
    "dyn.image.resize2d": {"older_num_inputs": 2},
    "memory.alloc_storage": {
        "devices": [("host", "host", "host", "named"), ("host", "host", "named")],
        "constants": (2,),
        **_ALLOCATES,
    },
    "memory.alloc_tensor": {
        "devices": [("together", "host", "host", "together"), ("together", "host", "together")],
        **_ALLOCATES,
    },
    "memory.kill": {"has_effects": True},
    "multiply": {"commutes": True},
    "nn.pad": {"older_num_inputs": 1},
    "strided_slice": {"older_num_inputs": 4},
    "vision.get_valid_counts": {"older_num_inputs": 1},
    "vision.non_max_suppression": {"older_num_inputs": 4},
    "vm.invoke_tvm_op": {
        "devices": [("any", "together", "together", "together")],
        "calls_tir": True,
        "has_effects": True,
    },
    "vm.reshape_tensor": {"devices": [("together", "host", "together")]},
    "vm.shape_of": {"devices": [("any", "host")]},
}
_QUANTIZATION_PARAMETERS = ("_scale", "_scales", "_zero_point", "_zero_points")

_registered: dict[str, Operator] = {}


def find_op(name: str | None) -> Operator | None:
    """The record of an operator, or None if it is neither TVM's nor registered.

    >>> find_op("nn.softmax").defaults
    {'axis': -1}
    """
    if name in _registered:
        return _registered[name]
    return built_in(name) if name in ops.operators() else None


def op_names() -> list[str]:
    return sorted(ops.operators().keys() | _registered.keys())


@cache
def built_in(name: str) -> Operator:
    entry = ops.operators()[name]
    roles = {role: position for position, role in enumerate(entry.arguments or ())}
    facts: dict[str, Any] = {
        "is_open": entry.actual is not None and entry.actual.type_key == "DictAttrs",
        "constants": [at for role, at in roles.items() if role.endswith(_QUANTIZATION_PARAMETERS)],
    }
    return Operator(name, entry.num_inputs, roles, entry.fields, **facts | _FACTS.get(name, {}))


def register_op(
    name: str,
    *,
    num_inputs: int | None = None,
    attrs: Mapping[str, Any] | None = None,
    infer: Infer | None = None,
    evaluate: Evaluate | None = None,
) -> None:
    """Declare an operator of a fork of TVM, or more attributes for one of TVM's own.

    ``attrs`` maps names to defaults. ``infer`` gets the argument types and all the attributes. It returns the
    type of the result, or raises ``ValueError`` to refuse the call. ``evaluate`` gets the arguments as arrays
    and all the attributes, and returns the value. For one of TVM's operators it replaces our kernel.
    """
    if not isinstance(name, str) or not name:
        raise RelayTypeError("the name of an operator is a string, such as 'npu.pack'")
    if num_inputs is not None and (type(num_inputs) is not int or num_inputs < -1):
        raise RelayValueError(f"num_inputs is a count, or None for any number, not {clip(repr(num_inputs))}")
    if attrs is not None and not (isinstance(attrs, Mapping) and all(isinstance(key, str) for key in attrs)):
        raise RelayTypeError("attrs maps the names of attributes to their defaults")
    if infer is not None and not callable(infer):
        raise RelayTypeError("infer is a function of the argument types and the attributes")
    if evaluate is not None and not callable(evaluate):
        raise RelayTypeError("evaluate is a function of the argument values and the attributes")
    added = dict(Attrs(attrs or {}))
    if name not in ops.operators():
        count = -1 if num_inputs is None else num_inputs
        _registered[name] = Operator(name, count, {}, {}, infer, evaluate, is_open=attrs is None)
        ops.REGISTERED_DEFAULTS[name] = added
        return
    known = _registered.get(name) or built_in(name)
    if infer is not None or num_inputs not in (None, known.num_inputs):
        raise RelayValueError(
            f"{name} is an operator of TVM 0.19, so register_op can only add attributes and a kernel"
        )
    own = ops.built_in_defaults(name)
    if changed := [key for key in added if key in own and added[key] != own[key]]:
        raise RelayValueError(f"{name} has the attribute {changed[0]} already, and its default cannot change")
    _registered[name] = known._replace(evaluate=evaluate or known.evaluate)
    new = {key: default for key, default in added.items() if key not in own}
    ops.REGISTERED_DEFAULTS[name] = {**known.added, **new}


def operator_of(call: Call) -> Operator | None:
    return find_op(call.op.name) if isinstance(call.op, Op) else None


def unknown_attributes(call: Call, operator: Operator) -> list[Any]:
    """The attributes of a call that its operator does not have."""
    known: Mapping[str, Any] = operator.defaults
    if TYPE_KEY in call.attrs:
        if not (fields := fields_of(operator.name, call.attrs)):
            return []
        known = {**fields, **operator.added}
    if operator.is_open:
        return []
    return [key for key in call.attrs if key not in known and key not in (TYPE_KEY, RECORD)]


def has_old_header(mod: Module | None) -> bool:
    """Whether a module's text began with ``v0.0.4``, as it did until 2020."""
    frame = mod.spelling.frame if mod else None
    return frame is not None and frame.header.startswith("v")


def is_of_another_release(call: Call, operator: Operator, is_old: bool) -> bool:
    """Whether a call shows that it was not written for TVM 0.19, so that a misfit need not be a mistake.

    An unknown attribute may as well be a slip of the hand. It counts only beside an older number of
    arguments, or a recorded type, which shows that some TVM took the call.
    """
    if not operator.is_built_in:
        return False
    if is_old or RECORD in call.attrs:
        return True
    is_recorded, has_unknown = call.checked_type is not None, bool(unknown_attributes(call, operator))
    if len(call.args) == operator.older_num_inputs:
        return is_recorded or has_unknown or operator.is_generated
    return is_recorded and has_unknown
