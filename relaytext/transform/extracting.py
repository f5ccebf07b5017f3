"""Cutting a part out of a program."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import count, pairwise
from typing import Any

from relaytext import ir
from relaytext.analysis.devices.annotations import is_grouping
from relaytext.analysis.devices.conflicts import check_devices
from relaytext.analysis.effects import operands_in_order
from relaytext.analysis.problems import named, require_module
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Call, Expr, Function, GlobalVar, Graph, Let, Module, Var
from relaytext.ir.expr import unannotated
from relaytext.ir.graph import inputs_of, scopes_around
from relaytext.ir.order import post_order
from relaytext.ir.rebuilding import copies_of
from relaytext.ir.spelling import Frame, Spelling
from relaytext.target import UNCONSTRAINED
from relaytext.transform.cutting import Cutter, function_from, type_params_of
from relaytext.transform.eliminating import functions_needed_by, needed_by


def extract(mod: Module, outputs: Expr | Sequence[Expr], inputs: Expr | Sequence[Expr] = ()) -> Module:
    """The module whose ``@main`` computes ``outputs``, from ``inputs`` and the parameters still needed.

    >>> from relaytext import parse
    >>> mod = parse("def @main(%x: float32, %y: float32) { exp(abs(%x) + %y) }")
    >>> total = mod["main"].body.args[0]
    >>> print(extract(mod, [total], inputs=[total.args[0]]), end="")
    def @main(%input0: float32, %y: float32) {
      add(%input0, %y)
    }
    """
    if isinstance(mod, Expr):
        return extract(Module.from_expr(mod), outputs, inputs)["main"]  # type: ignore[no-any-return]
    require_module(mod)
    cutter = Cutter(mod)
    known = set(cutter.graph.order)
    results, cut = _listed(outputs, known), list(dict.fromkeys(_listed(inputs, known)))
    if not results:
        raise RelayValueError("there is nothing to extract: give at least one output")
    part = _module_of(mod, _Part(cutter, results, cut).function(), known)
    if cutter.names_devices and _has_device_errors(part) and not _has_device_errors(mod):
        # The devices were read from hints, which planning may yet reconcile with copies.
        part = _module_of(mod, _Part(cutter, results, cut, states_devices=False).function(), known)
    return part


def _has_device_errors(mod: Module) -> bool:
    return any(problem.severity == "error" for problem in check_devices(mod))


def _module_of(mod: Module, main: Function, known: set[Expr]) -> Module:
    """A new ``@main`` with what it needs of a module."""
    functions: dict[str, Any] = functions_needed_by(mod, [main])
    types = needed_by(mod, [main]).type_definitions
    if "main" in functions:  # the part calls the function that it came from
        name = next(name for number in count(1) if (name := f"main{number}") not in mod)
        functions[name] = functions.pop("main")
        renamed = {
            g: g.replace(name_hint=name) for g in known if isinstance(g, GlobalVar) and g.name_hint == "main"
        }
        done: dict[Expr, Any] = ir.replacements([*functions.values(), main], given=renamed, keeps_types=True)
        functions, main = {key: done.get(f, f) for key, f in functions.items()}, done.get(main, main)
    frame = mod.spelling.frame and Frame(mod.spelling.frame.header, comments=mod.spelling.frame.comments)
    rest = mod.after_pass(functions)
    return rest.replace(
        functions={**functions, "main": main}, type_definitions=types, spelling=Spelling(frame=frame)
    )


def _listed(nodes: Any, known: set[Expr]) -> list[Expr]:
    if not isinstance(nodes, (Expr, Iterable)) or isinstance(nodes, str):
        raise RelayTypeError(f"expected expressions of the module, not {type(nodes).__name__}")
    found = [nodes] if isinstance(nodes, Expr) else list(nodes)
    for node in found:
        if not isinstance(node, Expr):
            raise RelayTypeError(f"expected an expression of the module, not {type(node).__name__}")
        if node not in known:
            raise node.error(f"{named(node)} is not part of this module")
        if isinstance(node, (ir.Op, ir.PrimFunc)):
            raise node.error(f"{named(node)} is not a value")
    return found


class _Part:
    """What some results need, back to the ``cut`` nodes."""

    def __init__(
        self, cutter: Cutter, results: list[Expr], cut: list[Expr], states_devices: bool = True
    ) -> None:
        #: Whether new parameters and the result get the devices that follow from the annotations.
        self._states_devices = states_devices
        self._cutter, self._graph, self._cut = cutter, cutter.graph, cut
        self._is_cut = set(cut)
        #: What takes the place of each let whose variable is cut, and of a fused function that is opened.
        self._redirects: dict[Expr, Expr] = {
            let: let.body for var in cut if (let := cutter.graph.lets.get(var))
        }
        for node in (*results, *cut):
            self._open_functions_around(node)
        self._results = list(map(self._computed_for, results))
        # A function that holds the part cannot come along as well, so its variable becomes a parameter.
        holders = {scope.owner for scope in scopes_around(map(self._graph.scopes.__getitem__, self._results))}
        self._lets = {
            var: let
            for var, let in self._graph.lets.items()
            if type(value := unannotated(let.value)) is not Function or value not in holders
        }

    def _computed_for(self, output: Expr) -> Expr:
        """A global function stands for its body. So does the result of lowered code, which needs it all."""
        if isinstance(output, Function) and not self._graph.users[output]:
            return output.body
        owner = self._graph.owners.get(output)
        if isinstance(owner, Function) and self._cutter.effects.is_lowered:
            tail = owner.body
            while isinstance(tail, Let):
                tail = tail.body
            if output is tail or output is unannotated(tail):
                return owner.body
        return output

    def _open_functions_around(self, node: Expr) -> None:
        """A fused, composite or external function that is called in one place is a stretch of its caller."""
        opened: dict[Function, Call] = {}
        function = self._graph.owners.get(node)
        while isinstance(function, Function) and is_grouping(function):
            calls = self._graph.calls.get(function, [])
            if function in opened:
                return  # it calls itself
            if len(calls) != 1 or len(calls[0].args) != len(function.params) or function.type_params:
                break
            if any(each in self._cutter.effects for each in calls):
                break
            opened[function] = calls[0]
            function = self._graph.owners.get(calls[0])
        for function, call in opened.items():
            self._redirects[call] = function.body
            self._redirects.update(zip(function.params, call.args, strict=True))

    def _below(self, node: Expr) -> Sequence[Expr]:
        if node in self._is_cut:
            return ()
        if node in self._redirects:
            return (self._redirects[node],)
        return (self._lets[node].value,) if node in self._lets else node.children()

    def function(self) -> Function:
        cutter, results = self._cutter, self._results
        reached = post_order(results, self._below)
        earlier = self._statements_before(reached)
        if earlier:
            reached = post_order([*earlier, *results], self._below)
        inside = set(reached)
        for node in self._cut:
            if node not in inside and getattr(self._graph.lets.get(node), "body", None) not in inside:
                raise node.error(f"{named(node)} is given as an input, but the part does not use it")

        staying = [node for node in reached if node not in self._is_cut and node not in self._redirects]
        bound = {var for node in staying for var in node.binders()}
        used = {node for node in staying if type(node) is Var and node not in bound}
        variables = [var for var in self._graph.variables if var in used]
        # A let that the part reaches stays where it is. One around the part is put around the result.
        loose = [*earlier, *[var for var in variables if var in self._lets]]
        if earlier or self._redirects:
            loose = [var for var in post_order(loose, self._below) if var in used and var in self._lets]
        params = self._parameters([var for var in variables if var not in self._lets])

        body = cutter.gathered(results, lambda node: node, copies=self._states_devices)
        for var in reversed(loose):
            let = self._lets[var]
            body = let.remade((var, let.value, body), let.checked_type and body.checked_type)
        # The function that the part came from may come along, so the part is a copy with its own variables.
        order = post_order(
            [body], lambda n: (self._redirects[n],) if n in self._redirects else n.children(), params
        )
        body = copies_of(order, params, redirects=self._redirects).get(body, body)
        return self._main(list(params.values()), body)

    def _parameters(self, variables: Sequence[Var]) -> dict[Expr, Var]:
        cutter = self._cutter
        if not self._states_devices:
            return {node: cutter.input_for(node, UNCONSTRAINED) for node in (*self._cut, *variables)}
        params = {node: cutter.input_for(node, cutter.device_of(node)) for node in self._cut}
        for var in variables:
            params[var] = cutter.input_for(var, cutter.signature_device_of(var))
        return params

    def _main(self, params: list[Var], body: Expr) -> Function:
        cutter, first = self._cutter, self._results[0]
        generic = type_params_of(param.type_annotation for param in params)
        ret_type = cutter.type_of_results(self._results) if body.checked_type else None
        device = cutter.signature_device_of(first) if self._states_devices else UNCONSTRAINED
        main = function_from(params, body, ret_type, device, type_params=generic)
        part = Graph(main)
        for var in [*part.out_of_scope, *(var for var, binders in part.binders.items() if len(binders) > 1)]:
            raise var.error(
                f"{named(var)} is bound within one part of what is extracted, and needed outside it"
            )
        origin = self._graph.owners.get(first)
        if origin and origin.spelling.comments and not self._graph.users[origin]:
            main = main.replace(spelling=Spelling(comments=origin.spelling.comments))
        return main

    def _statements_before(self, reached: Sequence[Expr]) -> list[Expr]:
        """If the part has effects, the variables of lets that replay all that runs before it, in order."""
        graph, effects = self._graph, self._cutter.effects
        acting = [node for node in reached if node not in self._is_cut and effects.acts(node)]
        if not acting or not effects.has_state:
            return []
        results = [node for node in self._results if type(node) is not Var or node in self._lets]
        results = [node for node in results if node in graph.owners and not node.by_value]
        function = graph.owners.get(results[0]) if results else None
        if not isinstance(function, Function):
            return []
        if effects.is_lowered and (self._cut or results != [function.body]):
            raise (self._cut or results)[0].error(
                "lowered code cannot be cut, since its kernels fill buffers; cut it before it is lowered"
            )
        for node in self._cut:
            if effects.writes(graph.value_of(node)):
                raise node.error(
                    f"{named(node)} cannot become an input, since it may write what the part reads"
                )

        path = _path_to_last(function.body, results)
        for node in results:
            if graph.owners[node] is not function or not graph.scopes[path[-1]].is_within(graph.scopes[node]):
                raise node.error(f"{named(node)} has no place among the effects that the other outputs see")
        statements = [each for parent, child in pairwise(path) for each in _run_before(parent, child)]
        if len(self._results) > 1:  # or else an output within the last one might run ahead of its turn
            statements.append(path[-1])
        variables = [self._variable_for(node) for node in statements if graph.value_of(node) in effects]

        within = set(Graph(function).order)
        for node in post_order([*variables, *results], self._below):
            is_outside = node not in within or graph.scopes[function].is_within(graph.scopes[node])
            if is_outside and node not in self._is_cut and graph.users[function] and effects.acts(node):
                raise results[0].error(
                    f"{named(results[0])} cannot be cut out of its function, which uses an outer reference"
                )
        return [var for var in variables if var not in self._is_cut]

    def _variable_for(self, statement: Expr) -> Expr:
        """A let's variable itself. Any other value gets a let, which makes it run at its turn."""
        if type(statement) is Var or statement in self._is_cut:
            return statement
        var = Var("effect", checked_type=statement.checked_type)
        self._lets[var] = Let(var, statement, var, checked_type=statement.checked_type)
        return var


