"""Finds the Relay dumps in a pass log, a notebook's output or a Python repr."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from relaytext.errors import ParseError, RelayTypeError, Source
from relaytext.files.log_lines import lines_of
from relaytext.ir import Module
from relaytext.syntax.grammar.lexer import lexer_for
from relaytext.syntax.parse.dumps import DUMP_START
from relaytext.syntax.parse.reader import as_module, read

_FRAGMENT = "(a fragment)"

_FRAGMENT_START = re.compile(r"(?<!\S)(?:%[0-9]+ = |let %)")
_CARETS = re.compile(r"(?:^|\|)\s*\^[\^~\s]*$")
_PROSE = re.compile(r"^\W*[A-Za-z]+:? [A-Za-z]{2}|[0-9]:[0-9]{2}:[0-9]{2}")
_FIELD = re.compile(r"(.+?)(?:\.[0-9]+){1,9}")
_NOT_UTF8 = re.compile("[\udc80-\udcff]")
_BANNER = re.compile(r"pass|before|after|print ?ir", re.IGNORECASE)

_HEAD = re.compile(r"\s*(?:#\[(?:version|device |attrs\()|v0\.0\.[0-9]\s*$)")
_ITEM = re.compile(r"\s*(?:def (@[^\s(\[]+)|(?:extern )?type ([^\s\[]+).*\{|(@\S+) = (?:(primfn)\(|meta\[))")
_CODE = re.compile(
    r"\s*(?:[%@(){}\]\"]|(?:let|if|fn|free_var|match\??) |[\w.]+[(,]|meta\["
    r"|-?[0-9][\w.+-]*(?: /\*|\s*$)|/[/*])"
)
_TRAILER = re.compile(r"\s*(?:(#\[metadata\]|METADATA:)|(/\* For debugging purposes)|// meta data omitted)")
#: A debug build of TVM prints the attributes of a module after its functions.
_ATTRIBUTES = re.compile(r"\s*attributes \{\s*$")
_BRACKET = re.compile(r'[{}()]|"[^"\\]*(?:\\.[^"\\]*)*"?|/\*.*?(?: \*/|$)|//.*')
_STATEMENT_END = re.compile(r";(?: //.*)?$")
_ANNOTATION = re.compile(r"(?: /\* (?:ty|span)=.*? \*/)?")


class Dump(NamedTuple):
    """One program in a log. It has a ``module`` if it could be read, and an ``error`` if not."""

    label: str
    line: int
    module: Module | None
    error: ParseError | None

    @property
    def is_fragment(self) -> bool:
        """Whether it is only some statements from within a function. Its label says so too."""
        return self.label.endswith(_FRAGMENT)


def read_log(text: str, *, name: str | None = None) -> Iterator[Dump]:
    r"""Each dump in a text, with the banner before it and the line where it starts.

    >>> [(dump.label, dump.line) for dump in read_log("noise\nAfter FoldConstant:\ndef @main() {\n  1\n}\n")]
    [('After FoldConstant:', 3)]
    """
    if not isinstance(text, str):
        raise RelayTypeError(f"expected a log as a str, not {type(text).__name__}")
    numbered = lines_of(text)
    lines = [line for _, line in numbered]
    row, between = 0, []
    #: Whether the lines may be the rest of a dump that was broken off, which has been reported.
    in_wreck = is_last_broken = False
    while row < len(lines):
        line = numbered[row][0]
        if (column := _start(lines, row, fragments=not in_wreck)) is None:
            if lines[row].rstrip().endswith("#[metadata]") and not is_last_broken:
                error = ParseError(
                    "this metadata is cut off from its dump", Source(lines[row], name, line), 0
                )
                yield Dump("#[metadata]", line, None, error)
            in_wreck = in_wreck and not lines[row].startswith("}")
            between.append(lines[row])
            row += 1
            continue
        cutter = _Cutter(lines, row, column)
        label, between = _label(between, cutter), []
        code, row = cutter.cut()
        dump = _dump(Source(code, name, line), label)
        is_last_broken = dump.error is not None
        in_wreck = is_last_broken and not code.rstrip().endswith("}")
        yield dump


def _start(lines: list[str], row: int, fragments: bool) -> int | None:
    """The column where a dump starts in a line, unless the line only quotes a piece of one."""
    line = lines[row]
    start = DUMP_START.search(line)
    if fragments and line.rstrip().endswith((";", "{")) and (statement := _FRAGMENT_START.search(line)):
        start = statement if start is None or statement.start() < start.start() else start
    if start is None:
        return None
    column = start.start() + _indent(start[0])
    is_inline_code = line.count("`", 0, column) % 2 and "`" in line[column:]
    is_prose = re.match(r"def @[\w.]+,? [a-z]", line[column : column + 300])
    is_excerpt = row + 1 < len(lines) and "^" in lines[row + 1] and _CARETS.search(lines[row + 1][-1000:])
    return None if is_inline_code or is_prose or is_excerpt else column


def _dump(source: Source, label: str) -> Dump:
    code, name, line = source.text, source.name, source.first_line
    if not code.isascii() and (byte := _NOT_UTF8.search(code)):
        message = f"this dump is not UTF-8 (byte 0x{ord(byte[0]) & 0xFF:02X})"
        return Dump(label, line, None, ParseError(message, source, byte.start()))
    try:
        return Dump(label, line, as_module(*read(code, name, None, line)), None)
    except ParseError as error:
        broken = Dump(label, line, None, error.with_traceback(None))
    if _FRAGMENT_START.match(code.lstrip()):
        with suppress(ParseError):
            module = as_module(*read(_with_free_variables(code), name, None, line - 1))
            return Dump(f"{label} {_FRAGMENT}".lstrip(), line, module, None)
    return broken


def _with_free_variables(fragment: str) -> str:
    """Statements from within a function, under a line that declares what they use.

    A temp that is not defined, such as ``%210``, becomes the variable ``%v210``.
    """
    spans = list(lexer_for("file").scan(fragment))
    tokens = [fragment[start:end] for start, end in spans]
    defined = {token for token, following in pairwise(tokens) if following == "="}
    names = {token: None for token in tokens if token[:1] == "%" and not token[1:].isdigit()}
    prefix = "%v"
    while any(name.startswith(prefix) and name[len(prefix) :].isdigit() for name in names):
        prefix += "_"
    pieces, done = [], 0
    for token, (start, end) in zip(tokens, spans, strict=True):
        if token[:1] == "%" and token[1:].isdigit() and token not in defined:
            names[renamed := prefix + token[1:]] = None
            pieces += [fragment[done:start], renamed, " " * fragment.startswith(".", end)]
            done = end
    # A variable that the fragment binds hides its declaration, and `%pair.1` beside `%pair` is a field.
    free = [name for name in names if not ((field := _FIELD.fullmatch(name)) and field[1] in names)]
    return "".join([*(f"free_var {name}; " for name in free), "\n", *pieces, fragment[done:]])


def _label(between: list[str], cutter: _Cutter) -> str:
    """The last line that reads like a banner, with the rest of it, or else simply the last line."""
    lines = [cutter.without_stamp(line) for line in between[-12:]] + [cutter.lead]
    worded = [" ".join(line[:1000].split())[:300] for line in lines if any(map(str.isalpha, line[:300]))][-3:]
    banners = [row for row, line in enumerate(worded) if _BANNER.search(line)]
    first = banners[-1] if banners else len(worded) - 1
    return " ".join(worded[first - 1 :] if first > 0 and worded[first - 1].endswith(":") else worded[first:])


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


class _Cutter:
    """Takes the lines of one dump. What follows the dump on its last line is put back for the next search."""

    def __init__(self, lines: list[str], row: int, column: int) -> None:
        self._lines, self._row, self._first_row = lines, row, row
        self._taken: list[str] = []
        lead = lines[row][:column]
        # A time stamp or a test runner's mark may start every line, with other digits each time.
        stamp = (
            re.compile(re.sub("[0-9]+", "[0-9]+", re.escape(lead.strip())))
            if 0 < len(lead.strip()) < 200
            else None
        )
        repeats = stamp and row + 1 < len(lines) and stamp.match(lines[row + 1].lstrip())
        self._stamp = stamp if repeats and not _is_whole(lines[row][column:]) else None
        self.lead = "" if self._stamp else lead
        self._margin = column if self._stamp else _indent(lead)
        self._first_line = " " * min(column, 1000) + lines[row][column:]

    def without_stamp(self, line: str) -> str:
        """With spaces in its place, so that columns stay right."""
        stamp = self._stamp and self._stamp.match(line, _indent(line))
        return " " * stamp.end() + line[stamp.end() :] if stamp else line

    def _peek(self, row: int) -> str:
        if row == self._first_row:
            return self._first_line
        return self.without_stamp(self._lines[row]) if row < len(self._lines) else ""

    def _take(self) -> str:
        self._taken.append(self._peek(self._row))
        self._row += 1
        return self._taken[-1]

    def _take_until(self, column: int) -> bool:
        """Take the start of a line. True if that was all of it."""
        line = self._take()
        if not line[column:].strip():
            return True
        self._taken[-1] = line[:column]
        self._row -= 1
        self._lines[self._row] = self._first_line = line[column:]
        self._first_row = self._row
        return False

    def _next(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Match the next line that is not blank, and if it matches go on to it."""
        row = self._row
        while row < len(self._lines) and not self._peek(row).strip():
            row += 1
        found = pattern.match(self._peek(row))
        while found and self._row < row:
            self._take()
        return found

    def cut(self) -> tuple[str, int]:
        """The text of the dump, and the row to go on from."""
        if self._body():
            self._trailer()
        if not self._taken:
            self._take()
        return "\n".join(self._taken) + "\n", self._row

    def _body(self) -> bool:
        """Take the program. False if it ends within a line or is broken off, so no trailer can follow."""
        while (head := self._next(_HEAD)) and not (self._taken and "version" in head[0]):
            self._take()
        if self._taken and (inner := re.match(r"\s*[\[(]\s*(?=def @|type |fn )", self._peek(self._row))):
            self._first_line, self._first_row = (
                " " * inner.end() + self._peek(self._row)[inner.end() :],
                self._row,
            )
        names: set[str] = set()
        while (item := _ITEM.match(self._peek(self._row))) or (item := self._next(_ITEM)):
            name = item[1] or item[2] or item[3]
            if name in names or (item[2] and "@" in names):  # the next dump, with no banner
                return False
            names |= {name, name[0]}
            if not (self._indented_block() if item[4] else self._take() if item[3] else self._braces()):
                return False
        if names:
            return True
        return self._expression() if not self._taken or _CODE.match(self._peek(self._row)) else False

    def _is_foreign(self, line: str) -> bool:
        """Whether a line within a dump shows that the dump was broken off."""
        if line.startswith("  ", self._margin) and not line.lstrip().startswith(("def @", "#[version")):
            return False
        return bool(line.strip()) and not _CODE.match(line) and not self._is_wrapped(line)

    def _is_wrapped(self, line: str) -> bool:
        """Whether a line is the rest of the one before it, which a mail program or an editor has broken."""
        if self._taken[-1].rstrip().endswith((";", "{", "}")) or DUMP_START.search(line):
            return False
        return bool(re.search(r"[\]),;{]|\*/", line)) and not _PROSE.search(line)

    def _braces(self) -> bool:
        """Take lines up to the brace that closes the first one that is not within brackets."""
        braces = brackets = 0
        first, in_comment = self._row, False
        while self._row < len(self._lines):
            line = self._peek(self._row)
            if self._row > first and self._is_foreign(line):
                break
            code_start = line.find("*/") + 1 if in_comment else 0
            in_comment = line.rfind("/*") > line.rfind("*/") or (in_comment and not code_start)
            for mark in (
                _BRACKET.finditer(line, code_start) if not braces or "{" in line or "}" in line else ()
            ):
                if mark[0] in "()" and not braces:
                    brackets += 1 if mark[0] == "(" else -1
                elif mark[0] in "{}" and brackets <= 0:
                    braces += 1 if mark[0] == "{" else -1
                    if braces <= 0:
                        return self._take_until(_ANNOTATION.match(line, mark.end()).end())  # type: ignore[union-attr]
            self._take()
        return False

    def _indented_block(self) -> bool:
        self._take()
        while self._row < len(self._lines):
            line = self._peek(self._row)
            if line.strip() and _indent(line) <= self._margin:
                return line.lstrip().startswith("}") and self._take_until(_indent(line) + 1)
            self._take()
        return False

    def _expression(self) -> bool:
        first = self._row
        while self._row < len(self._lines):
            line = self._peek(self._row)
            if self._row > first and self._is_foreign(line) and not line.strip().isidentifier():
                return False
            if line.lstrip().startswith("fn "):
                return self._braces()
            depth = 0
            while self._row < len(self._lines):
                line = self._take().rstrip()
                depth += sum(
                    (mark in "({") - (mark in ")}") for mark in _BRACKET.findall(line) if len(mark) == 1
                )
                if depth <= 0 or self._is_foreign(self._peek(self._row)):
                    break
            if depth > 0 or not (_STATEMENT_END.search(line) or line.lstrip().startswith("free_var")):
                return depth <= 0
        return False

    def _trailer(self) -> None:
        if self._next(_ATTRIBUTES) and not self._indented_block():
            return
        if (trailer := self._next(_TRAILER)) is None:
            return
        if trailer[1]:
            self._take()
            self._braces()
            return
        start = self._row
        while "*/" not in self._take() and trailer[2]:
            if self._row > start + 4:  # the comment is broken off
                self._row, self._taken[start - self._row :] = start + 1, []
                return


def _is_whole(line: str) -> bool:
    """Whether a dump's first line is all of it, so that the next line is not its own."""
    return line.rstrip().endswith("}")
