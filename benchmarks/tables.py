"""Markdown tables of figures."""

from typing import NamedTuple


class Table(NamedTuple):
    title: str
    head: list[str]
    rows: list[list[str]]
    #: Whether docs/performance.md has it.
    is_for_page: bool = False

    def __str__(self):
        lines = [f"| {' | '.join(self.head)} |", f"|---|{'--:|' * (len(self.head) - 1)}"]
        return "\n".join([f"### {self.title}\n", *lines, *(f"| {' | '.join(row)} |" for row in self.rows)])


def figure(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"
