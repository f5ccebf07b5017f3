"""Finds the Relay dumps in a pass log, a notebook's output or a Python repr."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from relaytext.errors import ParseError, RelayTypeError
from relaytext.ir import Module
from relaytext.syntax.parse.dumps import DUMP_START
from relaytext.syntax.parse.reader import as_module, plain_text, read

_ESCAPED_DUMP = re.compile(r'(?:\{|;|"\])\\n')
_NOTEBOOK_LINE = re.compile(r'\s*"(.*)",?\s*')
_ESCAPE = re.compile(r"\\(x[0-9a-f]{2}|u[0-9a-f]{4}|.)")
_CLOSING_QUOTE = re.compile(r"""['"][\s,)\]}]{0,20}$""")
_LONG_LINE = 10_000
_NEXT_ON_LINE = re.compile(r"\}[^{}\"\n]*?(?=def @|fn \(%|fn \(\) \{)")
_BANNER = re.compile(r"pass|before|after|print ?ir", re.IGNORECASE)

_HEAD = re.compile(r"\s*(?:#\[(?:version|device |attrs\()|v0\.0\.[0-9]\s*$)")
_ITEM = re.compile(r"\s*(?:def (@[^\s(\[]+)|(?:extern )?type ([^\s\[]+).*\{|(@\S+) = (?:(primfn)\(|meta\[))")
_CODE = re.compile(
    r"\s*(?:[%@(){}\]\"]|(?:let|if|fn|free_var|match\??) |[\w.]+[(,]|meta\["
    r"|-?[0-9][\w.+-]*(?: /\*|\s*$)|/[/*])"
)
_TRAILER = re.compile(r"\s*(?:(#\[metadata\]|METADATA:)|(/\* For debugging purposes)|// meta data omitted)")
_BRACKET = re.compile(r'[{}()]|"[^"\\]*(?:\\.[^"\\]*)*"?|/\*.*?(?: \*/|$)|//.*')
_ANNOTATION = re.compile(r"(?: /\* (?:ty|span)=.*? \*/)?")


class Dump(NamedTuple):
    """One program in a log. It has a ``module`` if it could be read, and an ``error`` if not."""

    label: str
    line: int
    module: Module | None
    error: ParseError | None


def read_log(text: str, *, name: str | None = None) -> Iterator[Dump]:
    r"""Each dump in a text, with the banner before it and the line where it starts.

    >>> [(dump.label, dump.line) for dump in read_log("noise\nAfter FoldConstant:\ndef @main() {\n  1\n}\n")]
    [('After FoldConstant:', 3)]
    """
    if not isinstance(text, str):
        raise RelayTypeError(f"expected a log as a str, not {type(text).__name__}")
    numbers, lines = _lines_of(text)
    row, between = 0, []
    while row < len(lines):
        if (start := DUMP_START.search(lines[row])) is None:
            between.append(lines[row])
            row += 1
            continue
        cutter = _Cutter(lines, row, start.start() + len(start[0]) - len(start[0].lstrip()))
        label, line = _label(between, cutter), numbers[row]
        code, row = cutter.cut()
        between = []
        try:
            yield Dump(label, line, as_module(*read(code, name, None, line)), None)
        except ParseError as error:
            yield Dump(label, line, None, error.with_traceback(None))


def _lines_of(text: str) -> tuple[list[int], list[str]]:
    """The lines and their numbers. A string literal that holds a dump gives the lines in it."""
    text = plain_text(text)
    is_notebook = text.lstrip().startswith("{") and '"nbformat"' in text
    numbers: list[int] = []
    found: list[str] = []
    for number, line in enumerate(text.split("\n"), 1):
        if is_notebook and (literal := _NOTEBOOK_LINE.fullmatch(line.rstrip())):
            line = plain_text(_ESCAPE.sub(_unescaped, literal[1])).removesuffix("\n")
        elif "\\n" in line and _is_escaped_dump(line):
            line = _ESCAPE.sub(_unescaped, _CLOSING_QUOTE.sub(r"\\n\g<0>", line))
        if len(line) > _LONG_LINE:  # each dump on a line would cost a copy of the rest of it
            line = _NEXT_ON_LINE.sub("\\g<0>\n", line)
        found += line.split("\n")
        numbers += [number] * (len(found) - len(numbers))
    return numbers, found


def _is_escaped_dump(line: str) -> bool:
    is_code = _ITEM.match(line) or line.rstrip().endswith(("{", ";"))
    return not is_code and bool(_ESCAPED_DUMP.search(line))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t", "r": ""}.get(code, code)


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
            if not (self._primfn() if item[4] else self._take() if item[3] else self._braces()):
                return False
        if names:
            return True
        return self._expression() if not self._taken or _CODE.match(self._peek(self._row)) else False

    def _is_foreign(self, line: str) -> bool:
        """Whether a line within a dump shows that the dump was broken off."""
        if line.startswith("  ", self._margin) and not line.lstrip().startswith(("def @", "#[version")):
            return False
        return bool(line.strip()) and not _CODE.match(line)

    def _braces(self) -> bool:
        """Take lines up to the brace that closes the first one that is not within brackets."""
        braces = brackets = 0
        first = self._row
        while self._row < len(self._lines):
            line = self._peek(self._row)
            if self._row > first and self._is_foreign(line):
                break
            for mark in _BRACKET.finditer(line) if not braces or "{" in line or "}" in line else ():
                if mark[0] in "()" and not braces:
                    brackets += 1 if mark[0] == "(" else -1
                elif mark[0] in "{}" and brackets <= 0:
                    braces += 1 if mark[0] == "{" else -1
                    if braces <= 0:
                        return self._take_until(_ANNOTATION.match(line, mark.end()).end())  # type: ignore[union-attr]
            self._take()
        return False

    def _primfn(self) -> bool:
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
            if depth > 0 or not (line.endswith(";") or line.lstrip().startswith("free_var")):
                return depth <= 0
        return False

    def _trailer(self) -> None:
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
