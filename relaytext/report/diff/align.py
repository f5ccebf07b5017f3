"""Pairing the vertices of two graphs.

One edit changes the shape of what is above it and the context of what is below it, so nearly every vertex
keeps one of the two. Those pairs are linked first. Each link then proposes its neighbours, and the likeliest
proposal is linked next, which carries the alignment through the parts between edits. A link does work in
proportion to its own edges, so the whole takes O(n log n).
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from heapq import heappop, heappush
from operator import attrgetter

from relaytext.report.diff.flow import VARIABLES, Flow, Vertex

Key = Callable[[Vertex], Hashable]
Pairs = Iterator[tuple[Vertex, Vertex]]

_shape, _context, _near, _key, _likeness, _head, _kind, _node = map(
    attrgetter, ("shape", "context", "near", "key", "likeness", "head", "kind", "node")
)
#: How many vertices below a mismatch are searched for the place where the two sides meet again.
_LOOKAHEAD = 12
#: Proposals with less wait until there is no better evidence anywhere.
_CONVINCING = 8
#: Parameters wait for all their uses to vote, and a let that only one side uses for a better offer.
_WAIT = 1 << 30


def align(old: Flow, new: Flow) -> None:
    """Set ``partner`` on the vertices that correspond. They must have been signed."""
    _Alignment(old, new).run()


def _alone(vertices: Iterable[Vertex]) -> list[Vertex]:
    return [vertex for vertex in vertices if vertex.partner is None and vertex.kind != "leaf"]


def _unique(olds: Sequence[Vertex], news: Sequence[Vertex], key: Key) -> Pairs:
    """The pairs whose key is found once on each side."""

    def table(vertices: Sequence[Vertex]) -> dict[Hashable, Vertex | None]:
        found: dict[Hashable, Vertex | None] = {}
        for vertex, name in zip(vertices, map(key, vertices), strict=True):
            found[name] = None if name in found else vertex
        return found

    theirs = table(news)
    return ((a, b) for name, a in table(olds).items() if a and (b := theirs.get(name)))


def _unique_by_any(olds: Sequence[Vertex], news: Sequence[Vertex], *keys: Key) -> set[tuple[Vertex, Vertex]]:
    return {pair for key in keys for pair in _unique(olds, news, key)}


def _in_order(olds: Iterable[Vertex], news: Iterable[Vertex], key: Key) -> Pairs:
    """The first of each key with the first, and so on. It skips those that are linked meanwhile."""
    queues: dict[Hashable, deque[Vertex]] = defaultdict(deque)
    for b in news:
        queues[key(b)].append(b)
    for a in olds:
        queue = queues.get(key(a))
        while queue and a.partner is None:
            if (b := queue.popleft()).partner is None:
                yield a, b
                break


def _below(vertex: Vertex) -> list[Vertex]:
    """The nearest unlinked vertices below one."""
    found = dict.fromkeys(_alone(vertex.inputs))
    queue = deque(found)
    while queue and len(found) < _LOOKAHEAD:
        for below in _alone(queue.popleft().inputs[:_LOOKAHEAD]):
            if below not in found and below.kind != "param":
                found[below] = None
                queue.append(below)
    return list(found)


def _similarity(a: Vertex, b: Vertex) -> int:
    own = 4 * (a.head == b.head) + 2 * (a.likeness == b.likeness) + (a.key == b.key)
    around = 3 * (a.beneath == b.beneath) + 2 * (a.above == b.above)
    return own + around + 6 * (a.shape == b.shape) + 2 * (a.context == b.context)


class _Alignment:
    def __init__(self, old: Flow, new: Flow) -> None:
        self._old, self._new = old, new
        self._linked: list[tuple[Vertex, Vertex]] = []  # those that have not proposed yet
        self._votes: dict[tuple[Vertex, Vertex], int] = {}
        self._proposals: list[tuple[int, int, int, int]] = []

    def run(self) -> None:
        old, new = self._old, self._new
        self._link(old.root, new.root)
        if old.root.inputs[0].kind == new.root.inputs[0].kind == "fn":
            self._link(old.root.inputs[0], new.root.inputs[0])
        olds, news = _alone(old.vertices), _alone(new.vertices)
        free = [[vertex for vertex in side if vertex.kind == "free"] for side in (olds, news)]
        self._link_all(_unique(free[0], free[1], _node))
        # Counted over all vertices: of two twins, the one that is left need not be the other side's.
        self._link_all(_unique(olds, news, _shape))
        # Swapped inputs trade contexts, so a context counts only where the shape is new and yet near.
        shapes = {a.shape for a in _alone(olds)} & {b.shape for b in _alone(news)}
        for a, b in _unique(olds, news, _context):
            if a.near == b.near and a.shape not in shapes and b.shape not in shapes:
                self._link(a, b)
        self._spread(_CONVINCING)
        olds, news = _alone(olds), _alone(news)
        self._link_all(pair for pair in _unique(olds, news, _near) if pair[0].height > 1)
        self._spread()
        for a, b in _in_order(reversed(olds), reversed(news), _near):
            if a.height > 1:
                self._link(a, b)
                self._spread()
        self._link_unused()
        self._unlink_strays()

    def _link(self, a: Vertex, b: Vertex) -> None:
        if a.partner is None and b.partner is None and a.kind == b.kind:
            a.partner, b.partner = b, a
            self._linked.append((a, b))

    def _link_all(self, pairs: Iterable[tuple[Vertex, Vertex]]) -> None:
        for a, b in pairs:
            self._link(a, b)

    def _spread(self, least: int = -2 * _WAIT) -> None:
        while True:
            while self._linked:
                self._propose_around(*self._linked.pop())
            if not self._proposals or -self._proposals[0][0] < least:
                return
            _, _, i, j = heappop(self._proposals)
            self._link(self._old.vertices[-i], self._new.vertices[-j])

    def _propose(self, a: Vertex, b: Vertex, votes: int) -> None:
        if a.partner or b.partner or a.kind != b.kind or a.kind == "leaf":
            return
        votes = self._votes[a, b] = self._votes.get((a, b), 0) + votes
        if a.head != b.head and len(a.inputs) != len(b.inputs) and votes < 2:
            return
        waits = a.kind in ("param", "free") or (a.kind == "let" and bool(a.users) != bool(b.users))
        score = _similarity(a, b) + 2 * votes - (_WAIT if waits else 0)
        heappush(self._proposals, (-score, abs(a.height - b.height), -a.index, -b.index))

    def _propose_around(self, a: Vertex, b: Vertex) -> None:
        if a.kind == "block":  # an unused let has no user to propose it
            olds, news = ([let for let in _alone(block.binds) if not let.users] for block in (a, b))
            self._propose_all(_in_order(olds, news, _likeness), 1)
        elif a.binds and len(a.binds) == len(b.binds):
            self._link_all(_unique(a.binds, b.binds, _key))
        if a.owner and b.owner:
            self._propose(a.owner, b.owner, 1)
        if (olds := _alone(a.inputs)) and (news := _alone(b.inputs)):
            self._propose_inputs(a, b, olds, news)
        if (olds := _alone(a.users)) and (news := _alone(b.users)):
            if len(olds) == len(news) == 1:
                self._propose(olds[0], news[0], 1)
            else:
                self._propose_all(_unique_by_any(olds, news, _shape, _near, _head), 1)

    def _propose_inputs(self, a: Vertex, b: Vertex, olds: list[Vertex], news: list[Vertex]) -> None:
        if len(a.inputs) == len(b.inputs):
            pairs = set(zip(a.inputs, b.inputs, strict=True))
        else:
            pairs = {*_in_order(olds, news, _kind), *_in_order(olds, news, _head)}
        if a.shape != b.shape and len(olds) + len(news) > 2:
            pairs |= _unique_by_any(olds, news, _shape, _near)
        self._propose_all(pairs, 1)
        if list(map(_likeness, olds)) != list(map(_likeness, news)):
            olds, news = _below(a), _below(b)
            abreast = ((p, q) for p, q in zip(olds, news, strict=False) if p.near == q.near)
            self._propose_all({*abreast, *_in_order(olds, news, _near), *_in_order(olds, news, _head)}, 0)

    def _propose_all(self, pairs: Iterable[tuple[Vertex, Vertex]], votes: int) -> None:
        for a, b in pairs:
            self._propose(a, b, votes)

    def _link_unused(self) -> None:
        """Pair the variables that no use could, by the linked variable that they follow."""
        for a in reversed(self._old.vertices):
            if a.binds and (b := a.partner) and _alone(a.binds) and _alone(b.binds):
                self._link_in_gaps(a, b)

    def _link_in_gaps(self, a: Vertex, b: Vertex) -> None:
        follows: dict[Vertex, Vertex | None] = {}
        for owner in (a, b):
            last = None
            for vertex in owner.binds:
                follows[vertex] = last
                if vertex.partner:  # the old vertex of a pair stands for it on both sides
                    last = vertex if owner is a else vertex.partner
        keys: list[Key] = [
            lambda vertex: (follows[vertex], vertex.shape),
            _shape,
            lambda vertex: (follows[vertex], vertex.likeness, *map(_head, vertex.inputs)),
            lambda vertex: (follows[vertex], vertex.likeness),
            follows.__getitem__,
        ]
        for key in keys:
            self._link_all(_in_order(_alone(a.binds), _alone(b.binds), key))
        self._spread()

    def _unlink_strays(self) -> None:
        """Undo the links that would take more words than a removal and an addition."""
        for a in reversed(self._old.vertices):
            if (b := a.partner) and _is_stray(a, b):
                a.partner = b.partner = None


def _is_stray(a: Vertex, b: Vertex) -> bool:
    if a.kind == "param":
        return a.owner is not None and a.owner.partner is not b.owner
    if a.kind in VARIABLES or a.kind == "root" or a.binds:
        return False
    inputs = list(zip(a.inputs, b.inputs, strict=False))
    if not inputs or any(p.partner is q or p.kind == q.kind == "leaf" for p, q in inputs):
        return False
    if a.head != b.head:
        return True
    if not any(p.partner and q.partner for p, q in inputs):
        return False
    return {user.partner for user in a.users}.isdisjoint(b.users)
