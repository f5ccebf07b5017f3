"""Tables for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from relaytext.wording import clip


def table(heads: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> list[str]:
    """The lines of a table. The columns in ``right`` are aligned to the right.

    >>> table(["name", "calls"], [("exp", 1), (None, 20)], right=["calls"])
    ['name  calls', 'exp       1', '         20']
    """
    cells = [list(heads), *(["" if cell is None else clip(str(cell), 200) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    formats = [f"{'>' if head in right else '<'}{width}" for head, width in zip(heads, widths, strict=True)]
    return ["  ".join(map(format, row, formats)).rstrip() for row in cells]


def figure(number: int | None) -> str:
    return "?" if number is None else f"{number:,}"


def percentage(part: int | None, whole: int | None) -> float | None:
    return None if part is None or not whole else 100 * part / whole


def share(percent: float | None) -> str:
    """Only all and nothing are shown as such.

    >>> share(99.99), share(100), share(0.01), share(None)
    ('99.9%', '100.0%', '0.1%', '?')
    """
    if percent is None:
        return "?"
    return f"{percent if percent in (0, 100) else min(max(percent, 0.1), 99.9):.1f}%"
