import re
import tracemalloc
import warnings

import numpy
import pytest
from hypothesis import given, settings

import relaytext as rt
from relaytext.ir.agreement import types_agree
from relaytext.op.arrays import type_of_value
from relaytext.testing import strategies

LIST = "type List[A] { Cons(A, List[A]), Nil }"
#: ``%note(d)`` appends a digit to the number in ``%log``, and gives the digit.
NOTING = """let %log = ref(0);
let %note = fn (%d: int32) { let %w = ref_write(%log, ref_read(%log) * 10 + %d); %d };"""


def value(text, inputs=None, **options):
    return rt.evaluate(rt.parse(text, name="p.relay"), inputs, **options)


def failure(text, inputs=None, **options):
    with pytest.raises(rt.EvaluationError) as caught:
        value(text, inputs, **options)
    return caught.value


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("let %a = 2; let %a = %a * %a; let %b = %a; %a + %b", 8),
        ("(1, (2, 3)).1.0", 2),
        ("if (3 < 2) { 1 / 0 } else { 5 }", 5),
        ("let %make = fn (%n) { fn (%x) { %x - %n } }; let %f = %make(1); %make(10)(%f(100))", 89),
        ("let %fact = fn (%n) { if (%n == 0) { 1 } else { %n * %fact(%n - 1) } }; %fact(5)", 120),
        ("let %f = fn (%n) { let %g = fn () { %f(%n - 1) }; if (%n == 0) { 7 } else { %g() } }; %f(3)", 7),
        ("let %r = ref(1); let %same = %r; let %w = ref_write(%same, 4); ref_read(%r)", 4),
        ('fn (%a, Primitive=1) { fn (%b, Composite="k") { %b + %b }(%a) }(4)', 8),
        ("call_lowered(fn (%a, %b) { %a - %b }, (5, 3))", 2),
        (
            f"{LIST} def @main() {{ match (Cons(1, Cons(2, Nil))) "
            "{ Cons(_, Cons(%x, _)) => %x, _ => 0 } }",
            2,
        ),
        (f"{LIST} def @main() {{ let %c = Cons; match (%c(6, Nil)) {{ Nil => 0, Cons(%x, %t) => %x }} }}", 6),
        ("match ((1, (2, 3))) { (%a, (_, %b)) => %a + %b }", 4),
    ],
)
def test_the_language(text, wanted):
    result = value(text)
    assert (type(result), result.shape, result.dtype, result) == (numpy.ndarray, (), "int32", wanted)


@pytest.mark.parametrize(
    ("expression", "log"),
    [
        ("(%note(1), %note(2), %note(3))", 123),
        ("(let %u = %note(1); %note)(%note(2))", 212),
        ("%0 = %note(1); %1 = %note(2); (%1, %0, %1)", 21),
        ("%0 = %note(1); let %f = fn () { %0 }; (%f(), %f())", 11),
        ("%0 = %note(1); let %f = fn () { %0 }; (%note(2), %f(), %f(), %0)", 12),
        ("%0 = %note(1); if (False) { %0 } else { %note(2) }", 2),
        ("%0 = %note(1); (if (False) { %0 } else { %note(2) }, if (False) { %0 } else { 0 })", 12),
        ("let %unused = %note(4); 0", 4),
    ],
)
def test_the_order_of_effects(expression, log):
    assert value(f"{NOTING} let %result = ({expression}); ref_read(%log)") == log


def test_a_value_of_a_data_type_goes_in_and_comes_out():
    text = f'{LIST} def @main(%list: List[int8]) {{ Cons(cast(9, dtype="int8"), %list) }}'
    long = rt.ConstructorValue("Nil")
    for number in range(3000):
        long = rt.ConstructorValue("Cons", [number % 100, long])
    result = value(text, [long])
    assert (result.name_hint, result.fields[0], result.fields[1].fields[0].dtype) == ("Cons", 9, "int8")
    assert repr(result).count("Cons") < 10
    assert "no constructor of List" in str(failure(text, [rt.ConstructorValue("Cons", [1])]))


COUNTING = """
def @down(%n: int32, %x: Tensor[(500), float32]) {{ if (%n == 0) {{ %x }} else {{ {} }} }}
def @main(%n: int32, %x: Tensor[(500), float32]) {{ @down(%n, %x) }}"""


