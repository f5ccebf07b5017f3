"""Which expressions of a module must share a device. Planning, checking and placement all start here."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

from relaytext.analysis.devices.annotations import (
    Transfer,
    has_devices,
    is_external,
    is_primitive,
    move_of,
    operator_name,
)
from relaytext.analysis.devices.domains import (
    Claim,
    Clash,
    DataDomain,
    Domain,
    FunctionDomain,
    as_function,
    merge,
    parts_of,
    place_of,
    unify,
)
from relaytext.analysis.problems import require_module
from relaytext.errors import RelayValueError
from relaytext.ir import (
    Call,
    Constructor,
    Expr,
    Function,
    FuncType,
    GlobalVar,
    Let,
    Module,
    Op,
    TensorType,
    Var,
    free_vars,
)
from relaytext.ir.attrs import essential, plain
from relaytext.ir.ops import operators
from relaytext.ir.order import post_order
from relaytext.op.registry import find_op
from relaytext.target import UNCONSTRAINED, CompilationConfig, VirtualDevice
from relaytext.target.device import OPEN


class Demand(NamedTuple):
    """``user`` needs ``value``, which is in the domain ``found``, to be in the domain ``wanted``."""

    user: Expr
    value: Expr
    wanted: Domain
    found: Domain


class Constraints:
    """The domain of each expression, after everything that the module demands has been unified.

    Without a ``config``, devices are taken as written and the host is not known.
    """

    def __init__(self, mod: Module, config: CompilationConfig | None = None) -> None:
        require_module(mod)
        self.module, self.config = mod, config
        self.functions = {name: fn for name, fn in mod.functions.items() if isinstance(fn, Function)}
        #: The primitive and external functions, which keep their bodies as they are.
        self.sealed = {function for function in self.functions.values() if is_external(function)}
        #: The children of each node, parents first. Those of a sealed function are the variables it sees.
        self.operands: dict[Expr, Sequence[Expr]] = {}
        self.roots: list[Expr] = list(self.functions.values())
        self.order = post_order(self.roots, self._operands)
        self.domains: dict[Expr, Domain] = {}
        #: Where a call wants each argument, unless it wants them all on its own device.
        self.parameters: dict[Expr, Sequence[Domain]] = {}
        self.moves: dict[Expr, Transfer] = {}
        #: The uses at which planning may put a copy. They are not unified.
        self.bridges: list[Demand] = []
        self.conflicts: list[tuple[Demand, Clash]] = []
        #: Every annotation, with the place that it speaks of.
        self.claims: list[tuple[Claim, DataDomain]] = []
        self._globals: dict[str, Domain] = {}
        self._roles = cache(_device_roles)
        self._moves_by_attrs: dict[tuple[int, str], Transfer | None] = {}

        # First what each node says of itself, then uses from the top, so that a conflict shows at a use.
        for node in self.order:
            self.domains[node] = self._define(node)
        for name, function in self.functions.items():
            self._tie(Demand(function, function, self._global(name), self.domains[function]))
        for node in reversed(self.order):
            if self.operands[node]:
                self._use_operands(node)
        for node in reversed(self.order):
            if node in self.sealed and isinstance(node, Function) and is_primitive(node):
                self._run_as_one_operator(node)
        self._close_bridges_of_functions()

    def device(self, node: Expr) -> VirtualDevice:
        return place_of(self.domains[node]).device

    def canonical(self, device: VirtualDevice) -> VirtualDevice:
        """The device with its target. One that is only a scope or an id has to wait for its type."""
        if self.config is None or (device.device_type == OPEN and device.absent_index is None):
            return device
        return self.config.canonical_virtual_device(device)

    @cached_property
    def has_signatures(self) -> bool:
        """Whether every function has a device on its result and on each parameter."""
        return all(
            has_devices(node) for node in self.order if type(node) is Function and node not in self.sealed
        )

    @property
    def is_planned(self) -> bool:
        return self.has_signatures and all(move.is_pin or move.is_copy for move in self.moves.values())

    def read_as_planned(self) -> Constraints:
        """An ``on_device`` copies nothing, and an argument or let value with no device has that around it.

        Neither holds of a module whose functions still lack devices.
        """
        if not self.has_signatures:
            return self
        for bridge in self.bridges:
            close(bridge)
        for node in reversed(self.order):
            below = [self.domains[node.var]] if type(node) is Let else self.parameters.get(node, ())
            for place in map(place_of, below):
                if not place.claims:
                    around = place_of(self.domains[node])
                    place.device, place.claims = around.device, around.claims
        return self

    def _operands(self, node: Expr) -> Sequence[Expr]:
        below: Sequence[Expr] = node.children()
        if type(node) is Function and (node in self.sealed or is_primitive(node)):
            self.sealed.add(node)
            if not _is_split(node.body):
                below = [*node.params, *free_vars(node)]
        self.operands[node] = below
        return below

    def _place(self, device: VirtualDevice, node: Expr) -> DataDomain:
        if device.is_fully_unconstrained:
            return DataDomain()
        try:
            claim = Claim(self.canonical(device), node)
        except RelayValueError as error:
            raise node.error(str(error)) from None
        self.claims.append((claim, place := DataDomain(claim)))
        return place

    def _global(self, name: str) -> Domain:
        if name not in self._globals:
            self._globals[name] = FunctionDomain(DataDomain())
        return self._globals[name]

    def _define(self, node: Expr) -> Domain:
        if type(node) is Call:
            return self._define_call(node)
        if type(node) is Var:
            place, declared = self._place(node.virtual_device, node), node.type_annotation
            if type(declared) is TensorType:
                return place
            domain = FunctionDomain(place)
            if isinstance(declared, FuncType):
                as_function(domain, len(declared.arg_types))
            return domain
        if type(node) is Let:
            self._use(node, node.value, self.domains[node.var])
            return self.domains[node.body]
        if type(node) is Function:
            return self._define_function(node)
        return self._global(node.name_hint) if type(node) is GlobalVar else DataDomain()

    def _define_function(self, function: Function) -> Domain:
        place = self._place(function.virtual_device, function)
        params = [self.domains[param] for param in function.params]
        return FunctionDomain(place, [*params, FunctionDomain(place)])

    def _define_call(self, call: Call) -> Domain:
        parts: Sequence[Domain]
        if type(call.op) is Op:
            name = call.op.name
            if name in ("on_device", "device_copy") and (move := self._move(call, name)):
                self.moves[call] = move
                parts = [FunctionDomain(self._place(end, call)) for end in (move.source, move.destination)]
                if not move.is_copy:
                    self.bridges.append(Demand(call, call.args[0], parts[1], parts[0]))
            elif roles := self._roles(name, len(call.args)):
                together = DataDomain()
                parts = [together if role == "together" else self._apart(call, role) for role in roles]
            else:
                return DataDomain()
        elif type(call.op) is Constructor:
            return DataDomain()
        else:
            parts = as_function(self.domains[call.op], len(call.args))
        self.parameters[call] = parts[:-1]
        return parts[-1]

    def _move(self, call: Call, name: str) -> Transfer | None:
        if len(call.args) != 1:
            return None
        key = id(call.attrs), name
        if key not in self._moves_by_attrs:
            self._moves_by_attrs[key] = move_of(call)
        return self._moves_by_attrs[key]

    def _apart(self, call: Call, role: str) -> Domain:
        device: object = UNCONSTRAINED
        if role == "host" and self.config:
            device = self.config.host_virtual_device
        elif role == "named":
            fields = operators()["memory.alloc_storage"].fields
            device = plain(essential(call.attrs, fields).get("virtual_device"))
        return FunctionDomain(
            self._place(device if isinstance(device, VirtualDevice) else UNCONSTRAINED, call)
        )

    def _use_operands(self, node: Expr) -> None:
        domain = self.domains[node]
        if type(node) is Call:
            wanted = self.parameters.get(node)
            for position, arg in enumerate(node.args):
                self._use(node, arg, wanted[position] if wanted else domain)
        elif type(node) is Function:
            assert isinstance(domain, FunctionDomain)
            for operand in self.operands[node][len(node.params) :]:
                if operand is node.body:
                    self._use(node, operand, domain.parts[-1])
        elif type(node) is not Let:
            for operand in self.operands[node]:
                self._use(node, operand, domain)

    def _use(self, user: Expr, value: Expr, wanted: Domain) -> None:
        found = self.domains[value]
        if type(value) is Op or type(value) is Constructor:  # one node stands for all of that name
            found = DataDomain()
        if value in self.moves and self.moves[value].is_loose:
            self.bridges.append(Demand(user, value, wanted, found))
        elif clash := unify(wanted, found):
            self.conflicts.append((Demand(user, value, wanted, found), clash))

    def _tie(self, use: Demand) -> None:
        if clash := unify(use.wanted, use.found):
            self.conflicts.append((use, clash))

    def _run_as_one_operator(self, function: Function) -> None:
        """A primitive function is on one device, although its tensors may be in different memories."""
        if not _is_split(function.body):
            for var in self.operands[function]:
                use = Demand(function, var, place_of(self.domains[function]), self.domains[var])
                if (clash := unify(use.wanted, use.found)) and not clash.is_of_scopes:
                    self.conflicts.append((use, clash))

    def _close_bridges_of_functions(self) -> None:
        """A function cannot be copied. Closing one bridge can show that the next carries a function too."""
        while True:
            still_open = []
            for bridge in self.bridges:
                if parts_of(bridge.wanted) or parts_of(bridge.found):
                    self._tie(bridge)
                else:
                    still_open.append(bridge)
            if len(still_open) == len(self.bridges):
                return
            self.bridges = still_open[::-1]


def _device_roles(name: str, count: int) -> Sequence[str]:
    return operator.device_roles(count) if (operator := find_op(name)) else ()


def _is_split(node: Expr) -> bool:
    name = operator_name(node)
    return name == "device_copy" or bool((operator := find_op(name)) and operator.devices)


def close(bridge: Demand) -> Clash | None:
    """Do without a copy at a bridge, if the devices allow."""
    return merge(place_of(bridge.wanted), place_of(bridge.found))
