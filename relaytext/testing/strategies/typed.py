"""Programs that TVM's type checker accepts, that terminate, and whose devices can be planned.

A block grows forwards, by steps. Each step makes a tensor from the latest one: by a call, whose type the
operator's rule tells, or by a let, a branch, a function or a move to another device.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hypothesis import strategies as st

from relaytext import ir
from relaytext.analysis.types import infer_types
from relaytext.ir import Expr, FuncType, TensorType, TupleType, Type
from relaytext.op.sizes import Refusal
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.testing.strategies.allowed import AllowedCalls
from relaytext.testing.strategies.choices import Chooser, HypothesisChooser
from relaytext.testing.strategies.constants import constant, literal_for
from relaytext.testing.strategies.drafts import Draft, Proposal
from relaytext.testing.strategies.instances import InstanceMaker, located
from relaytext.testing.strategies.recipes import RECIPES

FLOAT, INT, BOOL = (TensorType((), dtype) for dtype in ("float32", "int32", "bool"))
_MAX_DEPTH = 3
_MAX_STEPS = 20
_MAX_RANK = 5
_MAX_ELEMENTS = 20_000
_MAX_CONSTANT = 600
_TRIES = 4
_SOURCES = (*["at hand"] * 4, "input", "constant")
_USES_OF_FUNCTIONS = ("bound", "called at once", "bound", "bound", "handed on", "handed on")
_STEPS = (*["call"] * 6, "layer", "layer", "pattern", *["structure"] * 3)


class Value(NamedTuple):
    expr: Any
    type: Any
    device: VirtualDevice


class Callee(NamedTuple):
    expr: Expr
    params: Sequence[Value]
    result: Value


@dataclass
class OpenBlock:
    #: The variables in scope, and the nodes that may be used again here.
    visible: list[Value] = field(default_factory=list)
    callees: list[Callee] = field(default_factory=list)
    depth: int = 0
    #: True if each step must give the type that it took, as in the body of a loop.
    keeps_type: bool = False
    lets: list[tuple[ir.Var, Expr]] = field(default_factory=list)
    #: The values that the steps have left behind. Those that find no use become results.
    loose: list[Value] = field(default_factory=list)


class WellTypedMaker(HypothesisChooser):
    def __init__(self, draw: st.DrawFn, devices: Sequence[VirtualDevice], allowed: AllowedCalls) -> None:
        super().__init__(draw)
        self._allowed, self._has_devices = allowed, bool(devices)
        self._home = self.pick(devices or [UNCONSTRAINED])
        self._devices = devices if devices and "device_copy" in allowed.ops else [self._home]
        self._functions: dict[str, ir.Function] | None = None
        self._globals: list[Callee] = []
        #: The parameters of the global function in the making, which gains one where it needs a tensor.
        self._inputs: list[Value] = []
        self._block = OpenBlock()
        self._used: set[Expr] = set()
        self._names, self._fuel = 0, _MAX_STEPS
        self._owes_pattern = bool(allowed.patterns)

    def module(self) -> ir.Module:
        self._functions = {}
        main = self._main()
        return infer_types(ir.Module({"main": main, **self._functions}))

    def function(self) -> ir.Function:
        return infer_types(self._main())

    def open_expr(self) -> Expr:
        return infer_types(self._main().body)

    def _main(self) -> ir.Function:
        value = self._steps(None)
        if self._owes_pattern:
            value = self._pattern(value)
        result = self._closed(value or self._input(FLOAT, self._home))
        return self._function(self._inputs, result)

    # OpenBlocks

    def _steps(self, value: Value | None) -> Value | None:
        """The rest of a block. Each rest lies within the one before, so the shrinker can skip any steps."""

        def rest() -> Value | None:
            after = self._step(value)
            return self._steps(after) if after else value

        return self.unit(rest) if self._fuel > 0 else value

    def _step(self, value: Value | None) -> Value | None:
        """The next value, or None at the end of the block."""
        block = self._block
        # The first step draws what the others do, so that the shrinker can move any of them to the front.
        if not self.index(3 if block.depth else 16) and value:
            return None
        self._fuel -= 1
        steps: list[Callable[[Value], Value]] = [self._let, self._move, self._move, self._tuple]
        if not block.keeps_type and block.depth < _MAX_DEPTH:
            steps += [self._if, self._closure, self._global, self._call_again, self._loop, self._fork]
        kind = self.pick(_STEPS)
        if kind in ("call", "layer"):
            return self._calls(value, (kind == "layer" and self._allowed.layers) or self._allowed.calls)
        if kind == "pattern" and self._allowed.patterns and not block.keeps_type:
            return self._pattern(value)
        return self.pick(steps)(value or self._any_input())

    def _inner(self, start: Value, *variables: Value, keeps_type: bool = False) -> Value:
        """A block within this one. It ends in a tensor on the device where it starts."""
        outer = self._block
        self._block = OpenBlock([*outer.visible, *variables], [*outer.callees], outer.depth + 1, keeps_type)
        value = self._steps(start) or start
        result = self._closed(self._brought(value, start.device))
        self._block = outer
        return self._field(result, 0) if isinstance(result.type, TupleType) else result

    def _closed(self, value: Value) -> Value:
        """The whole of the present block, which ends in ``value``."""
        if loose := [each for each in self._block.loose if each.expr not in self._used]:
            value = _tuple_of([value, *[self._brought(each, value.device) for each in loose]], value.device)
        body = value.expr
        for var, bound in reversed(self._block.lets):
            body = ir.Let(var, bound, body)
        return value._replace(expr=body)

    def _seen(self, expr: Expr, type_: Type, device: VirtualDevice) -> Value:
        self._block.visible.append(Value(expr, type_, device))
        return self._block.visible[-1]

    def _leave(self, value: Value | None) -> None:
        if value and not isinstance(value.expr, ir.Var):
            self._block.loose.append(value)

    # Variables and operands

    def _var(self, letter: str, type_: Type, device: VirtualDevice, stated: VirtualDevice) -> Value:
        self._names += 1
        return Value(ir.Var(f"{letter}{self._names}", type_, stated), type_, device)

    def _param(self, type_: Type, device: VirtualDevice, chooser: Chooser | None = None) -> Value:
        return self._var("x", type_, device, self._stated(device, chooser))

    def _stated(self, device: VirtualDevice, chooser: Chooser | None = None) -> VirtualDevice:
        return device if self._has_devices and (chooser or self).one_in(5) else UNCONSTRAINED

    def _input(self, type_: Type, device: VirtualDevice, chooser: Chooser | None = None) -> Value:
        self._inputs.append(self._param(type_, device, chooser))
        return self._inputs[-1]

    def _any_input(self) -> Value:
        chooser = self.chooser()
        return self._input(RECIPES["exp"].data(chooser), self._home, chooser)

    def _operand(
        self, chooser: Chooser, type_: Type, device: VirtualDevice, role: str = "", is_weight: bool = False
    ) -> Expr:
        """A value that is at hand, a new input or a constant."""
        if isinstance(type_, TupleType):
            return ir.Tuple([self._operand(chooser, each, device, role) for each in type_.fields])
        assert isinstance(type_, TensorType)
        source = chooser.pick(_SOURCES)
        is_constant = is_weight or source == "constant" or (literal_for(role) is not None and not type_.shape)
        if is_constant and (made := constant(chooser, type_, role, _MAX_CONSTANT)):
            return made
        found = [value for value in (*self._inputs, *self._block.visible) if value.type == type_]
        if not found or source == "input":
            return self._input(type_, device, chooser).expr  # type: ignore[no-any-return]
        value = chooser.pick(found)
        self._used.add(value.expr)
        return self._brought(value, device).expr  # type: ignore[no-any-return]

    # Calls of operators

    def _calls(self, value: Value | None, options: Sequence[Sequence[str]]) -> Value:
        """Apply an operator, or several in a row. If they do not suit the value, they may get a new input."""
        for _ in range(_TRIES if options else 0):
            names = self.pick(options)
            # A flag for each of several, so that the shrinker can drop any of them.
            first, *rest = [name for name in names if len(names) == 1 or self.index(24)] or names[:1]
            may_start = not self._block.keeps_type and (not self.index(3) or value is None)
            if result := self._call(first, value, may_start):
                for name in rest:
                    result = self._call(name, result, may_start=False) or result
                return result
        return value or self._any_input()

    def _call(self, name: str, value: Value | None, may_start: bool) -> Value | None:
        if name in self._allowed.registered:
            return None if self._block.keeps_type else self._instance(self._allowed.registered[name], value)
        recipe = RECIPES[name]
        starts: list[Value | None] = [value] * _TRIES if value and recipe.suits(value.type) else []
        if may_start:
            starts += [None] * _TRIES  # which stands for a new input
        if not starts:
            return None
        chooser = self.chooser()
        for start in starts:
            data = start.type if start else recipe.data(chooser)
            draft = Draft(chooser, name, data, channel_axis=_channel_axis(start.expr) if start else 1)
            recipe.propose(draft)
            with suppress(Refusal):
                proposal = draft.finished(len(draft.roles))
                fits = proposal.result == data if self._block.keeps_type else _is_modest(proposal.result)
                if fits:
                    if not (start and proposal.args):
                        self._leave(value)
                    return self._applied(draft, proposal, start, value.device if value else self._home)
        return None

    def _applied(self, draft: Draft, proposal: Proposal, data: Value | None, device: VirtualDevice) -> Value:
        args: list[Expr] = []
        has_weights = draft.name.startswith(("nn.", "qnn.")) and draft.one_in(2)
        for role, type_ in zip(draft.roles, proposal.args, strict=True):
            if args:
                args.append(self._operand(draft, type_, device, role, has_weights))
                continue
            first = (data or self._input(draft.data, device, draft)).expr
            others = [self._operand(draft, each, device) for each in type_.parts()[1:]]
            args.append(ir.Tuple([first, *others]) if isinstance(type_, TupleType) else first)
        result = self._seen(ir.Call(ir.Op(draft.name), args, proposal.attrs), proposal.result, device)
        if isinstance(result.type, TupleType):
            # The other fields of a batch_norm or a dropout are for training, and no pass expects their use.
            fields = 1 if draft.name.startswith("nn.") else len(result.type.fields)
            return self._seen(*self._field(result, draft.index(fields)))
        return result

    def _pattern(self, value: Value | None) -> Value:
        self._owes_pattern = False
        return self._instance(self.pick(self._allowed.patterns), value)

    def _instance(self, maker: InstanceMaker, value: Value | None) -> Value:
        chooser, device = self.chooser(), value.device if value else self._home
        instance = maker.instance(chooser, value.type if value else None)
        root, places = located(instance.root, device)
        self._leave(value)
        given: dict[Expr, Expr] = {}
        has_weights = chooser.one_in(2)
        for var, type_ in instance.wildcards.items():
            if not given and value and type_ == value.type:
                given[var] = self._brought(value, places[var]).expr
                self._used.add(value.expr)
            elif (not given or maker.accepts) and isinstance(type_, TensorType):
                given[var] = self._input(type_, places[var], chooser).expr
            else:
                given[var] = self._operand(
                    chooser, type_, places[var], instance.roles.get(var, ""), has_weights
                )
        # Every node is copied, since the same instance may also stand on another device.
        root = ir.remake(root, lambda _, node: node.remade(node.children()), given=given)
        result = self._seen(root, instance.type, places[instance.root])
        while isinstance(result.type, TupleType) and result.type.fields:
            result = self._field(result, 0)
        if isinstance(result.type, TensorType):
            return result
        self._bound("v", result)
        return self._any_input()

    # Devices

    def _brought(self, value: Value, device: VirtualDevice) -> Value:
        """A value for use on a device. It gets there through a hint, if it can, or else through a copy."""
        if value.device == device:
            return value
        if "on_device" in self._allowed.ops and not _is_hint(value.expr):
            return Value(ir.on_device(value.expr, value.device), value.type, device)
        return Value(ir.device_copy(value.expr, value.device, device), value.type, device)

    def _pinned(self, value: Value) -> Expr:
        """The value of a let or the body of a function. There a hint also fixes where its result is."""
        node: Expr = value.expr
        if _is_hint(node) and (source := value.expr.attrs["virtual_device"]) != value.device:
            return ir.device_copy(value.expr.args[0], source, value.device)
        return node

    def _move(self, value: Value) -> Value:
        device = self.pick(self._devices)
        if device != value.device and self.one_in(3):
            return self._seen(ir.device_copy(value.expr, value.device, device), value.type, device)
        if device == value.device and self._has_devices and "on_device" in self._allowed.ops:
            is_firm = self.one_in(3)
            return (
                value
                if _is_hint(value.expr)
                else value._replace(expr=ir.on_device(value.expr, device, is_firm))
            )
        return self._brought(value, device)

    # Lets, tuples and branches

    def _bound(self, letter: str, value: Value) -> Value:
        var = self._var(letter, value.type, value.device, UNCONSTRAINED)  # TVM reads none on a let
        self._block.lets.append((var.expr, self._pinned(value)))
        return var

    def _let(self, value: Value) -> Value:
        return self._seen(*self._bound("v", value))

    def _field(self, whole: Value, index: int) -> Value:
        return Value(ir.TupleGetItem(whole.expr, index), whole.type.fields[index], whole.device)

    def _nearby(self, device: VirtualDevice) -> Value:
        """Any value at hand on a device, or an empty tuple."""
        found = [value for value in (*self._inputs, *self._block.visible) if value.device == device]
        return self.pick([*found[::-1], _tuple_of([], device)])

    def _tuple(self, value: Value) -> Value:
        others = self.some(lambda: self._nearby(value.device), 2)
        index = self.index(len(others) + 1)
        whole = self._seen(*_tuple_of([*others[:index], value, *others[index:]], value.device))
        return self._field(self._let(whole) if self.one_in(3) else whole, index)

    def _fork(self, value: Value) -> Value:
        """Go on from an earlier value."""
        earlier = self._nearby(value.device)
        if isinstance(earlier.type, TupleType) and earlier.type.fields:
            earlier = self._field(earlier, self.index(len(earlier.type.fields)))
        if not isinstance(earlier.type, TensorType) or earlier.expr is value.expr:
            return value
        self._leave(value)
        return earlier

    def _condition(self, device: VirtualDevice) -> Expr:
        chooser = self.chooser()
        name = chooser.pick(("", "less", "equal", "greater_equal"))
        if name not in self._allowed.ops:
            return self._operand(chooser, BOOL, device)
        return ir.Call(ir.Op(name), [self._operand(chooser, FLOAT, device) for _ in range(2)])

    def _like(self, model: Value) -> Value:
        return model._replace(expr=self._operand(self.chooser(), model.type, model.device))

    def _if(self, value: Value) -> Value:
        condition, first = self._condition(value.device), self._inner(value)
        second = self._inner(value if value.type == first.type else self._like(first), keeps_type=True)
        branches = (second, first) if self.one_in(2) else (first, second)
        return first._replace(expr=ir.If(condition, *[branch.expr for branch in branches]))

    # Functions

    def _function(self, params: Sequence[Value], result: Value) -> ir.Function:
        variables = [param.expr for param in params]
        return ir.Function(variables, self._pinned(result), virtual_device=self._stated(result.device))

    def _called(self, callee: Callee, value: Value) -> Value:
        """Call a function, on the value if it takes one of that type."""
        args: list[Expr] = []
        chooser = self.chooser()
        self._leave(value)
        for param in callee.params:
            if not args and param.type == value.type:
                args.append(self._brought(value, param.device).expr)
                self._used.add(value.expr)
            else:
                args.append(self._operand(chooser, param.type, param.device))
        return self._seen(ir.Call(callee.expr, args), callee.result.type, callee.result.device)

    def _closure(self, value: Value) -> Value:
        """A local function, which is called on the value or else captures it."""
        device, count = value.device, self.pick((1, 2, 0))
        params = [self._param(self._nearby(device).type if at else value.type, device) for at in range(count)]
        result = self._inner(params[0] if params else value, *params)
        signature = FuncType([param.type for param in params], result.type)
        function = Value(self._function(params, result), signature, device)
        if (use := self.pick(_USES_OF_FUNCTIONS)) == "called at once":
            return self._called(Callee(function.expr, params, result), value)
        if use == "handed on":
            function = function._replace(expr=self._handed_on(function, result))
        self._block.callees.append(Callee(self._bound("f", function).expr, params, result))
        return self._called(self._block.callees[-1], value)

    def _handed_on(self, function: Value, result: Value) -> Expr:
        """The same function, after it was an argument and a result, a field or a branch."""
        device, kind = function.device, self.pick(("argument", "field", "branch"))
        if kind == "argument":
            param = self._var("f", function.type, device, UNCONSTRAINED)
            return ir.Call(self._function([param], param), [function.expr])
        if kind == "field":
            return ir.TupleGetItem(ir.Tuple([function.expr]), 0)
        other = self._function(
            [self._param(each, device) for each in function.type.arg_types], self._like(result)
        )
        return ir.If(self._condition(device), function.expr, other)

    def _global(self, value: Value) -> Value:
        if self._functions is None:
            return self._closure(value)
        outer = self._block, self._inputs
        self._block, self._inputs = OpenBlock(depth=self._block.depth), []
        result = self._inner(self._input(value.type, value.device))
        name, params = f"g{len(self._functions)}", self._inputs
        self._functions[name] = self._function(params, result).replace(ret_type=result.type)
        self._block, self._inputs = outer
        self._globals.append(Callee(ir.GlobalVar(name), params, result))
        return self._called(self._globals[-1], value)

    def _call_again(self, value: Value) -> Value:
        callees = [*self._block.callees, *self._globals]
        return self._called(self.pick(callees), value) if callees else self._global(value)

    def _loop(self, value: Value) -> Value:
        """A local function that calls itself. It counts down, or else has a flag that it clears."""
        counts = self.one_in(2) and self._allowed.ops.issuperset(("subtract", "greater"))
        rounds, state = self.pick((1, 2, 3)), self._param(value.type, value.device)
        left = self._param(INT if counts else BOOL, value.device)
        loop = ir.Var(f"loop{self._names}", FuncType([left.type, value.type], value.type))
        goes_on = ir.Call(ir.Op("greater"), [left.expr, ir.const(0)]) if counts else left.expr
        fewer = ir.Call(ir.Op("subtract"), [left.expr, ir.const(1)]) if counts else ir.const(False)
        again = ir.Call(loop, [fewer, self._inner(state, state, keeps_type=True).expr])
        body = value._replace(expr=ir.If(goes_on, again, state.expr))
        function = self._function([left, state], body).replace(ret_type=value.type)
        start = ir.Call(loop, [ir.const(rounds if counts else True), value.expr])
        return value._replace(expr=ir.Let(loop, function, start))


def _tuple_of(values: Sequence[Value], device: VirtualDevice) -> Value:
    return Value(ir.Tuple([v.expr for v in values]), TupleType([v.type for v in values]), device)


def _is_hint(node: Expr) -> bool:
    return isinstance(node, ir.Call) and node.op_name == "on_device"


def _is_modest(type_: Type) -> bool:
    """Whether a result is neither empty nor large."""
    if not isinstance(type_, TensorType):
        return all(map(_is_modest, type_.parts()))
    count = math.prod(size for size in type_.shape if isinstance(size, int))
    return len(type_.shape) <= _MAX_RANK and 0 < count <= _MAX_ELEMENTS


def _channel_axis(node: Expr) -> int:
    """Where the calls that made a value have put its channels."""
    while isinstance(node, (ir.Call, ir.TupleGetItem)):
        if isinstance(node, ir.TupleGetItem):
            node = node.tuple_value
        elif layout := node.attrs.get("data_layout") or node.attrs.get("layout"):
            return -1 if layout.endswith("C") else 1
        else:
            node = node.args[0] if node.args else node.op
    return 1
