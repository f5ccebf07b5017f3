import numpy as np
import pytest
from hypothesis import given, settings
from support import assert_reads_back, fixture_text, reprinted

import relaytext as rt
from relaytext import Call, Constructor, Function, If, Let, Module, Op, Tuple, TupleGetItem, Var
from relaytext.testing import strategies


def call(name, *args, **attrs):
    return Call(Op(name), args, attrs)


@settings(max_examples=300)
@given(strategies.modules())
def test_any_module_reads_back(module):
    assert_reads_back(module)


@given(strategies.exprs())
def test_any_expression_reads_back(expr):
    assert_reads_back(expr)


def test_a_module_built_in_python_prints_in_tvms_layout():
    x = Var("x", rt.TensorType((), "int8"), virtual_device="cuda:1")
    body = call("add", call("sin", x), call("cos", call("tan", x)))
    assert rt.print(Module({"main": Function([x], body)})).splitlines() == [
        '#[version = "0.0.5"]',
        "def @main(%x {virtual_device=VirtualDevice(device_type=2, virtual_device_id=1)}: int8) {",
        "  %0 = tan(%x);",
        "  %1 = sin(%x);",
        "  %2 = cos(%0);",
        "  add(%1, %2)",
        "}",
    ]


def test_a_variable_is_renamed_only_where_it_would_clash():
    w, hider, w1, left, right = map(Var, ["w", "w", "w1", "s", "s"])
    body = Tuple([Function([left], left), Function([right], right), Function([hider, w1], w)])
    again = rt.parse_expr(rt.print(Function([w], body)))
    assert [var.name_hint for var in rt.bound_vars(again)] == ["w", "s", "s", "w2", "w1"]


def awkward_programs():
    x, twin, t, field, go = map(Var, ["x", "x", "t", "t.0", "t.1"])
    shared, chain = call("exp", t), Let(x, t, x)
    looping = Let(go, call("on_device", Function([], Call(go, []))), go)
    yield Function([t, field], Tuple([TupleGetItem(t, 0), field]))
    yield Function([t], looping)
    yield Tuple([Let(x, t, x), Let(twin, t, twin), x])
    yield Tuple([Function([x], x), Function([twin], twin), call("f", Function([x], t))])
    yield Let(x, call("f", x), x)
    yield call("f", k=rt.FloatImm("bfloat16", -np.inf), t=rt.TensorType([rt.MetaRef("tir.Var", 1)]))
    yield Function([x], Tuple([Op("x"), x]))
    yield Tuple([chain, Let(twin, t, chain)])
    yield call("add", If(t, shared, t), call("abs", call("abs", shared)))
    yield Tuple([TupleGetItem(each, 0) for each in (rt.const(1), rt.const(0.5), rt.GlobalVar("g"), Op("f"))])
    yield Tuple([Op("Upper"), Constructor("lower"), Call(Constructor("lower"), []), Call(Op("fn"), [])])
    yield call("f", **{"": 1, "a=b": 2, "nanf": 3, "True": {None: 4, (5,): rt.GlobalVar("it's")}})
    yield call(
        "f",
        text="\udcff\ud800 \\x41",
        small=rt.IntImm("uint8", 200),
        array=np.eye(2),
        type=rt.RefType(rt.TupleType([])),
    )
    yield Var("x", rt.TupleType([rt.TypeVar("int8"), rt.TypeVar("flaot32"), rt.TensorType((), "")]))
    yield Tuple(
        [Var(name, span=rt.Span(name)) for name in ("a:1:2 */ b", "two\nlines", "`q`", "x-malformed-ir")]
    )


@pytest.mark.parametrize("expr", list(awkward_programs()))
def test_awkward_programs_read_back(expr):
    assert_reads_back(expr)
    assert_reads_back(
        Module({"a": Function([], call("g", call("h"))), "b": Function([], expr), "c": Function([], expr)})
    )


def test_a_later_function_may_use_what_an_earlier_one_printed_in_place():
    branch = If(rt.const(True), inner := call("f"), rt.const(1))
    assert_reads_back(
        Module({"a": Function([], call("g", branch)), "b": Function([], Tuple([branch, inner]))})
    )


def test_a_free_variable_of_one_function_does_not_rename_anothers_parameter():
    free, param = Var("x"), Var("x")
    module = Module({"a": Function([], free), "b": Function([param], param)})
    assert "def @b(%x)" in rt.print(module)
    assert_reads_back(module.with_function("c", Function([], call("f", free))))


def test_a_span_keeps_any_name():
    for name in ("a:1:2 */ b", "two\nlines", "`q`", " lead", "/* ty=int8 */"):
        assert rt.parse_expr(rt.print(Tuple([], span=rt.Span(name, 3, 3, 4, 4)))).span == rt.Span(
            name, 3, 3, 4, 4
        )


def test_spelling_survives_a_rewrite():
    text = fixture_text("written/comments.relay")
    module = rt.rewrite(rt.parse(text), lambda node: Op("add") if repr(node) == "multiply" else node)
    assert rt.print(module) == text.replace("multiply", "add")


@pytest.mark.parametrize(
    "text",
    [
        "def @b() { /* 1 */ f(/* 2 */ g(1), // 3\n 2) // 4\n // 5\n } // 6\n"
        "// 7\ndef @a(%x /* 8 */) { // 9\n%x }",
        "fn (%x) { match (%x) { // 1\n A => 1, // 2\n // 3\n B => { // 4\n %x // 5\n }, // 6\n } }",
        "// 1\nlet %a = ( // 2\n let %b = 1; /* 3\n   more */ %b // 4\n); // 5\n%a // 6",
        "fn (%x) { if (%x) { // 1\n %x } /* 2 */ else { %0 = f(); // 3\n let %y = %0; // 4\n"
        "g(); // 5\n %x } }",
    ],
)
def test_comments_are_kept_wherever_they_stand(text):
    once = reprinted(text)
    for mark in "123456789":
        assert once.count(f"// {mark}") + once.count(f"/* {mark}") == text.count(f"// {mark}") + text.count(
            f"/* {mark}"
        )
    assert reprinted(once) == once
    assert rt.structural_equal(rt.parse(once), rt.parse(text))


def test_canonical_text_is_the_same_whatever_the_spelling():
    one = """#[device g = "cuda:0"] // a remark
        def @b(%x <virtual_device=g>) { %5 = nn.leaky_relu(%x, alpha=1) /* ty=int8 */;
            sum(%5, keepdims=1, axis=[0]) }
        def @a(z=1, y={k=2}) { nn.softmax(meta[relay.Constant][2] /* ty=int8 span=s:1:1 */ + 1, axis=-1) }"""
    assert reprinted(one, "canonical").splitlines() == [
        '#[version = "0.0.5"]',
        "#[device cuda0 = VirtualDevice(device_type=2, virtual_device_id=0)]",
        'def @a(y={"k"=2}, z=1) {',
        "  %0 = add(meta[relay.Constant][2] /* ty=int8 */, 1);",
        "  nn.softmax(%0)",
        "}",
        "",
        "def @b(%x {virtual_device=cuda0}) {",
        "  %0 = nn.leaky_relu(%x, alpha=1f);",
        "  sum(%0, axis=[0], keepdims=True)",
        "}",
    ]


def test_canonical_text_does_not_show_whether_constants_are_shared():
    one, other = rt.Constant(np.ones(4)), rt.Constant(np.ones(4))
    assert rt.print(Tuple([one, one]), style="canonical") == rt.print(Tuple([one, other]), style="canonical")
