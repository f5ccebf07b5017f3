"""Functions that only group operators, as fusion, composites and partitions make them."""

from __future__ import annotations

from collections.abc import Container, Mapping

from relaytext import ir
from relaytext.ir.order import post_order
from relaytext.wording import clip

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
        name: fn for name, fn in mod.functions.items() if type(fn) is ir.Function and _is_partition(fn)
    }
    if not external:
        return {}
    users: dict[str, list[ir.Expr]] = {name: [] for name in external}
    for function in mod.functions.values():  # one by one, since two may share a call
        for node in ir.walk(function):
            for operand in node.operands():
                if type(operand) is ir.GlobalVar and operand.name_hint in users:
                    users[operand.name_hint].append(node)
    return {
        name: function
        for name, function in external.items()
        if len(users[name]) == 1 and _calls(users[name][0], name, function)
    }


def _calls(node: ir.Expr, name: str, function: ir.Function) -> bool:
    """Whether a node calls the global of this name, with an argument for each parameter and nothing else."""
    if not (type(node) is ir.Call and type(node.op) is ir.GlobalVar and node.op.name_hint == name):
        return False
    return len(node.args) == len(function.params) and not node.attrs


def _is_partition(function: ir.Function) -> bool:
    """Whether it is for an external compiler, uses all its parameters, and needs nothing else."""
    if mark_of(function) != "Compiler" or function.type_params:
        return False
    body = ir.Graph(function.body)
    return set(body.free) == set(function.params) and not any(type(n) is ir.GlobalVar for n in body.order)


class Group:
    """A function and its one call. ``name`` is that of a global."""

    def __init__(self, call: ir.Call, function: ir.Function, name: str | None, outer: Group | None) -> None:
        self.call, self.function, self.name = call, function, name
        self.sort = sort_of(function)
        #: The name of the global function that it is written in, if that is a group.
        self.partition: str | None = name or (outer.partition if outer else None)
        #: The innermost group of each mark, from this one outwards.
        self.within: dict[str | None, Group] = {**(outer.within if outer else {}), mark_of(function): self}


class Groups:
    """The inner functions that are called where they stand, and those of ``partitions`` that are called."""

    def __init__(self, graph: ir.Graph, partitions: Partitions, closed: Container[ir.Expr] = ()) -> None:
        """The functions in ``closed`` are not seen through."""
        if partitions:
            named = [node.name_hint for node in graph.order if type(node) is ir.GlobalVar]
            graph = ir.Graph(*graph.roots, *(partitions[name] for name in named if name in partitions))
        #: By their functions. Outer groups come first.
        self.all: dict[ir.Expr, Group] = {}
        #: The innermost group that holds all the uses of a node.
        self.home: dict[ir.Expr, Group] = {}
        #: What a group's call and its parameters come to, when the function is taken away.
        self.stand_ins: dict[ir.Expr, ir.Expr] = {}
        #: The tuples that only pack the results of a partition.
        self.packs: set[ir.Expr] = set()
        calls = {fn: call for fn, call in _only_calls(graph, partitions).items() if fn not in closed}
        if calls:
            around = graph.enclosing(calls)
            for function in reversed(graph.order):
                if (call := calls.get(function)) and isinstance(function, ir.Function):
                    name = call.op.name_hint if type(call.op) is ir.GlobalVar else None
                    outer = self.all.get(around[function]) if function in around else None
                    self.all[function] = Group(call, function, name, outer)
            self.home = {node: self.all[function] for node, function in around.items()}
            self._find_stand_ins(graph)

    def _find_stand_ins(self, graph: ir.Graph) -> None:
        steps: dict[ir.Expr, ir.Expr] = {}
        for group in self.all.values():
            body = steps[group.call] = group.function.body
            steps.update(zip(group.function.params, group.call.args, strict=True))
            if mark_of(group.function) == "Compiler" and isinstance(body, ir.Tuple):
                # Partitioning packs a region's results in a new tuple, and takes them out again.
                users = graph.users[group.call]
                taken = [u for u in users if type(u) is ir.TupleGetItem and u.index < len(body.fields)]
                steps.update({field: body.fields[field.index] for field in taken})
                if len(taken) == len(users):
                    self.packs.add(body)
        for node in post_order(steps, lambda node: [steps[node]] if node in steps else []):
            if node in steps:
                self.stand_ins[node] = self.stand_ins.get(steps[node], steps[node])


def _only_calls(graph: ir.Graph, partitions: Partitions) -> dict[ir.Expr, ir.Call]:
    """The call of each function that can be taken away without losing an argument or making a cycle."""
    roots = set(graph.roots)
    calls: dict[ir.Expr, ir.Call] = {}
    for call in graph.order:
        if type(call) is not ir.Call or type(call.op) is ir.Op or call.attrs:
            continue
        function = partitions.get(call.op.name_hint) if type(call.op) is ir.GlobalVar else call.op
        if (
            type(function) is ir.Function
            and not function.type_params
            and len(function.params) == len(call.args)
        ):
            uses = graph.use_counts
            is_sound = all(
                uses[var] and len(graph.binders[var]) == 1 and var not in graph.out_of_scope
                for var in function.params
            )
            # An inner function is used by its call. A global one is a root, and its call uses only its name.
            if is_sound and uses[function] == (0 if function in roots else 1):
                calls[function] = call
    return calls
