"""Where nodes came from, and how their text was spelled. None of it affects equality."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from relaytext.errors import Location, Source
from relaytext.ir.opaque import Opaque
from relaytext.target import VirtualDevice


class Span(NamedTuple):
    """The place in the original model that a node came from. Text shows only its start."""

    source_name: str
    line: int = 0
    end_line: int = 0
    column: int = 0
    end_column: int = 0


class Remarks(NamedTuple):
    """The comments of one statement. Each of ``after`` starts with its space or its line break."""

    before: list[str]
    after: list[str]


class Declared(NamedTuple):
    """The spelling of a device that was given by its name in ``#[device name = ...]``."""

    name: str
    device: VirtualDevice


class Document(Source):
    """A text that was parsed. Nodes point into it by token number, which costs the parser nothing."""

    def __init__(
        self, text: str, name: str | None, first_line: int, find_tokens: Callable[[str], Iterator[int]]
    ) -> None:
        super().__init__(text, name, first_line)
        self._find_tokens = find_tokens
        self._offsets = array("q")
        self.header = ""
        #: True if the text was an expression or a ``fn``, not a list of items.
        self.lone = False
        #: What stood in place of the metadata: "omitted" for TVM's comment, "blank" for an empty line.
        self.trailer = ""
        #: ``#[device name = ...]``
        self.devices: dict[str, VirtualDevice] = {}
        #: The metadata, if it has entries that must keep their places although no node names them.
        self.kept_table: dict[str, list[Opaque | None]] = {}
        #: Comments by the token of the node they belong to. ``~token`` has those of its uses as a result.
        self.remarks: dict[int, list[Remarks]] = {}
        #: Comments before the header and after the last item.
        self.outer_remarks = Remarks([], [])
        #: Statements that left no node behind, as ``(token, name)``: unused temps and free variables.
        self.unused: list[tuple[int, str]] = []

    def offset(self, token: int) -> int:
        if token >= len(self._offsets):  # look well past it, so that asking for each in turn stays linear
            self._offsets = array("q", islice(self._find_tokens(self.text), 1000 + 4 * token))
        return self._offsets[min(token, len(self._offsets) - 1)]

    def location(self, token: int) -> Location:
        return self.locate(self.offset(token))
