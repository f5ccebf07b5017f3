"""What a reader, a rule or a kernel sees of a call: its attributes, and the types of its arguments."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, NoReturn

from relaytext.ir import Call, Expr, IntImm, MetaRef, Opaque, TensorType, TupleType, Type
from relaytext.ir.agreement import types_agree
from relaytext.ir.attrs import RECORD, TYPE_KEY, plain
from relaytext.ir.dtypes import normal_dtype
from relaytext.ir.short import shown
from relaytext.ir.types import AnyDim, Dim
from relaytext.op.layouts import TensorLayout, read_layout
from relaytext.op.registry import Operator
from relaytext.op.sizes import Refusal, differ
from relaytext.wording import clip, counted

_INTEGERS = frozenset({int, IntImm})
_RANKS = {0: "a scalar", 1: "a vector"}


class Pending(Exception):
    """The rule needs the type of an argument that is not known yet."""


class NoRule(Exception):
    """The rule cannot tell the type, as when an attribute was in metadata that the text lacks.

    It has a text if the reason is another.
    """


class Rule(NamedTuple):
    apply: Callable[[Site], Type]
    #: The position of each argument, by the name that the rule and its messages use.
    roles: Mapping[str, int]
    #: True if the result has the first argument's type, so that either tells the other.
    keeps_type: bool = False
    #: The positions of the arguments that have one dtype.
    alike: Sequence[int] = ()


def is_integer(dtype: str) -> bool:
    """Booleans count, since TVM stores them as ``uint1``."""
    return dtype.startswith(("int", "uint", "bool"))


def is_float(dtype: str) -> bool:
    return "float" in dtype or dtype.startswith("custom")


def axis_within(axis: int, rank: int, name: str = "axis") -> int:
    """An axis counted from the front."""
    if not -rank <= axis < rank:
        raise Refusal(f"{name} {int(axis)} is out of range for {counted(rank, 'axis', 'axes')}")
    return axis + rank if axis < 0 else axis


def same_dtype(first: TensorType, *others: TensorType) -> str:
    for other in others:
        if other.dtype != first.dtype:
            raise Refusal(f"{shown(first)} and {shown(other)} must have the same dtype")
    return first.dtype


class Site:
    """A call under a rule. Each method gives what was asked for, or else says what is wrong."""

    __slots__ = (
        "operator", "name", "roles", "defaults", "attrs", "args", "_node", "_recorded",
        "inferred", "is_general", "readings", "result",
    )  # fmt: skip

    #: The type of the call, which is there once the rule has run for a kernel, a lowering or a cost.
    result: Type

    def __init__(
        self,
        operator: Operator,
        attrs: Mapping[str, Any],
        args: Sequence[Type | None],
        node: Call | None = None,
        recorded: Type | None = None,
    ) -> None:
        self.operator, self.name, self.roles = operator, operator.name, operator.roles
        self.defaults, self.attrs, self.args = operator.defaults, attrs, args
        self._node, self._recorded = node, recorded
        #: What each reader has made of the call.
        self.readings: dict[object, Any] = {}
        #: The types that the rule found for arguments that had none, by position.
        self.inferred: dict[int, Type] = {}
        #: True while the result follows from the types and attributes alone, and so holds for like calls.
        self.is_general = True

    def recorded(self) -> Type | None:
        """The type that the text gives this call."""
        self.is_general = False
        return self._recorded

    def expr(self, role: str) -> Expr | None:
        self.is_general = False
        return self._node and self._node.args[self.roles[role]]

    @property
    def spatial(self) -> str:
        """The spatial letters of a layout, by the operator's name: "W" for ``nn.conv1d``, and else "HW"."""
        return _spatial_letters(self.name)

    @property
    def made(self) -> TensorType:
        """The ``result`` of a call that gives one tensor."""
        assert isinstance(self.result, TensorType)
        return self.result

    # Arguments

    def is_known(self, role: str) -> bool:
        return self.args[self.roles[role]] is not None

    def type(self, role: str) -> Type:
        if (found := self.args[self.roles[role]]) is None:
            raise Pending
        return found

    def misfit(self, role: str, needed: str) -> NoReturn:
        raise Refusal(f"the {role} must be {needed}, not {shown(self.type(role))}")

    def tensor(self, role: str, rank: int | None = None) -> TensorType:
        found = self.args[self.roles[role]]
        if not isinstance(found, TensorType):
            self.misfit(role, "a tensor")
        if rank is not None and len(found.shape) != rank:
            self.misfit(role, _RANKS.get(rank, f"a tensor with {rank} axes"))
        return found

    def at_least(self, role: str, rank: int) -> TensorType:
        found = self.tensor(role)
        if len(found.shape) < rank:
            self.misfit(role, f"a tensor with at least {counted(rank, 'axis', 'axes')}")
        return found

    def integers(self, role: str, rank: int | None = None) -> TensorType:
        found = self.tensor(role, rank)
        if not is_integer(found.dtype):
            self.misfit(role, "of an integer dtype")
        return found

    def one_number(self, role: str) -> None:
        shape = self.tensor(role).shape
        if len(shape) > 1 or (shape and differ(shape[0], 1)):
            self.misfit(role, "one number")

    def length(self, role: str) -> int:
        """The length of a vector that has an entry for each axis of the result."""
        (length,) = self.tensor(role, 1).shape
        if isinstance(length, MetaRef):
            raise NoRule
        if not isinstance(length, int) or length < 0:
            self.misfit(role, "of a known length, on which the rank of the result depends")
        return length

    def tensors(self, role: str) -> Sequence[TensorType]:
        found = self.type(role)
        fields = found.fields if isinstance(found, TupleType) else ()
        tensors = [field for field in fields if isinstance(field, TensorType)]
        if not tensors or len(tensors) < len(fields):
            self.misfit(role, "a tuple of one or more tensors")
        return tensors

    def expect(self, role: str, needed: Type) -> None:
        """Check an argument's type, or infer it if it has none."""
        found = self.args[self.roles[role]]
        if found is None:
            self.inferred[self.roles[role]] = needed
        elif found is not needed and not types_agree(found, needed):
            self.misfit(role, shown(needed))

    # Attributes

    def value(self, name: str) -> Any:
        """An attribute as it is written, or else its default."""
        if name in self.attrs:
            value = self.attrs[name]
            return plain(value) if isinstance(value, tuple) else value
        if RECORD in self.attrs:
            raise NoRule
        return self.defaults[name]

    def all_attributes(self) -> dict[str, Any]:
        """Every attribute, as a user's rule or kernel gets them."""
        if RECORD in self.attrs:
            raise NoRule
        return {name: self.value(name) for name in (*self.defaults, *self.attrs) if name != TYPE_KEY}

    def require_attributes(self) -> None:
        """Give up if any attribute is absent or not interpreted."""
        if any(_is_unread(self.value(name)) for name in self.attrs):
            raise NoRule

    def wrong(self, name: str, needed: str) -> NoReturn:
        value = self.value(name)
        if _is_unread(value):
            raise NoRule
        if value is None:
            raise Refusal(f"{name} is missing; it must be {needed}")
        raise Refusal(f"{name} must be {needed}, not {clip(_spelled(value))}")

    def wrong_count(self, name: str, count: int) -> NoReturn:
        self.wrong(name, f"a list of {counted(count, 'positive integer')}")

    def integer(self, name: str, least: int | None = None) -> int:
        value = self.value(name)
        if not isinstance(value, int):
            self.wrong(name, "an integer")
        if least is not None and value < least:
            self.wrong(name, f"at least {least}")
        return value

    def maybe_integer(self, name: str) -> int | None:
        return None if self.value(name) is None else self.integer(name)

    def flag(self, name: str) -> bool:
        value = self.value(name)
        if not isinstance(value, int):
            self.wrong(name, "True or False")
        return bool(value)

    def number(self, name: str) -> float:
        value = self.value(name)
        if not isinstance(value, (int, float)):
            self.wrong(name, "a number")
        return value

    def text(self, name: str, *choices: str) -> str:
        value = self.value(name)
        if not isinstance(value, str) or (choices and value not in choices):
            self.wrong(name, " or ".join(f'"{choice}"' for choice in choices) or "a string")
        return value

    def dtype(self, name: str = "dtype", otherwise: str = "") -> str:
        """A dtype attribute, with ``otherwise`` in place of an empty one."""
        value = self.value(name)
        if otherwise and (value is None or value in ("", "void")):
            return otherwise
        if not isinstance(value, str) or not value:
            self.wrong(name, "a dtype")
        return normal_dtype(value)

    def list(self, name: str, kinds: Any, needed: str) -> tuple[Any, ...]:
        values = self.value(name)
        if not isinstance(values, tuple):
            self.wrong(name, f"a list of {needed}")
        for value in values:
            if not isinstance(value, kinds):
                self.wrong(name, f"a list of {needed}")
        return values

    def ints(self, name: str) -> tuple[int, ...]:
        values = self.attrs.get(name)
        if type(values) is tuple and _INTEGERS.issuperset(map(type, values)):
            return values
        return self.list(name, int, "integers")

    def maybe_ints(self, name: str) -> tuple[int, ...] | None:
        return None if self.value(name) is None else self.ints(name)

    def floats(self, name: str, count: int | None = None) -> tuple[float, ...]:
        values = self.list(name, (int, float), "numbers")
        if count not in (None, len(values)):
            self.wrong(name, f"a list of {count} numbers")
        return values

    def positive(self, name: str, count: int) -> tuple[int, ...]:
        """One positive integer for each of ``count`` axes. Like TVM, this overlooks any that follow."""
        values = self.ints(name)[:count]
        if len(values) < count or min(values, default=1) < 1:
            self.wrong_count(name, count)
        return values

    def sizes(self, name: str) -> tuple[Dim, ...]:
        return self.list(name, (int, AnyDim, Opaque, MetaRef), "sizes")

    def maybe_size(self, name: str) -> Dim | None:
        value: Dim | None = self.value(name)
        if not (value is None or isinstance(value, (int, AnyDim, Opaque, MetaRef))):
            self.wrong(name, "a size")
        return value

    def pairs(self, name: str, count: int, least: int | None = None) -> tuple[tuple[int, int], ...]:
        """An amount before and an amount after each of ``count`` axes."""
        needed = f"{count} pairs of integers" + ("" if least is None else f" from {least} up")
        pairs = self.list(name, tuple, needed)
        amounts = [amount for pair in pairs for amount in pair]
        if len(pairs) != count or any(len(pair) != 2 for pair in pairs):
            self.wrong(name, f"a list of {needed}")
        if not all(isinstance(amount, int) and (least is None or amount >= least) for amount in amounts):
            self.wrong(name, f"a list of {needed}")
        return pairs

    def axis(self, name: str = "axis", data: TensorType | None = None) -> int:
        """An axis of ``data``, or else of the argument of that name, counted from the front."""
        return axis_within(self.integer(name), len((data or self.tensor("data")).shape), name)

    def axes(self, name: str, data: TensorType) -> Sequence[int]:
        """A list of different axes, counted from the front."""
        axes = [axis_within(axis, len(data.shape)) for axis in self.ints(name)]
        if len(set(axes)) < len(axes):
            self.wrong(name, "a list of different axes")
        return axes

    def layout(self, name: str, capitals: str, otherwise: TensorLayout | None = None) -> TensorLayout:
        """A layout that has just these capitals, with ``otherwise`` in place of an empty one."""
        text = self.text(name)
        if otherwise and not text:
            return otherwise
        layout = read_layout(text)
        if len(layout.capitals) != len(capitals) or not layout.capitals.issuperset(capitals):
            self.wrong(name, f"a layout of the axes {capitals}")
        return layout


@cache
def _spatial_letters(name: str) -> str:
    rank = re.search("([123])d", name)
    return "DHW"[-int(rank[1]) :] if rank else "HW"


def _is_unread(value: Any) -> bool:
    """Whether a value is, or holds, a node of TVM's that is absent or that relaytext does not interpret."""
    return any(map(_is_unread, value)) if isinstance(value, tuple) else isinstance(value, (MetaRef, Opaque))


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_spelled, value[:30]))}]"
    return f'"{value}"' if isinstance(value, str) else str(value)
