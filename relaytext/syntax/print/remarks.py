"""Puts a text's comments back around their statements."""

from __future__ import annotations

from relaytext.ir import Expr
from relaytext.ir.document import Document, Remarks
from relaytext.ir.expr import is_atom


class RemarkPrinter:
    """The comments of one text. Each is printed once, however often its node is."""

    def __init__(self, source: Document) -> None:
        self._source = source
        self._waiting = {at: found[::-1] for at, found in source.remarks.items()}

    def around(self, line: str, *nodes: Expr) -> str:
        """The statement that defines some nodes."""
        return self.around_token(line, *(node.at for node in nodes if node.source is self._source))

    def around_token(self, line: str, *tokens: int | None) -> str:
        groups = [group for at in tokens if at is not None for group in reversed(self._waiting.pop(at, []))]
        return _with_remarks(line, groups)

    def around_result(self, line: str, node: Expr) -> str:
        """An atom can be the result of many blocks, which have their comments in order."""
        if not is_atom(node):
            return self.around(line, node)
        waiting = self._waiting.get(~node.at) if node.source is self._source else None
        return _with_remarks(line, [waiting.pop()] if waiting else [])


def _with_remarks(line: str, groups: list[Remarks]) -> str:
    """A statement with its comments above and beside it."""
    line_is_open = True
    for group in groups:
        for comment in group.after:
            # Nothing can follow a comment that runs to the end of its line.
            line += comment if line_is_open else "\n" + comment[1:]
            line_is_open = not comment[1:].startswith(("//", "#"))
    return "\n".join([*(comment for group in groups for comment in group.before), line])
