"""From text to nodes."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from relaytext.collector import pauses_collector
from relaytext.errors import Location, ParseError, RelayTypeError, Source
from relaytext.ir import Expr, Module, PrimFunc
from relaytext.ir.graph import roots_of
from relaytext.ir.limits import MAX_CODE, MAX_LINE_TOKENS
from relaytext.ir.spelling import Comments, Frame, Spelling, Text
from relaytext.syntax.grammar.lexer import KIND, Cuts, Fault, comments_within, lexer_for
from relaytext.syntax.grammar.literals import read_word
from relaytext.syntax.json.text import located, read_graph
from relaytext.syntax.parse.comments import OMITTED, CommentCollector, respell
from relaytext.syntax.parse.items import FileBuilder
from relaytext.syntax.parse.messages import wrapped_line
from relaytext.syntax.parse.metadata import Table

MetaTable = Mapping[str, Sequence[Any]]

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")
_LONG_LINE = re.compile(f"^.{{{MAX_LINE_TOKENS},}}", re.MULTILINE)
_COMMENT, _COARSE = KIND["COMMENT"], (KIND["TENSOR"], KIND["DEVICE"])
_COMMENT_MARK = re.compile("[/#<]")
_METADATA_MARKS = ("#[metadata]", "METADATA:")
_LONGEST_MARK = 20


def parse(src: str, *, name: str | None = None, meta: MetaTable | None = None) -> Module:
    """Read a module. A text that is one expression or ``fn`` becomes its ``@main``.

    ``name`` is the file name for errors. ``meta`` gives values to ``meta[...]`` references, as in
    ``{"VirtualDevice": [cpu, gpu], "relay.Constant": [array]}``.

    >>> parse("def @main(%x: float32) { exp(%x) }")["main"].body.op
    exp
    """
    return as_module(*read(src, name, meta))


def parse_expr(src: str, *, name: str | None = None, meta: MetaTable | None = None) -> Expr:
    """Read a text that is one expression or ``fn``."""
    node, source = read(src, name, meta)
    if isinstance(node, Module):
        first = min((function.at for function in node.functions.values()), default=0)
        raise ParseError(
            "expected an expression, but this is a module; use parse", source, source.offset(first)
        )
    return node


def as_module(node: Module | Expr, source: Text) -> Module:
    if isinstance(node, Module):
        return node
    spelling = Spelling(kept=node.spelling.kept, frame=node.spelling.frame or Frame(lone=True))
    return Module.from_expr(node).replace(source=source, spelling=spelling)


@pauses_collector
def read(
    src: str, name: str | None, meta: MetaTable | None, first_line: int = 1
) -> tuple[Module | Expr, Text]:
    if not isinstance(src, str):
        raise RelayTypeError(f"expected Relay text as a str, not {type(src).__name__}; use load for a file")
    text = plain_text(src)
    if len(text) > MAX_LINE_TOKENS:
        _check_size(Source(text, name, first_line))
    attempt = _Attempt(text, name, meta, first_line, {})
    try:
        return attempt.run()
    except Fault as fault:
        error = attempt.error(fault)
    from relaytext.syntax.parse.cuts import cuts_in

    # The lexer takes `%a-1` for one name, as TVM prints such names. If it is none, cut it and try again.
    if cuts := cuts_in(attempt.source.text):
        attempt = _Attempt(text, name, meta, first_line, cuts)
        try:
            return attempt.run()
        except Fault as fault:
            error = max(error, attempt.error(fault), key=lambda found: found.offset)
    raise error


def _code_end(text: str) -> int:
    """Where the metadata seems to start. The mark could also stand in a comment."""
    return next((at for mark in _METADATA_MARKS if (at := text.find(f"\n{mark}")) >= 0), len(text))


def _ends_in_metadata(tokens: list[str]) -> bool:
    return len(tokens) > 1 and tokens[-2].startswith(_METADATA_MARKS)


def _check_size(source: Source) -> None:
    text, end = source.text, _code_end(source.text)
    if end > MAX_CODE:
        raise ParseError(f"this text has more than {MAX_CODE:,} characters of code", source, 0)
    for line in _LONG_LINE.finditer(text, 0, end):
        if lexer_for("file").has_more_tokens(line[0], MAX_LINE_TOKENS):
            raise ParseError(f"this line has more than {MAX_LINE_TOKENS:,} tokens", source, line.start())


def plain_text(text: str) -> str:
    """Without a byte order mark or a terminal's colour codes, and with one kind of line end."""
    text = text.removeprefix("\ufeff")
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _places_of(token: str, tokens: list[str]) -> Iterator[int]:
    at = -1
    with suppress(ValueError):
        while True:
            yield (at := tokens.index(token, at + 1))


