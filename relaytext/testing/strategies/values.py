"""Everything in a program but its expressions: names, numbers, tensors, devices, types and attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from hypothesis import strategies as st

from relaytext import ir
from relaytext.ir.attrs import Verbatim
from relaytext.ir.dtypes import COMMON, int_range, layout
from relaytext.ir.ops import RecordField
from relaytext.syntax.json.linking import linked
from relaytext.target import Target, VirtualDevice
from relaytext.testing.strategies.choices import HypothesisChooser

PLAIN_NAMES = ("x", "y", "t", "x1", "A", "f")
AWKWARD_TEXTS = (
    *("", "t.0", "t.0.1", "0", "07", "1f", "_", "a b", "a-b", "a/b", "a/", "input:0", "onnx::Conv_0", "a: b"),
    *("let", "fn", "def", "type", "if", "match", "match?", "ref", "free_var", "extern", "primfn", "meta"),
    *("True", "None", "nullptr", "Tensor", "int32", "interval", "inff", "nanf", "add", "nn.relu", "main"),
    *('"', "'", "`", "\\", "\\x41", "%x", "@f", "a,b", "a=b", "(", ")", "{", "}", "[", "<", ";", "?", " "),
    *("\n", "\r\n", "\t", "\0", "\x1b[0m", "*/", "/*", "//", "a:1:2 */", "#[metadata]", "meta[Map][0]"),
    *("größe", "名前", "\U0001f600", "\u2028", "\ufeff", "\xa0", "\udc80", "VirtualDevice", "cpu0", "v0.0.4"),
)
_INTEGERS = (0, 1, -1, 2, 255, 2**31 - 1, 2**31, -(2**31), -(2**31) - 1, 2**53 + 1, 2**63 - 1, -(2**63))
_FLOATS = (0.0, 1.0, -0.0, 0.1, 1 / 3, 1e-5, 1e6, 16777217.0, 5e-324, 1e300, math.inf, -math.inf, math.nan)
_DTYPES = ("float32", "int32", *COMMON, "int4", "float32x4", "int8xvscalex4")
_TARGETS = (
    *("llvm", "cuda", "c", "opencl", "cuda -arch=sm_80 -libs=cudnn,cublas", "vulkan -supports_float16=1"),
    *("llvm -mcpu=skylake -mattr=+avx2,+fma -num-cores=16", "nvidia/nvidia-a100", "metal", "ext_dev"),
)
_ANY_TEXT = st.text(max_size=6)
_ANY_INTEGER = st.integers(-(2**63), 2**63 - 1)
_ANY_FLOAT = st.floats()
_target = cache(Target)


@cache
def _bytes(size: int) -> st.SearchStrategy[bytes]:
    return st.binary(min_size=size, max_size=size)


@cache
def opaque(type_key: str, **fields: str) -> ir.Opaque:
    """A node of TVM's that has no class of ours. A field that holds "2" links to the string "n"."""
    nodes: list[dict[str, Any]] = [{"type_key": ""}, {"type_key": type_key, "attrs": fields}]
    if "2" in fields.values():
        nodes.append({"type_key": "runtime.String", "repr_str": "n"})
    return ir.Opaque(linked({"root": 1, "nodes": nodes}), 1)


