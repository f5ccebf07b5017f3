"""Putting the body of a function in the place of its calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from functools import cached_property
from typing import Any, TypeVar

from relaytext.analysis.devices.annotations import Marker, move_of
from relaytext.analysis.devices.places import planned_devices
from relaytext.analysis.effects import Effects
from relaytext.analysis.recursion import recursive_functions
from relaytext.collector import call_back, pauses_collector
from relaytext.errors import RelayTypeError
from relaytext.ir import (
    Call,
    Expr,
    Function,
    GlobalVar,
    Graph,
    Let,
    Module,
    Op,
    Type,
    Var,
    on_device,
    type_of,
    walk,
)
from relaytext.ir.agreement import are_equal, first_allows, types_agree
from relaytext.ir.attrs import exprs_in, leaves_of
from relaytext.ir.expr import dependencies, unannotated
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import copies_of, replacements
from relaytext.ir.spelling import Span
from relaytext.ir.types import AnyDim
from relaytext.target import UNCONSTRAINED, VirtualDevice
from relaytext.transform.opening import with_lets_opened
from relaytext.transform.rewriting import has_new_mistakes, is_typed, outcome, retyped

N = TypeVar("N", bound=Module | Expr)
Check = Callable[[Function], object]

#: The nodes that one inlining may copy. Functions that each call the next twice would double at every step.
MAX_COPIED = 2_000_000
#: A round can make known a function that was passed as a value. Only an ill-typed program never runs out.
_MAX_ROUNDS = 50


@pauses_collector
def inline(node: N, check: Check | None = None) -> N:
    """Replace each call of a function that is known and not recursive by its body.

    ``check(function)`` chooses among them. A global or a let that this leaves uncalled goes.

    >>> from relaytext import parse
    >>> print(inline(parse("def @twice(%v) { %v + %v } def @main(%x) { @twice(exp(%x)) }")), end="")
    def @main(%x) {
      %0 = exp(%x);
      add(%0, %0)
    }
    """
    if check is not None and not callable(check):
        raise RelayTypeError(f"a check is a function of a Function, not {type(check).__name__}")
    return inlined(node, lambda function: check is None or call_back(check, function))


def inlined(node: N, check: Check) -> N:
    for _ in range(_MAX_ROUNDS):
        graph = Graph(node)
        calls = [each for each in graph.order if type(each) is Call and type(each.op) is not Op]
        if not calls:
            break
        program = _with_variables_apart(node, graph)
        current = graph if program is node else Graph(program)
        inliner = _Inliner(program, current, check)
        if inliner.hidden:
            program = with_lets_opened(program, inliner.hidden)
            current = Graph(program)
            inliner = _Inliner(program, current, check)
        if not inliner.targets:
            break
        result = inliner.result()
        if any(map(_has_open_sizes, inliner.chosen)) and has_new_mistakes(node, result):
            # Two branches, say, can need a function's ? to have one type.
            result = _Inliner(program, current, inliner.chosen.__contains__, keeps_open_sizes=True).result()
        node = result
        if all(map(graph.callee_of, calls)) and not inliner.hidden:
            break
    return node


def _with_variables_apart(node: N, graph: Graph) -> N:
    """TVM's passes can leave two global functions that share their variables. Each gets its own."""
    if not isinstance(node, Module) or all(len(binders) == 1 for binders in graph.binders.values()):
        return node
    return node.remade(tuple([copies_of(walk(root)).get(root, root) for root in graph.roots]))


