import numpy as np
import pytest

import relaytext as rt


def assert_is(expr, text):
    assert rt.structural_equal(expr, rt.parse_expr(text), map_free_vars=True), rt.print(expr)


def test_variables_that_come_in_become_parameters_in_order_of_use():
    f = rt.parse_expr("fn (%a, %b, %c) { add(%b, subtract(%a, %c)) }")
    a, b, c = f.params
    p, q = rt.Var("p"), rt.Var("q")
    assert rt.Bind(f, {a: p, b: rt.Tuple([q, c])}).params == (c, q, p)


def test_devices_attributes_and_their_spelling_stay():
    f = rt.parse_expr('fn (%a, %b <virtual_device="cuda">, key=1, virtual_device="cpu:0") { add(%a, %b) }')
    assert rt.print(rt.Bind(f, {"a": 1})).splitlines() == [
        'fn (%b <virtual_device="cuda">, key=1, virtual_device="cpu:0") {',
        "  add(1, %b)",
        "}",
    ]


def test_replacement_is_simultaneous_and_keeps_sharing():
    expr = rt.parse_expr("free_var %a; free_var %b; %0 = subtract(%a, %b); %1 = exp(1f); (%0, %0, %1)")
    a, b = rt.free_vars(expr)
    first, second, untouched = rt.ExprBinder({a: b, b: a}).visit(expr).fields
    assert first is second
    assert first.args == (b, a)
    assert untouched is expr.fields[2]


def test_nothing_to_do_gives_the_same_object():
    f = rt.parse_expr("fn (%a) { exp(%a) }")
    other = {rt.Var("z"): rt.const(1)}
    assert rt.Bind(f, other) is rt.ExprBinder(other).visit(f) is rt.substitute_bound_vars(f, other) is f


def test_a_variable_that_was_free_stays_free():
    f = rt.parse_expr("fn (%a) { free_var %z; add(%a, %z) }")
    (z,) = rt.free_vars(f)
    assert rt.Bind(f, {"a": z}).params == ()


@pytest.mark.parametrize("text", ["let %v = 1; %v", "(fn (%v) { %v },)", "match (1) { %v => %v }"])
def test_a_variable_that_is_bound_inside_is_refused(text):
    expr = rt.parse_expr(text)
    with pytest.raises(rt.RelayTextError, match="%v is bound inside"):
        rt.Bind(expr, {rt.bound_vars(expr)[0]: rt.const(1)})


def test_parameters_are_replaced_in_place():
    f = rt.parse_expr("fn (%a, %b) { add(%a, %b) }")
    a, b = f.params
    new = rt.Var("new", virtual_device="cuda")
    result = rt.substitute_bound_vars(f, {a: new})
    assert result.params == result.body.args == (new, b)
    with pytest.raises(rt.RelayTextError, match="can only become a variable"):
        rt.substitute_bound_vars(f, {a: rt.const(1)})
    with pytest.raises(rt.RelayTextError, match="twice"):
        rt.substitute_bound_vars(f, {a: b})
    with pytest.raises(rt.RelayTextError, match="bound inside"):
        rt.ExprBinder({a: new}).visit(f)


TYPED = """fn (%a: float32, %b: float32) {
  let %v /* ty=float32 */ = exp(%a) /* ty=float32 */;
  (negative(%v) /* ty=float32 */, sqrt(%b) /* ty=float32 */) /* ty=(float32, float32) */
} /* ty=fn (float32, float32) -> (float32, float32) */"""


def test_inferred_types_stay_where_they_are_still_true():
    f = rt.parse_expr(TYPED)
    assert rt.print(rt.Bind(f, {"a": 1.0})).count("ty=") == rt.print(f).count("ty=") - 1


def test_inferred_types_that_would_be_false_are_worked_out_again():
    function = rt.parse_expr(TYPED)
    bound = rt.Bind(function, {function.params[0]: rt.const(1)})
    assert [field.checked_type.dtype for field in bound.body.body.fields] == ["int32", "float32"]


WEIGHTS = "fn (%weight: Tensor[(2, ?), float32], %step: int64, %flag: bool) { (%weight, %step, %flag) }"


