"""Golden files: what they are called, and comparing programs with them."""

from __future__ import annotations

import os
import re
from hashlib import sha256
from pathlib import Path
from typing import Literal, NoReturn

import pytest

from relaytext.errors import RelayTextError, RelayTypeError
from relaytext.files.programs import as_text, replace_text
from relaytext.ir import Expr, Module
from relaytext.ir.module import to_module
from relaytext.report.diff import diff
from relaytext.report.diff.tolerance import Tolerance
from relaytext.syntax.json.exchange import from_tvm
from relaytext.syntax.parse.reader import parse
from relaytext.syntax.print.writer import write
from relaytext.wording import counted

Outcome = Literal["created", "updated", "unchanged"]
#: What became of each golden that a test has checked, by file name.
OUTCOMES = pytest.StashKey[dict[str, Outcome]]()

_MAX_STEM = 60
_MAX_CHANGES = 40


def folder_of(test_file: Path) -> Path:
    return test_file.parent / "goldens" / test_file.stem


def stem_of(test: pytest.Item) -> str:
    """What the names of a test's goldens start with, up to the first dot."""
    classes = [node.name for node in test.listchain() if isinstance(node, pytest.Class)]
    exact = "::".join([*classes, test.name])
    plain = re.fullmatch(r"([a-z0-9_]+)(?:\[([a-z0-9_-]+)\])?", exact)
    return _stem(exact, plain and "-".join(filter(None, plain.groups())))


def _stem(exact: str, plain: str | None) -> str:
    """``plain`` if there is one. Else what is safe of the text, and a digest that keeps it distinct.

    A plain stem has no capitals, so stems differ on a file system that ignores case too.
    """
    if plain and len(plain) <= _MAX_STEM:
        return plain
    safe = "-".join(re.findall(r"\w+", exact, re.ASCII))[:_MAX_STEM]
    return f"{safe}+{sha256(ascii(exact).encode()).hexdigest()[:10]}"


def _as_module(program: object) -> Module:
    __tracebackhide__ = True
    if any(kind.__module__.partition(".")[0] == "tvm" for kind in type(program).__mro__):
        program = from_tvm(program)
    if isinstance(program, str):
        return parse(program)
    if not isinstance(program, (Module, Expr)):
        raise RelayTypeError(f"expected a module, an expression or Relay text, not {type(program).__name__}")
    return to_module(program)


class Golden:
    """The ``relay_golden`` fixture of one test."""

    def __init__(self, test: pytest.Item) -> None:
        self._config = test.config
        self._folder, self._stem = folder_of(test.path), stem_of(test)
        self._unnamed = 0
        self._outcomes = test.stash[OUTCOMES] = {}

    def check(
        self, module_or_text: object, name: str | None = None, *, rtol: float = 0, atol: float = 0
    ) -> None:
        """Fail the test unless a module, an expression or a text, ours or TVM's, equals its golden.

        ``name`` tells several checks of one test apart. Those without one are numbered in order.
        ``rtol`` and ``atol`` are those of ``diff``.
        """
        __tracebackhide__ = True
        tolerance = Tolerance(rtol, atol)
        module, path = _as_module(module_or_text), self._path(name)
        # A second check under one name must agree with the first, or each update would undo the last.
        is_first = path.name not in self._outcomes
        self._outcomes.setdefault(path.name, "unchanged")
        old = path.read_bytes() if path.exists() else None
        if (complaint := self._complaint(module, old, shown(path, self._config), tolerance)) is None:
            return
        if not is_first:
            _fail(f"{complaint}\nAn earlier check of this test has the same name; give this one another.")
        if not self._config.getoption("relay_update"):
            _fail(f"{complaint}\nRun pytest --relay-update to {'create' if old is None else 'rewrite'} it.")
        text = write(module, "canonical").text
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_text(path, old or b"", text)
        self._outcomes[path.name] = "created" if old is None else "updated"

    def _path(self, name: str | None) -> Path:
        __tracebackhide__ = True
        if name is None:
            self._unnamed += 1
            suffix = f".{self._unnamed}" if self._unnamed > 1 else ""
        elif isinstance(name, str):
            suffix = "." + _stem(name, name if re.fullmatch(r"[a-z_][a-z0-9_-]*", name) else None)
        else:
            raise RelayTypeError(f"the name of a golden must be a string, not {type(name).__name__}")
        return self._folder / f"{self._stem}{suffix}.relay"

    def _complaint(self, module: Module, golden: bytes | None, name: str, tolerance: Tolerance) -> str | None:
        if golden is None:
            return f"The golden {name} does not exist."
        try:
            expected = parse(as_text(golden, name), name=name)
        except RelayTextError as error:
            return f"The golden cannot be read:\n{error}"
        if not (changes := diff(expected, module, rtol=tolerance.rtol, atol=tolerance.atol)):
            return None
        most = None if self._config.getoption("verbose") > 0 else _MAX_CHANGES
        report = changes.render(most=most, more="; -v shows all")
        return f"{counted(len(changes), 'change')} from the golden {name}:\n{report}"


def shown(path: Path, config: pytest.Config) -> str:
    """A path as the user would type it."""
    start = config.invocation_params.dir
    return os.fspath(path.relative_to(start) if path.is_relative_to(start) else path)


def _fail(message: str) -> NoReturn:
    __tracebackhide__ = True
    pytest.fail(message, pytrace=False)
