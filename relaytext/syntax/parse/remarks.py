"""Gives each of a text's comments to the statement or item that it is about."""

from __future__ import annotations

import re
from bisect import bisect_left
from typing import NamedTuple

from relaytext.ir import Expr, Let
from relaytext.ir.document import Document, Remarks
from relaytext.ir.expr import is_atom

OMITTED = re.compile(r"/\*\s+For\sdebugging\spurposes\sthe\smetadata|//\smeta\sdata\somitted")


class _Range(NamedTuple):
    """The tokens of a statement, of a block (whose remarks are its result's) or of a list of ``arms``."""

    start: int
    end: int
    remarks: Remarks
    is_block: bool = False
    arms: list[tuple[int, Remarks]] = []  # noqa: RUF012


class RemarkCollector:
    def __init__(self, source: Document) -> None:
        self._source = source
        self._ranges: list[_Range] = []
        self._last_block: tuple[Expr, Remarks] | None = None

    def _of(self, key: int) -> Remarks:
        remarks = Remarks([], [])
        self._source.remarks.setdefault(key, []).append(remarks)
        return remarks

    def _of_result(self, body: Expr) -> Remarks:
        result = body
        while isinstance(result, Let):
            result = result.body
        if self._last_block is None or self._last_block[0] is not body:
            self._last_block = body, self._of(~result.at if is_atom(result) else result.at)
        return self._last_block[1]

    def statement(self, start: int, end: int, key: int) -> None:
        self._ranges.append(_Range(start, end, self._of(key)))
        self._last_block = None

    def block(self, start: int, end: int, body: Expr) -> None:
        self._last_block = None
        self._ranges.append(_Range(start, end, self._of_result(body), is_block=True))

    def arm(self, at: int, body: Expr | None = None) -> tuple[int, Remarks]:
        """A clause of a match, or without ``body`` a constructor of a data type."""
        found = at, self._of(at) if body is None else self._of_result(body)
        self._last_block = None
        return found

    def arms(self, start: int, end: int, arms: list[tuple[int, Remarks]]) -> None:
        if arms:
            self._ranges.append(_Range(start, end, arms[0][1], arms=arms))

    def distribute(self, tokens: list[str], comments: list[int]) -> None:
        source, outer = self._source, self._source.outer_remarks
        code = sorted(set(range(len(tokens))).difference(comments))
        statements = [each for each in self._ranges if not each.is_block and not each.arms]
        starts, ends = {each.start: each for each in statements}, {each.end: each for each in statements}
        waiting = sorted(self._ranges, key=lambda each: (each.start, -each.end), reverse=True)
        around: list[_Range] = []
        for at in comments:
            while waiting and waiting[-1].start < at:
                around.append(waiting.pop())
            while around and around[-1].end < at:
                around.pop()
            if OMITTED.match(tokens[at]):
                continue
            place = bisect_left(code, at)
            before, after = code[place - 1] if place else None, code[place]
            text = self._dedented(tokens[at], at)
            beside = before is not None and self._lines_between(before, at, tokens) == 0
            inside = around[-1] if around else None
            if beside and before in ends:
                _trail(ends[before].remarks, text)
            elif before is None and (source.header or self._lines_between(after - 1, after, tokens) > 1):
                outer.before.append(text + "\n" * (self._lines_between(at, at + 1, tokens) > 1))
            elif after in starts:
                starts[after].remarks.before.append(text)
            elif inside is None:
                (outer.after if not tokens[after] else outer.before).append(text)
            elif inside.arms:
                following = bisect_left(inside.arms, at, key=lambda arm: arm[0])
                if following and (beside or following == len(inside.arms)):
                    _trail(inside.arms[following - 1][1], text, beside)
                else:
                    inside.arms[following][1].before.append(text)
            elif inside.is_block and after == inside.end:
                _trail(inside.remarks, text, beside)
            elif beside and before != inside.start and "\n" not in text and not inside.remarks.after:
                _trail(inside.remarks, text)
            else:
                inside.remarks.before.append(text)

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


def _trail(remarks: Remarks, comment: str, beside: bool = True) -> None:
    remarks.after.append((" " if beside else "\n") + comment)
