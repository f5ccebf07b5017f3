"""Functions that only group operators, as fusion, composites and partitions make them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from relaytext import ir
from relaytext.errors import clip
from relaytext.ir.order import post_order

#: The attributes that say what a function is for. The first that it has decides.
_MARKS = ("Compiler", "Composite", "Primitive")
Partitions = Mapping[str, ir.Function]


def mark_of(function: ir.Function) -> str | None:
    return next((mark for mark in _MARKS if function.attrs.get(mark)), None)


def sort_of(function: ir.Function) -> str:
    """
    >>> from relaytext import parse
    >>> sort_of(parse('fn (%x, Composite="npu.conv") { %x }')["main"])
    'Composite="npu.conv"'
    """
    mark = mark_of(function)
    name = function.attrs.get(mark)
    return f'{mark}="{clip(name, 120)}"' if isinstance(name, str) else mark or "inner"


def partitions_of(mod: ir.Module) -> dict[str, ir.Function]:
    """The global functions for an external compiler that are called once, and not mentioned otherwise."""
    external = {
        name: function
        for name, function in mod.functions.items()
        if isinstance(function, ir.Function)
        and mark_of(function) == "Compiler"
        and not function.type_params
        and _stands_alone(function)
    }
    if not external:
        return {}
    mentions: Counter[str] = Counter()
    called = set()
    for node in (node for function in mod.functions.values() for node in ir.walk(function)):
        mentions.update(child.name_hint for child in node.children() if isinstance(child, ir.GlobalVar))
        if isinstance(node, ir.Call) and isinstance(node.op, ir.GlobalVar):
            called.add((node.op.name_hint, len(node.args)))
    return {
        name: function
        for name, function in external.items()
        if mentions[name] == 1 and (name, len(function.params)) in called
    }


def _stands_alone(function: ir.Function) -> bool:
    """Whether it uses all its parameters, and no other function of the module."""
    body = set(ir.walk(function.body))
    return body.issuperset(function.params) and not any(type(node) is ir.GlobalVar for node in body)


class Group:
    """A function and its one call. ``name`` is that of a global."""

    def __init__(self, call: ir.Call, function: ir.Function, name: str | None, outer: Group | None) -> None:
        self.call, self.function, self.name = call, function, name
        self.sort = sort_of(function)
        #: The name of the global function that it is written in, if that is a group.
        self.partition: str | None = name or (outer.partition if outer else None)
        self.depth: int = outer.depth + 1 if outer else 1
        #: The innermost group of each mark, from this one outwards.
        self.within: dict[str | None, Group] = {**(outer.within if outer else {}), mark_of(function): self}


class Groups:
    """The groups of an expression: inner functions that are called where they stand, and ``partitions``."""

    def __init__(self, expr: ir.Expr, partitions: Partitions) -> None:
        self._partitions = partitions
        #: Outer groups come first.
        self.all: list[Group] = []
        #: The innermost group that holds all the uses of a node.
        self.home: dict[ir.Expr, Group | None] = {}
        #: What a group's call and its parameters come to, when the function is taken away.
        self.stand_ins: dict[ir.Expr, ir.Expr] = {}
        order = post_order([expr], self._below) if partitions else list(ir.walk(expr))
        if calls := self._single_calls(expr, order):
            self._find_homes(order, calls)
            self._find_stand_ins(order)

    def _callee(self, node: ir.Expr) -> ir.Expr:
        return self._partitions.get(node.name_hint, node) if type(node) is ir.GlobalVar else node

    def _below(self, node: ir.Expr) -> Sequence[ir.Expr]:
        return (self._callee(node.op), *node.args) if type(node) is ir.Call else node.children()

    def _single_calls(self, expr: ir.Expr, order: list[ir.Expr]) -> dict[ir.Expr, ir.Call]:
        """The call of each function that can be taken away without losing an argument or making a cycle."""
        calls = {
            function: node
            for node in order
            if type(node) is ir.Call
            and type(function := self._callee(node.op)) is ir.Function
            and len(function.params) == len(node.args)
            and not function.type_params
        }
        if not calls:
            return {}
        uses = Counter(child for node in order for child in self._below(node))
        bindings = Counter(var for node in order for var in node.binders())
        roots = [expr, *(function for function, call in calls.items() if function is not call.op)]
        bindings.update(var for root in roots for var in ir.free_vars(root))
        return {
            function: call
            for function, call in calls.items()
            if uses[function] == 1 and all(bindings[var] == 1 and uses[var] > 1 for var in function.params)
        }

    def _find_homes(self, order: list[ir.Expr], calls: Mapping[ir.Expr, ir.Call]) -> None:
        homes = self.home
        for node in reversed(order):
            home = homes.get(node)
            if (call := calls.get(node)) and isinstance(node, ir.Function):
                home = Group(call, node, call.op.name_hint if type(call.op) is ir.GlobalVar else None, home)
                self.all.append(home)
            for child in self._below(node):
                known = homes.get(child, home)
                homes[child] = known and home and min(known, home, key=lambda group: group.depth)

    def _find_stand_ins(self, order: list[ir.Expr]) -> None:
        steps: dict[ir.Expr, ir.Expr] = {}
        results: dict[ir.Expr, Sequence[ir.Expr]] = {}
        for group in self.all:
            body = steps[group.call] = group.function.body
            steps.update(zip(group.function.params, group.call.args, strict=True))
            if mark_of(group.function) == "Compiler" and isinstance(body, ir.Tuple):
                results[group.call] = body.fields  # partitioning packs a region's results in a new tuple
        for node in order if results else ():
            if type(node) is ir.TupleGetItem and node.index < len(results.get(node.tuple_value, ())):
                steps[node] = results[node.tuple_value][node.index]
        for node in post_order(steps, lambda node: [steps[node]] if node in steps else []):
            if node in steps:
                self.stand_ins[node] = self.stand_ins.get(steps[node], steps[node])
