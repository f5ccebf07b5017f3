"""Making one call of an operator. A recipe proposes, and the operator's type rule decides."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from relaytext import ir
from relaytext.ir import TensorType, TupleType, Type
from relaytext.ir.attrs import NO_ATTRS, fields_of, stated
from relaytext.ir.types import Dim
from relaytext.op.registry import find_op
from relaytext.op.rules import rule_for
from relaytext.op.sizes import Refusal
from relaytext.op.typer import Typer, Typing
from relaytext.testing.strategies.choices import Chooser

SIZES = (2, 4, 1, 3, 6, 8)
#: The type rules get the types of the arguments apart from the call, which holds this for each.
_ARGUMENT = ir.Var("argument")


class Recipe(NamedTuple):
    """How to call an operator. The data is its first argument, or the first field of that."""

    propose: Callable[[Draft], object]
    #: The ranks and dtypes of the data that it is meant for. Those listed twice are chosen more often.
    ranks: Sequence[int]
    dtypes: Sequence[str]
    #: How many leading axes of the data may be ``?``. TVM gives many operators a wrong type beyond that.
    open_axes: int

    def suits(self, data: TensorType) -> bool:
        is_known = is_static(data.shape[self.open_axes :])
        return is_known and len(data.shape) in self.ranks and data.dtype in self.dtypes

    def data(self, chooser: Chooser, sizes: Sequence[int] = SIZES) -> TensorType:
        """A type of data that suits it."""
        shape: list[Dim] = [chooser.pick(sizes) for _ in range(chooser.pick(self.ranks))]
        if len(shape) > 1:
            shape[0] = chooser.pick((1, shape[0], 1, 2, 1, shape[0], ir.Any() if self.open_axes else 1))
        return TensorType(shape, chooser.pick(self.dtypes))


def is_static(shape: Sequence[Dim]) -> bool:
    return all(isinstance(size, int) for size in shape)


class Proposal(NamedTuple):
    """A call that the type rule has accepted."""

    attrs: ir.Attrs
    args: Sequence[Type]
    result: Type


class Draft(Chooser):
    """A call in the making. A recipe sets its attributes, and the arguments that the rule cannot infer."""

    def __init__(
        self,
        chooser: Chooser,
        name: str,
        data: TensorType,
        *,
        fixed: Mapping[str, Any] = NO_ATTRS,
        sizes: Sequence[int] = SIZES,
        channel_axis: int = 1,
    ) -> None:
        self._chooser, self._sizes, self._fixed = chooser, sizes, fixed
        self.name, self.data, self.rank = name, data, len(data.shape)
        self.shape: Sequence[Any] = data.shape
        #: Where the channels of the data are, as far as that is known.
        self.channel_axis = channel_axis
        self.roles = roles_of(name)
        self.args: dict[int, Type] = {0: data}
        self.attrs = dict(fixed)
        #: The attributes that only repeat what the type of an argument says.
        self.redundant: Sequence[str] = ()

    def index(self, count: int) -> int:
        return self._chooser.index(count)

    def size(self) -> int:
        return self.pick(self._sizes)

    def axis(self, extra: int = 0) -> int:
        """An axis of the data, or of a result that has ``extra`` more. It may count from the end."""
        axis = self.index(self.rank + extra)
        return axis - self.rank - extra if self.one_in(4) else axis

    def axes(self) -> list[int]:
        """One or more axes of the data, in order."""
        return [axis for axis in range(self.rank) if self.one_in(2)] or [self.index(self.rank)]

    def each(self, count: int, *options: Any) -> list[Any]:
        """A choice for each of ``count`` axes, which most often is the same for all."""
        if self.one_in(4):
            return [self.pick(options) for _ in range(count)]
        return [self.pick(options)] * count

    def set(self, key: str, *options: Any) -> Any:
        """Give an attribute one of these values, unless a pattern has fixed it. Returns its value."""
        chosen = self.pick(options)
        value = self.attrs.setdefault(key, chosen)
        return chosen if value is None else value

    def flags(self, *keys: str) -> None:
        for key in keys:
            self.set(key, False, True)

    def give(self, role: str, shape: Sequence[Dim], dtype: str | None = None) -> None:
        self.args[self.roles.index(role)] = TensorType(shape, dtype or self.data.dtype)

    def give_fields(self, *others: Sequence[Dim]) -> None:
        """The first argument is a tuple of the data and tensors of these shapes."""
        self.args[0] = TupleType([self.data, *[TensorType(shape, self.data.dtype) for shape in others]])

    def finished(self, count: int, adjust: Callable[[int, Type], Type] | None = None) -> Proposal:
        """The call with ``count`` arguments, whose types ``adjust`` may change. It may raise ``Refusal``."""
        known = [self.args.get(at) for at in range(count)]
        while None in known and (inferred := self._ask(known).inferred):
            known = [inferred.get(at, arg) for at, arg in enumerate(known)]
        args = proposed = [arg or self._any_operand() for arg in known]
        if adjust:
            args = [adjust(at, arg) for at, arg in enumerate(args)]
        if self.redundant and (args != proposed or self.one_in(4)):
            self.attrs = {k: v for k, v in self.attrs.items() if k in self._fixed or k not in self.redundant}
        if (result := self._ask(args).result) is None:
            raise Refusal(f"{self.name}: the type of its result cannot be inferred")
        attrs = ir.Attrs(self.attrs)
        return Proposal(ir.Attrs(stated(attrs, fields_of(self.name, attrs))), args, result)

    def _ask(self, args: Sequence[Type | None]) -> Typing:
        call = ir.Call(ir.Op(self.name), [_ARGUMENT] * len(args), ir.Attrs(self.attrs))
        if (outcome := Typer().apply(call, args)) is None:
            raise Refusal(f"{self.name}: no type rule applies to it")
        return outcome

    def _any_operand(self) -> TensorType:
        if not self.one_in(2):
            return self.data
        shape = [self.pick((*self.shape, self.size())) for _ in range(self.index(5))]
        return TensorType(shape, self.pick((self.data.dtype, self.data.dtype, "int32", "float32", "int8")))


def roles_of(name: str) -> list[str]:
    """What the type rule calls the arguments of an operator. That of a registered one does not name them."""
    operator = find_op(name)
    rule = operator and rule_for(operator)
    return list(rule.roles) if rule else []