def _in_running_order(node: Expr) -> Sequence[Expr]:
    if type(node) is Let:
        return node.value, node.var, node.body
    return () if type(node) is Function else operands_in_order(node)


def _path_to_last(root: Expr, targets: Sequence[Expr]) -> list[Expr]:
    """The nodes that are under way when the last of some targets has been computed, from the root down."""
    begun: dict[Expr, int] = {}

    def begin(node: Expr) -> Sequence[Expr]:
        begun[node] = len(begun)
        return _in_running_order(node)

    finished = post_order([root], begin)
    wanted = set(targets)
    last = max([at for at, node in enumerate(finished) if node in wanted], default=len(finished) - 1)
    return [node for node in reversed(finished[last:]) if begun[node] <= begun[finished[last]]]


def _run_before(parent: Expr, child: Expr) -> Sequence[Expr]:
    """What a node runs before one of its children. A let's variable stands for its value."""
    if type(parent) is Let:
        return () if child is parent.value else (parent.var,)
    operands = list(operands_in_order(parent)) if not parent.has_blocks else inputs_of(parent)
    before = operands[: operands.index(child)] if child in operands else operands
    return [node for node in before if not node.is_atom]


def around(mod: Module, centre: Expr, radius: int) -> tuple[list[Expr], list[Expr]]:
    """The outputs and inputs of the part that lies up to ``radius`` steps before or after a node."""
    graph = Graph(mod)
    source = graph.value_of
    steps = [node for node in graph.order if not node.is_atom and not node.has_blocks]
    feeds = {node: [each for each in node.operands() if _is_computed(source(each))] for node in steps}
    producers = {node: [source(each) for each in operands] for node, operands in feeds.items()}
    consumers: dict[Expr, list[Expr]] = {}
    for node, found in producers.items():
        for each in found:
            consumers.setdefault(each, []).append(node)
    kept = {source(centre)}
    for neighbours in (producers, consumers):
        front = {source(centre)}
        for _ in range(min(radius, len(steps))):
            front = {each for node in front for each in neighbours.get(node, ()) if each in feeds} - kept
            kept |= front
    ordered = [node for node in graph.order if node in kept]
    outputs = [node for node in ordered if kept.isdisjoint(consumers.get(node, ()))]
    return outputs, [each for node in ordered for each in feeds.get(node, ()) if source(each) not in kept]


def _is_computed(node: Expr) -> bool:
    return not node.is_atom and not isinstance(node, Function)
