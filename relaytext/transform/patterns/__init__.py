"""Finding, replacing and wrapping parts of a program by a pattern, which is itself Relay text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from relaytext.analysis.problems import named
from relaytext.analysis.types import inference
from relaytext.errors import RelayKeyError, RelayTypeError, RelayValueError
from relaytext.ir import Call, Constant, Expr, Function, Graph, Module, Op, Type, type_of
from relaytext.ir.attrs import as_attrs
from relaytext.transform.patterns.matching import Hit, Miss, Template
from relaytext.transform.patterns.replacing import Replacer, Wrapper, from_text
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
    template = match.template
    calls = dict.fromkeys(node for part in template.inner if isinstance(node := nodes[part], Call))
    return Found(nodes[template.root], {var.name_hint: nodes[var] for var in template.wildcards}, list(calls))


class _Subject:
    """The program that is searched."""

    def __init__(self, node: Module | Expr, trusts_types: bool = False) -> None:
        self.node, self._trusts_types = node, trusts_types

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.node)

    @cached_property
    def _inferred(self) -> Mapping[Expr, Type | None]:
        return inference(self.node).types

    def type_of(self, node: Expr) -> Type | None:
        """A `ty=` comment can be wrong, so inference comes first unless only one node is looked at."""
        return (self._trusts_types and type_of(node)) or self._inferred.get(node) or type_of(node)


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
        names = [each.root.op_name if isinstance(each.root, Call) else None for each in self.templates]
        #: The operators that a match can end in, or None if it can end in anything.
        self._operators = None if None in names else set(names)

    def __repr__(self) -> str:
        return f"DFPattern({', '.join(map(repr, self.texts))})"

    def _attempts(self, subject: _Subject, node: Expr) -> Iterator[Hit | Miss]:
        for template in self.templates:
            yield from template.attempts(node, subject.type_of)

    def _first(self, subject: _Subject, node: Expr, accepts: Callable[[Hit], object] = bool) -> Hit | None:
        if self._operators and (type(node) is not Call or node.op_name not in self._operators):
            return None
        return next(
            (each for each in self._attempts(subject, node) if type(each) is Hit and accepts(each)), None
        )

    def match(self, expr: Expr) -> Found | None:
        """The match that ends at ``expr``, if there is one."""
        if not isinstance(expr, Expr):
            raise RelayTypeError(f"expected an expression, not {type(expr).__name__}; find searches a module")
        match = self._first(_Subject(expr, trusts_types=True), expr)
        return match and _found(match, match.nodes)

    def find(self, node: Module | Expr) -> list[Found]:
        """Every match, in the order in which they are computed. They may overlap."""
        subject = _Subject(node)
        matches = (self._first(subject, each) for each in subject.graph.order if type(each) is not Op)
        return [_found(match, match.nodes) for match in matches if match]

    def explain(self, node: Module | Expr) -> str:
        """Where the pattern came closest to a match, and what differed there."""
        subject = _Subject(node)
        closest = None
        for each in subject.graph.order:
            for outcome in self._attempts(subject, each) if type(each) is not Op else ():
                if isinstance(outcome, Hit):
                    return f"{_line(each)}{named(each)} matches"
                if outcome.progress > (closest[0].progress if closest else 0):
                    closest = outcome, each
        if closest is None:
            return self._nothing_like(subject)
        miss, root = closest
        return f"{_line(root if miss.node.is_atom else miss.node)}{miss.why()}"

    def _nothing_like(self, subject: _Subject) -> str:
        root = self.templates[0].root
        if not (isinstance(root, Call) and root.op_name):
            return f"nothing is like {named(root)}"
        calls = {each.op_name: each for each in subject.graph.order if type(each) is Call and each.op_name}
        if call := calls.get(root.op_name):
            return (
                f"{_line(call)}{call.op_name} has {counted(len(call.args), 'argument')}, not {len(root.args)}"
            )
        return f"there is no call of {clip(root.op_name)}{near_miss(root.op_name, calls)}"

    def _chosen(self, subject: _Subject, accepts: Callable[[Hit], object]) -> dict[Expr, Hit]:
        """The matches to act on, from the results down. What only a chosen match uses goes with it."""
        chosen, needed = {}, set(subject.graph.roots)
        for node in reversed(subject.graph.order):
            if node in needed and (not node.is_atom or type(node) is Constant):
                match = None if type(node) is Function else self._first(subject, node, accepts)
                if match:
                    chosen[node] = match
                needed.update(match.inputs if match and match.template.inner else node.children())
        return chosen

    def rewrite(self, node: N, replacement: str | Callable[[Found], Expr], check: Check | None = None) -> N:
        """Replace each match, in one pass, by a text over the same wildcards or by a function's result."""
        make = replacement if callable(replacement) else from_text(replacement, self.templates)
        subject = _Subject(node)
        chosen = self._chosen(subject, _checked(check))
        replacer = Replacer(chosen, lambda match, nodes: make(_found(match, nodes)))
        return rebuilt(node, subject.graph, replacer.step) if chosen else node

    def partition(self, node: N, attrs: Mapping[str, Any] | None = None, check: Check | None = None) -> N:
        """Wrap each match in a function that has these attributes and a parameter for each wildcard."""
        if any(template.root.is_atom for template in self.templates):
            raise RelayValueError("a pattern that is only a wildcard or a constant has nothing to wrap")
        if any(part.has_blocks for template in self.templates for part in template.inner):
            raise RelayValueError("partition cannot wrap an if, since both branches would become arguments")
        subject, passes = _Subject(node), _checked(check)
        wrapper = Wrapper(node, subject.graph, subject.type_of, as_attrs(attrs))
        return wrapper.wrapped(
            node, self._chosen(subject, lambda match: wrapper.can_wrap(match) and passes(match))
        )


def _checked(check: Check | None) -> Callable[[Hit], object]:
    if check is not None and not callable(check):
        raise RelayTypeError(f"a check is a function of a match, not {type(check).__name__}")
    return (lambda match: check(_found(match, match.nodes))) if check else bool


def _line(node: Expr) -> str:
    return f"line {node.location.line}: " if node.location else ""
