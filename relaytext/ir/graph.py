"""The one index of a program's graph: its order, users, variables and scopes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

from relaytext.errors import RelayTypeError
from relaytext.ir.declare import Node
from relaytext.ir.expr import Call, Function, Let, PrimFunc, unannotated
from relaytext.ir.node import Expr, GlobalVar, Op, Var, children_of
from relaytext.ir.order import post_order

__all__ = ["bound_vars", "free_vars", "users", "walk"]


class Scope:
    """A block, which sees some variables. A chain of lets makes the tree of them deep."""

    __slots__ = ("owner", "parent", "depth", "_jump")

    def __init__(self, owner: Expr | None = None, parent: Scope | None = None) -> None:
        #: The node whose block it is. The outermost scope has none, and is its own parent.
        self.owner = owner
        self.parent: Scope = parent or self
        self.depth: int = parent.depth + 1 if parent else 0
        # Jumps of skew-binary lengths reach any ancestor in a logarithmic number of steps.
        self._jump: Scope = self.parent
        if parent and parent.depth - parent._jump.depth == parent._jump.depth - parent._jump._jump.depth:
            self._jump = parent._jump._jump

    def _at_depth(self, depth: int) -> Scope:
        scope = self
        while scope.depth > depth:
            scope = scope._jump if scope._jump.depth >= depth else scope.parent
        return scope

    def is_within(self, other: Scope) -> bool:
        return self._at_depth(other.depth) is other

    def shared_with(self, other: Scope) -> Scope:
        """The innermost scope that holds both."""
        a, b = self._at_depth(other.depth), other._at_depth(self.depth)
        while a is not b:
            a, b = (a.parent, b.parent) if a._jump is b._jump else (a._jump, b._jump)
        return a


def scopes_around(scopes: Iterable[Scope]) -> list[Scope]:
    """Some scopes and all that hold them, from the outermost in."""
    return post_order(scopes, lambda scope: [scope.parent] if scope.owner else [])


def _uses(node: Node) -> list[tuple[Sequence[Var] | None, Sequence[Expr]]]:
    """A node's operands in groups. The group of a block comes with the variables that are bound for it."""
    if type(node) is Let:
        if type(unannotated(node.value)) is Function:  # which can call itself
            return [((node.var,), (node.value, node.body))]
        return [(None, (node.value,)), ((node.var,), (node.body,))]
    groups: list[tuple[Sequence[Var] | None, Sequence[Expr]]] = []
    for key, spec in node.declared.items():
        if spec.role in ("operand", "block", "nested"):
            parts = getattr(node, key) if spec.many else [getattr(node, key)]
            if spec.role == "nested":
                groups += chain.from_iterable(map(_uses, parts))
            else:
                groups.append((node.binders() if spec.role == "block" else None, parts))
    return groups


def inputs_of(node: Expr) -> list[Expr]:
    """A node's own operands, without its blocks and what its parts hold."""
    own = [(getattr(node, key), spec.many) for key, spec in node.declared.items() if spec.role == "operand"]
    return [each for value, many in own for each in (value if many else [value])]


def blocks_of(node: Expr) -> list[Expr]:
    """The results of a node's blocks: its branches, its clauses or its body."""
    return list(node.operands()[len(inputs_of(node)) :])


def roots_of(node: Any) -> list[Expr]:
    """An expression itself, or the functions of a module."""
    if isinstance(node, Expr):
        return [node]
    if not isinstance(node, Node) or "functions" not in node.declared:
        raise RelayTypeError(f"expected a module or an expression, not {type(node).__name__}")
    return list(getattr(node, "functions").values())  # noqa: B009