def _token_offsets(cuts: Cuts, text: str) -> Iterator[int]:
    return lexer_for("file").offsets(text, cuts)


class _Attempt:
    def __init__(
        self, text: str, name: str | None, meta: MetaTable | None, first_line: int, cuts: Cuts
    ) -> None:
        # The last token would be a copy of all the metadata, so stop at its mark if that is no false alarm.
        code = text[: _code_end(text) + _LONGEST_MARK]
        tokens = lexer_for("file").split(code, cuts)
        if len(code) < len(text) and not _ends_in_metadata(tokens):
            code = text
            tokens = lexer_for("file").split(code, cuts)
        self._tokens, self._table = tokens, Table(None, meta)
        if _ends_in_metadata(tokens):
            mark = next(mark for mark in _METADATA_MARKS if tokens[-2].startswith(mark))
            start = len(code) - len(tokens.pop(-2))
            whole, text = Source(text, name, first_line), text[:start]
            with located(whole, start + len(mark)):
                self._table = Table(read_graph(whole, start + len(mark)), meta)
        self._kinds = lexer_for("file").kinds(tokens)
        self.source = Text(text, name, first_line, partial(_token_offsets, cuts))
        #: The distinct tokens that are comments, or hold some.
        self._commented = {
            token
            for token, kind in self._kinds.items()
            if kind == _COMMENT
            or (kind in _COARSE and _COMMENT_MARK.search(token) and comments_within(token))
        }
        self._comments = None if all(map(OMITTED.match, self._commented)) else CommentCollector(self.source)
        self._builder = FileBuilder(self.source, self._table, self._comments)

    def run(self) -> tuple[Module | Expr, Text]:
        tokens, kinds, source, builder = self._tokens, self._kinds, self.source, self._builder
        names = (tokens[at + 1] for at in _places_of("type", tokens))  # one can be used above its definition
        builder.data_types = {read_word(name) for name in names if kinds[name] == KIND["NAME"]}
        node: Module | Expr = builder.run("file", tokens, kinds)
        source.lacks_entries = self._table.lacks_entries
        if self._comments:
            self._comments.distribute(
                tokens, [at for at, token in enumerate(tokens) if token in self._commented]
            )
            self._comments.attach(node)
        if node.source is source:  # and so not a node that the caller gave
            self._note_unused(node)
            self._note_frame(node)
        if self._table.has_given_nodes and isinstance(node, Module):
            node = node.replace()  # which checks the module again, now that it may hold parts of other texts
        return node, source

    def _note_unused(self, node: Module | Expr) -> None:
        owners = sorted(roots_of(node), key=lambda root: root.at)
        unused: dict[Expr, list[tuple[str, Location]]] = {}
        for at, name in sorted(self._builder.unused + self._builder.temps.unused):
            owner = owners[max(bisect_right(owners, at, key=lambda root: root.at) - 1, 0)]
            unused.setdefault(owner, []).append((name, self.source.location(at)))
        for owner, found in unused.items():
            respell(owner, unused=tuple(found))

    def _note_frame(self, node: Module | Expr) -> None:
        tir = [root for root in roots_of(node) if isinstance(root, PrimFunc)]
        kept = self._table.kept(has_tir=bool(tir))
        for function in tir:
            respell(function, kept=kept)
        trailer = "blank" if tir and self.source.text.endswith("}\n\n") else ""
        frame = Frame(
            self._builder.header_text,
            isinstance(node, Expr),
            "omitted" if any(map(OMITTED.match, self._commented)) else trailer,
            tuple(self._builder.devices.items()),
            self._comments.outer.frozen() if self._comments else Comments(),
        )
        respell(node, kept=kept, frame=frame)

    def error(self, fault: Fault) -> ParseError:
        from relaytext.syntax.parse.dumps import is_log

        offset = self.source.offset(fault.at) + fault.shift
        if wrapped := wrapped_line(self.source.text, offset):  # which makes any other advice wrong
            return ParseError(fault.complaint + wrapped, self.source, offset)
        message = fault.message
        if is_log(self.source.text, self._tokens, fault, offset):
            message += "\nThis looks like a log; `relaytext log` and read_log find the dumps in one."
        return ParseError(message, self.source, offset)
