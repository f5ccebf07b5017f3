"""Holding the tensors that a device or another runtime dumped to those of a run."""

from __future__ import annotations

from typing import NamedTuple

from relaytext.op.arrays import Array
from relaytext.report.compare.errors import (
    Difference,
    Tolerances,
    cosine,
    difference,
    tolerance_of,
    why_blank,
)
from relaytext.wording import counted, printable


class _Row(NamedTuple):
    difference: Difference
    cosine: float | None
    is_wrong: bool
    tests_nothing: bool


class DumpComparison:
    """A row for each tensor, in the order of the run. It is true if all agree, and some test something."""

    def __init__(self, tol: float | None) -> None:
        self._tol = tol
        self._rows: dict[str, _Row] = {}
        #: It must get each call of the run.
        self.tolerances = Tolerances()

    def add(self, name: str, wanted: Array, dumped: Array, is_given: bool) -> None:
        """A node that runs several times is judged by its last value. An input or a constant ``is_given``."""
        found = difference(wanted, dumped)
        angle = cosine(wanted, dumped) if wanted.shape == dumped.shape else None
        default = max(tolerance_of(wanted), self.tolerances.of(wanted))
        is_wrong = found.exceeds(default if self._tol is None else self._tol)
        self._rows[name] = _Row(found, angle, is_wrong, is_given or bool(why_blank([wanted])))

    def __bool__(self) -> bool:
        rows = self._rows.values()
        return not any(row.is_wrong for row in rows) and not all(row.tests_nothing for row in rows)

    def __str__(self) -> str:
        width = max(map(len, self._rows), default=0)
        lines = [f"{printable(name):<{width}}  {_figures(row)}" for name, row in self._rows.items()]
        wrong = [name for name, row in self._rows.items() if row.is_wrong]
        total = counted(len(self._rows), "tensor")
        if wrong:
            lines += [f"different: {len(wrong):,} of {total}", f"first at {printable(wrong[0])}"]
        elif self:
            lines.append(f"same: {total}")
        else:
            lines.append(
                "inconclusive: each tensor is an input, a constant, empty, zero or not finite, "
                "so nothing was tested"
            )
        return "\n".join(lines)


def _figures(row: _Row) -> str:
    angle = "" if row.cosine is None else f"  cosine {row.cosine:.6f}"
    remark = f"  {row.difference.words}" if row.is_wrong else ""
    return f"error {row.difference.error:<8.2g}{angle}{remark}".rstrip()
