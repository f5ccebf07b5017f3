"""What a text means. Many of these are texts that TVM refuses, misreads or crashes on."""

import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import TEXTS, fixture_text, main_of, nodes, reprinted

import relaytext as rt


def means(text, spelled_out):
    return rt.structural_equal(rt.parse(text), rt.parse(spelled_out))


@pytest.mark.parametrize(
    ("short", "long"),
    [
        ("%a + %b * %c", "add(%a, multiply(%b, %c))"),
        ("%a - %b - %c", "subtract(subtract(%a, %b), %c)"),
        ("%a < %b == %b >= %c", "equal(less(%a, %b), greater_equal(%b, %c))"),
        ("%a/%b", "divide(%a, %b)"),
        ("%a-1", "subtract(%a, 1)"),
        ("%c+%a*2f", "add(%c, multiply(%a, 2f))"),
        ("%a<=%b", "less_equal(%a, %b)"),
        ("%a.0+1", "add((%a).0, 1)"),
        ("1-2 -3", "subtract(subtract(1, 2), 3)"),
        ("--3", "3"),
        ("%a.1.0", "((%a).1).0"),
        ("f(%a).2", "(f(%a)).2"),
        ("%7 = -1; %07 != %a", "not_equal(-1, %a)"),
        ("g(%a); %b", "let %_ = g(%a); %b"),
        ("let %d:int8=%a;%d// done\n", "let %d: int8 = %a; %d"),
        ("let %d = let %e = %a; %e; %d", "let %d = (let %e = %a; %e); %d"),
        ("let %d = match %a { _ => %b }; %d", "let %d = (match (%a) { _ => { %b }, }); %d"),
        ("f <expression: 1>(%a) <expression: 2>", "f(%a)"),
        ("{ f(%a,) }", "f(%a)"),
        ("/* one /* in */ another **/ %a # note\n", "%a"),
        ("f(%a, k=nullptr, j=(2))", "f(%a, j=2, k=None)"),
    ],
)
def test_spellings_of_one_program(short, long):
    assert means(f"fn (%a, %b, %c) {{ {short} }}", f"fn (%a, %b, %c) {{ {long} }}")


@pytest.mark.parametrize(
    "name",
    [
        "aten::add_3",
        "conv.0.bias",
        "x.2",
        "feed:1",
        "p-q",
        "a/b",
        "a;b",
        "else",
        "inff2",
        "вес",
        "n$",
        "t<0>",
    ],
)
def test_a_name_is_read_as_tvm_prints_it(name):
    text = f"def @{name}(%{name}: int8) {{\n  abs(%{name})\n}}\n"
    function = rt.parse(text)[name]
    assert function.params[0].name_hint == name
    assert function.body.args == function.params
    assert reprinted(text) == text


def test_only_the_scope_tells_a_name_from_a_projection_or_a_division():
    body = main_of("fn (%n.1, %t, %u/v, %u) { (%n.1, %t.1, %u/v, %u/2) }").body
    assert [type(field) for field in body.fields] == [rt.Var, rt.TupleGetItem, rt.Var, rt.Call]


def test_a_let_hides_a_parameter():
    function = main_of("fn (%k) { let %k = 5; %k }")
    assert function.body.body is function.body.var is not function.params[0]


def test_a_lets_value_sees_the_old_variable_unless_it_is_a_function():
    let = main_of("fn (%k) { let %k = %k * 2; %k }").body
    assert let.value.args[0] is not let.var
    let = main_of("fn (%k) { let %k = fn () { %k() }; %k }").body
    assert let.value.body.op is let.var


def test_a_temp_above_a_recursive_let_uses_its_variable():
    let = main_of(fixture_text("tvm/let-used-above-its-binder.relay")).body
    assert let.value.args[0].body.op is let.var


def test_a_temp_can_be_used_above_the_block_that_defines_it():
    branch, cosine = main_of(fixture_text("tvm/if-temp-used-above-its-block.relay")).body.args
    assert cosine.args[0].args[0] is branch.true_branch


