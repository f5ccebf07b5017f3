"""What calls and functions say about devices."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.ir import Call, Constructor, Expr, Function, GlobalVar, Module, Op, Var, device_copy, on_device
from relaytext.ir.attrs import TYPE_KEY, essential, plain
from relaytext.ir.graph import Graph
from relaytext.ir.ops import operators
from relaytext.target import UNCONSTRAINED, VirtualDevice

#: Expressions that compute nothing, so that their device never depends on where they stand.
ATOMS = (Var, GlobalVar, Function, Op, Constructor)
#: How dumps from before 2022 gave devices.
OLD_ATTRIBUTES = frozenset({
    "device_type", "is_fixed", "src_dev_type", "dst_dev_type", "se_scope", "src_se_scope", "dst_se_scope",
    "param_device_types", "result_device_type", "param_se_scopes", "result_se_scope",
    "param_virtual_devices", "result_virtual_device",
})  # fmt: skip


class Transfer(NamedTuple):
    """An ``on_device`` or ``device_copy``: where its argument must be, and where its result."""

    is_copy: bool
    source: VirtualDevice = UNCONSTRAINED
    destination: VirtualDevice = UNCONSTRAINED
    #: False if its attributes are absent, old or mistaken.
    understood: bool = True

    @property
    def is_loose(self) -> bool:
        """Whether it lets its result go to any device."""
        return not self.is_copy and self.destination.is_fully_unconstrained

    @property
    def is_hint(self) -> bool:
        """Whether it is an ``on_device`` with the default flags."""
        return self.is_loose and not self.source.is_fully_unconstrained

    @property
    def is_pin(self) -> bool:
        return not self.is_copy and not self.is_loose and self.source == self.destination


def operator_name(node: Expr) -> str | None:
    return node.op.name if type(node) is Call and type(node.op) is Op else None


def move_of(node: Expr) -> Transfer | None:
    name = operator_name(node)
    if name not in ("on_device", "device_copy") or not isinstance(node, Call) or len(node.args) != 1:
        return None
    is_copy, fields = name == "device_copy", operators()[name].fields
    said = essential(node.attrs, fields)
    said.pop(TYPE_KEY, None)
    values = {key: plain(value) for key, value in said.items()}
    if not all(
        key in fields and isinstance(value, VirtualDevice if fields[key].type == "device" else bool)
        for key, value in values.items()
    ):
        return Transfer(is_copy, understood=False)
    if is_copy:
        source = values.get("src_virtual_device", UNCONSTRAINED)
        return Transfer(True, source, values.get("dst_virtual_device", UNCONSTRAINED))
    device = values.get("virtual_device", UNCONSTRAINED)
    return Transfer(
        False,
        device if values.get("constrain_body", True) else UNCONSTRAINED,
        device if values.get("constrain_result", False) else UNCONSTRAINED,
    )


class Marker:
    """Builds the calls that show devices. Those that say the same share their attributes."""

    def __init__(self) -> None:
        self._models: dict[VirtualDevice | tuple[VirtualDevice, VirtualDevice], Call] = {}

    def pinned(self, value: Expr, device: VirtualDevice) -> Expr:
        """``value``, marked so that a reader finds its device without looking further."""
        if isinstance(value, ATOMS):
            return value
        if (model := self._models.get(device)) is None:
            model = self._models[device] = on_device(value, device, constrain_result=True)
        return model.remade((model.op, value), value.checked_type)

    def copied(self, value: Expr, source: VirtualDevice, destination: VirtualDevice) -> Call:
        if (model := self._models.get((source, destination))) is None:
            model = self._models[source, destination] = device_copy(value, source, destination)
        return Call(model.op, (self.pinned(value, source),), model.attrs, checked_type=value.checked_type)


def is_primitive(function: Function) -> bool:
    return bool(function.attrs.get("Primitive"))


def is_external(function: Function) -> bool:
    """Whether a global function is for another compiler, so that passes leave it alone."""
    attrs = function.attrs
    return "Compiler" in attrs or bool(attrs.get("Extern") or attrs.get("SkipOptimization"))


def is_composite(function: Function) -> bool:
    return "Composite" in function.attrs


def keeps_its_form(node: Expr | None) -> bool:
    """Whether nothing is folded or merged within a node. The form of a composite is its meaning."""
    return isinstance(node, Function) and (is_composite(node) or bool(node.attrs.get("SkipOptimization")))


def is_grouping(function: Function) -> bool:
    """Whether a pass made the function to hold some operators: it is fused, composite or external."""
    return is_primitive(function) or is_composite(function) or "Compiler" in function.attrs


def closure_of(function: Function) -> Function | None:
    """The inner function of a lifted closure, whose own parameters are the captured variables."""
    return function.body if function.attrs.get("Closure") and isinstance(function.body, Function) else None


def own_functions(mod: Module) -> dict[str, Function]:
    """The global functions that are planned and lifted: neither TIR, external nor primitive."""
    return {
        name: function
        for name, function in mod.functions.items()
        if isinstance(function, Function) and not is_external(function) and not is_primitive(function)
    }


def has_devices(function: Function) -> bool:
    """Whether the result and every parameter have a device."""
    return not function.virtual_device.is_fully_unconstrained and not any(
        param.virtual_device.is_fully_unconstrained for param in function.params
    )


class Region(NamedTuple):
    """A function that an external compiler takes. ``name`` is that of a global."""

    compiler: str
    function: Function
    name: str | None


def regions_of(mod: Module, graph: Graph | None = None) -> dict[Expr, Region]:
    """The functions for external compilers, and the nodes in them.

    Lowering leaves only ``Extern=1`` of a function's mark, so its compiler is then called ``extern``.
    """
    names: dict[Expr, str] = {function: name for name, function in mod.functions.items()}
    graph = graph or Graph(mod)
    regions: dict[Expr, Region] = {}
    for node in graph.order:
        if type(node) is Function and (compiler := _compiler_of(node)):
            regions[node] = Region(compiler, node, names.get(node))
    if not regions:
        return {}
    return {node: regions[owner] for node, owner in graph.enclosing(regions).items()} | regions


def _compiler_of(function: Function) -> str | None:
    if compiler := function.attrs.get("Compiler"):
        return compiler if isinstance(compiler, str) else None
    return "extern" if function.attrs.get("Extern") else None
