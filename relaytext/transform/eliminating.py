"""Dropping what a program computes twice, and what it never uses."""

from __future__ import annotations

from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from relaytext import ir
from relaytext.analysis.devices.annotations import keeps_its_form
from relaytext.analysis.devices.places import stated_devices
from relaytext.analysis.effects import Effects
from relaytext.collector import pauses_collector
from relaytext.ir import Call, Constant, Expr, Function, GlobalVar, Graph, Let, Module, Op, Tensor, Type, Var
from relaytext.ir.absent import kept_apart
from relaytext.ir.expr import dependencies
from relaytext.ir.graph import Scope, scopes_around
from relaytext.ir.labels import Labeller
from relaytext.ir.node import name_of
from relaytext.ir.order import post_order
from relaytext.op.registry import operator_of
from relaytext.transform.rewriting import outcome

N = TypeVar("N", bound=Module | Expr)


@pauses_collector
def eliminate_dead_code(node: N) -> N:
    """Drop unused lets without effects, and the functions that ``@main`` cannot reach, if there is one.

    >>> from relaytext import parse_expr
    >>> print(eliminate_dead_code(parse_expr("fn (%x) { let %unused = exp(%x); abs(%x) }")))
    fn (%x) {
      abs(%x)
    }
    """
    result: Any = without_unused_lets(node)
    if isinstance(result, Module) and "main" in result and len(result.functions) > 1:
        kept = functions_needed_by(result, [GlobalVar("main"), *ir.attrs.exprs_in(result.attrs)])
        if len(kept) < len(result.functions):
            result = result.after_pass(kept)
    return result  # type: ignore[no-any-return]


def without_unused_lets(node: N, names: Container[str] | None = None) -> N:
    """A program without the unused lets that have no effects, or only without those that bind some names."""
    graph = Graph(node)
    if not graph.lets:
        return node
    effects = Effects(graph)
    optional = {
        var: let
        for var, let in graph.lets.items()
        if let.value not in effects and (names is None or let.var.name_hint in names)
    }

    def needs(part: Expr) -> Sequence[Expr]:
        if part in optional:
            return (optional[part].value,)
        return (part.body,) if type(part) is Let and part.var in optional else part.operands()

    live = set(post_order(graph.roots, needs))
    skipped: dict[Expr, Expr] = {let: let.body for var, let in optional.items() if var not in live}
    if not skipped:
        return node
    return outcome(node, graph, ir.replacements(graph.roots, redirects=skipped, keeps_types=True))


def without_emptied_lets(node: N, before: Graph, variables: Iterable[Expr]) -> N:
    """The result of a pass, without the lets of ``before`` whose values it has taken to their uses."""
    lets = before.lets

    def taken_along(node: Expr) -> Sequence[Expr]:
        if type(node) is ir.Tuple:
            return node.fields
        return (lets[node].value,) if node in lets else ()

    # A pass that changes types makes new variables, so only their names last.
    names = {lets[var].var.name_hint for var in post_order(variables, taken_along) if var in lets}
    return without_unused_lets(node, names) if names else node


def needed_by(module: Module, roots: Iterable[Expr | str]) -> Module:
    """The module with only the functions and data types that some expressions, or named data types, need."""
    reached = _reached(module, roots)
    called = {part.name_hint for part in reached if isinstance(part, GlobalVar)}
    types = module.type_definitions
    return module.replace(
        functions={name: function for name, function in module.functions.items() if name in called},
        type_definitions={part: types[part] for part in reached if isinstance(part, str) and part in types},
    )


def functions_needed_by(module: Module, roots: Iterable[Expr]) -> dict[str, Function | ir.PrimFunc]:
    """The globals that some expressions lead to. TIR is not read, so one TIR function needs all others."""
    functions = module.functions

    def named_by(node: Expr) -> Sequence[Expr]:
        if type(node) is GlobalVar and node.name_hint in functions:
            return (functions[node.name_hint],)
        return dependencies(node)

    reached = post_order(roots, named_by)
    called = {node.name_hint for node in reached if type(node) is GlobalVar}
    has_tir = any(type(node) is ir.PrimFunc for node in reached)
    return {
        name: f for name, f in functions.items() if name in called or (has_tir and type(f) is ir.PrimFunc)
    }


def _reached(module: Module, roots: Iterable[Expr | str]) -> list[Any]:
    """The expressions, the types and the names of data types that some of them lead to."""
    functions, types = module.functions, module.type_definitions
    owners = {c.name_hint: name for name, data in types.items() for c in data.constructors}

    def named_by(part: Any) -> Sequence[Any]:
        if isinstance(part, str):
            return [t for c in types[part].constructors for t in c.inputs] if part in types else ()
        if isinstance(part, ir.GlobalTypeVar):
            return [part.name_hint]
        if isinstance(part, Type):
            return [*part.parts(), part.func] if isinstance(part, ir.TypeCall) else part.parts()
        if isinstance(part, GlobalVar):
            return [functions[part.name_hint]] if part.name_hint in functions else ()
        if isinstance(part, (ir.Constructor, Op)):
            return [owners[name_of(part)]] if name_of(part) in owners else ()
        return [*_types_stated_by(part), *dependencies(part)] if types else dependencies(part)

    return post_order(roots, named_by)


def _types_stated_by(node: Expr) -> list[Type]:
    stated = [getattr(node, key, None) for key in ("checked_type", "type_annotation", "ret_type")]
    return [*filter(None, stated), *getattr(node, "type_args", ())]