def test_the_latest_definition_of_a_temp_wins():
    module = rt.parse("""
        def @f(%x) { %0 = sin(%x); abs(%0) }
        def @g(%x) { if (%x) { %0 = cos(%x); abs(%0) } else { %0 = tan(%x); abs(%0) } }""")
    branches = module["g"].body.true_branch, module["g"].body.false_branch
    assert [branch.args[0].op.name for branch in branches] == ["cos", "tan"]
    assert rt.free_vars(module["g"]) == []


def test_an_unused_temp_leaves_no_node_but_is_noted():
    module = rt.parse("fn (%r) {\n  %3 = ref_write(%r, 1);\n  ref_read(%r)\n}")
    assert not nodes(module, rt.RefWrite)
    assert [(place.line, name) for name, place in module.unused] == [(2, "%3")]


def test_a_binder_marked_as_malformed_is_the_same_variable():
    module = rt.parse(fixture_text("tvm/function-under-two-names.relay"))
    assert module["alias"].params == module["main"].params
    assert rt.structural_equal(module["alias"], module["main"])


def test_each_function_keeps_its_parameter_names():
    text = "def @a(%input) {\n  %input\n}\n\ndef @main(%input) {\n  %input\n}\n"
    assert reprinted(text) == text


@pytest.mark.parametrize(
    ("literal", "dtype", "value"),
    [
        ("2147483647", "int32", 2**31 - 1),
        ("2147483648", "int64", 2**31),
        ("-9223372036854775808i64", "int64", -(2**63)),
        ("33554430f", "float32", 33554430.0),
        ("1.4142135623730951f64", "float64", math.sqrt(2)),
        ("9.88131e-324f64", "float64", 1e-323),
        ("-inff16", "float16", -math.inf),
        ("1.f32", "float32", 1.0),
        ("False", "bool", False),
    ],
)
def test_a_literal_keeps_its_value_through_printing(literal, dtype, value):
    array = rt.parse_expr(rt.print(rt.parse_expr(literal))).numpy()
    assert (array.dtype.name, array.item()) == (dtype, value)


def test_nan_is_a_float():
    assert math.isnan(rt.parse_expr("nanf").numpy())
    assert reprinted("(nanf, -nanf64)") == "(nanf, -nanf64)"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("-2e+250f", -2e250),
        ("1.00002e-05f", 1.00002e-05),
        ("8589934592", 2**33),
        ("True", True),
        ("?", rt.Any()),
        ("[1, [2i64, None]]", (1, (rt.IntImm("int64", 2), None))),
        (r'"say \"a\\b\"\n"', 'say "a\\b"\n'),
        (r'"\xC5\xBC"', "ż"),
        ('"*/ // #[metadata]"', "*/ // #[metadata]"),
        ('[[1], "a"]', ((1,), "a")),
        ('{"rows"=2}', {"rows": 2}),
        ("{axis=0}", {"axis": 0}),
        ("'main'", rt.GlobalVar("main")),
        ("VirtualDevice(?)", rt.VirtualDevice()),
        ("0.750000", rt.FloatImm("bfloat16", 0.75)),
    ],
)
def test_an_attribute_has_its_value_and_comes_back(written, value):
    text = f"fn (my.key={written}) {{\n  nn.layer_norm(epsilon={written})\n}}"
    function = rt.parse_expr(text)
    assert function.attrs == {"my.key": value}
    assert function.body.attrs == {"epsilon": value}
    assert rt.print(function) == text


def test_attributes_keep_their_order_with_the_device_last():
    function = rt.parse_expr('fn (e=1, virtual_device="cpu", d=2, type=3, b-c=4, a=5) { 0 }')
    assert rt.print(function).startswith('fn (e=1, d=2, type=3, b-c=4, a=5, virtual_device="cpu") {')


INT8 = rt.TensorType((), "int8")


