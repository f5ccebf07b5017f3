"""Gives each of a text's comments to the statement, parameter or item that it is about."""

from __future__ import annotations

import re
from bisect import bisect_left
from typing import NamedTuple

from relaytext.ir import Expr, Let, Module, Var, walk
from relaytext.ir.declare import settle
from relaytext.ir.node import Located
from relaytext.ir.spelling import Comments, Text
from relaytext.syntax.grammar.lexer import comments_within

#: What TVM writes in place of the metadata, today and before 0.7.
OMITTED = re.compile(
    r"""(?:/\*\s+For debugging purposes the metadata section has been omitted\.\s+\* If you would like to see
the full metadata section you can set the\s+\* option to `True` when invoking `astext`\.\s+\*/|// meta data
omitted\. you can use show_meta_data=True to include meta data)\s*\Z""".replace("\n", " ").replace(" ", r"\s")
)


class Collected(NamedTuple):
    """Comments while they are collected."""

    before: list[str]
    after: list[str]

    def trail(self, comment: str, beside: bool = True) -> None:
        self.after.append((" " if beside else "\n") + comment)

    def frozen(self) -> Comments:
        return Comments(tuple(self.before), tuple(self.after))


#: A clause, a constructor or a parameter, by the number of its token.
Arm = tuple[int, Collected]


class _Range(NamedTuple):
    """The tokens of a statement, of a block (whose comments are its result's) or of a list of ``arms``."""

    start: int
    end: int
    found: Collected
    is_block: bool = False
    arms: list[Arm] = []  # noqa: RUF012


class CommentCollector:
    def __init__(self, source: Text) -> None:
        self._source = source
        #: Comments before the header and after the last item.
        self.outer = Collected([], [])
        # By the token of their node: the comments of its statements, and of the blocks whose result it is.
        self._own: dict[int, list[Collected]] = {}
        self._as_result: dict[int, list[Collected]] = {}
        self._ranges: list[_Range] = []
        self._last_block: tuple[Expr, Collected] | None = None

    def _of(self, at: int, as_result: bool = False) -> Collected:
        found = Collected([], [])
        (self._as_result if as_result else self._own).setdefault(at, []).append(found)
        return found

    def _of_result(self, body: Expr) -> Collected:
        result = body
        while isinstance(result, Let):
            result = result.body
        if self._last_block is None or self._last_block[0] is not body:
            self._last_block = body, self._of(result.at, result.is_atom)
        return self._last_block[1]

    def statement(self, start: int, end: int, at: int) -> None:
        self._ranges.append(_Range(start, end, self._of(at)))
        self._last_block = None

    def block(self, start: int, end: int, body: Expr) -> None:
        self._last_block = None
        self._ranges.append(_Range(start, end, self._of_result(body), is_block=True))

    def arm(self, at: int, body: Expr | None = None) -> Arm:
        """A clause of a match, or without ``body`` a constructor or a parameter."""
        found = at, self._of(at) if body is None else self._of_result(body)
        self._last_block = None
        return found

    def arms(self, start: int, end: int, arms: list[Arm]) -> None:
        if arms:
            self._ranges.append(_Range(start, end, arms[0][1], arms=arms))

    def distribute(self, tokens: list[str], comments: list[int]) -> None:
        """``comments`` has the numbers of the tokens that are comments or hold some."""
        texts = {at: comments_within(tokens[at]) for at in comments}
        code = [at for at, token in enumerate(tokens) if texts.get(at) != [token]]
        statements = [each for each in self._ranges if not each.is_block and not each.arms]
        starts, ends = {each.start: each for each in statements}, {each.end: each for each in statements}
        waiting = sorted(self._ranges, key=lambda each: (each.start, -each.end), reverse=True)
        around: list[_Range] = []
        for at, comment in [(n, text) for n in comments for text in texts[n] if not OMITTED.match(text)]:
            while waiting and waiting[-1].start < at:
                around.append(waiting.pop())
            while around and around[-1].end < at:
                around.pop()
            place = bisect_left(code, at)
            before, after = code[place - 1] if place else None, code[place]
            text = self._dedented(comment, at)
            beside = before is not None and self._lines_between(before, at, tokens) == 0
            inside = around[-1] if around else None
            if beside and before in ends:
                ends[before].found.trail(text)
            elif before is None and self._heads_the_file(after, tokens):
                has_blank_line = self._lines_between(at, at + 1, tokens) > 1
                self.outer.before.append(f"{text}\n" if has_blank_line else text)
            elif after in starts:
                starts[after].found.before.append(text)
            elif inside is None:
                (self.outer.before if tokens[after] else self.outer.after).append(text)
            elif inside.arms:
                following = bisect_left(inside.arms, at, key=lambda arm: arm[0])
                leads = tokens[before or 0] == "," and self._lines_between(at, after, tokens) == 0
                if following and ((beside and not leads) or following == len(inside.arms)):
                    inside.arms[following - 1][1].trail(text, beside)
                else:
                    inside.arms[following][1].before.append(text)
            elif inside.is_block and after == inside.end:
                inside.found.trail(text, beside)
            elif beside and before != inside.start and self._fits_beside(text, inside, tokens):
                inside.found.trail(text)
            else:
                inside.found.before.append(text)

    def _heads_the_file(self, first: int, tokens: list[str]) -> bool:
        return tokens[first].startswith(("#[", "v0.0.")) or self._lines_between(first - 1, first, tokens) > 1

    def _fits_beside(self, text: str, inside: _Range, tokens: list[str]) -> bool:
        """The end of a statement that holds a block is far from a comment in its head."""
        end = inside.end if inside.is_block else inside.end + 1  # a block's own brace does not count
        holds_block = "}" in tokens[max(inside.end - 2, inside.start) : end]
        return "\n" not in text and not inside.found.after and not holds_block

    def attach(self, root: Module | Expr) -> None:
        """Put the comments on the nodes, which nobody has seen yet."""
        declared: list[Located] = []
        if isinstance(root, Module):
            declared = [
                *root.type_definitions.values(),
                *root.constructors.values(),
                *root.functions.values(),
            ]
        # An operator has the token of its call, and no statement.
        nodes = [node for node in walk(root) if node.source is self._source]
        with_statements = [node for node in nodes if not node.is_atom or isinstance(node, Var)]
        for node in (*declared, *reversed(with_statements)):
            _attach(node, "comments", self._own.pop(node.at, []))
        for node in nodes:
            _attach(node, "as_result", self._as_result.pop(node.at, []) if node.is_atom else [])

    def _lines_between(self, first: int, second: int, tokens: list[str]) -> int:
        last_line = self._source.location(first).line + tokens[first].count("\n")
        return self._source.location(second).line - last_line

    def _dedented(self, comment: str, at: int) -> str:
        """Without the indentation of its line, since the printer adds that again."""
        first, *rest = map(str.rstrip, comment.split("\n"))
        if not rest:
            return first
        line_start = self._source.offset(at) - self._source.location(at).column + 1
        lead = self._source.text[line_start : line_start + 2000]
        width = len(lead) - len(lead.lstrip())
        return "\n".join([first, *(line[:width].lstrip() + line[width:] for line in rest)])


def _attach(node: Located, name: str, groups: list[Collected]) -> None:
    if any(map(any, groups)):
        respell(node, **{name: tuple(map(Collected.frozen, groups))})


def respell(node: Located, **changes: object) -> None:
    """Change the spelling of a node that nobody has seen yet."""
    settle(node, "spelling", node.spelling._replace(**changes))  # type: ignore[arg-type]
