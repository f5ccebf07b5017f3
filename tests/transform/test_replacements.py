"""A replacement does what it says, or is refused. It changes nothing else."""

import numpy as np
import pytest

import relaytext as rt
from relaytext import DFPattern, op

HEAD = "def @main(%a: Tensor[(2, 3), float32], %h: float16, %flag: bool)"
#: Each call of %next gives another number, and the result shows how many there were.
COUNTING = """
let %count = ref(1f);
let %next = fn () {{ let %done = ref_write(%count, ref_read(%count) * 3f); ref_read(%count) }};
let %value = {};
(%value, ref_read(%count))"""


def program(body):
    return rt.parse(f"{HEAD} {{ {body} }}")


@pytest.mark.parametrize(
    ("pattern", "replacement", "before", "after"),
    [
        ("cumsum(%x)", "cumsum(%x, exclusive=False)", "cumsum(%a, exclusive=True)", "cumsum(%a)"),
        ("mean(%x)", "mean(%x, keepdims=False)", "mean(%a, axis=[1], keepdims=True)", "mean(%a, axis=[1])"),
        ("is_constant(%k) * %x", "%x * %k", "(2f * %a, %a * 3f)", "(%a * 2f, %a * 3f)"),
        ("%x * is_constant(%k)", "%x * %k", "(2f * %a, %a * 3f)", "(%a * 2f, %a * 3f)"),
        ("abs(%x * 2f)", "exp(%x * 2f)", "%0 = 2f * %a; (abs(%0), %0)", "%0 = 2f * %a; (exp(%0), %0)"),
        ("abs(%x)", "%x * (1f / sqrt(2f))", "abs(%h)", "%h * (1f16 / sqrt(2f16))"),
        ("abs(%x)", "%x * (1 / 2)", "abs(%a)", "%a * (1f / 2f)"),
        (
            "nn.softmax(%x)",
            "nn.log_softmax(%x, axis=1)",
            "nn.softmax(%a, axis=0)",
            "nn.log_softmax(%a, axis=1)",
        ),
    ],
)
def test_a_text_gives_what_it_says(pattern, replacement, before, after):
    rt.assert_structural_equal(DFPattern(pattern).rewrite(program(before), replacement), program(after))


@pytest.mark.parametrize(
    ("pattern", "replacement", "body", "message"),
    [
        ("exp", "abs", "exp(%a)", "needs the arguments of abs"),
        ("abs(exp)", "log(exp)", "abs(exp(%a))", "needs the arguments of exp"),
        ("%f(%x)", "(%f, %x)", "exp(%a)", "%f is exp, so a replacement can only call it"),
        ("npu.pool(%x)", "abs(%x)", "npu.pool(%a, kernel_size=3)", "lose the attribute kernel_size"),
        ("nn.correlation(%x, %y)", "%x * %y", "nn.correlation(%a, %a, kernel_size=3)", "kernel_size"),
        ("max(cumsum(%x))", "max(%x, axis=[1])", "max(cumsum(%a, axis=0))", "axis of cumsum"),
        ("max(max(%x))", "max(max(abs(%x)), axis=[0])", "max(max(%a, axis=[1]))", "axis of max"),
        (" \n", "%x", "%a", "a pattern cannot be empty"),
    ],
)
def test_a_text_that_makes_no_sense_or_loses_something_is_refused(pattern, replacement, body, message):
    with pytest.raises(rt.RelayTextError, match=message):
        DFPattern(pattern).rewrite(program(body), replacement)


CHOICE = "if (%c) { %x } else { %y }"


@pytest.mark.parametrize(
    ("pattern", "replacement", "value", "is_replaced"),
    [
        (CHOICE, "where(%c, %x, %y)", "if (%flag) { %next() } else { 5f }", False),
        (CHOICE, "where(%c, %x, %y)", "if (%next() > 2f) { 4f } else { 5f }", True),
        (CHOICE, "if (logical_not(%c)) { %y } else { %x }", "if (%flag) { %next() } else { 5f }", True),
        (CHOICE, "%x", "if (True) { %next() } else { negative(%next()) }", True),
        ("if (%c) { %x } else { %x }", "%x", "if (%next() > 2f) { 4f } else { 4f }", True),
        (
            f"({CHOICE}) - %z",
            f"negative(%z) + ({CHOICE})",
            "(if (%flag) { %next() } else { 5f }) - %next()",
            False,
        ),
        ("add", lambda found: op.add(*found.root.args[::-1]), "ref_read(%count) + %next()", True),
    ],
)
def test_effects_keep_their_turn(pattern, replacement, value, is_replaced):
    mod = program(COUNTING.format(value))
    result = DFPattern(pattern).rewrite(mod, replacement)
    assert (result is not mod) == is_replaced
    for flag in (True, False):
        assert rt.evaluate(result, {"flag": flag}) == rt.evaluate(mod, {"flag": flag})


def test_a_device_is_seen_through_a_second_let():
    mod = program('let %e <virtual_device="cuda"> = exp(%a); let %alias = %e; log(%alias)')
    assert DFPattern("log(exp(%x))").rewrite(mod, "%x") is mod


RANGE = """arange(0, %n, 1, dtype="int32",
  start=meta[relay.Constant][0], stop=meta[relay.Constant][1], step=meta[relay.Constant][2])"""


@pytest.mark.parametrize("body", [f"let %n = 6; {RANGE}", f"fn (%n: int32, Primitive=1) {{ {RANGE} }}(6)"])
def test_an_attribute_follows_a_bound_that_a_variable_holds(body):
    mod = rt.parse(body, meta={"relay.Constant": [np.array(bound, "int32") for bound in (0, 6, 1)]})
    result = DFPattern("6").rewrite(rt.infer_types(mod), "9")
    assert (rt.evaluate(result).tolist(), rt.check(result)) == (list(range(9)), [])
    assert result["main"].body.checked_type.shape == (9,)


def test_a_number_that_matched_a_float_is_an_integer_as_an_index():
    mod = rt.parse("fn (%x: Tensor[(5), float32]) { %x * 3f }")
    picked = rt.DFPattern("%a * 3").rewrite(mod, "take(%a, 3)")
    rt.assert_structural_equal(picked, rt.parse("fn (%x: Tensor[(5), float32]) { take(%x, 3) }"))
