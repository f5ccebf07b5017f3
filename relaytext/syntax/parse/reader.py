"""From text to nodes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any

from relaytext.errors import ParseError, RelayTypeError, Source
from relaytext.ir import Expr, Module, PrimFunc
from relaytext.ir.collector import collector_paused
from relaytext.ir.document import Document
from relaytext.ir.frozen import settle
from relaytext.ir.limits import MAX_CODE, MAX_LINE_TOKENS
from relaytext.syntax.grammar.lexer import KIND, Fault, lexer_for
from relaytext.syntax.grammar.literals import read_word
from relaytext.syntax.json.text import located, read_graph
from relaytext.syntax.parse.cuts import declared_names
from relaytext.syntax.parse.dumps import is_log
from relaytext.syntax.parse.items import FileBuilder
from relaytext.syntax.parse.metadata import Table
from relaytext.syntax.parse.remarks import OMITTED, RemarkCollector

MetaTable = Mapping[str, Sequence[Any]]

_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")
_LONG_LINE = re.compile(f"^.{{{MAX_LINE_TOKENS},}}", re.MULTILINE)
_METADATA_MARKS = ("#[metadata]", "METADATA:")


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


def as_module(node: Module | Expr, source: Document) -> Module:
    return node if isinstance(node, Module) else Module.from_expr(node).replace(source=source)


def read(
    src: str, name: str | None, meta: MetaTable | None, first_line: int = 1
) -> tuple[Module | Expr, Document]:
    if not isinstance(src, str):
        raise RelayTypeError(f"expected Relay text as a str, not {type(src).__name__}; use load for a file")
    text = plain_text(src)
    if len(text) > MAX_LINE_TOKENS:
        _check_size(Source(text, name, first_line))
    errors: list[ParseError] = []
    names: frozenset[str] = frozenset()
    with collector_paused():
        # The lexer takes `%a-1` for one name, as TVM prints such names. If it is none, cut it and try again.
        while names or not errors:
            attempt = _Attempt(text, name, meta, first_line, names)
            try:
                return attempt.run()
            except Fault as fault:
                errors.append(attempt.error(fault))
            names = frozenset() if names else attempt.names_to_cut_at()
    errors.sort(key=lambda error: -error.offset)
    raise errors.pop(0)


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


def _token_offsets(names: Set[str], text: str) -> Iterator[int]:
    return lexer_for("file").offsets(text, names)


class _Attempt:
    def __init__(
        self, text: str, name: str | None, meta: MetaTable | None, first_line: int, names: Set[str]
    ) -> None:
        # The last token would be a copy of all the metadata, so stop at its mark if that is no false alarm.
        code = text[: _code_end(text) + 20]
        tokens = lexer_for("file").split(code, names)
        if len(code) < len(text) and not _ends_in_metadata(tokens):
            tokens = lexer_for("file").split(code := text, names)
        self._tokens, self._table = tokens, Table(None, meta)
        if _ends_in_metadata(tokens):
            mark = next(mark for mark in _METADATA_MARKS if tokens[-2].startswith(mark))
            start = len(code) - len(tokens.pop(-2))
            whole, text = Source(text, name, first_line), text[:start]
            with located(whole, start + len(mark)):
                self._table = Table(read_graph(whole, start + len(mark)), meta)
        self._kinds = lexer_for("file").kinds(tokens)
        self._source = Document(text, name, first_line, partial(_token_offsets, names))
        comments = [token for token, kind in self._kinds.items() if kind == KIND["COMMENT"]]
        if any(map(OMITTED.match, comments)):
            self._source.trailer = "omitted"
        self._remarks = None if all(map(OMITTED.match, comments)) else RemarkCollector(self._source)
        self._builder = FileBuilder(self._source, self._table, self._remarks)

    def run(self) -> tuple[Module | Expr, Document]:
        tokens, kinds, source, builder = self._tokens, self._kinds, self._source, self._builder
        names = (tokens[at + 1] for at in _places_of("type", tokens))  # one can be used above its definition
        builder.data_types = {read_word(name) for name in names if kinds[name] == KIND["NAME"]}
        node: Module | Expr = builder.run("file", tokens, kinds)
        source.unused = sorted(source.unused + builder.temps.unused)
        if isinstance(node, Expr) and node.source is None:
            settle(node, "source", source)
        has_tir = isinstance(node, Module) and any(isinstance(f, PrimFunc) for f in node.functions.values())
        source.kept_table = self._table.kept(has_tir)
        if has_tir and source.text.endswith("}\n\n") and not source.trailer:
            source.trailer = "blank"
        if self._remarks:
            self._remarks.distribute(
                tokens, [at for at, token in enumerate(tokens) if kinds[token] == KIND["COMMENT"]]
            )
        return node, source

    def error(self, fault: Fault) -> ParseError:
        offset = self._source.offset(fault.at) + fault.shift
        hint = "\nThis looks like a log; `relaytext log` and read_log find the dumps in one."
        return ParseError(
            fault.message + hint * is_log(self._source.text, self._tokens, fault, offset),
            self._source,
            offset,
        )

    def names_to_cut_at(self) -> frozenset[str]:
        return declared_names(self._tokens, self._kinds, self._builder.scopes.latest)
