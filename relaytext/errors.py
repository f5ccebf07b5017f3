"""Error classes and source positions."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

CUT_SHORT = "the text is cut short"
_EXCERPT_WIDTH = 100


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    name: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.name}:{self.line}:{self.column}"


class Source:
    """A text and its name. ``first_line`` is its line in a longer file, such as a log."""

    def __init__(self, text: str, name: str | None = None, first_line: int = 1) -> None:
        self.text = text
        self.name = name or "<string>"
        self.first_line = first_line

    @cached_property
    def _line_starts(self) -> Sequence[int]:
        return array("q", accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))

    def locate(self, offset: int) -> Location:
        row = bisect_right(self._line_starts, offset) - 1
        return Location(self.name, self.first_line + row, offset - self._line_starts[row] + 1)

    def excerpt(self, offset: int) -> str:
        """The line that holds ``offset``, clipped if long, above a caret."""
        start = self.text.rfind("\n", 0, offset) + 1
        left = max(start, offset - _EXCERPT_WIDTH * 2 // 3)
        line = self.text[left : left + _EXCERPT_WIDTH + 1].partition("\n")[0]
        # Control characters from a file must not reach the reader's terminal.
        shown = "".join(char if char.isprintable() else " " for char in line[:_EXCERPT_WIDTH]).rstrip()
        before, after = "..." * (left > start), "..." * (len(line) > _EXCERPT_WIDTH)
        return f"  {before}{shown}{after}\n  {' ' * (len(before) + offset - left)}^"


class RelayTextError(Exception):
    """The base of every error that relaytext raises."""


class RelayValueError(RelayTextError, ValueError):
    """An argument has the right type and a wrong value."""


class RelayTypeError(RelayTextError, TypeError):
    """An argument has the wrong type."""


class RelayKeyError(RelayTextError, KeyError):
    """A name that is asked for is not there."""

    __str__ = RelayTextError.__str__  # KeyError would put the message in quotes


class FrozenError(RelayTextError, AttributeError):
    """An assignment to something that never changes."""


class ParseError(RelayTextError):
    """Input that cannot be read. It shows the file, line and column, and the line with a caret."""

    def __init__(self, message: str, source: Source, offset: int) -> None:
        super().__init__(message, source, offset)
        self.message, self.source, self.offset = message, source, offset

    @property
    def location(self) -> Location:
        return self.source.locate(self.offset)

    @property
    def line(self) -> int:
        return self.location.line

    @property
    def column(self) -> int:
        return self.location.column

    def __str__(self) -> str:
        return f"{self.location}: {self.message}\n{self.source.excerpt(self.offset)}"

    def __repr__(self) -> str:
        return f"<ParseError {self.location}: {self.message}>"
