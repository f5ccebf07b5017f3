"""Cutting a program down to the least that still shows a failure."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from typing import Any

from relaytext import ir
from relaytext.analysis import check, check_devices
from relaytext.analysis.problems import require_module
from relaytext.analysis.types import inference
from relaytext.errors import RelayValueError
from relaytext.ir import Module
from relaytext.ir.limits import MAX_BLOCKS
from relaytext.syntax.print.writer import write
from relaytext.testing.reducer.cutting import can_be_cut
from relaytext.testing.reducer.editor import Editor
from relaytext.testing.reducer.moves import GUESSES, SAFE_MOVES, Move

__all__ = ["reduce", "reductions"]

#: A candidate takes time in proportion to the module that its move began with. Past this many nodes, it
#: pays to begin again once the module has halved.
_LARGE = 2000


def reduce(mod: Module, still_fails: Callable[[Module], object]) -> Module:
    """A module as small as can be found for which ``still_fails`` holds, as it must for ``mod``.

    Candidates are well formed, and well typed if ``mod`` is.

    >>> import relaytext
    >>> mod = relaytext.parse("fn (%x: float32) { exp(abs(%x)) * tanh(%x) }")
    >>> print(relaytext.print(reduce(mod, lambda candidate: "abs" in relaytext.print(candidate))))
    fn (%x: float32) {
      abs(%x)
    }
    """
    return deque(reductions(mod, still_fails), maxlen=1)[0]


def reductions(mod: Module, still_fails: Callable[[Module], object]) -> Iterator[Module]:
    """``mod``, and then each smaller module that still fails, as it is found. ``reduce`` gives the last."""
    require_module(mod)
    if not still_fails(mod):
        raise RelayValueError("there is nothing to reduce: still_fails does not hold for the module itself")
    yield mod
    search = _Search(mod, still_fails)
    while True:
        before = search.best
        for move in SAFE_MOVES:
            yield from search.make(move)
        for move in GUESSES if search.best is before else ():
            yield from search.make(move)
        if search.best is before:
            return


def size_of(mod: Module) -> tuple[int, int, int, int]:
    """What each step must lessen, in this order: operations, other values, lengths of lists, parameters."""
    counts: Counter[str] = Counter(lengths=len(mod.attrs) + len(mod.type_definitions))
    for node in ir.walk(mod):
        if isinstance(node, ir.Function):
            counts.update(operations=1, lengths=len(node.attrs), parameters=len(node.params))
        elif isinstance(node, ir.Tuple):
            counts["lengths"] += len(node.fields) + bool(node.fields)
        elif isinstance(node, ir.Match):
            counts["operations"] += 1 + len(node.clauses)
        elif isinstance(node, (ir.Constant, ir.TupleGetItem)) or _is_zeros(node):
            counts["values"] += can_be_cut(node)
        elif isinstance(node, ir.PrimFunc) or node.children():
            counts["operations"] += 1
    return counts["operations"], counts["values"], counts["lengths"], counts["parameters"]


def _is_zeros(node: ir.Expr) -> bool:
    return isinstance(node, ir.Call) and not node.args and node.op_name == "zeros"


def _mistakes(mod: Module) -> Iterator[int]:
    """What no candidate may have more of. TVM refuses a program in which a type cannot be inferred."""
    for find in (check, check_devices):
        yield sum(problem.severity == "error" for problem in find(mod))
    yield _is_too_deep(mod)
    yield None in inference(mod).types.values()


def _is_too_deep(mod: Module) -> bool:
    """Inlining can move blocks into each other, and only printing tells how deep they then lie."""
    blocks = sum(isinstance(node, (ir.If, ir.Match, ir.Function)) for node in ir.walk(mod))
    if blocks - len(mod.functions) > MAX_BLOCKS // 2:
        try:
            write(mod, None)
        except RelayValueError:
            return True
    return False


class _Search:
    def __init__(self, mod: Module, still_fails: Callable[[Module], object]) -> None:
        self.best, self._size = mod, size_of(mod)
        self._still_fails = still_fails
        self._editor: Editor | None = None
        self._mistakes = list(_mistakes(mod))
        self._tried: set[int] = set()

    def make(self, move: Move) -> Iterator[Module]:
        while (yield from self._bisect(move)):
            pass

    def _bisect(self, move: Move) -> Generator[Module, None, bool]:
        """Make a move at all its sites, or else at each half of them, and so on. True to begin again."""
        if self._editor is None:
            self._editor = Editor(self.best)
        editor = self._editor
        sites, first_size = move(editor), self._size
        taken: list[Any] = []
        waiting = [sites.places] if sites.places else []
        while waiting:
            chunk = waiting.pop()
            candidate = sites.apply([*taken, *chunk])
            size = size_of(candidate)
            if size >= self._size:
                continue
            if self._is_worth_a_try(candidate) and self._still_fails(candidate):
                self.best, self._size, self._editor = candidate, size, None
                taken += chunk
                yield candidate
                if len(editor.order) > _LARGE and 2 * size[0] <= first_size[0]:
                    return True
            elif len(chunk) > 1:
                waiting += [chunk[: len(chunk) // 2], chunk[len(chunk) // 2 :]]
        return False

    def _is_worth_a_try(self, candidate: Module) -> bool:
        """False if it was tried before, or has more mistakes than the input, such as a clash of devices."""
        if (key := ir.structural_hash(candidate)) in self._tried:
            return False
        self._tried.add(key)
        return all(new <= old for new, old in zip(_mistakes(candidate), self._mistakes, strict=True))
