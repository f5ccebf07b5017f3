"""What a diff consists of, and how it reads."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, overload

from relaytext.errors import Location
from relaytext.wording import clip, counted, listed, printable

Kind = Literal[
    "added", "removed", "replaced", "changed", "rewired", "moved", "sharing",
    "constant", "device", "numbering", "grouped",
]  # fmt: skip

_COLOURS = {"added": 32, "removed": 31}
_OTHER_COLOUR = 33
_MOST_WITHOUT_SUMMARY = 20


class Place(NamedTuple):
    """Where a change is. ``old`` and ``new`` are None on a side that lacks the node or has no text."""

    function: str | None = None
    old: Location | None = None
    new: Location | None = None
    span: str | None = None
    #: For want of a line, which node it is, such as ``nn.relu 3 of 49``.
    landmark: str | None = None

    @property
    def lines(self) -> str:
        lines = dict.fromkeys(str(side.line) for side in (self.old, self.new) if side)
        return f"line {' -> '.join(lines)}" if lines else self.landmark or ""

    def __str__(self) -> str:
        function = "" if self.function is None else f"@{clip(self.function, 120)}"
        text = ", ".join(filter(None, (function, printable(self.lines))))
        return f"{text} [{clip(self.span, 120)}]".lstrip() if self.span else text

    def export(self) -> dict[str, Any]:
        def side(location: Location | None) -> dict[str, Any] | None:
            return location and {"file": location.name, "line": location.line, "column": location.column}

        return {"function": self.function, "old": side(self.old), "new": side(self.new), "span": self.span}


@dataclass(frozen=True, slots=True)
class Change:
    """One difference. ``also`` has its other places, as for a device that many nodes use."""

    kind: Kind
    message: str
    place: Place = Place()  # noqa: RUF009
    also: tuple[Place, ...] = ()
    #: The operators of the calls that it concerns.
    operators: tuple[str, ...] = ()

    def render(self, colour: bool = False) -> str:
        place, message = str(self.place), printable(self.message)
        if colour:
            message = f"\x1b[{_COLOURS.get(self.kind, _OTHER_COLOUR)}m{message}\x1b[0m"
        return f"{place}: {message}" if place else message

    def __str__(self) -> str:
        return self.render()

    def export(self) -> dict[str, Any]:
        also = [place.export() for place in self.also]
        return {"kind": self.kind, "message": self.message, **self.place.export(), "also": also}


class Diff(Sequence[Change]):
    """The changes from one program to another. Its ``str`` is the report, a line for each."""

    def __init__(self, changes: Iterable[Change], absent: int, left_out: int, only_rounding: bool) -> None:
        self._changes, self._absent, self._left_out = tuple(changes), absent, left_out
        #: How many constants could not be compared: absent ones, and weights that an archive's program lacks.
        self.uncompared = absent + left_out
        #: Whether all that differs is that one side has its floats to six digits, as TVM prints them.
        self.only_rounding = only_rounding

    @overload
    def __getitem__(self, index: int) -> Change: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Change]: ...
    def __getitem__(self, index: int | slice) -> Change | Sequence[Change]:
        return self._changes[index]

    def __len__(self) -> int:
        return len(self._changes)

    def render(self, colour: bool = False, most: int | None = None, more: str = "") -> str:
        """Past the first ``most`` changes the rest are only counted, and ``more`` says how to see them."""
        lines = self._summary() if len(self) > _MOST_WITHOUT_SUMMARY else []
        lines += [change.render(colour) for change in self._changes[:most]]
        if most is not None and len(self) > most:
            lines.append(f"... and {len(self) - most:,} more{more}")
        if self.only_rounding:
            lines.append("(only TVM's rounding to six digits differs: rtol=1e-5, or --rtol 1e-5, allows it)")
        if self._absent:
            lines.append(f"({counted(self._absent, 'constant')} not compared: the data is absent)")
        if self._left_out:
            lines.append(f"({counted(self._left_out, 'weight')} of an archive not compared: not bound)")
        return "\n".join(lines)

    def _summary(self) -> list[str]:
        """A count of the changes of each kind, and of the operators that they concern."""
        lines = [f"{counted(len(self), 'change')}:"]
        for kind, count in Counter(change.kind for change in self).most_common():
            operators = Counter(name for change in self if change.kind == kind for name in change.operators)
            commonest = listed([f"{clip(name)} {n:,}" for name, n in operators.most_common()])
            lines.append(f"{count:7,} {kind:<9} {commonest}".rstrip())
        return [*lines, ""]

    def __str__(self) -> str:
        return self.render()

    def __repr__(self) -> str:
        return f"<Diff of {counted(len(self), 'change')}>"

    def export(self) -> dict[str, Any]:
        """Plain dicts and lists, as ``relaytext diff --json`` prints them."""
        changes = [change.export() for change in self._changes]
        return {
            "equal": not changes,
            "changes": changes,
            "uncompared_constants": self.uncompared,
            "only_rounding": self.only_rounding,
        }
