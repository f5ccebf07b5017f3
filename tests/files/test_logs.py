import html
import io
import json
import textwrap

import pytest
from support import TEXTS, fixture_text

import relaytext as rt

SMALL = "def @main(%x) {\n  exp(%x)\n}\n"

SURROUNDINGS = {
    "banner": lambda text: f"[09:30:00] pass.cc:7: After FuseOps\n{text}\nFinished in 1.5 s\n",
    "same-line": lambda text: f"[09:30:00] pass.cc:7: After FuseOps: {text}\nFinished\n",
    "colour": lambda text: (
        "After FuseOps\n" + "".join(f"\x1b[32m{line}\x1b[0m\n" for line in text.split("\n"))
    ),
    "indented": lambda text: "After FuseOps\n    " + text.replace("\n", "\n    ") + "\nFinished",
    "stamped": lambda text: "".join(
        f"09:30:{i:02} | {line}\n" for i, line in enumerate(f"After FuseOps\n{text}".split("\n"))
    ),
    "repr": lambda text: f"After FuseOps\n{text!r}\n",
    "notebook": lambda text: json.dumps(
        {"text": f"After FuseOps\n{text}".splitlines(True), "nbformat": 4}, indent=1
    ),
}


@pytest.mark.parametrize("around", SURROUNDINGS)
def test_every_dump_is_found_whatever_surrounds_it(around):
    for path in (path for path in TEXTS if path.stem != "comments"):
        text = path.read_text("utf-8")
        (dump,) = rt.read_log(SURROUNDINGS[around](text))
        assert dump.error is None, path
        assert "After FuseOps" in dump.label, path
        assert rt.structural_equal(dump.module, rt.parse(text)), path


def test_a_dump_starts_at_its_header_and_a_banner_may_take_two_lines():
    log = "noise\n\nRunning pass: Legalize, required: [\nInferType, ]\n\n" + fixture_text(
        "tvm/call-chain.relay"
    )
    assert [dump[:2] for dump in rt.read_log(log)] == [
        ("Running pass: Legalize, required: [ InferType, ]", 6)
    ]


def test_dumps_need_nothing_between_them():
    assert [dump.line for dump in rt.read_log(SMALL * 2 + fixture_text("tvm/match-typed.relay"))] == [1, 4, 7]


def test_dumps_in_python_containers():
    log = f"({SMALL}, {{'w': 1}})\n[def @main() {{ 1 }}, def @main() {{ 2 }}]\n"
    log += "{'k': Info(fn (%y) {\n  %y\n})}"
    assert [(dump.line, dump.error) for dump in rt.read_log(log)] == [
        (1, None),
        (5, None),
        (5, None),
        (6, None),
    ]


def test_a_broken_dump_is_reported_and_the_rest_are_read():
    log = f"one\n{SMALL[:-3]}\ntwo\n{SMALL.replace('%x)', '%y)', 1)}three\n{SMALL}"
    cut, wrong, fine = rt.read_log(log, name="run.log")
    assert "cut short" in cut.error.message
    assert (wrong.label, str(wrong.error.location), wrong.module) == ("two", "run.log:6:7", None)
    assert (fine.label, fine.error) == ("three", None)


def test_other_languages_are_not_dumps():
    script = "@I.ir_module\nclass Module:\n    @T.prim_func\n    def main(a: T.handle):\n        pass\n"
    assert not list(
        rt.read_log(f'{script}Traceback:\n  File "a.py"\nTypeError: expected fn (int32) -> int8\n')
    )


def only(log):
    (dump,) = rt.read_log(log)
    assert dump.error is None
    return dump


TYPED = fixture_text("networks/attention.relay")
HIGHLIGHTED = '<div><pre class="x">' + html.escape(TYPED).replace("%", "<span>%</span>") + "</pre></div>"


@pytest.mark.parametrize(
    "log",
    [
        HIGHLIGHTED,
        json.dumps({"cells": [{"text/html": HIGHLIGHTED.splitlines(True)}], "nbformat": 4}),
        json.dumps({"cells": [{"text/html": HIGHLIGHTED}], "nbformat": 4}, indent=1),
        "<html><p>" + html.escape(TYPED).replace("  ", "&nbsp; ").replace("\n", "<br/>") + "</p></html>",
    ],
    ids=["pre", "notebook-on-one-line", "notebook", "page"],
)
def test_a_dump_in_html(log):
    assert rt.structural_equal(only(log).module, rt.parse(TYPED))


