"""Puts a statement's comments back around it."""

from __future__ import annotations

from relaytext.ir.document import Remarks


def with_remarks(line: str, groups: list[Remarks]) -> str:
    """A statement with its comments above and beside it."""
    line_is_open = True
    for group in groups:
        for comment in group.after:
            # Nothing can follow a comment that runs to the end of its line.
            line += comment if line_is_open else "\n" + comment[1:]
            line_is_open = not comment[1:].startswith(("//", "#"))
    return "\n".join([*(comment for group in groups for comment in group.before), line])
