"""The summary of ``pytest --relay-update``: the goldens that were written, and those that no test uses."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from relaytext.testing.golden import OUTCOMES, folder_of, shown, stem_of

if TYPE_CHECKING:
    from _pytest.terminal import TerminalReporter


@dataclass
class _TestFile:
    #: How many tests it has, if they were all collected.
    size: int | None = None
    #: Whether each test that ran, by the stem of its goldens, passed and so made all of its checks.
    passed: dict[str, bool] = field(default_factory=dict)
    outcomes: dict[str, str] = field(default_factory=dict)

    def has_no_use_for(self, golden: Path) -> bool:
        owner = golden.name.partition(".")[0]
        return golden.name not in self.outcomes and self.passed.get(owner, len(self.passed) == self.size)


class Ledger:
    """Under xdist the summary is printed by another process, so the facts travel on the test reports."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._collects_whole_files = not (config.getoption("lf", False) or "::" in "".join(config.args))
        self._sizes: Counter[Path] = Counter()
        self._broken: set[Path] = set()
        self._passed: set[str] = set()
        self._spoiled: set[str] = set()
        self._files: defaultdict[Path, _TestFile] = defaultdict(_TestFile)

    # Where the tests run

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._sizes[item.path] += 1

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        report = yield
        if not report.passed:
            self._broken.add(collector.path)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "teardown":
            whole = self._collects_whole_files and item.path not in self._broken
            size = self._sizes[item.path] if whole else None
            report.relay_goldens = [str(item.path), size, stem_of(item), item.stash.get(OUTCOMES, {})]
        return report

    # Where the summary is printed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not report.passed:
            self._spoiled.add(report.nodeid)
        elif report.when == "call":
            self._passed.add(report.nodeid)
        if facts := getattr(report, "relay_goldens", None):
            path, size, stem, outcomes = facts
            file = self._files[Path(path)]
            file.size = size
            file.passed[stem] = report.nodeid in self._passed and report.nodeid not in self._spoiled
            file.outcomes |= outcomes

    def pytest_terminal_summary(self, terminalreporter: TerminalReporter) -> None:
        counts = Counter(outcome for file in self._files.values() for outcome in file.outcomes.values())
        unused = sorted(self._unused())
        totals = [f"{counts[outcome]} {outcome}" for outcome in ("created", "updated", "unchanged")]
        if unused:
            totals.append(f"{len(unused)} unused")
        terminalreporter.write_line(f"relay goldens: {', '.join(totals)}")
        for path in unused:
            terminalreporter.write_line(f"  unused: {shown(path, self._config)}")

    def _unused(self) -> Iterator[Path]:
        for path, file in self._files.items():
            yield from filter(file.has_no_use_for, folder_of(path).glob("*.relay"))
        patterns = self._config.getini("python_files")
        for goldens in {folder_of(path).parent for path in self._files}:
            for folder in goldens.glob("*"):
                test_file = goldens.with_name(f"{folder.name}.py")
                if not test_file.exists() and any(fnmatch(test_file.name, each) for each in patterns):
                    yield from folder.glob("*.relay")
