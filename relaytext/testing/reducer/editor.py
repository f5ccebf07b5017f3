"""What the reducer knows of a module, and how it edits one."""

from __future__ import annotations

from collections import Counter
from functools import cached_property

from relaytext import ir
from relaytext.ir import Expr, Function, Module, TensorType, TupleType, Type, Var
from relaytext.ir.expr import dependencies, unannotated
from relaytext.ir.node import children_of
from relaytext.ir.order import post_order
from relaytext.transform.cutting import Cutter

#: What is to stand in the place of some nodes. The replacements may hold nodes that are replaced in turn.
Redirects = dict[Expr, Expr]


def suits_a_parameter(type_: Type) -> bool:
    """Whether it is the type of data, and TVM's parser reads it as we print it."""
    if isinstance(type_, TensorType):
        return bool(type_.shape) or type_.dtype.startswith(("int", "uint", "float", "bool"))
    is_data = isinstance(type_, (TupleType, ir.TypeCall, ir.GlobalTypeVar))
    return is_data and all(map(suits_a_parameter, type_.parts()))


def _zeros(type_: Type) -> Expr | None:
    """An expression of this type that needs nothing else, if there is one."""
    if isinstance(type_, TupleType):
        fields = list(filter(None, map(_zeros, type_.fields)))
        return ir.Tuple(fields) if len(fields) == len(type_.fields) else None
    if not isinstance(type_, TensorType) or not all(isinstance(dim, int) for dim in type_.shape):
        return None
    if not type_.shape and type_.dtype in ("float32", "int32", "bool"):
        return ir.const(0, type_.dtype)
    attrs = ir.Attrs({"shape": type_.shape, "dtype": type_.dtype})
    return ir.Call(ir.Op("zeros"), (), attrs, checked_type=type_)


class Editor(Cutter):
    """One module that is being reduced: its entries, what can stand in for its nodes, and edits of it."""

    def __init__(self, module: Module) -> None:
        super().__init__(module)
        self.module = module
        self.order, self.users = self.graph.order, self.graph.users
        self._stand_ins: dict[Expr, Expr | None] = {}

    @cached_property
    def entries(self) -> list[Function]:
        """The global functions that nothing refers to, whose parameters and result are free to change."""
        reached = post_order(self.graph.roots, dependencies)
        named = {node.name_hint for node in reached if isinstance(node, ir.GlobalVar)}
        return [
            function
            for name, function in self.module.functions.items()
            if isinstance(function, Function) and name not in named and not self.users[function]
        ]

    @cached_property
    def plain_lets(self) -> dict[ir.Let, None]:
        """In order, the lets whose value can take the place of their variable: all but the recursive."""
        rank = {node: index for index, node in enumerate(self.order)}

        def is_recursive(let: ir.Let) -> bool:
            users, is_function = self.users[let.var], isinstance(unannotated(let.value), Function)
            return is_function and bool(users) and rank[users[0]] <= rank[let.value]

        return dict.fromkeys(let for let in self.graph.lets.values() if not is_recursive(let))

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

    def stand_in(self, node: Expr) -> Expr | None:
        """A new parameter of the node's type, or else zeros. None if its type is not known."""
        if node not in self._stand_ins:
            type_ = self.types.get(node)
            if type_ is None or not suits_a_parameter(type_):
                self._stand_ins[node] = None
            elif node in self._sealed:
                self._stand_ins[node] = _zeros(type_)
            else:
                self._stand_ins[node] = self.input_for(node, self.signature_device_of(node))
        return self._stand_ins[node]

    def edited(self, redirects: Redirects) -> Module:
        """The module with some nodes replaced. Its entries gain the parameters that stand in for them."""
        functions = self.module.functions
        # A parameter without an annotation gets one if a use goes, since that may have told its type.
        bare = [param for entry in self.entries for param in entry.params if not param.type_annotation]
        bare = [param for param in bare if any(user in redirects for user in self.users[param])]
        annotated: Redirects = {p: new for p in bare if isinstance(new := self.stand_in(p), Var)}
        done = ir.replacements(functions.values(), redirects=annotated | redirects)
        fresh = {var for var in self._stand_ins.values() if isinstance(var, Var)}
        for entry in self.entries:
            if isinstance(function := done.get(entry), Function) and function is not entry:
                done[entry] = self._with_params(function, fresh)
        return self.module.replace(functions={name: done.get(f, f) for name, f in functions.items()})

    def _with_params(self, function: Function, fresh: set[Var]) -> Function:
        used = dict.fromkeys(node for node in ir.walk(function.body) if isinstance(node, Var))
        # TVM infers the type of a parameter without one from its uses, so it goes with the last of them.
        kept = [p for p in function.params if p in used or p.type_annotation or not self.users[p]]
        params = tuple(dict.fromkeys([*kept, *[var for var in used if var in fresh]]))
        return function if params == function.params else function.replace(params=params, checked_type=None)