class ValueMaker(HypothesisChooser):
    """``devices`` are the ones to choose from, or None for any."""

    def __init__(self, draw: st.DrawFn, devices: Sequence[VirtualDevice] | None = None) -> None:
        super().__init__(draw)
        self.devices = devices
        self.has_devices = devices is None or len(devices) > 0
        #: What a type may name here.
        self.type_vars: list[ir.TypeVar] = []
        self.data_types: dict[str, int] = {}

    def text(self) -> str:
        kind = self.index(6)
        return self.draw(_ANY_TEXT) if kind == 5 else self.pick(PLAIN_NAMES if kind < 3 else AWKWARD_TEXTS)

    def names(self, most: int) -> list[str]:
        return list(dict.fromkeys(self.some(self.text, most)))

    def integer(self) -> int:
        return self.draw(_ANY_INTEGER) if self.one_in(4) else self.pick(_INTEGERS)

    def real(self) -> float:
        return self.draw(_ANY_FLOAT) if self.one_in(4) else self.pick(_FLOATS)

    def sized_integer(self) -> ir.IntImm:
        dtype = self.pick(("int64", "int32", "int16", "int8", "uint8", "uint32", "uint64"))
        limits = int_range(dtype)
        return ir.IntImm(dtype, self.pick((1, 0, limits[0], limits[-1])))

    def span(self) -> ir.Span:
        line, column = self.pick(((0, 0), (12, 3), (-1, -1)))
        return ir.Span(self.text(), line, line, column, column)

    def absent(self, type_key: str) -> ir.MetaRef:
        return ir.MetaRef(type_key, self.index(3))

    def tensor(self) -> ir.Tensor:
        kind = self.index(5)
        if kind < 2:
            return ir.Tensor.of(self.integer())
        if kind == 2:
            number = self.real()
            fitting = [
                d for d, most in (("float32", 3e38), ("float16", 65504)) if not most < abs(number) < math.inf
            ]
            return ir.Tensor.of(number, self.pick([*fitting, "float64"]))
        dtype = self.pick(_DTYPES[:-1])
        shape = self.pick(((), (), (1,), (2,), (2, 2), (0,), (1, 0, 3)))
        data = self.draw(_bytes(math.prod(shape) * -(-layout(dtype).bits // 8)))
        return ir.Tensor(dtype, shape, bytes(byte & 1 for byte in data) if dtype == "bool" else data)

    # Devices

    def target(self, depth: int = 2) -> Target:
        if self.one_in(4):
            attrs = {self.text(): self._target_option() for _ in range(self.index(3))}
            target = Target.verbatim("npu", tag=self.text(), keys=self.names(2), attrs=attrs)
        elif self.one_in(4):
            target = Target({"kind": "llvm", "model": self.text(), "num-cores": self.integer()})
        else:
            target = _target(self.pick(_TARGETS))
        return target.with_host(self.target(depth - 1)) if depth and self.one_in(4) else target

    def _target_option(self) -> object:
        makers = (self.integer, self.text, lambda: self.one_in(2), lambda: self.names(2), self.real)
        return self.one_of(*makers, lambda: {self.text(): self.integer()}, lambda: self.target(0))

    def device(self) -> VirtualDevice:
        if self.devices is not None:
            return self.pick(self.devices or [VirtualDevice()])
        kind = self.index(8)
        if kind < 3:
            return VirtualDevice(("cpu", "cuda", "cuda")[kind], kind // 2)
        if kind == 7:
            return VirtualDevice.absent(self.index(3))
        target = self.target() if kind > 4 else None
        device_type = -1 if target else self.pick((1, 2, 4, 12, 99, -1))
        scope = self.one_of(str, lambda: "global", self.text)
        return VirtualDevice(device_type, self.pick((0, -1, 17, 2**31 - 1)), target, scope)

    def place(self) -> VirtualDevice:
        """The device of a variable or a result, which most often is open."""
        return self.device() if self.has_devices and self.one_in(4) else VirtualDevice()

    # Types

    def type(self, depth: int = 2) -> ir.Type:
        def inner() -> ir.Type:
            return self.type(depth - 1)

        kind = self.index(12 if depth else 7)
        if kind == 4 and self.one_in(2):
            incomplete = opaque("IncompleteType", kind="0", span="0")
            return ir.OpaqueType(self.absent("IncompleteType") if self.one_in(2) else incomplete)
        if kind in (5, 6) and self.type_vars:
            return self.pick(self.type_vars)
        if kind in (7, 8) and self.data_types:
            name = ir.GlobalTypeVar(self.pick(list(self.data_types)))
            args = [inner() for _ in range(self.data_types[name.name_hint])]
            return ir.TypeCall(name, args) if args or kind == 7 else name
        if kind == 9:
            return ir.TupleType(self.some(inner, 3))
        if kind == 10:
            return ir.RefType(inner())
        if kind == 11:
            outer, params = self.type_vars, self.open_type_params()
            made = ir.FuncType(self.some(inner, 2), inner(), params)
            self.type_vars = outer
            return made
        dtype = self.pick((*_DTYPES, "", "custom[posit]16")) if kind else "float32"
        return ir.TensorType(self.some(self._dim, 3) if kind > 1 else (), dtype)

    def open_type_params(self) -> list[ir.TypeVar]:
        """Bring some type parameters into scope. The caller puts ``type_vars`` back."""
        params = [ir.TypeVar(name) for name in self.names(2)] if self.one_in(3) else []
        self.type_vars = [*self.type_vars, *params]
        return params

    def _dim(self) -> Any:
        kind = self.index(10)
        if kind < 6:
            return (1, 2, 224, 0, ir.Any(), ir.IntImm("int64", 3))[kind]
        return (self.integer, self.sized_integer, self._symbol, lambda: self.absent("tir.Var"))[kind - 6]()

    def _symbol(self) -> ir.Opaque:
        type_key = self.pick(("tir.Var", "tir.SizeVar"))
        return opaque(type_key, dtype="int32", name="2", span="0", type_annotation="0")

    # Attributes

    def attrs(self) -> dict[str, Any]:
        pairs = self.some(lambda: (self.text(), self.value()), 3)
        return {key: value for key, value in pairs if key != "virtual_device"}

    def value(self, depth: int = 2) -> Any:
        def inner() -> Any:
            return self.value(depth - 1)

        def key() -> Any:
            return self.one_of(self.text, self.text, self.integer, self.target)

        simple = (self.integer, self.text, self.real, lambda: self.pick((False, True, None)))
        nested = (lambda: self.some(inner, 3), lambda: dict(self.some(lambda: (key(), inner()), 2)))
        return self.one_of(*simple, self._rare_value, self._rare_value, *(nested if depth else ()))

    def _rare_value(self) -> Any:
        makers: list[Callable[[], Any]] = [
            self.sized_integer,
            lambda: ir.FloatImm(self.pick(("float64", "float32", "float16", "bfloat16")), self.real()),
            ir.Any,
            lambda: ir.GlobalVar(self.text()),
            lambda: self.type(1),
            self.tensor,
            lambda: ir.Constant(self.tensor()),
            self._closed_function,
            self._symbol,
            lambda: self.absent("runtime.BoxInt"),
            lambda: Verbatim("SEScope(device_type=1, virtual_device_id=0)"),
            self.target,
        ]
        return self.pick(makers + [self.device] * self.has_devices)()

    def _closed_function(self) -> ir.Function:
        var = ir.Var(self.text())
        return ir.Function([var], ir.Call(ir.Op("exp"), [var]))

    def field_value(self, field: RecordField) -> Any:
        """A value that suits a field of one of TVM's operators, which may be the default written out."""
        if not field.required and self.one_in(4):
            return field.default
        makers: dict[str, Callable[[], Any]] = {
            "int": lambda: self.pick((0, 1, -1, 2**31 - 1)),
            "bool": lambda: self.one_in(2),
            "float": self.real,
            "str": self.text,
            "String": self.text,
            "dtype": lambda: self.pick(_DTYPES),
            "list": lambda: self.some(self.integer, 3),
            "device": self.device,
        }
        return makers.get(field.type, self.integer)()
