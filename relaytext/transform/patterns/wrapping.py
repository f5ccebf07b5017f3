"""Putting each match into a function of its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from relaytext.analysis.devices.annotations import is_composite, is_grouping
from relaytext.analysis.problems import named
from relaytext.ir import Attrs, Call, Expr, Function, Op, Tuple, TupleGetItem, Var, replacements
from relaytext.ir.attrs import NO_ATTRS
from relaytext.ir.order import post_order
from relaytext.op.registry import operator_of
from relaytext.transform.cutting import function_from
from relaytext.transform.patterns.matching import Hit
from relaytext.transform.patterns.subject import WholeProgram
from relaytext.transform.patterns.template import IS_CONSTANT
from relaytext.transform.rewriting import outcome
from relaytext.wording import clip


def obstacle_to_moving(program: WholeProgram, match: Hit) -> str | None:
    """Why what a match has found in the values of lets cannot be computed at its root, if it cannot."""
    for var in match.variables:
        if program.value_of(var) in program.effects:
            return f"the value of {named(var)} has effects"
        if (placed := program.graph.unplaced_value_of(var)) in program.graph.lets:
            return f"{named(placed)} has a device of its own"
    return None


class Wrapper:
    """Gives each match a function with the attributes ``attrs``."""

    def __init__(self, program: WholeProgram, attrs: Attrs = NO_ATTRS) -> None:
        self._program, self._graph, self._attrs = program, program.graph, attrs
        self._labels: dict[str, Attrs] = {}
        #: The variables of the lets whose values have moved into functions.
        self.emptied: list[Expr] = []

    @cached_property
    def _closed_around(self) -> Mapping[Expr, Any]:
        """The function around each node that takes no new function."""
        closed = {node for node in self._graph.order if type(node) is Function and self._is_closed(node)}
        return self._graph.enclosing(closed) if closed else {}

    def _is_closed(self, function: Function) -> bool:
        """TVM cannot lower a function within a fused one, and a compiler knows only its own composites."""
        if is_composite(function) or "Compiler" not in function.attrs:
            return is_grouping(function)
        is_its_own = str(self._attrs.get("Composite")).startswith(f"{function.attrs['Compiler']}.")
        return not is_its_own and function is not self._program.program

    def obstacle(self, match: Hit) -> str | None:
        """Why a match cannot be wrapped, if it cannot."""
        graph, effects = self._graph, self._program.effects
        if function := self._closed_around.get(match.root):
            return f"it lies in {_kind_of(function)}"
        if reason := obstacle_to_moving(self._program, match):
            return reason
        inner = {match.nodes[part] for part in match.inner}
        for node in inner:
            if isinstance(node, Call) and (operator := operator_of(node)) and operator.calls_tir:
                return f"{named(node)} is lowered already"
        if match.variables:
            if moved := [
                node for node in inner if graph.owners.get(node) is not graph.owners.get(match.root)
            ]:
                return f"{named(moved[0])} is computed outside the function that uses it"
            lets = post_order(
                match.variables, lambda var: [graph.lets[var].value] if var in graph.lets else []
            )
            variables = [var for var in lets if var in graph.lets and graph.value_of(var) in inner]
        else:
            variables = []
        uses = Counter(operand for node in inner for operand in node.operands())
        uses.update(graph.lets[var].value for var in variables)
        inputs = set(match.inputs)
        for node in (*[match.nodes[part] for part in match.inner], *variables):
            if node is not match.root and (uses[node] < graph.use_counts[node] or node in inputs):
                return f"{named(node)} is also used elsewhere"
        if effects and any(map(effects.acts, inner)) and any(node in effects for node in inputs):
            return "its effects would change places with those of its inputs"
        return None

    def wrapped(self, chosen: Mapping[Expr, Hit]) -> Any:
        latest: dict[Expr, Expr] = {}

        def rule(old: Expr, new: Expr) -> Expr:
            if match := chosen.get(old):
                new = self._call(match, latest)
            if new is not old:
                latest[old] = new
            return new

        done = replacements((), rule, order=self._graph.order, keeps_types=True)
        return outcome(self._program.program, self._graph, done)

    def _call(self, match: Hit, latest: Mapping[Expr, Expr]) -> Call:
        program, nodes, root = self._program, match.nodes, match.root
        copies = {part: latest.get(value, value) for part, value in self._staying_inside(match).items()}
        wildcards = [var for var in match.values if var not in copies]
        if any(nodes[var] in program.effects for var in wildcards):
            wildcards = [
                part for part in match.in_running_order() if isinstance(part, Var) and part in wildcards
            ]
        params = [
            program.parameter(var.name_hint, nodes[var], program.planned_device_of(nodes[var]))
            for var in wildcards
        ]
        copies.update(zip(wildcards, params, strict=True))

        made: dict[Expr, Expr] = {}  # two parts of a pattern can match one node, which stays one
        for part in match.inner:
            node = nodes[part]
            if node not in made:
                below = [copies.get(each, nodes[each]) for each in map(match.unmarked, match.below(part))]
                operator = node.children()[: len(node.children()) - len(below)]
                made[node] = node.remade((*operator, *below), node.checked_type)
            copies[part] = made[node]
        self.emptied += match.variables

        ret_type, device = program.type_of(root), program.planned_device_of(root)
        function = function_from(params, made[root], ret_type, device, self._labelled(match))
        args = [latest.get(nodes[var], nodes[var]) for var in wildcards]
        return Call(
            function, args, checked_type=root.checked_type, span=root.span, source=root.source, at=root.at
        )

    def _staying_inside(self, match: Hit) -> dict[Expr, Expr]:
        """The wildcards that do not become parameters: callees, and constants that have to be constants."""
        program, nodes = self._program, match.nodes
        found: dict[Expr, Expr | None] = {}

        def fields_of(part: Expr) -> list[Expr]:
            return list(map(match.unmarked, part.fields)) if isinstance(part, Tuple) else []

        for part, marker in match.template.markers.items():
            if marker == IS_CONSTANT and part in nodes:
                found[match.unmarked(part)] = nodes[part]
        for part in match.inner:
            if not isinstance(call := nodes[part], Call):
                continue
            below = [match.unmarked(each) for each in match.below(part)]
            arguments = below[len(below) - len(call.args) :]
            if (operator := operator_of(call)) is None:
                if len(arguments) < len(below):
                    found[below[0]] = program.closed_function_of(call.op)
                continue
            needed = [arguments[at] for at in operator.constants if at < len(arguments)]
            for each in post_order(needed, fields_of):
                found[each] = program.constant_of(nodes[each])
        staying: dict[Expr, Expr] = {
            part: value for part, value in found.items() if value and type(part) is Var
        }
        self.emptied += [nodes[part] for part, value in staying.items() if value is not nodes[part]]
        return staying

    def _labelled(self, match: Hit) -> Attrs:
        """TVM's own passes leave a composite alone only if it names the pattern that it came from."""
        attrs = self._attrs
        if "Composite" not in attrs or "PartitionedFromPattern" in attrs:
            return attrs
        parts = [part for part in match.in_running_order() if part in match.inner]
        label = "".join(f"{_name_in_label(node)}_" for node in dict.fromkeys(map(match.nodes.get, parts)))
        if label not in self._labels:
            self._labels[label] = Attrs({"PartitionedFromPattern": label}) | attrs
        return self._labels[label]


def _kind_of(function: Function) -> str:
    if is_composite(function):
        return "a Composite function already"
    if "Compiler" in function.attrs:
        compiler = clip(str(function.attrs["Compiler"]))
        return f"a region of {compiler}, which takes only composites named {compiler}.*"
    return "a fused function"


def _name_in_label(node: Any) -> str:
    if isinstance(node, Call) and isinstance(node.op, Op):
        return node.op.name
    return f"TupleGetItem{node.index}" if isinstance(node, TupleGetItem) else type(node).__name__