def peak_of(module, inputs):
    rt.evaluate(module, inputs)
    tracemalloc.start()
    try:
        rt.evaluate(module, inputs)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "again",
    [
        "@down(%n - 1, negative(%x))",
        'let %r = on_device(@down(%n - 1, negative(%x)), virtual_device="cpu"); %r',
    ],
)
def test_a_tail_call_takes_no_memory(again):
    assert peak_of(rt.parse(COUNTING.format(again)), [2000, numpy.ones(500, "float32")]) < 30_000


def test_a_deep_recursion_needs_no_stack_and_keeps_no_dead_value():
    module = rt.parse(COUNTING.format("@down(%n - 1, negative(%x)) + 1f"))
    assert rt.evaluate(module, [3001, numpy.ones(500, "float32")])[0] == 3000
    assert peak_of(module, [2000, numpy.ones(500, "float32")]) < 2000 * 1000  # an array takes 2,000 bytes


def test_a_long_chain_frees_each_value_after_its_last_use():
    lets = "".join(f"let %v{n + 1} = negative(%v{n});" for n in range(2000))
    module = rt.parse(f"fn (%v0: Tensor[(5000), float32]) {{ {lets} %v2000 }}")
    assert peak_of(module, [numpy.ones(5000, "float32")]) < 200_000


@pytest.mark.parametrize(
    ("text", "line", "reason"),
    [
        ("let %z = 0;\n7 / %z", 2, "divide: an integer is divided by zero"),
        ("let %f = fn () {\n%f() }; %f()", 2, "50 calls of functions, the limit of max_calls"),
        (
            f"{LIST} def @main() {{\nmatch? (Nil) {{ Cons(%x, _) => %x }} }}",
            2,
            "no clause of the match covers Nil",
        ),
        ("\nif (1) { 1 } else { 2 }", 2, "must be a scalar bool, not int32"),
        ("\n(1, 2).2", 2, "a tuple of 2 fields has no field 2"),
        ("let %f = 1;\n%f(2)", 2, "int32 is called, but it is not a function"),
        ("let %f = fn (%a) { %a };\n%f()", 2, "%f takes 1 argument, not 0"),
        ("\nref_read(1)", 2, "expected a reference"),
        ("\nacme.fft(1)", 2, "acme.fft is neither an operator of TVM 0.19 nor a registered one"),
        ("abs(\nmeta[relay.Constant][0])", 2, "the text came without its metadata"),
        ("def @main() {\n@gone(1) }", 2, "@gone is not defined"),
        ("\nmemory.kill(1)", 2, "lowered code cannot be evaluated"),
        ('\nones(shape=[1000000, 1000000, 1000], dtype="int8")', 2, "too large for memory"),
        ("fn () { (1, ref(1)) }", 1, "the result holds a reference"),
        ("fn () { fn () { 1 } }", 1, "the result holds a function"),
    ],
)
def test_what_is_undefined_is_an_error_with_its_place(text, line, reason):
    error = failure(text, max_calls=50)
    assert reason in error.reason
    assert str(error).startswith(f"p.relay:{line}:")
    assert str(error).endswith("^")


def test_a_variable_outside_its_scope_is_refused():
    v, flag = rt.Var("v"), rt.const(True)
    let = rt.Let(v, rt.op.abs(1), v)
    for body in (
        rt.Tuple([rt.op.abs(v), let]),
        rt.Tuple([rt.If(flag, let, flag), v]),
        rt.Tuple([rt.Function([v], v), v]),
    ):
        with pytest.raises(rt.EvaluationError, match="%v is used outside its scope"):
            rt.evaluate(body)
    with pytest.raises(rt.EvaluationError, match="%v is bound a second time"):
        rt.evaluate(rt.Let(v, flag, let))


TWO = "fn (%x: Tensor[(?, 2), int8], %pair: (float16, bool), %idle: int32) { (%x, %pair.0) }"


