"""Finding the node that a command's NODE argument means."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import count

from relaytext import ir
from relaytext.analysis.problems import named
from relaytext.errors import RelayValueError
from relaytext.ir.order import post_order
from relaytext.ir.spelling import Text
from relaytext.syntax.grammar.lexer import is_comment, terminal
from relaytext.wording import clip, listed, near_miss, printable

HELP = "a temp or variable as the file spells it (%%42), a line number, LINE:COLUMN, a span name, or #N"
_PLACE = re.compile(r"([0-9]{1,18})(?::([0-9]{1,18}))?")
#: The last resort, for a node of a JSON file that has no span of its own: its place in the running order.
_NUMBER = re.compile(r"#([0-9]{1,18})")


def find_node(mod: ir.Module, words: str, file: str) -> ir.Expr:
    """The one node that ``words`` mean in a module that was read from ``file``.

    A line or a span that several nodes share means the one that the others feed.

    >>> from relaytext import parse
    >>> mod = parse("def @main(%x) {\\n  %0 = exp(abs(%x));\\n  log(%0) /* span=head:0:0 */\\n}")
    >>> [find_node(mod, words, "net.relay").op.name for words in ("%0", "2", "2:12", "head")]
    ['exp', 'exp', 'abs', 'log']
    """
    return NodeNames(mod, file).find(words)


class NodeNames:
    """The way from the words for a node to the node, and back. Each index is built once."""

    def __init__(self, mod: ir.Module, file: str) -> None:
        self._graph, self._file = ir.Graph(mod), file
        callees = (ir.Op, ir.Constructor, ir.GlobalVar)
        self._nodes = [node for node in self._graph.order if not isinstance(node, callees)]

    @cached_property
    def _by_name(self) -> dict[str, list[ir.Expr]]:
        return _names(self._nodes)

    @cached_property
    def _by_line(self) -> dict[int, list[ir.Expr]]:
        lines: dict[int, list[ir.Expr]] = {}
        for node in self._nodes:
            if type(node) is not ir.Let and (place := node.location):
                lines.setdefault(place.line, []).append(node)
        return lines

    @cached_property
    def _by_place(self) -> dict[tuple[int, int], list[ir.Expr]]:
        places: dict[tuple[int, int], list[ir.Expr]] = {}
        for line, nodes in self._by_line.items():
            for node in nodes:
                places.setdefault((line, node.location.column if node.location else 0), []).append(node)
        return places

    @cached_property
    def _numbered(self) -> list[ir.Expr]:
        return [node for node in self._nodes if not node.is_atom]

    def _meant_by(self, words: str) -> list[ir.Expr]:
        if place := _PLACE.fullmatch(words):
            line = int(place[1])
            found = self._by_place.get((line, int(place[2]))) if place[2] else self._by_line.get(line)
            return _outermost(found or [], self._graph)
        if words not in self._by_name and (number := _NUMBER.fullmatch(words)):
            return self._numbered[int(number[1]) : int(number[1]) + 1]
        found = self._by_name.get(words, [])
        return found if words.startswith("%") else _outermost(found, self._graph)

    def __contains__(self, words: str) -> bool:
        return bool(self._meant_by(words))

    def find(self, words: str) -> ir.Expr:
        found = self._meant_by(words)
        if not found:
            raise RelayValueError(printable(f"{self._file}: {self._why_none(words)}"))
        if len(found) > 1:
            raise RelayValueError(
                printable(f"{self._file}: {clip(words, 200)} is ambiguous: {_choices(found)}")
            )
        return found[0]

    def _why_none(self, words: str) -> str:
        if (place := _PLACE.fullmatch(words)) is None:
            kind = "temp or variable in use" if words.startswith("%") else "span"
            return f"no {kind} is called {clip(words, 200)}{_near_misses(words, self._by_name)}"
        line = int(place[1])
        if not self._by_line:
            return "it has no lines of Relay text; name a variable or a span"
        if line in self._by_line:
            return f"no node starts at {words}; that line has {_choices(self._by_line[line])}"
        nearest = sorted(self._by_line, key=lambda other: abs(other - line))[:2]
        return f"line {line} has no node; try line {' or '.join(map(str, sorted(nearest)))}"

    @cached_property
    def _own_names(self) -> dict[ir.Expr, str]:
        """The temp, or else the variable, that means each node and nothing else."""
        unique = {
            name: nodes[0] for name, nodes in self._by_name.items() if len(nodes) == 1 and name[:1] == "%"
        }
        variables = {self._graph.value_of(node): name for name, node in reversed(unique.items())}
        return variables | {node: name for name, node in reversed(unique.items())}

    @cached_property
    def _numbers(self) -> dict[ir.Expr, int]:
        return {node: number for number, node in enumerate(self._numbered)}

    def name_of(self, node: ir.Expr) -> str:
        """Words that ``find`` takes for a node, or for the variable of its let."""
        if node in self._own_names:
            return self._own_names[node]
        if (place := node.location) and self._meant_by(words := f"{place.line}:{place.column}") == [node]:
            return words
        if node.span and self._by_name.get(node.span.source_name) == [node]:
            words = node.span.source_name
            if self._meant_by(words) == [node]:
                return words
        return f"#{self._numbers[node]}"


def _near_misses(words: str, names: Collection[str]) -> str:
    is_temp = terminal("TEMP").fullmatch
    if not (is_temp(words) and (temps := [int(name[1:19]) for name in names if is_temp(name)])):
        return near_miss(words, names)
    return f"; did you mean %{min(temps, key=lambda temp: abs(temp - int(words[1:19])))}?"


def _outermost(nodes: list[ir.Expr], graph: ir.Graph) -> list[ir.Expr]:
    """Those that no other one uses, and that lie in no function that another one calls."""
    values = [node for node in nodes if not node.is_atom] or nodes
    others = set(values)

    def calls_around(node: ir.Expr) -> Sequence[ir.Expr]:
        function = node if isinstance(node, ir.Function) else graph.owners.get(node)
        return graph.calls.get(function, ()) if function else ()

    def is_within_another(node: ir.Expr) -> bool:
        return any(call in others and call is not node for call in post_order([node], calls_around))

    return [node for node in values if others.isdisjoint(graph.users[node]) and not is_within_another(node)]


def _choices(nodes: Sequence[ir.Expr]) -> str:
    ordered = sorted(nodes, key=lambda node: node.at)
    return listed([named(n) + (f" at {at.line}:{at.column}" if (at := n.location) else "") for n in ordered])


def _names(nodes: Sequence[ir.Expr]) -> dict[str, list[ir.Expr]]:
    """The nodes of each span, variable and temp."""
    names: dict[str, list[ir.Expr]] = {}
    for node in nodes:
        if node.span:
            names.setdefault(node.span.source_name, []).append(node)
        if isinstance(node, ir.Var):
            for name in (f"%{node.name_hint}", f'%"{node.name_hint}"'):
                names.setdefault(name, []).append(node)
    for text in {node.source for node in nodes if node.source}:
        for name, node in _temps(text, [node for node in nodes if node.source is text], names):
            names.setdefault(name, []).append(node)
    return names


def _temps(
    text: Text, nodes: list[ir.Expr], names: dict[str, list[ir.Expr]]
) -> Iterator[tuple[str, ir.Expr]]:
    """Nodes do not keep their temps. A temp means the last to be computed of the nodes in its statement."""
    last_at = {node.at: rank for rank, node in enumerate(nodes)}
    #: The open brackets and statements: a statement's temp, and the last node so far.
    opened: list[tuple[str | None, int]] = [(None, -1)]

    def close() -> tuple[str | None, int]:
        temp, rank = opened.pop()
        opened[-1] = opened[-1][0], max(opened[-1][1], rank)
        return temp, rank

    previous = ""
    for at, token in _tokens(text):
        if token in ("(", "{") or (token == "=" and terminal("TEMP").fullmatch(previous)):
            opened.append((previous if token == "=" else None, -1))
        opened[-1] = opened[-1][0], max(opened[-1][1], last_at.get(at, -1))
        if token in (")", "}") and len(opened) > 1:
            close()
        while token in (";", ";;") and (temp := opened[-1][0]):
            if (rank := close()[1]) >= 0:
                yield temp, nodes[rank]
            elif previous in names:  # it is only another name for a temp or a variable
                yield temp, names[previous][-1]
        previous = token


def _tokens(text: Text) -> Iterator[tuple[int, str]]:
    for at in count():
        start, end = text.offset(at), text.offset(at + 1)
        if start == end:
            return
        if not is_comment(token := text.text[start:end].rstrip()):
            yield at, token