class _Inliner:
    """Works from the results down, so that it copies no body that the result does not have."""

    def __init__(
        self, program: Module | Expr, graph: Graph, check: Check, keeps_open_sizes: bool = False
    ) -> None:
        self._keeps_open_sizes = keeps_open_sizes
        self._program, self._graph, self._effects = program, graph, Effects(graph)
        self._is_planned = bool(graph.calls and planned_devices(program))
        #: The function of each call that is to be inlined. A copy of such a call joins them.
        self.targets: dict[Expr, Function] = {}
        #: The functions that would be inlined, if a let around them did not hide its variable from a call.
        self.hidden: set[Expr] = set()
        for function, calls in graph.calls.items():
            if isinstance(function, Function):
                possible = [call for call in calls if self._can_inline(call, function)]
                for call in possible if possible and check(function) else ():
                    if call.op is function or self._sees(call, function):
                        self.targets[call] = function
                    else:
                        self.hidden.add(function)
        self.chosen = set(self.targets.values())
        #: The nodes within each function, children first.
        self._interiors: dict[Expr, list[Expr]] = {}
        #: The node of the program that each copy is of.
        self._originals: dict[Expr, Expr] = {}
        #: The lets of inlined functions, by their variables. They go if nothing else uses them.
        self._optional = {
            var: let
            for var, let in graph.lets.items()
            if graph.function_of(var) in self.chosen and let.value not in self._effects
        }
        self._redirects: dict[Expr, Expr] = {}
        self._names_globals = len(graph.functions) > 1  # then even an attribute can
        #: For each copy from a generic function, the names of the type parameters that are gone.
        self._lost_names: dict[Expr, set[str]] = {}
        #: The span of a call, for a result that has none.
        self._spans: dict[Expr, Span] = {}
        self._keeps_types = True

    @cached_property
    def _recursive(self) -> set[Expr]:
        return recursive_functions(self._graph)

    def _can_inline(self, call: Call, function: Function) -> bool:
        binders = self._graph.binders
        if len(call.args) != len(function.params) or any(len(binders[var]) > 1 for var in function.params):
            return False
        return call.op is function or not (function in self._recursive or self._names_a_device(call.op))

    def _names_a_device(self, callee: Expr) -> bool:
        """Whether the way to a function has an annotation that would be lost, and that no plan repeats."""
        is_placed = isinstance(callee, Var) and not callee.virtual_device.is_fully_unconstrained
        return not self._is_planned and (is_placed or type(self._graph.value_of(callee)) is Call)

    def _sees(self, call: Call, function: Function) -> bool:
        """Whether all that a function may use is in scope at a call. A let within the callee can hide it."""
        home = self._graph.scopes[function]
        if isinstance(home.owner, Let) and unannotated(home.owner.value) is function:
            home = home.parent
        return self._graph.scopes[call].is_within(home)

    def result(self) -> Any:
        program, graph = self._program, self._graph
        self._refuse_an_explosion()
        staying = [
            root for root in graph.roots if root not in self.chosen or root is graph.functions.get("main")
        ]
        named = exprs_in(program.attrs) if isinstance(program, Module) else ()
        reached = set(post_order([*staying, *named], self._needs))
        self._redirects |= {let: let.body for var, let in self._optional.items() if var not in reached}
        if isinstance(program, Module):
            program = program.after_pass({name: f for name, f in program.functions.items() if f in reached})
        roots = [root for root in graph.roots if root in reached]
        rule = self._finished if self._lost_names or self._spans else None
        done = replacements(roots, rule, redirects=self._redirects, keeps_types=True)
        result = outcome(program, graph, done)
        return result if self._keeps_types or not is_typed(graph) else retyped(result)

    def _refuse_an_explosion(self) -> None:
        may_grow = len(self.chosen) < len(self.targets)
        if may_grow and self._nodes_to_copy() > MAX_COPIED:
            raise next(iter(self.targets)).error(f"inlining would make more than {MAX_COPIED:,} nodes")

    def _nodes_to_copy(self) -> int:
        graph = self._graph
        own = Counter(graph.owners.values())
        #: By the function that they lie in, or None outside all: the functions that are copied, or that stay.
        copied: dict[Expr | None, list[Expr]] = {}
        staying: dict[Expr | None, list[Expr]] = {}
        for call, function in self.targets.items():
            copied.setdefault(graph.owners.get(call), []).append(function)
        for node in graph.order:
            if type(node) is Function and (node not in self.chosen or node is graph.functions.get("main")):
                staying.setdefault(graph.owners.get(node), []).append(node)
        gains: dict[Expr | None, int] = {}
        outermost: list[Expr | None] = [None]
        for each in post_order(outermost, lambda owner: [*copied.get(owner, ()), *staying.get(owner, ())]):
            gains[each] = sum(own[function] + gains.get(function, 0) for function in copied.get(each, ()))
            gains[each] += sum(gains.get(function, 0) for function in staying.get(each, ()))
        return gains[None]

    def _needs(self, node: Expr) -> Sequence[Expr]:
        """What a node of the result uses. A call is expanded when it is first found to be needed."""
        if node in self.targets and isinstance(node, Call):
            self._redirects[node] = self._expanded(node, self.targets[node])
            return (self._redirects[node],)
        if node in self._redirects:
            return (self._redirects[node],)
        if node in self._optional:
            return (self._optional[node].value,)
        if type(node) is Let and node.var in self._optional:
            return (node.body,)
        if type(node) is GlobalVar and node.name_hint in self._graph.functions:
            return (self._graph.functions[node.name_hint],)
        return dependencies(node) if self._names_globals else node.children()

    def _expanded(self, call: Call, function: Function) -> Expr:
        """The body on the call's arguments."""
        given, bindings = self._arguments(call, function)
        original = self._original(call)
        if original.op in self._effects:  # making the function runs what it shares with its caller
            bindings.append((Var("effect", checked_type=call.op.checked_type), call.op))
        is_only_use = call.op is function and len(self._graph.users[original.op]) == 1
        if is_only_use and not function.type_params and original.op not in self._effects:
            self._redirects.update(given)
            body = function.body
        else:
            body = self._copied_body(function, given, [var for var, _ in bindings])
        if call.span and not body.is_atom and body.span is None:
            self._spans[body] = call.span
        body = self._on(self._on(body, _hinted_device(function.body)), function.virtual_device)
        if self._keeps_open_sizes and _is_open(function.ret_type):
            result = Var("result", function.ret_type, checked_type=call.checked_type)
            bindings.append((result, body))
            body = result
        for var, value in reversed(bindings):
            body = Let(var, value, body, checked_type=body.checked_type)
        if function.type_params or not _have_one_type(call, function.body):
            self._keeps_types = False
        return body

    def _arguments(self, call: Call, function: Function) -> tuple[dict[Expr, Expr], list[tuple[Var, Expr]]]:
        """What stands for each parameter, and the lets of the arguments that cannot wait for their uses."""
        in_closures = self._used_in_closures(function)
        given: dict[Expr, Expr] = {}
        bindings: list[tuple[Var, Expr]] = []
        for param, arg, old_arg in zip(function.params, call.args, self._original(call).args, strict=True):
            would_repeat = param in in_closures and not arg.is_atom and type(arg) is not Function
            would_lose_type = self._keeps_open_sizes and _is_open(param.type_annotation)
            if not _have_one_type(param, arg):
                self._keeps_types = False
                would_lose_type = would_lose_type or _says_more(param, arg)
            if old_arg in self._effects or would_repeat or would_lose_type:
                given[param], var = self._held(param, arg)
                bindings.append((var, Marker().pinned(arg, var.virtual_device) if self._is_planned else arg))
            else:
                given[param] = self._on(arg, param.virtual_device)
        return given, bindings

    def _held(self, param: Var, arg: Expr) -> tuple[Expr, Var]:
        """What stands for a parameter whose argument gets a let, and the variable of that let."""
        var = param.remade((), param.checked_type)
        if (device := _hinted_device(arg)).is_fully_unconstrained:
            return var, var
        # A hint would hold the variable's users to its device, so they get a hint of their own.
        var = var.replace(virtual_device=UNCONSTRAINED, checked_type=var.checked_type)
        hint = on_device(var, device).replace(checked_type=var.checked_type)
        return self._on(hint, param.virtual_device), var

    def _used_in_closures(self, function: Function) -> Container[Expr]:
        """The nodes that the functions within a function use, which may run any number of times."""
        if self._original(function).body not in self._above_functions:
            return ()
        closures = [node for node in self._interior(function) if type(node) is Function]
        users = [*closures, *[node for closure in closures for node in self._interior(closure)]]
        return {operand for node in users for operand in node.operands()}

    @cached_property
    def _above_functions(self) -> set[Expr]:
        functions: list[Expr] = [node for node in self._graph.order if type(node) is Function]
        return set(post_order(functions, self._graph.users.__getitem__))

    def _copied_body(self, function: Function, given: dict[Expr, Expr], variables: list[Var]) -> Expr:
        interior = self._interior(function)
        copies = copies_of(interior, given)
        self._adopt(interior, copies)
        if names := {each.name_hint for each in function.type_params}:
            for node in [*[copies[each] for each in interior], *variables]:
                self._lost_names.setdefault(node, set()).update(names)
        return copies.get(function.body, function.body)

    def _original(self, node: Any) -> Any:
        return self._originals.get(node, node)

    def _interior(self, function: Expr) -> list[Expr]:
        """What a call computes anew, and the variables of that. The function's parameters are left out."""
        if function not in self._interiors:
            scopes, outside = self._graph.scopes, self._graph.scopes[function]
            is_global = not self._graph.users[function]
            params = set(function.binders())

            def is_within(node: Expr) -> bool:
                if node in params or (node.is_atom and node not in self._graph.binders):
                    return False
                return not outside.is_within(scopes[node]) or (is_global and type(node) is not Var)

            order = post_order(function.operands(), lambda node: node.children() if is_within(node) else ())
            self._interiors[function] = list(filter(is_within, order))
        return self._interiors[function]

    def _adopt(self, interior: list[Expr], copies: dict[Any, Any]) -> None:
        """What is known of the nodes of a body holds of their copies."""
        for old in interior:
            new = copies[old]
            self._originals[new] = self._original(old)
            if old in self.targets:
                self.targets[new] = copies.get(self.targets[old], self.targets[old])
            if old in self._optional:
                self._optional[new] = copies[self._optional[old]]
            if old in self._lost_names:
                self._lost_names[new] = set(self._lost_names[old])
            if type(old) is Function:
                self._interiors[new] = [copies[node] for node in self._interior(old)]

    def _on(self, value: Expr, device: VirtualDevice) -> Expr:
        """A value that is held to the device of the parameter or result that it was. A plan has it there."""
        if (
            self._is_planned
            or device.is_fully_unconstrained
            or getattr(value, "virtual_device", None) == device
        ):
            return value
        return on_device(value, device, constrain_result=True).replace(checked_type=value.checked_type)

    def _finished(self, old: Expr, new: Expr) -> Expr:
        """Gives a result its span, and drops the types that speak of a type parameter that is gone."""
        names = self._lost_names.get(old, set())
        changes: dict[str, Any] = {"span": self._spans[old]} if old in self._spans else {}
        for key in ("type_annotation", "ret_type", "checked_type") if names else ():
            if (stated := getattr(new, key, None)) and not names.isdisjoint(stated.free_names):
                changes[key] = None
        if names and isinstance(new, Call) and new.type_args:
            changes["type_args"] = ()
        return new.replace(**changes) if changes else new


def _hinted_device(node: Expr) -> VirtualDevice:
    """The device that a hint names. As a function's body or a let's value, its result stays there too."""
    move = move_of(node)
    return move.source if move and move.is_hint else UNCONSTRAINED


def _is_open(stated: Type | None) -> bool:
    return stated is not None and AnyDim() in leaves_of(stated)


def _has_open_sizes(function: Function) -> bool:
    return _is_open(function.ret_type) or any(_is_open(param.type_annotation) for param in function.params)


def _says_more(param: Var, arg: Expr) -> bool:
    """Whether a parameter's annotation has a size where the argument has a ``?``."""
    stated: Type | None = param.type_annotation
    found = type_of(arg)
    return bool(
        stated and found and types_agree(stated, found) and not types_agree(stated, found, first_allows)
    )


def _have_one_type(a: Expr, b: Expr) -> bool:
    ours, theirs = type_of(a), type_of(b)
    return ours is not None and theirs is not None and types_agree(ours, theirs, are_equal)
