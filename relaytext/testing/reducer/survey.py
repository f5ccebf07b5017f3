"""What the reducer knows of a module, and the one way in which it edits one."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import count

from relaytext import ir
from relaytext.analysis import placement
from relaytext.ir import Expr, Function, Module, Var
from relaytext.ir.expr import dependencies, unannotated
from relaytext.ir.node import children_of
from relaytext.ir.order import post_order
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.testing.reducer.known_types import known_types, suits_a_parameter, zeros

#: What is to stand in the place of some nodes. The replacements may hold nodes that are replaced in turn.
Redirects = dict[Expr, Expr]


def globals_in(root: Expr) -> set[str]:
    return {node.name_hint for node in post_order([root], dependencies) if isinstance(node, ir.GlobalVar)}


class Survey:
    def __init__(self, module: Module) -> None:
        self.module = module
        graph = ir.Graph(module)
        self.order, self.users = graph.order, graph.users
        self._stand_ins: dict[Expr, Expr | None] = {}
        taken = {node.name_hint for node in self.order if isinstance(node, Var)}
        self._new_names = (name for number in count() if (name := f"input{number}") not in taken)

    @cached_property
    def types(self) -> dict[Expr, ir.Type]:
        return known_types(self.module)

    @cached_property
    def calls(self) -> dict[str, set[str]]:
        """The globals that each function names."""
        return {name: globals_in(function) for name, function in self.module.functions.items()}

    @cached_property
    def entries(self) -> list[Function]:
        """The global functions that nothing refers to, whose parameters and result are free to change."""
        named = set[str]().union(*self.calls.values())
        return [
            function
            for name, function in self.module.functions.items()
            if isinstance(function, Function) and name not in named and not self.users[function]
        ]

    @cached_property
    def plain_lets(self) -> dict[ir.Let, None]:
        """In order, the lets whose value can take the place of their variable: all but the recursive."""
        rank = {node: index for index, node in enumerate(self.order)}
        lets = [node for node in self.order if isinstance(node, ir.Let)]
        counts = Counter(let.var for let in lets)

        def is_recursive(let: ir.Let) -> bool:
            users, is_function = self.users[let.var], isinstance(unannotated(let.value), Function)
            return is_function and bool(users) and rank[users[0]] <= rank[let.value]

        return dict.fromkeys(let for let in lets if counts[let.var] == 1 and not is_recursive(let))

    @cached_property
    def _sealed(self) -> set[Expr]:
        """The nodes that cannot see a new parameter of an entry. A primitive function must stay closed."""
        entries = set(self.entries)
        roots: list[Expr] = [
            function for function in self.module.functions.values() if function not in entries
        ]
        roots += [n for n in self.order if isinstance(n, Function) and n.attrs and n not in entries]
        if len(entries) > 1:
            owners = Counter(node for entry in entries for node in ir.walk(entry))
            roots += [node for node in owners if owners[node] > 1]
        return set(post_order(roots, children_of))

    @cached_property
    def _devices(self) -> Mapping[Expr, VirtualDevice]:
        """Where values are, if the entries say so of their own parameters. Each is spelled as in the text."""
        stated = [param.virtual_device for entry in self.entries for param in entry.params]
        stated += [entry.virtual_device for entry in self.entries]
        if all(device.is_fully_unconstrained for device in stated):
            return {}
        stated += [node.virtual_device for node in self.order if isinstance(node, (Var, Function))]
        calls = [node for node in self.order if isinstance(node, ir.Call)]
        stated += [
            value for call in calls for value in call.attrs.values() if isinstance(value, VirtualDevice)
        ]
        spelled = {device: device for device in reversed(stated)}
        found = placement(self.module).devices.items()
        return {node: spelled[device] for node, device in found if device in spelled}

    def device_of(self, node: Expr) -> VirtualDevice:
        return self._devices.get(node, UNCONSTRAINED)

    def stand_in(self, node: Expr) -> Expr | None:
        """A new parameter of the node's type, or else zeros. None if its type is not known."""
        if node not in self._stand_ins:
            type_ = self.types.get(node)
            if type_ is None or not suits_a_parameter(type_):
                self._stand_ins[node] = None
            elif node in self._sealed:
                self._stand_ins[node] = zeros(type_)
            else:
                name = next(self._new_names)
                self._stand_ins[node] = Var(name, type_, self.device_of(node), checked_type=node.checked_type)
        return self._stand_ins[node]

    def edited(self, redirects: Redirects, names: Iterable[str] | None = None) -> Module:
        """The module, or the named functions of it, with nodes replaced. Entries gain what stands in."""
        functions = self.module.functions if names is None else {name: self.module[name] for name in names}
        done = ir.replacements(functions.values(), redirects=redirects)
        fresh = {var for var in self._stand_ins.values() if isinstance(var, Var)}
        for entry in self.entries:
            if isinstance(function := done.get(entry), Function) and function is not entry:
                done[entry] = self._with_params(function, fresh)
        return self.module.replace(functions={name: done.get(f, f) for name, f in functions.items()})

    def _with_params(self, function: Function, fresh: set[Var]) -> Function:
        used = dict.fromkeys(node for node in ir.walk(function.body) if isinstance(node, Var))
        # TVM infers the type of a parameter without one from its uses, so it goes with the last of them.
        kept = [p for p in function.params if p in used or p.type_annotation or not self.users[p]]
        params = (*kept, *[var for var in used if var in fresh])
        return function if params == function.params else function.replace(params=params, checked_type=None)
