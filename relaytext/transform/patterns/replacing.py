"""What takes the place of a match: a replacement, or a call of a function that holds the match."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from relaytext.analysis.devices.places import planned_devices
from relaytext.errors import RelayTypeError, RelayValueError
from relaytext.ir import Attrs, Call, Expr, Function, Graph, Module, Op, Var, remake
from relaytext.ir.declare import settle
from relaytext.ir.expr import signature_of
from relaytext.ir.order import post_order
from relaytext.ir.spelling import PLAIN
from relaytext.target import UNCONSTRAINED
from relaytext.transform.patterns.matching import Hit, Template, TypeOf, read_with_wildcards
from relaytext.wording import clip, near_miss

N = TypeVar("N", bound=Module | Expr)


def from_text(text: str, templates: Sequence[Template]) -> Callable[[Mapping[str, Expr]], Expr]:
    """A function that makes the replacement anew, over the nodes of the wildcards."""
    graph = Graph(root := read_with_wildcards(text, "replacement"))
    for template in templates:
        names = [var.name_hint for var in template.wildcards]
        for name in (var.name_hint for var in graph.free if var.name_hint not in names):
            where = "the pattern" if len(templates) == 1 else "one of the pattern's texts"
            raise RelayValueError(f"%{clip(name)} is no wildcard of {where}{near_miss(name, names, '%')}")

    def anew(_: Expr, new: Expr) -> Expr:
        spelling = new.spelling._replace(frame=None, unused=())
        return (
            new
            if type(new) is Op
            else new.replace(source=None, at=0, spelling=spelling if any(spelling) else PLAIN)
        )

    def make(found: Mapping[str, Expr]) -> Expr:
        return remake(root, anew, given={var: found[var.name_hint] for var in graph.free}, order=graph.order)

    return make


class Replacer:
    """A rule that replaces the chosen matches. It shows each as it is once its inputs have been replaced."""

    def __init__(self, chosen: Mapping[Expr, Hit], make: Callable[[Hit, Mapping[Expr, Expr]], Expr]) -> None:
        self._chosen, self._make = chosen, make
        #: Each node of the program with its children replaced, and what then became of it.
        self._rebuilt: dict[Expr, Expr] = {}
        self._results: dict[Expr, Expr] = {}
        self._seen: set[Expr] = set()
        #: The copy of each new node that has its span. Two replacements may share one.
        self._placed: dict[Expr, Expr] = {}

    def step(self, old: Expr, new: Expr) -> Expr:
        if old not in self._rebuilt:
            self._note_results_below(old, new)
        self._rebuilt[old] = new
        self._seen.add(new)
        if (match := self._chosen.get(old)) is None:
            return new
        nodes = {
            part: (self._results if type(part) is Var else self._rebuilt).get(node, node)
            for part, node in match.nodes.items()
        }
        result = self._make(match, nodes | {match.template.root: new})
        if not isinstance(result, Expr):
            raise RelayTypeError(f"a replacement must give an expression, not {type(result).__name__}")
        return self._placed.get(result) or (
            result if result in self._seen else self._in_place_of(new, result)
        )

    def _note_results_below(self, old: Expr, new: Expr) -> None:
        if new is not old:
            self._results.update(zip(old.children(), new.children(), strict=True))
            self._seen.update(new.children())

    def _in_place_of(self, old: Expr, result: Expr) -> Expr:
        """The new nodes take the span and the line of the old one, and the last of them its comments."""
        placed = self._placed
        for fresh in post_order([result], lambda node: () if node in placed else node.children(), self._seen):
            if fresh not in placed and type(fresh) not in (Var, Op):
                new = fresh.remade(
                    tuple(map(placed.get, below := fresh.children(), below)), fresh.checked_type
                )
                if fresh.source is None:
                    spelling = _inherited(old, new) if fresh is result else new.spelling
                    new = new.replace(
                        span=new.span or old.span, source=old.source, at=old.at, spelling=spelling
                    )
                placed[fresh] = new
        return placed.get(result, result)


def _inherited(old: Expr, new: Expr) -> Any:
    if old.spelling is PLAIN:
        return new.spelling
    kept = old.spelling
    return new.spelling._replace(comments=kept.comments, unused=kept.unused, frame=kept.frame, kept=kept.kept)


class Wrapper:
    """Puts matches into functions."""

    def __init__(self, node: Module | Expr, graph: Graph, type_of: TypeOf, attrs: Attrs) -> None:
        self._graph, self._type_of, self._attrs = graph, type_of, attrs
        self._devices = planned_devices(node)
        composites = [each for each in graph.order if type(each) is Function and "Composite" in each.attrs]
        self._in_composites = set(Graph(*composites).order)

    def can_wrap(self, match: Hit) -> bool:
        """Whether it lies in no composite, and nothing but its result is used outside it."""
        root = match.nodes[match.template.root]
        inner = {match.nodes[part] for part in match.template.inner}
        hidden = inner - {root}
        uses = [each for node in inner for each in node.operands() if not each.is_atom and each in hidden]
        is_closed = len(uses) == sum([self._graph.use_counts[node] for node in hidden if not node.is_atom])
        return is_closed and root not in self._in_composites and inner.isdisjoint(match.inputs)

    def wrapped(self, node: N, chosen: Mapping[Expr, Hit]) -> N:
        latest: dict[Expr, Expr] = {}

        def rule(old: Expr, new: Expr) -> Expr:
            if match := chosen.get(old):
                function = self._function(match)
                args = tuple([latest.get(each, each) for each in match.inputs])
                new = Call(
                    function, args, checked_type=old.checked_type, span=old.span, source=old.source, at=old.at
                )
                if old.spelling.frame:
                    new = new.replace(spelling=PLAIN._replace(frame=old.spelling.frame))
            if new is not old:
                latest[old] = new
            return new

        return remake(node, rule, order=self._graph.order, keeps_types=True)

    def _function(self, match: Hit) -> Function:
        template, nodes, devices = match.template, match.nodes, self._devices
        root = nodes[template.root]
        copies: dict[Expr, Expr] = {}
        params = []
        for var in match.parameters:
            found = self._type_of(nodes[var])
            device = devices.get(nodes[var], UNCONSTRAINED)
            params.append(Var(var.name_hint, found, device, checked_type=root.checked_type and found))
            copies[var] = params[-1]
        made: dict[Expr, Expr] = {}  # two parts of a pattern can match one node, which stays one
        for part in template.inner:
            node, parts = nodes[part], part.children()
            if part in match.swapped:
                parts = parts[0], parts[2], parts[1]
            if node not in made:
                made[node] = node.remade(tuple(map(copies.get, parts, node.children())), node.checked_type)
            copies[part] = made[node]
        device = devices.get(root, UNCONSTRAINED)
        function = Function(params, made[root], self._type_of(root), (), self._attrs, device)
        settle(function, "checked_type", root.checked_type and signature_of(function))
        return function
