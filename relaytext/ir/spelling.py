"""Where nodes came from, and how their text was spelled. None of it affects equality."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from relaytext.errors import Location, Source
from relaytext.ir.opaque import MetaRef, Opaque
from relaytext.ir.tensor import Tensor
from relaytext.target import VirtualDevice

__all__ = ["Span"]


class Span(NamedTuple):
    """The place in the original model that a node came from. Text shows only its start."""

    source_name: str
    line: int = 0
    end_line: int = 0
    column: int = 0
    end_column: int = 0


class Text(Source):
    """A text that was parsed. Nodes point into it by token number, which costs the parser nothing."""

    def __init__(
        self, text: str, name: str | None, first_line: int, find_tokens: Callable[[str], Iterator[int]]
    ) -> None:
        super().__init__(text, name, first_line)
        self._find_tokens = find_tokens
        self._offsets = array("q")
        #: Whether it has a ``meta[...]`` whose value was left out.
        self.lacks_entries = False

    def offset(self, token: int) -> int:
        if token >= len(self._offsets):  # look well past it, so that asking for each in turn stays linear
            self._offsets = array("q", islice(self._find_tokens(self.text), 1000 + 4 * token))
        return self._offsets[min(token, len(self._offsets) - 1)]

    def location(self, token: int) -> Location:
        return self.locate(self.offset(token))


class Comments(NamedTuple):
    """Those of one statement. Each of ``after`` starts with its space or its line break."""

    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()


class Frame(NamedTuple):
    """What a text has around its program."""

    header: str = ""
    #: True if the text was an expression or a ``fn``, not a list of items.
    lone: bool = False
    #: What stood in place of the metadata: "omitted" for TVM's comment, "blank" for an empty line.
    trailer: str = ""
    #: ``#[device name = ...]``
    devices: tuple[tuple[str, VirtualDevice], ...] = ()
    #: Comments before the header and after the last item.
    comments: Comments = Comments()


class Spelling(NamedTuple):
    """What the text said of one node or module, beyond its meaning. A copy of the node takes it along."""

    #: A variable's device stood in angle brackets.
    angled: bool = False
    #: A constructor, as a value, stood without the types of its fields.
    bare: bool = False
    #: The digits of a constant whose dtype stood only in its ``ty=`` comment.
    digits: str = ""
    #: The metadata entry that a constant was read from.
    entry: Opaque | None = None
    #: The comments of the statements that define the node.
    comments: tuple[Comments, ...] = ()
    #: For a node that has no statement of its own, the comments of each block that it is the result of.
    as_result: tuple[Comments, ...] = ()
    #: The temps and free variables of a function that left no node behind, and their places.
    unused: tuple[tuple[str, Location], ...] = ()
    #: The weights in a module's archive that no parameter took, with their names.
    weights_left_out: tuple[tuple[str, Tensor], ...] = ()
    #: Entries of the metadata that must keep their places although no node names them.
    kept: tuple[tuple[MetaRef, Opaque], ...] = ()
    #: For a module, or an expression that was a whole text.
    frame: Frame | None = None


PLAIN = Spelling()


class Meta(NamedTuple):
    """A value that was spelled ``meta[type_key][...]``, and the entry it came from, if there was one."""

    type_key: str
    value: Any
    entry: Opaque | None = None


class DeviceName(NamedTuple):
    """The spelling of a device that was given by its name in ``#[device name = ...]``."""

    name: str
    device: VirtualDevice
