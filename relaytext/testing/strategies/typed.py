"""Programs that TVM's type checker accepts, that terminate, and whose devices can be planned.

Each expression is made for a type and a device. A value from another device comes through a hint or a copy.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from hypothesis import strategies as st

from relaytext import ir
from relaytext.ir import Expr, FuncType, TensorType, TupleType, Type
from relaytext.ir.tensor import FORMATS
from relaytext.target import VirtualDevice
from relaytext.testing.strategies.choices import Choices

FLOAT, INT, BOOL = (TensorType((), dtype) for dtype in ("float32", "int32", "bool"))
_TENSORS = (
    *(FLOAT, TensorType((2, 3)), TensorType((1, 2, 4, 4)), TensorType((3,)), TensorType((2, 2))),
    *(TensorType((1, 3, 4, 4)), INT, TensorType((2, 3), "int32")),
)
_UNARY: tuple[tuple[str, dict[str, Any]], ...] = (
    *(("negative", {}), ("abs", {}), ("exp", {}), ("nn.relu", {}), ("tanh", {}), ("sigmoid", {})),
    *(("nn.leaky_relu", {"alpha": 0.125}), ("clip", {"a_min": 0.0, "a_max": 6.0})),
)
_MAX_DEPTH = 6
_MAX_INNER_NODES = 16


class Value(NamedTuple):
    expr: Expr
    type: Type
    device: VirtualDevice


Maker = Callable[[Any, VirtualDevice], Expr]


def _call(name: str, *args: Expr, **attrs: Any) -> ir.Call:
    return ir.Call(ir.Op(name), args, ir.Attrs(attrs))


class Typed(Choices):
    def __init__(self, draw: st.DrawFn, devices: Sequence[VirtualDevice], with_globals: bool) -> None:
        super().__init__(draw)
        self._devices = devices or [VirtualDevice()]
        self._has_devices, self._with_globals = bool(devices), with_globals
        self._functions: dict[str, ir.Function] = {}
        self._globals: list[Value] = []
        #: The variables in scope, and the nodes that may be used again here.
        self._visible: list[Value] = []
        #: The parameters of the outermost function, which gains one where it needs a tensor. None in others.
        self._inputs: list[Value] | None = []
        self._names = self._depth = 0
        self._fuel = _MAX_INNER_NODES

    def module(self) -> ir.Module:
        main = self.function()
        return ir.Module({"main": main, **self._functions})

    def function(self) -> ir.Function:
        wanted, device = self.type(functions=False), self.pick(self._devices)
        body = self._pinned(wanted, device)
        params = [value.expr for value in self._inputs or () if isinstance(value.expr, ir.Var)]
        return ir.Function(
            params, body, wanted if self.one_in(2) else None, virtual_device=self._stated(device)
        )

    def open_expr(self) -> Expr:
        return self.expr(self.type(functions=False), self.pick(self._devices))

    def type(self, depth: int = 2, functions: bool = True) -> Type:
        kind = self.index(8) if depth else 0
        if kind == 6:
            return TupleType([self.type(depth - 1, functions) for _ in range(self.pick((2, 1, 3, 0)))])
        if kind == 7 and functions:
            return FuncType(self.some(lambda: self.type(depth - 1), 2), self.type(depth - 1))
        return self.pick(_TENSORS)

    def _near(self, wanted: Type) -> Type:
        """A type for a new variable: most often one that the code around it has a use for."""
        return self.type(1) if self.one_in(3) else wanted

    def _var(self, type_: Type, device: VirtualDevice, is_param: bool) -> Value:
        self._names += 1
        name = f"{'f' if isinstance(type_, FuncType) else 'x' if is_param else 'v'}{self._names}"
        if not is_param:  # TVM reads a device only on a parameter
            return Value(ir.Var(name, type_ if self.one_in(2) else None), type_, device)
        return Value(ir.Var(name, type_, self._stated(device)), type_, device)

    def _stated(self, device: VirtualDevice) -> VirtualDevice:
        return device if self._has_devices and self.one_in(5) else VirtualDevice()

    @contextmanager
    def _block(self, *variables: Value) -> Iterator[None]:
        outer, self._visible = self._visible, [*self._visible, *variables]
        yield
        self._visible = outer

    def expr(self, wanted: Type, device: VirtualDevice) -> Expr:
        return self.unit(lambda: self._expr(wanted, device))

    def _expr(self, wanted: Type, device: VirtualDevice) -> Expr:
        makers: tuple[Maker, ...] = (
            *(self._leaf, self._leaf, self._leaf, self._build, self._build, self._build, self._build),
            *(self._let, self._let, self._if, self._projection, self._apply, self._closure, self._global),
            *(self._move, self._move, self._loop),
        )
        make = self.pick(makers)
        if make == self._leaf or self._fuel <= 0 or self._depth >= _MAX_DEPTH:
            return self._leaf(wanted, device)
        self._fuel -= 1
        self._depth += 1
        node = make(wanted, device)
        self._depth -= 1
        if isinstance(node, (ir.Call, ir.Tuple, ir.TupleGetItem)):
            self._visible.append(Value(node, wanted, device))
        return node

    def _pinned(self, wanted: Type, device: VirtualDevice) -> Expr:
        """The value of a let or the body of a function. There a hint also fixes where its result is."""
        node = self.expr(wanted, device)
        if isinstance(node, ir.Call) and isinstance(node.op, ir.Op) and node.op.name == "on_device":
            source = node.attrs["virtual_device"]
            return node if source == device else ir.device_copy(node.args[0], source, device)
        return node

    def _leaf(self, wanted: Type, device: VirtualDevice) -> Expr:
        is_tensor = isinstance(wanted, TensorType)
        known = [*(self._inputs or ()), *self._visible][::-1]
        found = [value for value in known if value.type == wanted and (is_tensor or value.device == device)]
        kind = self.index(6)
        if found and kind < 4:
            value = self.pick(found)
            return value.expr if value.device == device else ir.on_device(value.expr, value.device)
        if not isinstance(wanted, TensorType):
            return self._build(wanted, device, self._leaf)
        if self._inputs is not None and kind < 5:
            self._inputs.append(self._var(wanted, device, is_param=True))
            return self._inputs[-1].expr
        shape, first = tuple(dim for dim in wanted.shape if isinstance(dim, int)), self.index(4)
        numbers = [(first + i) % 5 for i in range(math.prod(shape))]
        data = struct.pack(f"<{len(numbers)}{FORMATS[wanted.dtype]}", *numbers)
        return ir.Constant(ir.Tensor(wanted.dtype, shape, data))

    def _build(self, wanted: Type, device: VirtualDevice, part: Maker | None = None) -> Expr:
        if isinstance(wanted, TupleType):
            return ir.Tuple([(part or self.expr)(field, device) for field in wanted.fields])
        if isinstance(wanted, FuncType):
            return self._function(wanted, device)
        assert isinstance(wanted, TensorType)
        return self._operator(wanted, lambda type_: self.expr(type_, device))

    def _operator(self, wanted: TensorType, arg: Callable[[Type], Expr]) -> Expr:
        shape, is_float = wanted.shape, wanted.dtype == "float32"
        if wanted == BOOL:
            return _call(self.pick(("less", "equal", "greater_equal")), arg(FLOAT), arg(FLOAT))
        kind = self.index(5)
        if kind == 0:
            name, attrs = self.pick(_UNARY if is_float else _UNARY[:2])
            return _call(name, arg(wanted), **attrs)
        if kind < 3:
            other = TensorType((), wanted.dtype) if self.one_in(4) else wanted
            return _call(self.pick(("add", "multiply", "subtract", "maximum")), arg(wanted), arg(other))
        if is_float and len(shape) == 2:
            inner = self.pick((3, 2))
            data, weight = TensorType((shape[0], inner)), TensorType((shape[1], inner))
            return _call("nn.dense", arg(data), arg(weight), units=shape[1])
        if is_float and len(shape) == 4:
            channels, size = self.pick((2, 3)), self.pick((1, 3))
            data = TensorType((shape[0], channels, *shape[2:]))
            weight = TensorType((shape[1], channels, size, size))
            attrs = {"padding": [size // 2] * 4, "channels": shape[1], "kernel_size": [size, size]}
            return _call("nn.conv2d", arg(data), arg(weight), **attrs)
        if wanted == FLOAT:
            return _call("sum", arg(self.pick(_TENSORS[1:6])))
        return _call("cast", arg(TensorType(shape, "int32" if is_float else "float32")), dtype=wanted.dtype)

    def _function(self, wanted: FuncType, device: VirtualDevice) -> ir.Function:
        params = [self._var(type_, device, is_param=True) for type_ in wanted.arg_types]
        with self._block(*params):
            body = self._pinned(wanted.ret_type, device)
        ret_type = wanted.ret_type if self.one_in(2) else None
        return ir.Function(
            [cast(ir.Var, p.expr) for p in params], body, ret_type, virtual_device=self._stated(device)
        )

    def _let(self, wanted: Type, device: VirtualDevice) -> Expr:
        type_ = self._near(wanted)
        var = self._var(type_, self.pick(self._devices) if isinstance(type_, TensorType) else device, False)
        value = self._pinned(type_, var.device)
        with self._block(var):
            return ir.Let(cast(ir.Var, var.expr), value, self.expr(wanted, device))

    def _if(self, wanted: Type, device: VirtualDevice) -> Expr:
        parts = [self.expr(BOOL, device)]
        for _ in range(2):
            with self._block():
                parts.append(self.expr(wanted, device))
        return ir.If(*parts)

    def _projection(self, wanted: Type, device: VirtualDevice) -> Expr:
        fields = self.some(lambda: self._near(wanted), 2)
        index = self.index(len(fields) + 1)
        return ir.TupleGetItem(
            self.expr(TupleType([*fields[:index], wanted, *fields[index:]]), device), index
        )

    def _signature(self, wanted: Type) -> FuncType:
        return FuncType([self._near(wanted) for _ in range(self.pick((1, 2, 0)))], wanted)

    def _called(self, callee: Value) -> Expr:
        assert isinstance(callee.type, FuncType)
        return ir.Call(callee.expr, [self.expr(type_, callee.device) for type_ in callee.type.arg_types])

    def _giving(self, wanted: Type, device: VirtualDevice, values: list[Value]) -> list[Value]:
        return [
            v
            for v in values
            if isinstance(v.type, FuncType) and (v.type.ret_type, v.device) == (wanted, device)
        ]

    def _apply(self, wanted: Type, device: VirtualDevice) -> Expr:
        if (found := self._giving(wanted, device, self._visible)) and not self.one_in(4):
            return self._called(self.pick(found))
        signature = self._signature(wanted)
        return self._called(Value(self.expr(signature, device), signature, device))

    def _closure(self, wanted: Type, device: VirtualDevice) -> Expr:
        signature = self._signature(wanted)
        var, value = self._var(signature, device, is_param=False), self._function(signature, device)
        with self._block(var):
            return ir.Let(cast(ir.Var, var.expr), value, self._called(var))

    def _global(self, wanted: Type, device: VirtualDevice) -> Expr:
        if not self._with_globals:
            return self._closure(wanted, device)
        if (found := self._giving(wanted, device, self._globals)) and not self.one_in(3):
            return self._called(self.pick(found))
        signature, outer = self._signature(wanted), (self._visible, self._inputs)
        self._visible, self._inputs = [], None
        function = self._function(signature, device).replace(ret_type=wanted)
        self._visible, self._inputs = outer
        name = f"g{len(self._functions)}"
        self._functions[name] = function
        self._globals.append(Value(ir.GlobalVar(name), signature, device))
        return self._called(self._globals[-1])

    def _move(self, wanted: Type, device: VirtualDevice) -> Expr:
        if not (self._has_devices and isinstance(wanted, TensorType)):
            return self._build(wanted, device)
        source = self.pick(self._devices)
        body = self._build(wanted, source)
        if self.one_in(4):
            return (
                ir.on_device(body, source, True) if source == device else ir.device_copy(body, source, device)
            )
        return ir.on_device(body, source)

    def _loop(self, wanted: Type, device: VirtualDevice) -> Expr:
        """A local function that calls itself, counting down."""
        state, count = self._var(wanted, device, is_param=True), ir.Var(f"n{self._names}", INT)
        loop = ir.Var(f"loop{self._names}", FuncType([INT, wanted], wanted))
        with self._block(state):
            again = ir.Call(loop, [_call("subtract", count, ir.const(1)), self.expr(wanted, device)])
        body = ir.If(_call("less_equal", count, ir.const(0)), state.expr, again)
        with self._block():
            start = ir.Call(loop, [ir.const(2), self.expr(wanted, device)])
        return ir.Let(loop, ir.Function([count, cast(ir.Var, state.expr)], body, wanted), start)
