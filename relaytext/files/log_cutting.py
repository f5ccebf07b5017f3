"""Where a dump in a log ends."""

from __future__ import annotations

import re

from relaytext.files.log_lines import LineWindow
from relaytext.syntax.parse.dumps import DUMP_START

_PROSE = re.compile(r"^\W*[A-Za-z]+:? [A-Za-z]{2}|[0-9]:[0-9]{2}:[0-9]{2}")
_HEAD = re.compile(r"\s*(?:#\[(?:version|device |attrs\()|v0\.0\.[0-9]\s*$)")
_ITEM = re.compile(
    r"\s*(?:def (?P<function>@[^\s(\[]+)|(?:extern )?type (?P<type>[^\s\[]+).*\{"
    r"|(?P<tir>@\S+) = (?:(?P<primfn>primfn)\(|meta\[))"
)
_CODE = re.compile(
    r"\s*(?:[%@(){}\]\"]|(?:let|if|fn|free_var|match\??) |[\w.]+[(,]|meta\["
    r"|-?[0-9][\w.+-]*(?: /\*|\s*$)|/[/*])"
)
_TRAILER = re.compile(
    r"\s*(?:(?P<metadata>#\[metadata\]|METADATA:)|(?P<comment>/\* For debugging purposes)"
    r"|// meta data omitted)"
)
#: A debug build of TVM prints the attributes of a module after its functions.
_ATTRIBUTES = re.compile(r"\s*attributes \{\s*$")
_BRACKET = re.compile(r'[{}()]|"[^"\\]*(?:\\.[^"\\]*)*"?|/\*.*?(?: \*/|$)|//.*')
_STATEMENT_END = re.compile(r";(?: //.*)?$")
_ANNOTATION = re.compile(r"(?: /\* (?:ty|span)=.*? \*/)?")
_TEMP_STATEMENT = re.compile(r"\s*%[0-9]+ = ")
#: What can follow a temp: a comment, the start of a block or a call, or a line that uses a name in code.
_AFTER_A_TEMP = re.compile(r"\s*(?:/[/*]|#|.*[({]\s*$|free_var |(?!%\w+,? [a-z]+\b).*%)")


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


class DumpCutter:
    """Takes the lines of one dump. What follows the dump on its last line is put back for the next search."""

    def __init__(self, lines: LineWindow, row: int, column: int) -> None:
        self._lines, self._row, self._first_row = lines, row, row
        self._taken: list[str] = []
        lead = lines[row][:column]
        stamp = _stamp_like(lead.strip())
        repeats = stamp and lines.has(row + 1) and stamp.match(lines[row + 1].lstrip())
        self._stamp = stamp if repeats and not _is_whole(lines[row][column:]) else None
        self.lead = "" if self._stamp else lead
        self._margin = column if self._stamp else indent_of(lead)
        self._first_line = " " * min(column, 1000) + lines[row][column:]

    def without_stamp(self, line: str) -> str:
        """With spaces in its place, so that columns stay right."""
        stamp = self._stamp and self._stamp.match(line, indent_of(line))
        return " " * stamp.end() + line[stamp.end() :] if stamp else line

    def _peek(self, row: int) -> str:
        if row == self._first_row:
            return self._first_line
        return self.without_stamp(self._lines[row])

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
        while self._lines.has(row) and not self._peek(row).strip():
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
        lines, self._taken = [*self._taken, ""], []  # they are not kept, since they may hold all the weights
        return "\n".join(lines), self._row

    def _body(self) -> bool:
        """Take the program. False if it ends within a line or is broken off, so no trailer can follow."""
        while (head := self._next(_HEAD)) and not (self._taken and "version" in head[0]):
            self._take()
        if self._taken and (inner := re.match(r"\s*[\[(]\s*(?=def @|type |fn )", self._peek(self._row))):
            self._first_line = " " * inner.end() + self._peek(self._row)[inner.end() :]
            self._first_row = self._row
        names: set[str] = set()
        has_functions = False
        while item := self._next(_ITEM):
            name = item["function"] or item["type"] or item["tir"]
            if name in names or (item["type"] and has_functions):  # the next dump, with no banner
                return False
            names.add(name)
            has_functions |= not item["type"]
            if item["tir"] and not item["primfn"]:
                self._take()
            elif not (self._indented_block() if item["primfn"] else self._braces()):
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
        while self._lines.has(self._row):
            line = self._peek(self._row)
            if self._row > first and self._is_foreign(line):
                break
            code_start = line.find("*/") + 1 if in_comment else 0
            if "*" in line:
                in_comment = line.rfind("/*") > line.rfind("*/") or (in_comment and not code_start)
            if braces and "{" not in line and "}" not in line:
                self._take()
                continue
            for mark in _BRACKET.finditer(line, code_start):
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
        while self._lines.has(self._row):
            line = self._peek(self._row)
            if line.strip() and indent_of(line) <= self._margin:
                return line.lstrip().startswith("}") and self._take_until(indent_of(line) + 1)
            self._take()
        return False

    def _expression(self) -> bool:
        """Take statements, up to and with a result."""
        first, follows_temp = self._row, False
        while self._lines.has(self._row):
            line = self._peek(self._row)
            if follows_temp and not _AFTER_A_TEMP.match(line):  # the result would have used the temp
                return False
            if self._row > first and self._is_foreign(line) and not line.strip().isidentifier():
                return False
            if line.lstrip().startswith("fn "):
                return self._braces()
            follows_temp = bool(_TEMP_STATEMENT.match(line))
            if not self._statement():
                return False
            last = self._taken[-1].rstrip()
            if not (_STATEMENT_END.search(last) or last.lstrip().startswith("free_var")):
                return True
        return False

    def _statement(self) -> bool:
        """Take lines until their brackets are closed. False if the log breaks off first."""
        depth = 0
        while self._lines.has(self._row):
            marks = _BRACKET.findall(self._take())
            depth += marks.count("(") + marks.count("{") - marks.count(")") - marks.count("}")
            if depth <= 0:
                return True
            if self._is_foreign(self._peek(self._row)):
                break
        return False

    def _trailer(self) -> None:
        if self._next(_ATTRIBUTES) and not self._indented_block():
            return
        if (trailer := self._next(_TRAILER)) is None:
            return
        if trailer["metadata"]:
            self._take()
            self._braces()
            return
        start, count = self._row, len(self._taken)
        while "*/" not in self._take() and trailer["comment"]:
            if self._row > start + 4:  # the comment is broken off
                self._row = start + 1
                del self._taken[count:]
                return


def _is_whole(line: str) -> bool:
    """Whether a dump's first line is all of it, so that the next line is not its own."""
    return line.rstrip().endswith("}")


def _stamp_like(lead: str) -> re.Pattern[str] | None:
    """A time stamp or a test runner's mark may start every line, with other digits each time."""
    return re.compile(re.sub("[0-9]+", "[0-9]+", re.escape(lead))) if 0 < len(lead) < 200 else None
