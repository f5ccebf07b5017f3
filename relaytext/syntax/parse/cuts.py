"""Where to cut a token such as ``%a-1`` that the lexer took for one name."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Container

from relaytext.syntax.grammar.lexer import Cuts, is_comment, lexer_for, terminal

_NAME_BREAK = re.compile(r"[^\w.]")
_FIELDS = re.compile(r"(?:\.[0-9]+){1,9}$")
_PLAIN_NAME = re.compile(r"(%\w+)(?::[A-Za-z]\w*)?")
_LONGEST_NAME = 256


def cuts_in(text: str) -> Cuts:
    """Each such token is cut after the longest name that is in scope there, or else that the text has."""
    spans = [span for span in lexer_for("file").scan(text) if not is_comment(text[span[0] : span[1]])]
    tokens = [text[start:end] for start, end in spans]
    counts = Counter(token for token in tokens if terminal("LOCAL").match(token))
    if all(token[1:].isidentifier() for token in counts):
        return {}
    # `%x:A` is a name and a type, unless a type follows it or it is used under that name.
    binders: dict[int, str] = {}
    for at in _places_of_binders(tokens):
        if (token := tokens[at]) in counts:
            plain = _PLAIN_NAME.fullmatch(token)
            binders[at] = plain[1] if plain and tokens[at + 1] != ":" and counts[token] == 1 else token
    known = {*binders.values(), *(plain[1] for token in counts if (plain := _PLAIN_NAME.fullmatch(token)))}
    in_scope: Counter[str] = Counter()
    blocks: list[list[str]] = [[]]
    waiting: list[str] = []  # parameters, until their block opens
    cuts = {}
    for at, token in enumerate(tokens):
        if at in binders:
            in_scope[binders[at]] += 1
            if tokens[at - 1] != "free_var":
                (blocks[-1] if tokens[at - 1] == "let" else waiting).append(binders[at])
        if token in counts:
            length = _name_length(token, in_scope) or _name_length(token, known)
            if 0 < length < len(token):
                cuts[spans[at][0]] = spans[at][0] + length
        elif token[:1] == "{":
            is_block = token == "{" and tokens[at - 1] != "="
            blocks.append(waiting if is_block else [])
            waiting = [] if is_block else waiting
        elif token == "}" and len(blocks) > 1:
            for name in blocks.pop():
                in_scope[name] -= 1
                if not in_scope[name]:
                    del in_scope[name]
    return cuts


def _places_of_binders(tokens: list[str]) -> set[int]:
    """The tokens that would be bound there, if they were variables."""
    places = set()
    #: For each open bracket, where it started and whether it holds parameters.
    opened: list[tuple[int, bool]] = []
    last_group = 0
    expects_params = False
    for at, token in enumerate(tokens):
        before = tokens[at - 1] if at else ""
        if before in ("let", "free_var") or (opened and opened[-1][1] and before in "(,"):
            places.add(at)
        if token in ("def", "fn"):
            expects_params = True
        elif token == "(":
            opened.append((at, expects_params))
            expects_params = False
        elif token == ")" and opened:
            last_group = opened.pop()[0]
        elif token == "=>":
            places.update(range(last_group if before == ")" else at - 1, at))
        elif token == ":":
            places.add(at - 1)
    return places


def _name_length(token: str, names: Container[str]) -> int:
    """The length of the longest of ``names``, with any fields, that ``token`` starts with; else 0."""
    breaks = [mark.start() for mark in _NAME_BREAK.finditer(token, 2, _LONGEST_NAME)]
    for length in (len(token), *reversed(breaks)):
        if token[:length] in names or _FIELDS.sub("", token[: min(length, _LONGEST_NAME)]) in names:
            return length
    return 0
