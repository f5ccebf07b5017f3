import math

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relaytext as rt
from relaytext import testing
from relaytext.testing import strategies

X = "%x: Tensor[(6, 8), float32]"


def program(body, params=X):
    return rt.parse(f"def @main({params}) {{\n{body}\n}}", name="b.relay")


def compared(a, b, params=X, *args, **options):
    return rt.compare(program(a, params), program(b, params), *args, **options)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_a_sum_in_another_order_is_the_same_and_a_changed_term_is_not(dtype):
    params = ", ".join(f"%{name}: Tensor[(64), {dtype}]" for name in "abc")
    outcome = compared("(%a + %b) + %c", "%a + (%b + %c)", params)
    assert (bool(outcome), outcome.verdict, outcome.first) == (True, "same", None)
    assert 0 < outcome.error < 0.02
    assert compared("(%a + %b) + %c", "%a + (%b + %b)", params).verdict == "different"


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ("%x", "%x * 1.001f", "the result is off by 0.1% of its largest value"),
        ("(%x, %x * 0.0001f)", "(%x, %x * 0.0002f)", "field 1 of the result is off by 100%"),
        ("%x", 'cast(cast(%x, dtype="float16"), dtype="float32")', "is off by"),
        ("%x", 'cast(%x, dtype="float64")', "is Tensor[(6, 8), float64], not Tensor[(6, 8), float32]"),
        ("%x", "transpose(%x)", "is Tensor[(8, 6), float32]"),
        ("(%x,)", "%x", "not a tuple of 1 field"),
        ("abs(%x)", "exp(log(%x))", "has nan where"),
        ("sqrt(negative(abs(%x)) - 1f)", "%x", "where nan should be"),
        ("%x * 0f", "%x", "where all should be 0"),
        ("(%x, 16777217)", "(%x, 16777216)", "differs in 1 of its 1 integers"),
        ("%x", "reshape(%x, newshape=[5])", "only the second program fails: b.relay:2:1: reshape"),
    ],
)
def test_what_is_different(a, b, words):
    outcome = compared(a, b, X, {"x": numpy.linspace(-2, 3, 48, dtype="float32").reshape(6, 8)})
    assert not outcome
    assert str(outcome).startswith("different: ")
    assert words in str(outcome)


def test_the_tolerance():
    assert compared("%x", "%x * 1.001f", tol=0.002).error == pytest.approx(0.001, rel=0.01)
    assert compared("%x", "%x * 1.001f", tol=0.002)
    assert not compared("(%x, 1000)", "(%x, 1001)", tol=0.5)
    half = 'cast(%x, dtype="float16")'
    assert compared(f'cast({half} * 3f16 / 3f16, dtype="float32")', f'cast({half}, dtype="float32")')
    with pytest.raises(ValueError, match="from 0 up"):
        compared("%x", "%x", tol=math.nan)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("nn.relu(negative(abs(%x)))", "all zero"),
        ("%x > 1000f", "all zero"),
        ("log(negative(exp(%x)))", "no result is finite"),
        ("()", "empty"),
        ("strided_slice(%x, begin=[0], end=[0])", "empty"),
        ("acme.fft(%x)", "the first program fails: b.relay:2:1"),
    ],
)
def test_it_does_not_pass_when_it_tested_nothing(body, reason):
    outcome = compared(body, body)
    assert (bool(outcome), outcome.verdict) == (False, "inconclusive")
    with pytest.raises(AssertionError, match=f"inconclusive: .*{reason}"):
        testing.assert_same_values(program(body), program(body))


def test_zeros_that_depend_on_no_float_are_a_result():
    assert compared("zeros_like(%x)", 'zeros(shape=[6, 8], dtype="float32")')


def test_an_inconclusive_example_is_rejected_under_hypothesis():
    passed = []

    @given(st.sampled_from(["%x * 0f", "%x"]))
    def test(body):
        rt.assert_same_values(program(body), program(body))
        passed.append(body)

    test()
    assert passed == ["%x"]


@pytest.mark.parametrize("seed", range(4))
def test_each_branch_is_tried(seed):
    text, params = "if (%p) {{ %x }} else {{ if (%q) {{ {} }} else {{ %x }} }}", f"{X}, %p: bool, %q: bool"
    assert not compared(text.format("exp(%x)"), text.format("tanh(%x)"), params, seed=seed)


