"""Differences before they become changes. Those with one cause, wherever they are, become one change."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from relaytext.ir import MetaRef
from relaytext.report.diff.changes import Change, Kind, Place
from relaytext.wording import counted, listed


class Finding(NamedTuple):
    kind: Kind
    message: str
    place: Place
    #: Findings with the same cause are merged, under the first one's ``summary`` and all their subjects.
    cause: Hashable = None
    summary: str = ""
    subject: str = ""
    #: Whether it is about a float that one side has to six digits only.
    is_rounding: bool = False
    tally: Tally | None = None
    #: An old and a new symbolic size. They are a change only if either also stands for a third.
    sizes: tuple[Hashable, Hashable] | None = None
    operators: tuple[str, ...] = ()


class Tally(NamedTuple):
    """A group of ``calls`` operators that was added or removed, or an operator that moved between groups."""

    what: Literal["added", "removed", "moved"]
    calls: int

    def finding(self, sort: str, place: Place) -> Finding:
        return Finding("grouped", "", place, sort, subject=sort, tally=self)


def absent(old: MetaRef, new: MetaRef, place: Place) -> Finding:
    """A reference to absent metadata, and the one in its place. They may be the same."""
    return Finding("numbering", f"{old} -> {new}", place, (old, new))


def size(sizes: tuple[Hashable, Hashable], subject: str, place: Place) -> Finding:
    return Finding("sharing", "", place, subject=subject, sizes=sizes)


def _with_sizes_settled(findings: Sequence[Finding]) -> Iterator[Finding]:
    """A finding about sizes stays only if an earlier one pairs its old or its new size with another."""
    by_old: dict[Hashable, Finding] = {}
    by_new: dict[Hashable, Finding] = {}
    for finding in findings:
        if finding.sizes is None:
            yield finding
            continue
        old, new = finding.sizes
        for how, first, size in (("no longer", by_old, old), ("now", by_new, new)):
            other = first.setdefault(size, finding)
            if other.sizes != finding.sizes:
                mention = _mention(other, finding.place)
                message = f"{finding.subject} {how} shares a symbolic size with {mention}"
                yield finding._replace(message=message, cause=finding.sizes, summary=message)
                break


def merge(findings: Sequence[Finding], explained: bool = False) -> list[Change]:
    """The changes. A renumbering is one only if nothing else, here or ``explained`` elsewhere, differs."""
    groups: dict[Hashable, list[Finding]] = defaultdict(list)
    for number, finding in enumerate(_with_sizes_settled(findings)):
        groups[number if finding.cause is None else (finding.kind, finding.cause)].append(finding)
    references = [group for group in groups.values() if group[0].kind == "numbering"]
    changes = [_change(group) for group in groups.values() if group[0].kind != "numbering"]
    changes += _regrouped(references)
    if changes or explained:
        return changes
    renumbered = [group[0] for group in references if len(set(_references(group))) > 1]
    if not renumbered:
        return []
    shown = listed([finding.message for finding in renumbered[:5]], len(renumbered))
    message = f"only the numbering of absent metadata differs: {shown}"
    return [Change("numbering", message, renumbered[0].place, tuple(f.place for f in renumbered[1:]))]


def _references(group: Sequence[Finding]) -> tuple[MetaRef, MetaRef]:
    return group[0].cause  # type: ignore[return-value]


def _regrouped(groups: list[list[Finding]]) -> Iterator[Change]:
    """No renumbering gives one index two new ones, or two indexes one."""
    olds = Counter(_references(group)[0] for group in groups)
    news = Counter(_references(group)[1] for group in groups)
    taken_old: set[MetaRef] = set()
    taken_new: set[MetaRef] = set()

    def rank(group: list[Finding]) -> tuple[int, int]:
        """Where uses disagree, the most of them keep the entry, and then those that moved least."""
        old, new = _references(group)
        return -len(group), abs(old.index - new.index)

    for group in sorted(groups, key=rank):
        old, new = _references(group)
        if old in taken_old or new in taken_new:
            how = "now" if news[new] > 1 else "no longer"
            message = f"{group[0].message}, which is {how} shared with another use"
            yield Change("sharing", message, group[0].place, tuple(f.place for f in group[1:]))
        elif olds[old] > 1 or news[new] > 1:
            taken_old.add(old)
            taken_new.add(new)


def _change(group: Sequence[Finding]) -> Change:
    first, *rest = group
    if first.tally:
        message = _totals(first.subject, [finding.tally for finding in group if finding.tally])
    elif rest:
        subjects = [_mention(finding, first.place) for finding in group[:5]]
        message = f"{first.summary}, in {len(group):,} places: {listed(subjects, len(group))}"
    else:
        message = first.message
    operators = tuple(name for finding in group for name in finding.operators)
    return Change(first.kind, message, first.place, tuple(finding.place for finding in rest), operators)


def _totals(sort: str, tallies: Sequence[Tally]) -> str:
    parts = []
    for what, sign in (("added", "+"), ("removed", "-")):
        if sizes := [tally.calls for tally in tallies if tally.what == what]:
            parts.append(
                f"{sign} {counted(len(sizes), f'{sort} function')} around {counted(sum(sizes), 'call')}"
            )
    if moved := sum(tally.what == "moved" for tally in tallies):
        parts.append(f"{counted(moved, 'operator')} moved into or out of {sort} functions")
    return ", ".join(parts)


def _mention(finding: Finding, first: Place) -> str:
    place = finding.place
    where = str(place._replace(span=None)) if place.function != first.function else place.lines
    return finding.subject if where in ("", first.lines) else f"{finding.subject} ({where})"
