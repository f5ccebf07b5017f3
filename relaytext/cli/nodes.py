"""Finding the node that a command's NODE argument means."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import count

from relaytext import ir
from relaytext.analysis.problems import named
from relaytext.errors import RelayValueError
from relaytext.ir.spelling import Text
from relaytext.syntax.grammar.lexer import is_comment, terminal
from relaytext.wording import clip, near_miss, printable

HELP = "a temp or variable as the file spells it (%%42), a line number, LINE:COLUMN, or a span name"
_PLACE = re.compile(r"([0-9]{1,18})(?::([0-9]{1,18}))?")
_MOST_SHOWN = 5


def find_node(mod: ir.Module, words: str, file: str) -> ir.Expr:
    """The one node that ``words`` mean in a module that was read from ``file``.

    A line or a span that several nodes share means the one that the others feed.

    >>> from relaytext import parse
    >>> mod = parse("def @main(%x) {\\n  %0 = exp(abs(%x));\\n  log(%0) /* span=head:0:0 */\\n}")
    >>> [find_node(mod, words, "net.relay").op.name for words in ("%0", "2", "2:12", "head")]
    ['exp', 'exp', 'abs', 'log']
    """
    graph = ir.Graph(mod)
    nodes = [node for node in graph.order if not isinstance(node, (ir.Op, ir.Constructor, ir.GlobalVar))]
    if place := _PLACE.fullmatch(words):
        found, missing = _at_place(nodes, int(place[1]), place[2] and int(place[2]))
        found = _outermost(found, graph)
    else:
        names = _names(nodes)
        found = names.get(words, [])
        found = found if words.startswith("%") else _outermost(found, graph)
        kind = "temp or variable in use" if words.startswith("%") else "span"
        missing = f"no {kind} is called {clip(words, 200)}{_near_misses(words, names)}"
    if not found:
        raise RelayValueError(printable(f"{file}: {missing}"))
    if len(found) > 1:
        raise RelayValueError(printable(f"{file}: {clip(words, 200)} is ambiguous: {_choices(found)}"))
    return found[0]


def _at_place(nodes: Sequence[ir.Expr], line: int, column: int | str | None) -> tuple[list[ir.Expr], str]:
    """The nodes there, and what to say if there are none."""
    places = {node: place for node in nodes if type(node) is not ir.Let and (place := node.location)}
    if not places:
        return [], "it has no lines of Relay text; name a variable or a span"
    on_line = [node for node, place in places.items() if place.line == line]
    if column is not None and on_line:
        found = [node for node in on_line if places[node].column == column]
        return found, f"no node starts at {line}:{column}; that line has {_choices(on_line)}"
    nearest = sorted({place.line for place in places.values()}, key=lambda other: abs(other - line))[:2]
    return on_line, f"line {line} has no node; try line {' or '.join(map(str, sorted(nearest)))}"


def _near_misses(words: str, names: Collection[str]) -> str:
    is_temp = terminal("TEMP").fullmatch
    if not (is_temp(words) and (temps := [int(name[1:19]) for name in names if is_temp(name)])):
        return near_miss(words, names)
    return f"; did you mean %{min(temps, key=lambda temp: abs(temp - int(words[1:19])))}?"


def _outermost(nodes: list[ir.Expr], graph: ir.Graph) -> list[ir.Expr]:
    values = [node for node in nodes if not node.is_atom] or nodes
    others = set(values)
    return [node for node in values if others.isdisjoint(graph.users[node])]


def _choices(nodes: Sequence[ir.Expr]) -> str:
    ordered = sorted(nodes, key=lambda node: node.at)[:_MOST_SHOWN]
    shown = [
        named(n) + (f" at {place.line}:{place.column}" if (place := n.location) else "") for n in ordered
    ]
    return ", ".join(shown) + f" and {len(nodes) - len(shown):,} more" * (len(nodes) > len(shown))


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