@pauses_collector
def eliminate_common_subexpr(node: N) -> N:
    """Make equal calls one, unless they have effects. Constants and tuples count by value.

    A call never leaves its branch for this, nor its device, nor a fused or composite function.

    >>> from relaytext import parse_expr
    >>> print(eliminate_common_subexpr(parse_expr("fn (%x) { (%x + 1) * (%x + 1) }")))
    fn (%x) {
      %0 = add(%x, 1);
      multiply(%0, %0)
    }
    """
    program: Any = kept_apart([node])[0] if isinstance(node, Expr) else node
    graph = Graph(program)
    redirects = _Duplicates(program, graph).redirects()
    if not redirects:
        return node
    done = ir.replacements(graph.roots, redirects=redirects, keeps_types=True)
    return outcome(program, graph, done)  # type: ignore[no-any-return]


class _Duplicates:
    """Gives one number to the nodes that have one value, and finds those that another can stand in for."""

    def __init__(self, program: Module | Expr, graph: Graph) -> None:
        self._graph, self._effects = graph, Effects(graph)
        self._devices = stated_devices(program, graph)
        self._labeller = Labeller()
        self._numbers: dict[Expr, int] = {}
        self._number_of_key: dict[Hashable, int] = {}
        self._redirects: dict[Expr, Expr] = {}
        self._lets_of_value: dict[Expr, list[Let]] = {}
        for let in reversed(graph.lets.values()):  # the outermost first
            self._lets_of_value.setdefault(let.value, []).append(let)
        #: The lets that stay, by all that their variables stand for.
        self._bound: dict[Hashable, list[Let]] = {}

    def redirects(self) -> dict[Expr, Expr]:
        groups: dict[int, list[Expr]] = {}
        for node in self._graph.order:
            number = self._number(node)
            if not node.is_atom and not node.has_blocks:
                groups.setdefault(number, []).append(node)
            if node in self._lets_of_value and type(node) is not Var:
                for let in self._lets_of_value[node]:
                    self._bind(let)
        if repeated := [group for group in groups.values() if len(group) > 1]:
            blocks = _blocks(self._graph)
            for group in repeated:
                self._merge(group, blocks)
        return self._redirects

    def _number(self, node: Expr) -> int:
        if node not in self._numbers:
            self._numbers[node] = self._number_of_key.setdefault(self._key(node), len(self._number_of_key))
        return self._numbers[node]

    def _key(self, node: Expr) -> Hashable:
        """What the nodes that have one value share. A node that is like no other is its own key."""
        if type(node) is Constant:
            data = node.data
            # The hash of a tensor leaves out its data, so its first bytes go with it.
            return (data, bytes(data.data[:64])) if isinstance(data, Tensor) else (data, node.checked_type)
        if type(node) is GlobalVar:
            return node.name_hint
        if type(node) is Function and node.attrs and node not in self._effects and self._graph.users[node]:
            return _Alike(node)
        if node.is_atom or node.has_blocks or node in self._effects:
            return node
        recorded = None
        if type(node) is Call:
            if self._is_generic(node):
                return node
            if node.op_name and operator_of(node) is None:  # the text is all that is known of its type
                recorded = node.checked_type
        operands = tuple([self._numbers[operand] for operand in node.operands()])
        return node.label(self._labeller), operands, self._devices.get(node), recorded

    def _is_generic(self, call: Call) -> bool:
        """Whether equal calls can have different types, as two of ``Nil()`` can."""
        if call.op_name:
            return call.op_name[:1].isupper()  # a constructor whose data type is not in the text
        callee = self._graph.callee_of(call)
        return not isinstance(callee, Function) or bool(callee.type_params)

    def _bind(self, let: Let) -> None:
        """A let gives way to one around it that binds the same."""
        var, scopes = let.var, self._graph.scopes
        if let.value in self._effects or type(let.value) is Function:
            return
        key = self._numbers[let.value], var.type_annotation, var.virtual_device, self._devices.get(var)
        earlier = self._bound.setdefault((*key, self._graph.owners.get(var)), [])
        while earlier and not scopes[let].is_within(scopes[earlier[-1].var]):
            earlier.pop()
        if earlier:
            self._redirects |= {let: let.body, var: earlier[-1].var}
            self._numbers[var] = self._number(earlier[-1].var)
        else:
            earlier.append(let)

    def _merge(self, group: list[Expr], blocks: dict[Scope, Scope]) -> None:
        """A node gives way to an equal one in its block or around it, which is computed in any case."""
        scopes = self._graph.scopes
        kept: dict[Scope, Expr] = {}
        # The outermost stays, and among those one that has a span.
        for node in sorted(group, key=lambda node: (blocks[scopes[node]].depth, node.span is None)):
            around = list(self._open_blocks(blocks[scopes[node]], blocks))
            if first := next((kept[block] for block in around if block in kept), None):
                self._redirects[node] = first
            elif around:
                kept[around[0]] = node

    def _open_blocks(self, block: Scope, blocks: dict[Scope, Scope]) -> Iterator[Scope]:
        """A block and those whose values it may use. A function that keeps its form has none."""
        while not keeps_its_form(block.owner):
            yield block
            owner = block.owner
            if owner is None or (type(owner) is Function and (owner.attrs or not self._graph.users[owner])):
                return
            block = blocks[block.parent]


def _blocks(graph: Graph) -> dict[Scope, Scope]:
    """The branch or the function that each scope lies in."""
    blocks: dict[Scope, Scope] = {}
    for scope in scopes_around(graph.scopes.values()):
        blocks[scope] = blocks[scope.parent] if type(scope.owner) is Let else scope
    return blocks


class _Alike:
    """A key that is equal for functions that say the same, as two copies of a fused function do."""

    def __init__(self, function: Function) -> None:
        self.function = function

    def __hash__(self) -> int:
        return ir.structural_hash(self.function)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Alike) and ir.structural_equal(self.function, other.function)