@pytest.mark.parametrize("quote", ["", "> ", "> > "])
@pytest.mark.parametrize("width", [40, 61, 72])
def test_lines_that_mail_has_wrapped(quote, width):
    wrapped = [
        piece for line in TYPED.split("\n") for piece in textwrap.wrap(line, width, break_long_words=False)
    ]
    mail = "Hello,\n" + "".join(f"{quote}{line}\n" for line in wrapped) + "Thanks"
    assert rt.structural_equal(only(mail).module, rt.parse(TYPED))


def test_an_old_type_error_becomes_a_comment():
    log = (
        "In `f`: \nv0.0.4\nfn (%a: int8) {\n"
        "  %0 = abs(%a) an internal invariant was violated\nStack trace:\n  [bt] (0) {\n; ;\n"
        "  add(%0, 1f) unable to unify: `int8` and `float32`; \n}\n"
    )
    module = only(log).module
    assert rt.structural_equal(module, rt.parse("fn (%a: int8) { add(abs(%a), 1f) }"))
    assert "// unable to unify: `int8` and `float32`" in rt.print(module)


@pytest.mark.parametrize(
    "text",
    [
        "   |\n 7 |  def @f(%a: int8) {\n   |  ^^^^^^^^^^\n",
        "a.relay:1:8: no\n  def @f(%a: int8) {\n         ^\n",
        "It starts with `def @f(%a: int8) {` and then fails.\n",
        "Is def @main the entry point?\n",
        "%5 = load i32, ptr %4\n",
    ],
)
def test_a_quoted_piece_is_no_dump(text):
    assert not list(rt.read_log(text))


def test_a_fragment_has_free_variables():
    dump = only("...\n  %8 = add(%7.1, %w);\n  let %k = %8;\n  split(%k, %6, %v6)\n}\n")
    whole = "fn (%a, %w, %b, %c) { let %k = add(%a.1, %w); split(%k, %b, %c) }"
    assert (dump.line, dump.is_fragment) == (2, True)
    assert rt.structural_equal(dump.module, rt.parse(whole))


def test_the_rest_of_a_broken_dump_is_no_fragment():
    (dump,) = rt.read_log("def @main(%x) {\n  %0 = exp(%x);\nWARNING low memory\n  %1 = log(%0);\n  %1\n}\n")
    assert "cut short" in dump.error.message


def test_metadata_that_is_cut_off_from_its_dump_is_reported():
    text = fixture_text("tvm/constant-shared.relay").replace("#[metadata]", "WARNING low memory\n#[metadata]")
    assert [dump.error and dump.error.message for dump in rt.read_log(text)] == [
        None,
        "this metadata is cut off from its dump",
    ]


def test_the_metadata_after_a_debug_builds_attributes_is_kept():
    text = fixture_text("tvm/constant-shared.relay")
    text = text.replace("}\n\n#[metadata]", "}\nattributes {\n  'runtime' = cpp\n}\n\n#[metadata]")
    assert "attributes {" in text
    assert rt.print(only(f"After FuseOps\n{text}\nDone\n").module) == text


def operators_in(log):
    (dump,) = rt.read_log(log)
    assert dump.error is None
    return sorted(node.op_name for node in rt.walk(dump.module) if isinstance(node, rt.Call))


@pytest.mark.parametrize(
    "after",
    ["", "Cheers", "  Cheers", "Cheers, Sam", "```", "%5 is the slow one", "@sam any idea?", "}", "2"],
)
def test_a_fragment_needs_no_result_and_takes_none_from_the_words_after_it(after):
    log = f"Look:\n  %3 = tanh(%2);\n  %4 = sqrt(%3);\n  %5 = erf(%w);\n{after}\n"
    assert operators_in(log) == ["erf", "sqrt", "tanh"]


def test_a_fragment_keeps_the_values_that_its_last_line_does_not_use():
    assert operators_in("%3 = tanh(%2);\n%4 = sqrt(%2);\nerf(%4)\n") == ["erf", "sqrt", "tanh"]


def test_a_fragment_of_lets_needs_no_result():
    assert operators_in("let %a = tanh(%x);\nlet %b = sqrt(%a);\n") == ["sqrt", "tanh"]


def test_a_backslash_continues_a_line():
    assert operators_in('TEXT = """\\\ndef @main(%a, \\\n    %b) {\n  add(%a, \\\n %b)\n}"""\n') == ["add"]


@pytest.mark.parametrize(
    "prose", ["Use ``fn (%a) { %a }`` here.", "It prints fn (%a) and stops", 'The "def @main(%x)" line']
)
def test_code_within_a_sentence_is_no_dump(prose):
    assert list(rt.read_log(f"{prose}\nBye\n")) == []


def test_an_open_file_is_read_only_as_far_as_needed():
    file = io.StringIO(f"After a pass\n{SMALL}" * 100)
    assert next(rt.read_log(file)).line == 2
    assert file.tell() < 3 * len(SMALL) + 50