@pytest.mark.parametrize(
    ("written", "type_"),
    [
        ("Tensor[(), int8]", INT8),
        ("bfloat16", rt.TensorType((), "bfloat16")),
        ("Tensor[(4,), float]", rt.TensorType((4,), "float32")),
        ("Tensor[(?, 2i64), custom[p]8]", rt.TensorType((rt.Any(), rt.IntImm("int64", 2)), "custom[p]8")),
        ("Tensor[(2), ]", rt.TensorType((2,), "")),
        ("(int8)", rt.TupleType([INT8])),
        ("ref(int8)", rt.RefType(INT8)),
        ("fn [T](T) -> T", rt.FuncType([rt.TypeVar("U")], rt.TypeVar("U"), [rt.TypeVar("U")])),
        ("integral", rt.TypeCall(rt.GlobalTypeVar("integral"))),
        ("meta[IncompleteType][2]", rt.OpaqueType(rt.MetaRef("IncompleteType", 2))),
        ("_", None),
    ],
)
def test_types(written, type_):
    assert (
        main_of(f"def @main(%x: {written}) {{ %x }} type integral {{ Zero }}").params[0].type_annotation
        == type_
    )


def test_an_extern_type_can_come_first():
    module = rt.parse("extern type Handle[T] def @main() { () }")
    assert module.type_definitions["Handle"].constructors == ()
    assert "main" in module


def test_a_constructor_is_a_value_or_a_call():
    declared = "type Box[T] { Full(T), Empty, 7 }\n"
    fields = main_of(
        declared + "def @main() { %0 = 7; (Full(T), Full, Full(Empty), Empty, %0, 7) }"
    ).body.fields
    assert [type(field) for field in fields] == [*[rt.Constructor] * 2, *[rt.Call] * 3, rt.Constant]


def test_the_fields_of_a_constructor_may_look_like_anything():
    fields = "Box(a, meta[IncompleteType][0], fn () -> (a,))"
    assert isinstance(main_of(f"type a[a] {{ {fields} }} def @main(%a) {{ {fields} }}").body, rt.Constructor)


def test_comments_become_types_and_spans():
    call = rt.parse_expr("f(1 /* ty=int32 */) /* net/old */ /* ty=(int8,) span=a/* b */ c:0:3:4 */")
    assert call.checked_type == rt.TupleType([INT8])
    assert (call.span.source_name, call.span.line, call.span.column) == ("a/* b */ c:0", 3, 4)
    assert call.args[0].checked_type == rt.TensorType((), "int32")


def test_tir_is_kept_as_text_although_its_braces_do_not_balance():
    module = rt.parse(fixture_text("tvm/module-with-tir.relay"))
    assert module["halve"].node.count("{") > module["halve"].node.count("}")
    assert isinstance(module["main"], rt.Function)


def test_an_expression_becomes_main_and_prints_as_it_came():
    text = "free_var %b;\nfree_var %a;\nsubtract(%b, %a)"
    module = rt.parse(text)
    assert [param.name_hint for param in module["main"].params] == ["b", "a"]
    assert rt.print(module) == text
    assert rt.print(module.with_function("other", rt.Function([], rt.const(1)))).startswith(
        "def @main(%b, %a)"
    )


def test_text_of_2020_with_its_own_marks():
    table = fixture_text("tvm/constant-shared.relay").partition("#[metadata]")[2].replace('"Map"', '"StrMap"')
    module = rt.parse(
        f"v0.0.4\nfree_var %x: float32\nfree_var %y\nf(%x, %y, meta[relay.Constant][0])\nMETADATA:{table}"
    )
    assert module["main"].body.args[2].numpy().tolist() == [0, 1, 2]
    assert rt.print(module).endswith(f"\nMETADATA:{table}")


def test_nodes_know_where_they_were_read():
    function = rt.parse("def @main(%x) {\n  %0 = exp(%x);\n  abs(%0)\n}", name="m.relay")["main"]
    assert [str(node.location) for node in (function.params[0], function.body.args[0])] == [
        "m.relay:1:11",
        "m.relay:2:8",
    ]


def test_threads_do_not_disturb_each_other():
    texts = [path.read_bytes().decode() for path in TEXTS] * 2
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(reprinted, texts)) == texts
