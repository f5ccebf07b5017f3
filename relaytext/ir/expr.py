"""The expressions that have children."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from relaytext.errors import RelayKeyError, RelayTypeError, RelayValueError
from relaytext.ir.attrs import NO_ATTRS, RECORD, Attrs, as_attrs, exprs_in, fields_of
from relaytext.ir.binders import BindsOperand
from relaytext.ir.declare import binder, block, derived, field, operand
from relaytext.ir.node import Expr, Op, OpaqueExpr, Var, as_device, type_of
from relaytext.ir.ops import PLAIN_TYPES, defaults_of
from relaytext.ir.patterns import Clause
from relaytext.ir.spelling import Text
from relaytext.ir.types import FuncType, Type, TypeVar, check_type_parameters
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.wording import clip, near_miss

__all__ = [
    "Call", "Function", "If", "Let", "Match", "PrimFunc", "RefCreate", "RefRead", "RefWrite", "Tuple",
    "TupleGetItem", "device_copy", "on_device",
]  # fmt: skip


class Call(Expr):
    """``op(args, attrs)``. The callee is an operator, a constructor or any expression."""

    op: Expr = operand()
    args: Sequence[Expr] = operand(many=True)
    attrs: Attrs = field("data", Attrs, default=NO_ATTRS, convert=as_attrs, compared_as="attrs")
    type_args: Sequence[Type] = field("note", Type, many=True, default=())

    @property
    def op_name(self) -> str | None:
        """The operator's name, or None if the callee is not an operator."""
        return self.op.name if type(self.op) is Op else None

    def attr(self, name: str) -> Any:
        """An attribute as it was written, or else its default.

        >>> Call(Op("nn.softmax"), [Var("x")]).attr("axis")
        -1
        """
        if not isinstance(name, str):
            raise RelayTypeError(f"the name of an attribute is a str, not {type(name).__name__}")
        if name in self.attrs:
            return self.attrs[name]
        if RECORD in self.attrs:
            raise self.error(f"the attributes of this call are {self.attrs[RECORD]}, which cannot be read")
        fields = fields_of(self.op_name, self.attrs)
        defaults = {**defaults_of(self.op_name), **{key: field.default for key, field in fields.items()}}
        is_missing = name in fields and fields[name].type in PLAIN_TYPES and defaults[name] is None
        if is_missing or name not in defaults:
            offer = "" if is_missing else near_miss(name, [*defaults, *map(str, self.attrs)])
            raise RelayKeyError(f"this {clip(self.op_name or 'call')} has no attribute {clip(name)}{offer}")
        return defaults[name]

    def label(self, labeller: Any) -> Any:
        # An operator's defaults do not count.
        return "Call", len(self.args), labeller.attrs(self.attrs, self.op_name)


class Tuple(Expr):
    fields: Sequence[Expr] = operand(many=True)


class TupleGetItem(Expr):
    """``tuple_value.index``"""

    tuple_value: Expr = operand()
    index: int = field("data", int)

    def _check(self) -> None:
        if isinstance(self.index, bool) or not 0 <= self.index < 2**31:
            raise RelayValueError(f"the index of a field must be from 0 to {2**31 - 1}")


