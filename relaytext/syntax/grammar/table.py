"""The LALR table that Lark compiles from the grammar.

Compiling takes far longer than reading a model, so the result is stored beside this file, as JSON. If the
grammar has changed since, it is compiled afresh. Run this module to store it again.
"""

from __future__ import annotations

import json
import zlib
from functools import cache
from pathlib import Path
from typing import Any

GRAMMAR = Path(__file__).parent.with_name("relay.lark")
STORED = Path(__file__).with_name("table.json")
STARTS = ("file", "type", "tensor", "attrs", "device")
END = "$END"


def grammar_text() -> str:
    text = GRAMMAR.read_text("utf-8")
    # A checkout without symbolic links has the link's target as the file's only line.
    return text if "\n" in text else (GRAMMAR.parent / text).read_text("utf-8")


@cache
def load_table() -> dict[str, Any]:
    grammar = grammar_text()
    table: dict[str, Any] = json.loads(STORED.read_bytes())
    return table if table["checksum"] == zlib.crc32(grammar.encode()) else compile_table(grammar)


def compile_table(grammar: str) -> dict[str, Any]:
    """Plain data: the terminals in the order to try them, the rules, and each state's shifts and reductions.

    A shift/reduce conflict, which Lark would settle silently, is an error.
    """
    from lark import Lark
    from lark.common import ParserConf
    from lark.parsers.lalr_analysis import LALR_Analyzer, Shift

    lark = Lark(grammar, start=list(STARTS), parser="lalr", maybe_placeholders=True)
    analyzer: Any = LALR_Analyzer(ParserConf(lark.rules, {}, list(STARTS)), strict=True)
    analyzer.compute_lalr()  # type: ignore[no-untyped-call, unused-ignore]
    compiled = analyzer.parse_table
    rules = sorted(lark.rules, key=str)

    # Lark's own numbering varies from run to run, so number the states in order of discovery.
    found = [compiled.start_states[start] for start in STARTS]
    states = []
    for state in found:
        shifts: dict[str, int] = {}
        reductions: dict[str, list[str]] = {}
        for symbol, (action, argument) in sorted(compiled.states[state].items()):
            if action is not Shift:
                reductions.setdefault(str(rules.index(argument)), []).append(str(symbol))
                continue
            if argument not in found:
                found.append(argument)
            shifts[str(symbol)] = found.index(argument)
        states.append([shifts, {rule: " ".join(symbols) for rule, symbols in reductions.items()}])

    terminals = sorted(lark.terminals, key=lambda t: (-t.priority, -t.pattern.max_width, t.name))
    return {
        "checksum": zlib.crc32(grammar.encode()),
        "starts": [
            [start, found.index(compiled.end_states[start]), _reachable(start, rules)] for start in STARTS
        ],
        "terminals": [[str(t.name), t.pattern.type == "str", t.pattern.value] for t in terminals],
        "rules": [_describe(rule) for rule in rules],
        "states": states,
    }


def _describe(rule: Any) -> list[Any]:
    """``[symbol, builder, length, the positions that the builder takes]``; None stands for an absent one."""
    present = iter(enumerate(rule.expansion))
    taken: list[int | None] = []
    for absent in rule.options.empty_indices or [False] * len(rule.expansion):
        position, symbol = (None, None) if absent else next(present)
        if symbol is None or rule.options.keep_all_tokens or not (symbol.is_term and symbol.filter_out):
            taken.append(position)
    passes_through = rule.options.expand1 and len(taken) == 1 and not rule.alias
    builder = "same" if passes_through else str(rule.alias or rule.origin.name)
    return [str(rule.origin.name), builder, len(rule.expansion), taken]


def _reachable(start: str, rules: list[Any]) -> list[str]:
    symbols = [start]
    for name in symbols:
        below = {str(s.name) for rule in rules if rule.origin.name == name for s in rule.expansion}
        symbols += below.difference(symbols)
    return sorted(name for name in symbols if name.isupper())


def _store() -> None:
    def section(value: Any) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(json.dumps(row, separators=(",", ":")) for row in value) + "\n]"

    sections = (f'"{name}": {section(value)}' for name, value in compile_table(grammar_text()).items())
    STORED.write_text("{" + ",\n".join(sections) + "}\n", "utf-8")


if __name__ == "__main__":
    _store()