def test_arrays_and_numbers_become_constants():
    array = np.ones((2, 3), "float32")
    bound = rt.Bind(rt.parse_expr(WEIGHTS), {"weight": array, "step": 7, "flag": True})
    array[0, 0] = 5
    weight, step, flag = (field.numpy() for field in bound.body.fields)
    assert bound.params == ()
    assert (weight.tolist(), step.dtype, step, flag) == ([[1] * 3] * 2, "int64", 7, True)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"wieght": 1}, "did you mean weight"),
        ({"weight": np.ones((3, 3), "float32")}, r"1:5: %weight is Tensor\[\(2, \?\), float32\], but"),
        ({"weight": np.ones((2, 3), "float64")}, r"its value is Tensor\[\(2, 3\), float64\]"),
        ({"weight": 1.0}, r"its value is float32"),
        ({"step": 1.5}, "does not fit in int64"),
        ({"flag": 2}, "does not fit in bool"),
        ({"step": "7"}, "not str"),
        ({3: 1}, "a key must be"),
        ([], "expected a mapping"),
    ],
)
def test_a_bad_weight_is_refused(values, words):
    with pytest.raises(rt.RelayTextError, match=words):
        rt.Bind(rt.parse_expr(WEIGHTS), values)


def test_an_ambiguous_name_is_refused():
    params = [rt.Var("w"), rt.Var("w")]
    with pytest.raises(rt.RelayTextError, match="2 variables are named w"):
        rt.Bind(rt.Function(params, rt.Tuple(params)), {"w": 1})


def test_a_long_chain_does_not_recurse():
    def chain(head, first):
        lets = "".join(f"let %v{i + 1} = exp(%v{i});" for i in range(5000))
        return f"fn ({head}) {{ let %v0 = {first}; {lets} %v5000 }}"

    assert_is(rt.Bind(rt.parse_expr(chain("%x", "%x")), {"x": 1}), chain("", "1"))


def test_an_array_stays_on_the_device_of_its_parameter():
    function = rt.parse_expr('fn (%k <virtual_device="cuda:0">: Tensor[(3), float32]) { sqrt(%k) }')
    config = rt.CompilationConfig(["llvm", "cuda"], fallback_device_type="cpu")
    for each in (function, rt.Bind(function, {"k": np.ones(3, "float32")})):
        planned = rt.plan_devices(rt.Module.from_expr(each), config)
        (call,) = [node for node in rt.walk(planned) if getattr(node, "op_name", "") == "sqrt"]
        assert str(rt.placement(planned)[call]) == "cuda:0"
    value = rt.const(np.ones(3, "float32"))
    assert rt.Bind(function, {"k": value}).body.args == (value,)


def test_an_expression_that_is_given_by_name_must_fit():
    function = rt.parse_expr("fn (%k: Tensor[(?, 2), int16]) { %k }")
    wrong = rt.const(np.ones((2, 3), "int16"))
    with pytest.raises(rt.RelayTextError, match=r"%k is Tensor\[\(\?, 2\), int16\], but"):
        rt.Bind(function, {"k": wrong})
    assert rt.Bind(function, {function.params[0]: wrong}).body is wrong
    assert rt.Bind(function, {"k": rt.const(np.ones((7, 2), "int16"))}).params == ()


def test_a_number_can_be_a_bfloat16():
    function = rt.parse_expr("fn (%k: bfloat16) { %k }")
    assert [rt.Bind(function, {"k": k}).body.numpy() for k in (-1.5, 257, 259)] == [-1.5, 256, 260]
    with pytest.raises(rt.RelayTextError, match="does not fit"):
        rt.Bind(function, {"k": 3.4e38})


@pytest.mark.parametrize(("dtype", "name"), [("bfloat16", "bfloat16"), ("e4m3_float8", "float8_e4m3fn")])
def test_the_arrays_of_ml_dtypes_are_taken(dtype, name):
    array = np.array([0.5, 3], getattr(pytest.importorskip("ml_dtypes"), name))
    bound = rt.Bind(rt.parse_expr(f"fn (%k: Tensor[(2), {dtype}]) {{ %k }}"), {"k": array}).body.data
    assert (bound.dtype, bytes(bound.data)) == (dtype, array.tobytes())


def test_a_value_of_another_data_type_is_refused():
    mod = rt.parse("type A[t] { MkA(t) } type B[t] { MkB(t) } def @main(%a: A[int32], %b: B[int32]) { %a }")
    with pytest.raises(rt.RelayTextError, match=r"%a is A\[int32\], but its value is B\[int32\]"):
        rt.Bind(mod["main"], {"a": mod["main"].params[1]})
