"""Aligning two lists, in O(n log n) however much they differ."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import zip_longest

Mismatch = tuple[int | None, int | None]


def longest_rising(numbers: Sequence[int]) -> list[int]:
    """The positions of a longest rising subsequence.

    >>> longest_rising([3, 0, 1, 4, 2, 5])
    [1, 2, 4, 5]
    """
    ends: list[int] = []
    before: list[int] = []
    for position, number in enumerate(numbers):
        length = bisect_left(ends, number, key=numbers.__getitem__)
        before.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [position]
    chain = ends[-1:]
    while chain and before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return chain[::-1]


def mismatches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Mismatch]:
    """The positions of items that were replaced, with None opposite one that was added or removed.

    >>> mismatches("abcd", "axcde")
    [(1, 1), (None, 4)]
    """
    counts = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if counts[0][item] == counts[1][item] == 1}
    common = [(i, places[item]) for i, item in enumerate(old) if item in places]
    anchors = [common[k] for k in longest_rising([j for _, j in common])]
    found: list[Mismatch] = []
    i = j = 0
    for end_i, end_j in [*anchors, (len(old), len(new))]:
        found += _in_gap(old, new, range(i, end_i), range(j, end_j))
        i, j = end_i + 1, end_j + 1
    if len(old) != len(new):
        return found
    return min(_in_gap(old, new, range(len(old)), range(len(new))), found, key=len)


def _in_gap(old: Sequence[Hashable], new: Sequence[Hashable], ours: range, theirs: range) -> list[Mismatch]:
    while ours and theirs and old[ours[-1]] == new[theirs[-1]]:
        ours, theirs = ours[:-1], theirs[:-1]
    return [(i, j) for i, j in zip_longest(ours, theirs) if i is None or j is None or old[i] != new[j]]
