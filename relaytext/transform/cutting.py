"""What it takes to cut values out of a graph and make a function of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import count

from relaytext.analysis.devices.annotations import Marker
from relaytext.analysis.devices.places import planned_devices, stated_devices
from relaytext.analysis.effects import Effects
from relaytext.analysis.types import inference
from relaytext.ir import (
    Attrs,
    Constant,
    Expr,
    Function,
    GlobalVar,
    Graph,
    Module,
    Tuple,
    TupleType,
    Type,
    TypeVar,
    Var,
    free_vars,
    on_device,
)
from relaytext.ir.attrs import NO_ATTRS
from relaytext.ir.declare import settle
from relaytext.ir.expr import signature_of, unannotated
from relaytext.ir.order import post_order
from relaytext.target import UNCONSTRAINED, VirtualDevice


class Cutter:
    """Knows the type, the device and the effects of each value of a program. Each waits to be asked for."""

    def __init__(self, program: Module | Expr) -> None:
        self.program, self.graph = program, Graph(program)
        self._numbers = count()
        self._constants: dict[Expr, Expr | None] = {}
        self._closed: dict[Expr, bool] = {}

    @cached_property
    def types(self) -> dict[Expr, Type]:
        """As inference finds them, since a ``ty=`` comment can be wrong."""
        return {node: found for node, found in inference(self.program).types.items() if found}

    @cached_property
    def effects(self) -> Effects:
        return Effects(self.graph)

    @cached_property
    def _devices(self) -> Mapping[Expr, VirtualDevice]:
        return stated_devices(self.program, self.graph)

    @property
    def names_devices(self) -> bool:
        return bool(self._devices)

    def device_of(self, node: Expr) -> VirtualDevice:
        """Where a value is, as far as the program tells."""
        return self._devices.get(node, UNCONSTRAINED)

    def signature_device_of(self, node: Expr) -> VirtualDevice:
        """The same, but only in a program that gives some of its variables and functions devices."""
        return self.device_of(node) if self._has_placed_variables else UNCONSTRAINED

    @cached_property
    def _has_placed_variables(self) -> bool:
        placed = [node for node in self.graph.order if isinstance(node, (Var, Function))]
        return not all(node.virtual_device.is_fully_unconstrained for node in placed)

    @cached_property
    def _planned(self) -> Mapping[Expr, VirtualDevice]:
        return planned_devices(self.program)

    def planned_device_of(self, node: Expr) -> VirtualDevice:
        """The device that a new parameter or result must state to keep a planned program planned."""
        return self._planned.get(node, UNCONSTRAINED)

    def only_names(self, var: Expr) -> bool:
        """Whether a let's value can stand for its variable: it has no device, or one that a plan repeats."""
        let = self.graph.lets.get(var)
        return bool(let and (let.var.virtual_device.is_fully_unconstrained or self._planned))

    def _value_of(self, node: Expr) -> Expr:
        """What a variable stands for, as far as that loses no device."""
        value = self.graph.unplaced_value_of(node)
        return self.graph.value_of(value) if self.only_names(value) else value

    def parameter(self, name: str, node: Expr, device: VirtualDevice) -> Var:
        """A new variable that stands for a node."""
        found = self.types.get(node)
        return Var(name, found, device, checked_type=node.checked_type and found)

    def input_for(self, node: Expr, device: VirtualDevice) -> Var:
        """A parameter with the name and the notes of a variable, or else with a name that none has."""
        if not isinstance(node, Var):
            name = next(name for number in self._numbers if (name := f"input{number}") not in self._names)
            return self.parameter(name, node, device).replace(span=node.span)
        found = self.types.get(node)
        if not node.virtual_device.is_fully_unconstrained:
            device = node.virtual_device
        checked = node.checked_type and found
        return node.replace(
            type_annotation=found or node.type_annotation, virtual_device=device, checked_type=checked
        )

    @cached_property
    def _names(self) -> set[str]:
        return {var.name_hint for var in self.graph.variables}

    def gathered(self, results: Sequence[Expr], made: Callable[[Expr], Expr], copies: bool = True) -> Expr:
        """What was made of one result, or a tuple for several.

        A field from another device is copied. Without ``copies`` each gets a hint, for planning to add them.
        """
        if len(results) == 1:
            return made(results[0])
        home, mark = self.device_of(results[0]), Marker()
        fields = []
        for node in results:
            field, there = made(node), self.device_of(node)
            if not copies and not there.is_fully_unconstrained:
                field = on_device(field, there).replace(checked_type=field.checked_type)
            elif home.join(there) is None:
                field = mark.copied(field, there, home)
            fields.append(field)
        is_typed = all(node.checked_type for node in results)
        return Tuple(fields, checked_type=self.type_of_results(results) if is_typed else None)

    def type_of_results(self, results: Sequence[Expr]) -> Type | None:
        if not all(node in self.types for node in results):
            return None
        return self.types[results[0]] if len(results) == 1 else TupleType([self.types[r] for r in results])

    def constant_of(self, node: Expr) -> Expr | None:
        """The constant or tuple of constants, pinned to a device or not, that a node stands for."""
        found, value_of = self._constants, self._value_of

        def fields_of(part: Expr) -> Sequence[Expr]:
            return list(map(value_of, part.fields)) if type(part) is Tuple else ()

        for part in post_order([value_of(node)], fields_of, found):
            if type(part) is not Tuple:
                found[part] = part if type(unannotated(part)) is Constant else None
            elif all(fields := tuple([found[field] for field in fields_of(part)])):
                found[part] = part if fields == part.fields else part.remade(fields, part.checked_type)
            else:
                found[part] = None
        return found[value_of(node)]

    def closed_function_of(self, node: Expr) -> Expr | None:
        """The global, or the function that sees nothing around it, that a node or its let's value is."""
        value = self._value_of(node)
        if type(value) is Function and value not in self._closed:
            self._closed[value] = not free_vars(value) and value not in self.effects
        return value if type(value) is GlobalVar or self._closed.get(value) else None


def type_params_of(types: Iterable[Type | None]) -> list[TypeVar]:
    """The type variables that a global function must bind to have these types in its signature."""
    names = dict.fromkeys(name for each in types if each for name in each.free_names)
    return list(map(TypeVar, names))


def function_from(
    params: Sequence[Var],
    body: Expr,
    ret_type: Type | None,
    device: VirtualDevice,
    attrs: Attrs = NO_ATTRS,
    type_params: Sequence[TypeVar] = (),
) -> Function:
    """A function that has a type if its body has one."""
    function = Function(params, body, ret_type, type_params, attrs, device)
    if body.checked_type:
        settle(function, "checked_type", signature_of(function))
    return function