INTEGERS = "%x: Tensor[(6, 8), int32]"


@pytest.mark.parametrize(
    ("a", "b", "params"),
    [
        ("clip(%x, a_min=0f, a_max=6f)", "nn.relu(%x)", X),
        ("sigmoid(%x + 40f)", "sigmoid(%x * 3f + 40f)", X),
        ("(%x, nn.relu(%x - 70f))", "(%x, nn.relu(%x - 90f))", X),
        ("round(%x)", "floor(%x + 0.5f)", X),
        ("%x > %y", "%x >= %y", f"{X}, {X.replace('%x', '%y')}"),
        ("nn.relu(%x * %s)", "nn.relu(%x) * %s", f"{X}, %s: Tensor[(8), float32]"),
        ("take(%m, 0, axis=1)", "ones_like(take(%m, 0, axis=1))", "%m: Tensor[(70, 3), bool]"),
        ("1f / %x", "1f / abs(%x)", X),
        ("argmax(%x)", "argmax(abs(%x))", X),
        ("%x", "abs(%x)", "%x: float32"),
        ("%x / 3", "floor_divide(%x, 3)", "%x: int32"),
        ("%x", 'cast(cast(%x, dtype="int8"), dtype="int32")', INTEGERS),
        ("if (%n == 41) { exp(%x) } else { %x }", "%x", f"{X}, %n: int32"),
        ("if (max(%x) > 300f) { %x * 2f } else { %x }", "%x", X),
        ("%x", "reshape(%x, newshape=[2, 8])", "%x: Tensor[(?, 8), float32]"),
        ("where(%x > 1f, -1e9f, tanh(%x))", "where(%x > 1f, -1e9f, erf(%x))", X),
    ],
)
def test_a_mistake_that_ordinary_inputs_hide_is_found(a, b, params):
    assert compared(a, b, params).verdict == "different"


def test_the_report_says_which_inputs_showed_it():
    outcome = compared("clip(%x, a_min=0f, a_max=6f)", "nn.relu(%x)")
    assert str(outcome).startswith("different: on made-up inputs that are larger than usual, the result is")
    assert outcome.first.op_name == "nn.relu"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("nn.softmax(%x * 4f)", "exp(%x * 4f) / sum(exp(%x * 4f), axis=[1], keepdims=True)"),
        ("floor(%x / 3f * 6f)", "floor(%x * 0.33333331f * 6f)"),
        ("sin(exp(%x / 3f * 3f))", "sin(exp(%x))"),
        ("sum(%x)", "sum(sum(%x, axis=[0]))"),
    ],
)
def test_harder_inputs_do_not_blame_rounding_or_overflow(a, b):
    assert all(compared(a, b, seed=seed) for seed in range(3))


def test_a_branch_that_no_input_takes_is_forced():
    text = "if (sum(%x) * sum(%x) == 2f) {{ {} }} else {{ %x }}"
    assert compared(text.format("%x + %x"), text.format("%x * 2f"))
    outcome = compared(text.format("%x + %x"), text.format("%x * 3f"))
    assert str(outcome).startswith("inconclusive: no made-up input takes one branch of the if at b.relay:2:1")
    assert compared("if (False) { exp(%x) } else { %x }", "%x")


@pytest.mark.parametrize("clause", ["End => 1f", "Leaf(%v) => %v"])
def test_each_clause_of_a_match_is_tried(clause):
    text = """type T { End, Leaf(float32), Link(float32, T) }
    def @main(%t: T) { match (%t) { End => 1f, Leaf(%v) => %v, Link(%v, _) => %v } }"""
    assert rt.compare(rt.parse(text), rt.parse(text.replace(clause, f"{clause} * 2f"))).verdict == "different"


def test_a_result_that_never_moves_tests_nothing():
    outcome = compared("sign(abs(%x) + 1f)", "sign(%x * %x + 1f)")
    assert str(outcome).startswith("inconclusive: each result is one number")
    assert compared("ones_like(%x)", "%x * 0f + 1f")


