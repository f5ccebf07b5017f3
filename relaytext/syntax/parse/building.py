"""What every builder shares: the tokens, lists, and parsing the inside of a coarse token."""

from __future__ import annotations

from itertools import islice
from typing import Any, TypeVar

from relaytext.ir.limits import MAX_COARSE_TOKEN
from relaytext.syntax.grammar.lexer import Fault, lexer_for
from relaytext.syntax.parse import lalr
from relaytext.syntax.parse.messages import CutShort, explain

T = TypeVar("T")


class Builder:
    """The grammar's rules as methods. One builder serves one parse, so threads share nothing."""

    def __init__(self) -> None:
        self.tokens: list[str] = []
        self._kinds: dict[str, dict[str, int]] = {}

    def run(self, start: str, tokens: list[str], kinds: dict[str, int]) -> Any:
        outer, self.tokens = self.tokens, tokens
        try:
            return lalr.run(start, map(kinds.__getitem__, tokens), self)
        except lalr.Unexpected as error:
            raise explain(error, tokens) from None
        finally:
            self.tokens = outer

    def decode(self, start: str, text: str, at: int, builder: Builder | None = None) -> Any:
        """Parse ``text``, the token numbered ``at``, from another start rule."""
        if len(text) > MAX_COARSE_TOKEN and start in ("tensor", "device"):
            raise Fault(f"this {start} takes more than {MAX_COARSE_TOKEN:,} characters", at)
        lexer = lexer_for(start)
        tokens = lexer.split(text)
        kinds = self._kinds[start] = lexer.kinds(tokens, self._kinds.get(start))
        try:
            return (builder or self).run(start, tokens, kinds)
        except Fault as fault:
            # Unless the text ends here too, it is only the token that ends early.
            message = (
                fault.complaint if isinstance(fault, CutShort) and self.tokens[at + 1] else fault.message
            )
            raise Fault(
                message, at, next(islice(lexer.offsets(text), fault.at, None)) + fault.shift
            ) from None

    def same(self, item: T) -> T:
        return item

    def first(self, item: T) -> list[T]:
        return [item]

    def append(self, items: list[T], item: T) -> list[T]:
        items.append(item)
        return items