def test_inputs_go_by_name_or_in_order_and_numbers_take_their_type():
    for inputs in ({"%x": [[1, 2.0]], "pair": [3, True]}, [numpy.array([[1, 2]], "int8"), (3, 1)]):
        x, half = value(TWO, inputs)
        assert (x.dtype, x.tolist(), half.dtype, half) == ("int8", [[1, 2]], "float16", 3)
    assert (
        rt.evaluate(rt.parse_expr("free_var %a; free_var %b; %a - %b"), {"b": 1.0, "a": 3.0}).dtype
        == "float32"
    )
    assert value("fn (%x: bfloat16) { %x + %x }", [1.5]).dtype.name == "bfloat16"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": numpy.ones((1, 2), "int32")}, "must be Tensor[(?, 2), int8], not Tensor[(1, 2), int32]"),
        ({"x": [[1, 2, 3]]}, "not Tensor[(1, 3), int8]"),
        ({"x": [[1, 200]]}, "has 200, which does not fit in int8"),
        ({"x": [[1, 0.5]]}, "has 0.5, which does not fit in int8"),
        ({"x": [[1, 2], [3]]}, "lengths"),
        ({"x": "12"}, "must be an array, a number or a list of numbers, not str"),
        ({"pair": (1e9, True)}, "does not fit in float16"),
        ({"pair": 1}, "must have a tuple of 2"),
        ({"pairs": 1}, "there is no parameter %pairs; did you mean %pair?"),
        ({"idle": 0.5}, "%idle has 0.5"),
    ],
)
def test_a_wrong_input_is_refused_before_anything_runs(changes, message):
    assert message in str(failure(TWO, {"x": [[1, 2]], "pair": (1, True)} | changes))


def test_a_missing_input_is_named():
    assert "p.relay:1:31: no input is given to %pair" in str(failure(TWO, {"x": [[1, 2]]}))


def test_a_result_is_the_callers_own():
    x, module = (
        numpy.arange(4, dtype="float32"),
        rt.parse("fn (%x) { (%x, reshape(%x, newshape=[2, 2]), 1) }"),
    )
    for part in rt.evaluate(module, [x]):
        part[...] = 9
    assert (x.tolist(), x.flags.writeable, rt.evaluate(module, [x])[2]) == ([0, 1, 2, 3], True, 1)


def test_watch_gets_each_call_of_an_operator_and_no_warning_shows():
    seen = []
    text = 'let %f = fn (%a) { log(%a) }; on_device(%f(%f(1f)), virtual_device="cpu")'
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        value(text, watch=lambda call, found: seen.append((call.op_name, found.item())))
    assert seen == [("log", 0), ("log", -numpy.inf), ("on_device", -numpy.inf)]


def test_an_untyped_argmax_has_the_dtype_that_inference_gives_it():
    module = rt.parse("fn (%x: Tensor[(3i64), float32]) { let %y = exp(%x); argmax(%y) }")
    assert rt.evaluate(module, [[1, 3, 2]]).dtype == rt.infer_types(module)["main"].ret_type.dtype == "int64"


@settings(max_examples=100)
@given(strategies.modules(well_typed=True))
def test_a_generated_program_gives_a_value_of_its_type(module):
    try:
        result = rt.evaluate(module, rt.random_inputs(module))
    except rt.EvaluationError as error:
        assert re.search("divided by zero|does not fit in|shift|out of range", error.reason)  # noqa: PT017
    else:
        assert types_agree(type_of_value(result), module["main"].ret_type)


@settings(max_examples=100)
@given(strategies.modules())
def test_any_program_runs_or_is_refused(module):
    for function in module.functions.values():
        try:
            entry = module.with_function("main", function)
            rt.evaluate(entry, rt.random_inputs(entry), max_calls=100)
        except rt.RelayTextError as error:
            assert isinstance(error, rt.EvaluationError)  # noqa: PT017


def test_a_list_that_mixes_kinds_of_number_keeps_large_integers_exact():
    for dtype, numbers in (("uint64", [2**64 - 1, 1]), ("int64", [2**62 + 1, 1.0])):
        program = rt.parse(f"fn (%x: Tensor[(2), {dtype}]) {{ %x }}")
        assert rt.evaluate(program, [numbers]).tolist() == numbers
    with pytest.raises(rt.EvaluationError, match="5, which does not fit in int64"):
        rt.evaluate(program, [[1, 1.5]])