def test_a_kernel_that_reuses_its_buffer_hides_no_difference():
    buffer = numpy.empty((6, 8), "float32")
    rt.register_op(
        "acme.twice", infer=lambda args, attrs: args[0], evaluate=lambda args, _: numpy.add(*args * 2, buffer)
    )
    assert compared("acme.twice(%x)", "acme.twice(abs(%x))").verdict == "different"


def test_a_wrong_seed_and_the_largest_floats():
    with pytest.raises(rt.RelayTextError, match="the seed is an integer"):
        compared("%x", "%x", seed=None)
    assert not compared("%x * 1e308f64", "%x * -1e308f64", "%x: Tensor[(9), float64]")


def test_parameters_pair_by_name_and_then_by_position():
    a = program("%p - %q", "%p: float32, %q: float32")
    assert rt.compare(a, program("%p - %q", "%q: float32, %idle: int8, %p: float32"))
    assert rt.compare(a, program("%u - %v", "%u: float32, %v: float32"), {"v": 2})
    bound = program("%p - 2f", "%p: float32")
    assert rt.compare(a, bound, {"q": 2})
    assert rt.compare(bound, a, {"q": 2})
    assert not rt.compare(bound, a, {"q": 3})
    with pytest.raises(rt.EvaluationError, match="only the first program has %q"):
        rt.compare(a, bound)
    with pytest.raises(rt.EvaluationError, match="there is no parameter %r"):
        rt.compare(a, a, {"r": 1})
    with pytest.raises(rt.EvaluationError, match="must be float32"):
        rt.compare(a, a, {"p": numpy.ones(2)})


def test_an_open_size_takes_that_of_the_other_program():
    assert rt.compare(program("exp(%x)", "%x: Tensor[(?, ?), float32]"), program("exp(%x)"))


NETWORK = (
    "%x: Tensor[(1, 4, 6, 6), float32], %w: Tensor[(4, 4, 3, 3), float32], %v: Tensor[(4, 4, 3, 3), float32]"
)
PLAIN = "tanh(nn.conv2d(sigmoid(nn.conv2d(%x, %w, padding=[1, 1])) * 2f, %v, padding=[1, 1]))"
CHANNELS_LAST = """%0 = transpose(%x, axes=[0, 2, 3, 1]);
%1 = nn.conv2d(%0, %w, padding=[1, 1], data_layout="NHWC");
%2 = sigmoid(%1);
%3 = fn (%a, %b, Primitive=1) {
  nn.conv2d(%a, %b * 2f, padding=[1, 1], data_layout="NHWC") /* span=second:0:0 */
};
%4 = tanh(%3(%2, %v));
transpose(%4, axes=[0, 3, 1, 2])"""


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("sigmoid", "erf", 4),
        ("* 2f", "* 3f", 6),
        ("tanh", "abs", 8),
        ("[0, 3, 1, 2]", "[0, 3, 2, 1]", 9),
        ("%w, padding=[1, 1]", "%w, padding=[2, 1, 0, 1]", 3),
    ],
)
def test_the_first_wrong_call_is_found_across_layouts_and_fusion(old, new, line):
    assert compared(PLAIN, CHANNELS_LAST, NETWORK)
    outcome = compared(PLAIN, CHANNELS_LAST.replace(old, new), NETWORK)
    assert outcome.first.location.line == line
    assert f"\nfirst at b.relay:{line}:" in str(outcome)
    assert ("(second)" in str(outcome)) == (line == 6)


def test_neither_a_mask_nor_a_right_slice_hides_a_wrong_call():
    masked = "%0 = {}(%x);\nnn.softmax(where(%x > 1f, -1e30f, %0))"
    assert compared(masked.format("tanh"), masked.format("erf")).first.op_name == "erf"
    joined = "%0 = split(concatenate((exp(%x), {}(%x))), indices_or_sections=2);\nabs(%0.0) * %0.1"
    assert compared(joined.format("tanh"), joined.format("erf")).first.op_name == "erf"


def test_most_generated_programs_test_something():
    verdicts = []

    @settings(max_examples=100)
    @given(strategies.modules(well_typed=True))
    def run(module):
        verdicts.append(rt.compare(module, rt.parse(rt.print(module, style="canonical"))).verdict)

    run()
    assert "different" not in verdicts
    assert verdicts.count("inconclusive") < len(verdicts) / 10