class Function(Expr):
    """``fn [type_params](params, attrs) -> ret_type { body }``. ``virtual_device`` is that of the result."""

    params: Sequence[Var] = binder(many=True)
    body: Expr = block()
    ret_type: Type | None = field("data", Type, default=None, compared_as="type")
    type_params: Sequence[TypeVar] = field("data", TypeVar, many=True, default=(), compared_as="count")
    attrs: Attrs = field("data", Attrs, default=NO_ATTRS, convert=as_attrs, compared_as="attrs")
    virtual_device: VirtualDevice = field(
        "data", VirtualDevice, default=UNCONSTRAINED, convert=as_device, compared_as="device"
    )
    #: True if nobody wrote the parameters: they are the free variables of a bare expression.
    implicit: bool = field("note", bool, default=False, kw_only=True)
    #: The texts that its nodes came from, and what it says of the globals that it calls, once that is asked.
    _texts: frozenset[Text] | None = derived(None)
    _claims: dict[str, list[Expr]] | None = derived(None)

    def _check(self) -> None:
        check_type_parameters(self.type_params)
        if "virtual_device" in self.attrs:
            raise RelayValueError("give a function's device as virtual_device=, not among its attributes")

    def label(self, labeller: Any) -> Any:
        # The names of lifted functions are hashes of labels, and goldens hold them, so this form is fixed.
        counts = len(self.params), len(self.type_params)
        said = labeller.type(self.ret_type), labeller.attrs(self.attrs), labeller.device(self.virtual_device)
        return "Function", counts, *said

    def __str__(self) -> str:
        return text_of(self)


class PrimFunc(OpaqueExpr):
    """A TIR function. ``node`` is its text, from ``primfn`` to the closing brace, or TVM's node."""

    attrs = NO_ATTRS  # those in the text are not read
    label = OpaqueExpr.label


class Let(BindsOperand):
    """``let var = value; body``. A function value sees ``var``, so it can call itself."""

    var: Var = binder()
    value: Expr = operand()
    body: Expr = block()


class If(Expr):
    cond: Expr = operand()
    true_branch: Expr = block()
    false_branch: Expr = block()


class Match(BindsOperand):
    """``match (data) { clauses }``, or ``match?`` if the clauses need not be ``complete``."""

    data: Expr = operand()
    clauses: Sequence[Clause] = field("nested", Clause, many=True)
    complete: bool = field("data", bool, default=True, convert=bool)

    def label(self, labeller: Any) -> Any:
        return "Match", self.complete, tuple([clause.lhs.outline for clause in self.clauses])  # fixed too


class RefCreate(Expr):
    """``ref(value)``"""

    value: Expr = operand()


class RefRead(Expr):
    ref: Expr = operand()


class RefWrite(Expr):
    ref: Expr = operand()
    value: Expr = operand()


def text_of(node: object) -> str:
    """``str`` of a function or a module. It is the one thing that the nodes ask of a layer above them."""
    text: str = import_module("relaytext.syntax.print.writer").without_metadata(node)
    return text


def signature_of(function: Function) -> FuncType | None:
    """The type of a function, if those of its parameters and its result are at hand."""
    params, result = list(map(type_of, function.params)), function.ret_type or type_of(function.body)
    return FuncType.make(tuple(params), result, function.type_params) if result and all(params) else None


def dependencies(node: Expr) -> tuple[Expr, ...]:
    """A node's children, and the expressions in its attributes."""
    if isinstance(node, (Call, Function)) and (held := exprs_in(node.attrs)):
        return (*node.children(), *held)
    return node.children()


def unannotated(node: Expr) -> Expr:
    """What is left of an expression without the ``on_device`` calls around it."""
    while type(node) is Call and node.op_name == "on_device" and len(node.args) == 1:
        node = node.args[0]
    return node


def on_device(
    body: Expr, device: VirtualDevice | str, constrain_result: bool = False, constrain_body: bool = True
) -> Call:
    """Say where ``body`` is computed. With ``constrain_result`` its value must also stay there."""
    attrs: dict[str, object] = {}
    if not (place := as_device(device)).is_fully_unconstrained:
        attrs["virtual_device"] = place
    if constrain_result:
        attrs["constrain_result"] = True
    if not constrain_body:
        attrs["constrain_body"] = False
    return Call(Op("on_device"), (body,), Attrs(attrs))


def device_copy(data: Expr, src_device: VirtualDevice | str, dst_device: VirtualDevice | str) -> Call:
    """Copy ``data`` from one device to another."""
    attrs = {"src_virtual_device": as_device(src_device), "dst_virtual_device": as_device(dst_device)}
    return Call(Op("device_copy"), (data,), Attrs(attrs))
