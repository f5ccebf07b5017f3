"""Puts comments back around their statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from relaytext.ir import Expr
from relaytext.ir.node import Located
from relaytext.ir.spelling import PLAIN, Comments


class CommentPrinter:
    """The comments of one print. Each is printed once, however often its node is, or a copy of that."""

    def __init__(self, is_on: bool) -> None:
        self._is_on = is_on
        #: How many statements have had comments so far.
        self.count = 0
        self._printed: set[int] = set()
        self._results: dict[int, Iterator[Comments]] = {}

    def has_some(self, node: Located) -> bool:
        return (
            self._is_on and bool(node.spelling.comments) and id(node.spelling.comments) not in self._printed
        )

    def around(self, line: str, *nodes: Located) -> str:
        """The statement that defines some nodes."""
        groups: list[Comments] = []
        for node in nodes:
            if node.spelling is not PLAIN and self.has_some(node):
                self._printed.add(id(node.spelling.comments))
                groups += node.spelling.comments
        return self._commented(line, groups) if groups else line

    def around_result(self, line: str, node: Expr) -> str:
        """An atom can be the result of many blocks, which have their comments in order."""
        if not node.is_atom:
            return self.around(line, node)
        groups = node.spelling.as_result
        group = next(self._results.setdefault(id(groups), iter(groups)), None) if self._is_on else None
        return self._commented(line, [group]) if group and any(group) else line

    def _commented(self, line: str, groups: Sequence[Comments]) -> str:
        self.count += 1
        line_is_open = True
        for group in groups:
            for comment in group.after:
                # Nothing can follow a comment that runs to the end of its line.
                line += comment if line_is_open else "\n" + comment[1:]
                line_is_open = not comment[1:].startswith(("//", "#"))
        return "\n".join([*(comment for group in groups for comment in group.before), line])
