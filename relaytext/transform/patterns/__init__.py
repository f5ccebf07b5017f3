"""Finding, replacing and wrapping parts of a program by a pattern, which is itself Relay text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from relaytext.analysis.problems import named
from relaytext.errors import RelayKeyError, RelayTypeError, RelayValueError
from relaytext.ir import Call, Constant, Expr, Function, Let, Module, Op
from relaytext.ir.absent import kept_apart
from relaytext.ir.attrs import as_attrs
from relaytext.transform.eliminating import without_emptied_lets
from relaytext.transform.patterns.matching import Hit, Miss, attempts
from relaytext.transform.patterns.replacement import ReplacementText
from relaytext.transform.patterns.replacing import Make, Replacer
from relaytext.transform.patterns.subject import OneExpression, Subject, WholeProgram
from relaytext.transform.patterns.template import Template
from relaytext.transform.patterns.wrapping import Wrapper, obstacle_to_moving
from relaytext.transform.rewriting import rebuilt
from relaytext.wording import clip, counted, near_miss

__all__ = ["DFPattern", "Found"]

N = TypeVar("N", bound=Module | Expr)


class Found(Mapping[str, Expr]):
    """One match. ``found["x"]`` is the node of the wildcard ``%x``."""

    def __init__(self, root: Expr, wildcards: Mapping[str, Expr], calls: list[Call]) -> None:
        self.root, self._wildcards = root, wildcards
        #: The calls that the pattern has matched, inputs first.
        self.calls = calls

    def __getitem__(self, name: str) -> Expr:
        if (key := str(name).removeprefix("%")) not in self._wildcards:
            raise RelayKeyError(f"the pattern has no wildcard %{clip(key)}{near_miss(key, self, '%')}")
        return self._wildcards[key]

    def __contains__(self, name: object) -> bool:
        return str(name).removeprefix("%") in self._wildcards

    def __iter__(self) -> Iterator[str]:
        return iter(self._wildcards)

    def __len__(self) -> int:
        return len(self._wildcards)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Found {named(self.root)} with {self._wildcards}>"


Check = Callable[[Found], object]


def _found(match: Hit, nodes: Mapping[Expr, Expr]) -> Found:
    parts = [*[part for part in nodes if type(part) is Op], *match.inner]
    calls = dict.fromkeys(node for part in parts if isinstance(node := nodes[part], Call))
    return Found(
        nodes[match.template.root], {var.name_hint: nodes[var] for var in match.wildcards}, list(calls)
    )


class DFPattern:
    """Relay text whose free variables are wildcards. Several texts are alternatives.

    >>> from relaytext import parse_expr
    >>> program = parse_expr("fn (%a, %b) { %a / sqrt(%b) }")
    >>> print(DFPattern("%x / sqrt(%y)").rewrite(program, "%x * rsqrt(%y)"))
    fn (%a, %b) {
      %0 = rsqrt(%b);
      multiply(%a, %0)
    }
    """

    def __init__(self, *texts: str) -> None:
        if not texts:
            raise RelayTypeError("a pattern needs a text, such as 'nn.relu(%x)'")
        self.texts = texts
        self.templates = [Template(text) for text in texts]
        names = {_operator_name(part) for template in self.templates for part in template.tops}
        #: The operators that a match can end in, or None if it can end in anything.
        self._operators = None if None in names else names

    def __repr__(self) -> str:
        return f"DFPattern({', '.join(map(repr, self.texts))})"

    def _first(self, subject: Subject, node: Expr, accepts: Callable[[Hit], object] = bool) -> Hit | None:
        if self._operators and (type(node) is not Call or node.op_name not in self._operators):
            return None
        for template in self.templates:
            for outcome in attempts(template, node, subject):
                if type(outcome) is Hit and accepts(outcome):
                    return outcome
        return None

    def _matches(self, program: WholeProgram) -> Iterator[Hit]:
        for node in program.graph.order:
            if type(node) is not Op and (match := self._first(program, node)):
                yield match

    def match(self, expr: Expr) -> Found | None:
        """The match that ends at ``expr``, if there is one."""
        if not isinstance(expr, Expr):
            raise RelayTypeError(f"expected an expression, not {type(expr).__name__}; find searches a module")
        match = self._first(OneExpression(), expr)
        return _found(match, match.nodes) if match else None

    def find(self, node: Module | Expr) -> list[Found]:
        """Every match, in the order in which they are computed. They may overlap."""
        return [_found(match, match.nodes) for match in self._matches(WholeProgram(node))]

    def explain(self, node: Module | Expr) -> str:
        """Why an expression does not match, or where a module or a function came closest to a match.

        Of a match that ``partition`` skips, it tells why.
        """
        program = WholeProgram(node)
        if isinstance(node, Expr) and not isinstance(node, (Function, Let)):
            if match := self._first(OneExpression(), node):
                return self._verdict(program, [match])
            return self._closest(OneExpression(), [node], least=0) or ""
        if matches := list(self._matches(program)):
            return self._verdict(program, matches)
        nodes = [each for each in program.graph.order if type(each) is not Op]
        return self._closest(program, nodes, least=1) or self._nothing_like(nodes)

    def _verdict(self, program: WholeProgram, matches: list[Hit]) -> str:
        if self._why_not_wrappable() is None:
            wrapper = Wrapper(program)
            for match in matches:
                if not self._first(program, match.root, lambda each: wrapper.obstacle(each) is None):
                    words = f"{named(match.root)} matches, but partition skips it: {wrapper.obstacle(match)}"
                    return f"{_line(match.root)}{words}"
        return f"{_line(matches[0].root)}{named(matches[0].root)} matches"

    def _closest(self, subject: Subject, nodes: list[Expr], least: int) -> str | None:
        """What differed in the attempt that passed the most tests, if it passed ``least`` or more."""
        words = None
        for root in nodes:
            for template in self.templates:
                for miss in attempts(template, root, subject, is_thorough=True):
                    if isinstance(miss, Miss) and miss.progress >= least:
                        least = miss.progress + 1
                        words = f"{_line(root if miss.node.is_atom else miss.node)}{miss.why()}"
        return words

    def _nothing_like(self, nodes: list[Expr]) -> str:
        top = self.templates[0].tops[0]
        if (name := _operator_name(top)) is None:
            return f"nothing is like {named(top)}"
        calls = {each.op_name: each for each in nodes if type(each) is Call and each.op_name}
        if (call := calls.get(name)) and isinstance(top, Call):
            return f"{_line(call)}{name} has {counted(len(call.args), 'argument')}, not {len(top.args)}"
        return f"there is no call of {clip(name)}{near_miss(name, calls)}"

    def _chosen(self, program: WholeProgram, accepts: Callable[[Hit], object]) -> dict[Expr, Hit]:
        """The matches to act on, from the results down. What only a chosen match uses goes with it."""
        graph = program.graph
        chosen: dict[Expr, Hit] = {}
        needed: set[Expr] = set()

        def need(node: Expr) -> None:
            needed.add(node)
            while node in graph.lets and graph.lets[node].value not in needed:
                needed.add(node := graph.lets[node].value)

        needed.update(graph.roots)
        for node in reversed(graph.order):
            if node not in needed or (node.is_atom and type(node) is not Constant):
                continue
            below = node.children()
            if type(node) is not Function and (match := self._first(program, node, accepts)):
                chosen[node] = match
                if node not in match.inputs:
                    below = tuple(match.inputs)
            elif type(node) is Let and graph.use_counts[node.var] and node.value not in program.effects:
                below = (node.body,) if node.var in graph.lets else below  # its value goes with its variable
            for child in below:
                need(child)
        return chosen

    def rewrite(self, node: N, replacement: str | Callable[[Found], Expr], check: Check | None = None) -> N:
        """Replace each match, in one pass, by a text over the same wildcards or by a function's result."""
        program, passes = WholeProgram(node), _checked(check)
        make: Make
        if callable(replacement):
            make = lambda match, nodes: replacement(_found(match, nodes))  # noqa: E731
        else:
            make = ReplacementText(replacement, self.templates, program, is_checked=check is not None)
        chosen = self._chosen(program, lambda match: not obstacle_to_moving(program, match) and passes(match))
        if not chosen:
            return node
        result: Any = rebuilt(node, program.graph, Replacer(program, chosen, make).step)
        if isinstance(node, Expr):
            (result,) = kept_apart([result], node.source)
        emptied = [var for match in chosen.values() for var in match.variables]
        return without_emptied_lets(result, program.graph, emptied)  # type: ignore[no-any-return]

    def partition(self, node: N, attrs: Mapping[str, Any] | None = None, check: Check | None = None) -> N:
        """Wrap each match in a function that has these attributes and a parameter for each wildcard."""
        if reason := self._why_not_wrappable():
            raise RelayValueError(reason)
        program, passes = WholeProgram(node), _checked(check)
        wrapper = Wrapper(program, as_attrs(attrs))
        chosen = self._chosen(
            program, lambda match: match.inner and not wrapper.obstacle(match) and passes(match)
        )
        result: N = wrapper.wrapped(chosen)
        return without_emptied_lets(result, program.graph, wrapper.emptied)

    def _why_not_wrappable(self) -> str | None:
        for template in self.templates:
            for part in template.steps:
                if type(part) is Op:
                    return f"partition needs the arguments of {named(part)}, as in {named(part)}(%x)"
                if part.has_blocks:
                    return "partition cannot wrap an if, since both branches would become arguments"
            if not template.inner:
                return "a pattern that is only a wildcard or a constant has nothing to wrap"
        return None


def _operator_name(part: Expr) -> str | None:
    if isinstance(part, Op):
        return part.name
    return part.op_name if isinstance(part, Call) else None


def _checked(check: Check | None) -> Callable[[Hit], object]:
    if check is not None and not callable(check):
        raise RelayTypeError(f"a check is a function of a match, not {type(check).__name__}")
    return (lambda match: check(_found(match, match.nodes))) if check else bool


def _line(node: Expr) -> str:
    return f"line {node.location.line}: " if node.location else ""
