import json
import random
import re

import lark
import pytest
from support import TEXTS, every_text

import relaytext as rt
from relaytext.syntax.grammar import table

GRAMMAR = table.grammar_text()
COARSE = {"TENSOR": "tensor", "DEVICE": "device", "ATTRS": "attrs"}


@pytest.fixture(scope="module")
def stock():
    """Lark's own parsers for a file, and for the inside of a coarse token."""
    fine = GRAMMAR.replace("attr: ATTRS -> attrs_token\n    |", "attr:")
    return lark.Lark(GRAMMAR, start="file", parser="lalr"), lark.Lark(
        fine, start=[*COARSE.values()], parser="lalr"
    )


def stock_accepts(stock, text):
    try:
        tokens = stock[0].parse(text).scan_values(lambda token: token and token.type in COARSE)
        for kind, token in {(token.type, str(token)) for token in tokens}:
            stock[1].parse(token, start=COARSE[kind])
    except lark.UnexpectedInput:
        return False
    return True


def test_the_stored_table_is_what_lark_compiles():
    assert json.loads(table.STORED.read_bytes()) == table.compile_table(GRAMMAR)


def test_a_shift_reduce_conflict_is_an_error():
    with pytest.raises(lark.GrammarError, match="Shift/Reduce"):
        table.compile_table(GRAMMAR.replace("expr (EQ | NE) comparison", "expr (EQ | NE) expr"))


@every_text
def test_stock_lark_accepts_the_corpus(stock, path):
    assert stock_accepts(stock, path.read_text("utf-8"))


def test_stock_lark_agrees_on_texts_that_lack_a_mark(stock):
    dice, verdicts = random.Random(0), set()
    for path in (path for path in TEXTS if path.parent.name == "tvm" and "tir" not in path.name):
        text = path.read_text("utf-8").partition("#[metadata]")[0]
        for mark in dice.choices(list(re.finditer(r"[(),;{}]", text)), k=4):
            broken = f"{text[: mark.start()]} {text[mark.end() :].lstrip()}"
            try:
                rt.parse(broken)
                ours = True
            except rt.ParseError as error:
                if "expected" not in error.message:  # not a matter of syntax
                    continue
                ours = False
            assert stock_accepts(stock, broken) == ours, broken
            verdicts.add(ours)
    assert verdicts == {True, False}
