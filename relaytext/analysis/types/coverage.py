"""Whether the clauses of a ``match`` cover every value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from relaytext.errors import RelayValueError
from relaytext.ir import Pattern, PatternConstructor, PatternTuple, PatternWildcard, TypeData
from relaytext.wording import clip

#: The question is as hard as satisfiability, so the patterns that are looked at for one match are bounded.
MAX_STEPS = 2_000_000

_ANY = PatternWildcard()
Row = tuple[Pattern, ...]
#: A value so far: the name and number of fields of each part, from left to right. A tuple has no name.
Chosen = tuple[tuple[str, int], ...]


def uncovered(patterns: Sequence[Pattern], data_types: Mapping[str, TypeData]) -> str | None:
    """A value that no pattern matches, or None. ``data_types`` has the data type of each constructor."""
    cases: list[tuple[list[Row], int, Chosen]] = [([(pattern,) for pattern in patterns], 1, ())]
    steps = 0
    while cases:
        rows, width, chosen = cases.pop()
        if not rows:
            return _spelled(chosen, width)
        steps += len(rows) * width + len(chosen)
        if steps > MAX_STEPS:
            raise RelayValueError(
                "this match is too intricate to check that it is complete; match? needs no check"
            )
        if any(all(_head(pattern) is None for pattern in row) for row in rows):
            continue
        by_head: dict[str | None, list[Row]] = {}
        for row in rows:
            by_head.setdefault(_head(row[0]), []).append(row)
        others = by_head.pop(None, [])
        for name, count in reversed(_alternatives(by_head, data_types)):
            narrowed = [(*getattr(row[0], "patterns", ()), *row[1:]) for row in by_head.get(name, ())]
            narrowed += [(*[_ANY] * count, *row[1:]) for row in others]
            steps += len(narrowed) * count
            cases.append((narrowed, width - 1 + count, (*chosen, (name, count))))
    return None


def _head(pattern: Pattern) -> str | None:
    if isinstance(pattern, PatternConstructor):
        return pattern.constructor.name_hint
    return "" if isinstance(pattern, PatternTuple) else None


def _alternatives(
    by_head: Mapping[str | None, list[Row]], data_types: Mapping[str, TypeData]
) -> list[tuple[str, int]]:
    """The forms of the first column that need a look. One that no row names stands for all such."""
    if not by_head:
        return [("_", 0)]
    first = next(iter(by_head.values()))[0][0]
    if not isinstance(first, PatternConstructor):
        return [("", len(getattr(first, "patterns", ())))]
    forms = [
        (each.name_hint, len(each.inputs)) for each in data_types[first.constructor.name_hint].constructors
    ]
    return [form for form in forms if form[0] not in by_head][:1] or forms


def _spelled(chosen: Chosen, width: int) -> str:
    parts = ["_"] * width
    for name, count in reversed(chosen):
        fields = [parts.pop() for _ in range(count)]
        parts.append(clip(f"{name}({', '.join(fields)})" if fields or not name else name, 200))
    return parts[0]
