"""Which node a temp such as ``%3`` labels, while a text is read."""

from __future__ import annotations

from relaytext.ir import Expr, Var, replacements, walk
from relaytext.syntax.grammar.lexer import Fault
from relaytext.wording import clip


def _normal(token: str) -> str:
    """``%07`` is ``%7``."""
    return "%" + (token[1:].lstrip("0") or "0")


class Temps:
    """A temp lives to the end of the file, since TVM uses one outside the block that defines it."""

    def __init__(self) -> None:
        self.nodes: dict[str, Expr] = {}
        #: The temps that nothing has used yet, with the tokens that define them.
        self.waiting: dict[str, int] = {}
        self._dropped: list[tuple[int, str]] = []
        self._replaced: list[tuple[int, str, Expr]] = []
        # TVM prints a block when it is first used, which can be after a line that uses a temp within it.
        self._early: dict[str, Var] = {}
        self._meant: dict[Expr, Expr] = {}

    @property
    def unused(self) -> list[tuple[int, str]]:
        return [*self._dropped, *((at, token) for token, at in self.waiting.items())]

    @property
    def is_settled(self) -> bool:
        return not (self._early or self._meant)

    def define(self, token: str, at: int, node: Expr, block_start: int) -> None:
        if token[1] == "0":
            token = _normal(token)
        if token in self.nodes:
            self._replaced.append((at, token, self.nodes[token]))
            if token in self.waiting:
                self._dropped.append((self.waiting[token], token))
        self.nodes[token] = node
        if token not in self._early:
            self.waiting[token] = at
        elif (stand_in := self._early.pop(token)).at < block_start:
            self._meant[stand_in] = node
        else:
            raise Fault(f"{token} is used before it is defined", stand_in.at)

    def look_up(self, token: str, at: int) -> Expr:
        token = _normal(token)
        self.waiting.pop(token, None)
        return self.nodes.get(token) or self._early.setdefault(token, Var(token, at=at))

    def restore(self, since: int) -> None:
        """Undo the definitions after a token that only repeated earlier ones."""
        while self._replaced and self._replaced[-1][0] > since:
            _, token, node = self._replaced.pop()
            self.nodes[token] = node

    def finish(self, root: Expr) -> Expr:
        """At the end of a function, put the nodes in place of the temps that were used early."""
        for token, stand_in in self._early.items():
            raise Fault(f"{clip(token)} is not defined here", stand_in.at)
        if not self._meant:
            return root
        meant, self._meant = self._meant, {}
        done = replacements([root], redirects=meant, keeps_types=True)
        root = done.get(root, root)
        if not meant.keys().isdisjoint(walk(root)):
            raise Fault("a temp is defined in terms of itself", next(iter(meant)).at)
        self.nodes.update({token: done[node] for token, node in self.nodes.items() if node in done})
        return root
