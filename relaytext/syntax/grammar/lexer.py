"""Splits text into tokens with one regular expression, made of the grammar's terminals."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Set
from functools import cache
from itertools import islice

from relaytext.syntax.grammar.table import END, load_table

UNKNOWN = "$UNKNOWN"
#: Every kind of token. A kind is handled as its position here.
KINDS: list[str] = [END, UNKNOWN, *(name for name, _, _ in load_table()["terminals"])]
KIND = {name: number for number, name in enumerate(KINDS)}
LITERALS: dict[str, str] = {name: text for name, is_literal, text in load_table()["terminals"] if is_literal}

_PATTERNS: dict[str, str] = {
    name: re.escape(text) if is_literal else text for name, is_literal, text in load_table()["terminals"]
}
_COMMENT_MARK = re.compile(r"/\*|\*/")

#: Where some tokens end, sooner than the grammar would have it, by the offset at which they start.
Cuts = Mapping[int, int]


class Fault(Exception):
    """A mistake in the text, ``shift`` characters into the token numbered ``at``."""

    def __init__(self, complaint: str, at: int, shift: int = 0, advice: str = "") -> None:
        self.complaint, self.message, self.at, self.shift = complaint, complaint + advice, at, shift


@cache
def terminal(name: str) -> re.Pattern[str]:
    """One of the grammar's terminals. The printer asks it what would read back."""
    return re.compile(_PATTERNS[name])


class Lexer:
    def __init__(self, names: Set[str]) -> None:
        self._literals = {text: KIND[name] for name, text in LITERALS.items() if name in names}
        self._literals[""] = KIND[END]
        # A keyword is matched as a name, and told apart afterwards.
        words = {name for name, text in LITERALS.items() if text.isidentifier()}
        choices = [(KIND[name], text) for name, text in _PATTERNS.items() if name in names - words]
        after_comment = [kind for kind, _ in choices].index(KIND["COMMENT"]) + 1
        choices.insert(after_comment, (KIND["COMMENT"], r"/\*(?s:.*)"))
        choices.append((KIND[UNKNOWN], r'"(?s:.*)|(?s:.)'))
        space = _PATTERNS["SPACE"].removesuffix("+")
        self._token = re.compile(f"{space}*({'|'.join(text for _, text in choices)}|\\Z)")
        varying = [(kind, text) for kind, text in choices if KINDS[kind] not in LITERALS]
        self._kind = re.compile("|".join(f"(?:{text})()" for _, text in varying))
        self._group_kinds = [0, *(kind for kind, _ in varying)]

    def split(self, text: str, cuts: Cuts | None = None) -> list[str]:
        """The tokens, comments included, ending with an empty one."""
        tokens = [] if cuts else self._token.findall(text)
        while tokens and not tokens[-1]:
            tokens.pop()
        if cuts or (tokens and tokens[-1].startswith("/*")):  # perhaps a nested comment took the rest
            return [text[start:end] for start, end in self.scan(text, cuts)]
        tokens.append("")
        return tokens

    def has_more_tokens(self, text: str, count: int) -> bool:
        return next(islice(self._token.finditer(text), count, None), None) is not None

    def offsets(self, text: str, cuts: Cuts | None = None) -> Iterator[int]:
        return (start for start, _ in self.scan(text, cuts))

    def scan(self, text: str, cuts: Cuts | None = None) -> Iterator[tuple[int, int]]:
        """Where each token starts and ends."""
        end = 0
        while match := self._token.match(text, end):
            start, end = match.span(1)
            if start == end:
                break
            if (
                end == len(text)
                and text.startswith("/*", start)
                and not terminal("ANNOTATION").match(text, start)
            ):
                end = comment_end(text, start) or end
            elif cuts:
                end = cuts.get(start, end)
            yield start, end
        last = len(text.rstrip())
        yield last, last

    def kinds(self, tokens: list[str], known: dict[str, int] | None = None) -> dict[str, int]:
        """The kind of each distinct token, added to those that are ``known``."""
        found, match, kinds = known or dict(self._literals), self._kind.match, self._group_kinds
        for token in set(tokens).difference(found):
            found[token] = kinds[match(token).lastindex]  # type: ignore[union-attr, index]
        last = tokens[-2] if len(tokens) > 1 else ""
        if last.startswith("/*") and found[last] == KIND["COMMENT"] and comment_end(last, 0) is None:
            found[last] = KIND[UNKNOWN]
        return found


@cache
def lexer_for(start: str) -> Lexer:
    """The lexer of the terminals that a start rule can reach, less the coarse token that stands for it."""
    reachable = next(names for name, _, names in load_table()["starts"] if name == start)
    return Lexer({*reachable, "COMMENT"} - {start.upper()})


def is_comment(token: str) -> bool:
    """Whether a token is a comment of either kind, a user's or one with a type."""
    if token[:1] == "<":
        return token.endswith(">")
    return token.startswith(("/*", "//", "#")) and not token.startswith("#[")


def comments_within(token: str) -> list[str]:
    """The token itself if it is a comment, or else those within a tensor type or a device."""
    if is_comment(token):
        return [token]
    start = next((name for name in ("tensor", "device") if terminal(name.upper()).match(token)), None)
    return list(filter(is_comment, lexer_for(start).split(token))) if start else []


def comment_end(text: str, start: int) -> int | None:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.end()
    return None
