import json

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