def _chain_ends(steps: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
    """Where each key ends up if the mapping is applied again and again. A circle ends somewhere on itself."""
    ends: dict[Expr, Expr] = {}
    for key in post_order(steps, lambda key: [steps[key]] if steps[key] in steps else []):
        ends[key] = ends.get(steps[key], steps[key])
    return ends


class Graph:
    """Answers questions about a module or some expressions. Each answer is worked out once, when asked for.

    >>> from relaytext import parse_expr
    >>> graph = Graph(parse_expr("free_var %x; let %y = exp(%x); add(%y, %y)"))
    >>> graph.free, [len(graph.users[var]) for var in graph.bound]
    ([%x], [2])
    """

    def __init__(self, *nodes: Node) -> None:
        self.roots = [root for node in nodes for root in roots_of(node)]
        #: Each distinct expression once, after its children.
        self.order: list[Expr] = post_order(self.roots, children_of)
        #: The global functions by name, if a module was given.
        self.functions: dict[str, Function | PrimFunc] = {}
        for node in nodes:
            self.functions.update(getattr(node, "functions", ()))

    @cached_property
    def users(self) -> dict[Expr, list[Expr]]:
        """Those that use each node, once for each use, in order. To bind a variable is not to use it."""
        users: dict[Expr, list[Expr]] = {node: [] for node in self.order}
        for node in self.order:
            for operand in node.operands():
                users[operand].append(node)
        return users

    @cached_property
    def use_counts(self) -> Counter[Expr]:
        return Counter(chain.from_iterable([node.operands() for node in self.order]))

    @cached_property
    def binders(self) -> dict[Var, list[Expr]]:
        """The nodes that bind each variable. A sound program has one for each."""
        binders: dict[Var, list[Expr]] = {}
        for node in [node for node in self.order if node.binds]:
            for var in node.binders():
                binders.setdefault(var, []).append(node)
        return binders

    @cached_property
    def variables(self) -> list[Var]:
        return [node for node in self.order if type(node) is Var]

    @cached_property
    def free(self) -> list[Var]:
        bound = self.binders
        return [var for var in self.variables if var not in bound]

    @cached_property
    def bound(self) -> list[Var]:
        bound = self.binders
        return [var for var in self.variables if var in bound]

    @cached_property
    def lets(self) -> dict[Expr, Let]:
        """The let of each variable that one let binds, and nothing else does."""
        lets = [node for node in self.order if type(node) is Let]
        return {let.var: let for let in lets if len(self.binders[let.var]) == 1}

    def value_of(self, node: Expr) -> Expr:
        """What a let's variable stands for, through any number of lets. Any other node stands for itself."""
        return self._values.get(node, node) if type(node) is Var else node

    @cached_property
    def _values(self) -> dict[Expr, Expr]:
        return _chain_ends({var: let.value for var, let in self.lets.items()})

    def unplaced_value_of(self, node: Expr) -> Expr:
        """As ``value_of``, but the search ends at a variable that has a device."""
        return self._unplaced_values.get(node, node) if type(node) is Var else node

    @cached_property
    def _unplaced_values(self) -> dict[Expr, Expr]:
        lets = [let for let in self.lets.values() if let.var.virtual_device.is_fully_unconstrained]
        return _chain_ends({let.var: let.value for let in lets})

    def function_of(self, node: Expr) -> Function | PrimFunc | None:
        """The function that an expression is known to give: through lets, globals and ``on_device``."""
        if not isinstance(node, (Function, GlobalVar)):
            node = unannotated(node)
            node = self._handed_on.get(node, node)
        if type(node) is GlobalVar:
            return self.functions.get(node.name_hint)
        return node if isinstance(node, (Function, PrimFunc)) else None

    @cached_property
    def _handed_on(self) -> dict[Expr, Expr]:
        """What each let and its variable give in the end."""
        steps = {var: unannotated(let.value) for var, let in self.lets.items()}
        return _chain_ends(steps | {let: unannotated(let.body) for let in self.lets.values()})

    def callee_of(self, call: Call) -> Function | PrimFunc | None:
        """The function that a call runs. None for an operator, a constructor or an unknown function."""
        return None if type(call.op) is Op else self.function_of(call.op)

    @cached_property
    def calls(self) -> dict[Expr, list[Call]]:
        """The calls that are known to run each function, in order."""
        calls: dict[Expr, list[Call]] = {}
        for node in self.order:
            if type(node) is Call and (callee := self.callee_of(node)):
                calls.setdefault(callee, []).append(node)
        return calls

    @cached_property
    def owners(self) -> dict[Expr, Expr]:
        """The innermost function around all the uses of each node, or around the binder of a variable."""
        return self.enclosing({node for node in self.order if type(node) is Function})

    @cached_property
    def scopes(self) -> dict[Expr, Scope]:
        """The scope of a bound variable, and for any other node the innermost that holds all its uses."""
        return self._scoped[0]

    def enclosing(self, owners: Container[Expr]) -> dict[Expr, Expr]:
        """For each node that lies in a block of one of ``owners``, the innermost of them."""
        around: dict[Scope, Expr | None] = {}
        for scope in scopes_around(self.scopes.values()):
            around[scope] = scope.owner if scope.owner in owners else around.get(scope.parent)
        return {node: owner for node, scope in self.scopes.items() if (owner := around[scope])}

    @cached_property
    def out_of_scope(self) -> dict[Var, Expr]:
        """The bound variables that are used where they are not in scope, each with the first such user."""
        return self._scoped[1]

    @cached_property
    def _scoped(self) -> tuple[dict[Expr, Scope], dict[Var, Expr]]:
        scopes = dict.fromkeys(self.roots, Scope())
        homes: dict[Expr, Scope] = {}
        strays: dict[Var, Expr] = {}
        bound = self.binders
        for node in reversed(self.order):
            if node.is_atom:
                continue
            groups = _uses(node) if node.has_blocks else [(None, node.operands())]
            for variables, children in groups:
                scope = scopes[node]
                if variables is not None:
                    scope = Scope(node, scope)
                    homes.update(dict.fromkeys(variables, scope))
                for child in children:
                    if type(child) is Var and child in bound:
                        if child not in homes or not scope.is_within(homes[child]):
                            strays[child] = node
                    elif (known := scopes.setdefault(child, scope)) is not scope:
                        scopes[child] = scope.shared_with(known)
        return scopes | homes, strays


def walk(node: Node) -> Iterator[Expr]:
    """Each distinct expression once, after its children. Binders count; attribute values do not."""
    return iter(Graph(node).order)


def users(node: Node) -> dict[Expr, list[Expr]]:
    """Maps each expression of a module or an expression to those that use it, once for each use."""
    return Graph(node).users


def _graph_of(expr: Expr) -> Graph:
    if not isinstance(expr, Expr):
        raise RelayTypeError(f'expected an expression, such as mod["main"], not {type(expr).__name__}')
    return Graph(expr)


def free_vars(expr: Expr) -> list[Var]:
    """The variables that are bound nowhere in ``expr``, in order of first use, callee before arguments."""
    return _graph_of(expr).free


def bound_vars(expr: Expr) -> list[Var]:
    """The parameters, let variables and pattern variables of ``expr``, in order of appearance."""
    return _graph_of(expr).bound
