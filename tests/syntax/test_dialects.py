"""What older releases, forks, debug builds and people write."""

import pytest
from support import assert_reads_back, main_of, refusal, reprinted

import relaytext as rt


@pytest.mark.parametrize(
    ("digits", "dtype", "value"),
    [
        ("9", "int64", 9),
        ("-5000000000", "int64", -5 * 10**9),
        ("2", "float64", 2.0),
        ("1e-07", "float64", 1e-7),
    ],
)
def test_a_scalar_without_a_suffix_has_the_dtype_of_its_comment(digits, dtype, value):
    text = f"exp({digits} /* ty={dtype} */)"
    (scalar,) = rt.parse_expr(text).args
    assert (scalar.data.dtype, scalar.numpy()) == (dtype, value)
    assert reprinted(text) == text
    assert_reads_back(rt.parse(text))
    assert rt.parse_expr(f"{digits} /* from_string */ /* ty={dtype} */").data.dtype == dtype


def test_a_suffix_wins_over_the_comment():
    assert rt.parse_expr("2f /* ty=float64 */").data.dtype == "float32"
    assert_reads_back(rt.const(2).replace(checked_type=rt.TensorType((), "int64")))


def test_the_attributes_of_a_debug_build_come_back():
    text = "def @main() {\n  1\n}\nattributes {\n  'pool' = Pool(size=8, {\"a\": 1})\n  'runtime' = crt\n}\n"
    assert list(rt.parse(text).attrs) == ["pool", "runtime"]
    assert reprinted(text) == text
    assert_reads_back(rt.parse(text))


def test_a_fork_may_put_attributes_in_braces_and_spaces_in_a_span():
    call = rt.parse_expr(
        "nn.softmax(1, scale=2, relay.attrs.SoftmaxAttrs{axis=0}) /* span = tail 2 */ /* ty=int8 */"
    )
    assert (dict(call.attrs), call.span.source_name) == ({"scale": 2, "axis": 0}, "tail 2")
    assert call.checked_type == rt.TensorType((), "int8")
    assert rt.parse_expr("f(acme.TileAttrs{n=4})").attrs == {"n": 4, "attrs_type_key": "acme.TileAttrs"}


@pytest.mark.parametrize(
    "text",
    [
        "def @one(%n-2) { %n-2 } def @two(%n) { %n-2 }",
        "def @two(%n) { %n-2 } def @one(%n-2: int8) { %n-2 }",
        "def @two(%n) { let %one = fn (%n-2) { %n-2 }; %n-2 }",
    ],
)
def test_a_name_with_a_hyphen_means_nothing_outside_its_scope(text):
    calls = [node.op_name for node in rt.walk(rt.parse(text)) if isinstance(node, rt.Call)]
    assert calls == ["subtract"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def @pick<t>(%v: (t, t)) { %v.0 }", "as in @pick[t]"),
        ("def @swap<s, t>(%v: (s, t)) { %v }", "square brackets"),
        ("type Bag<t> { Put(t) }", "square brackets"),
        ("match (1) { case _ { 2 } }", "with no `case`"),
        ("fn (%v) {\n  %0 = abs(%v)\n  %1 = exp(%0)\n  %1\n}", "a statement ends with `;`"),
        ("fn (%v: Tensor[(16, 16), float32], %kern\nel: int8) { %v }", "as if a terminal had wrapped it"),
        ("fn (%kernel: int8) {\n  nn.bias_add(%kernel, %kernel, axis=1, w=%kern\nel)\n}", "wrapped"),
    ],
)
def test_a_refusal_names_the_cause(text, cause):
    assert cause in refusal(text).message


@pytest.mark.parametrize(
    ("target", "cause"),
    [("llvm -target=armv7l", "-mtriple"), ("c -link-params", "Executor"), ("llvm --system-lib=1", "Runtime")],
)
def test_an_old_target_option_says_where_it_went(target, cause):
    with pytest.raises(rt.RelayTextError, match=cause):
        rt.Target(target)


def test_an_offer_shows_a_control_character_as_text():
    assert refusal('fn (%"beta\\x07") { %beta }').message.endswith("did you mean %beta\\x07?")


def test_a_node_that_the_caller_gave_is_left_as_it_is():
    given = [rt.Var("v"), rt.Call(rt.Op("f"), [])]
    rt.parse("(meta[k][0] /* ty=int8 span=a:1:1 */, meta[k][1] /* ty=int8 */) // pair", meta={"k": given})
    rt.parse("// alone\nmeta[k][1]", meta={"k": given})
    assert [(n.checked_type, n.span, n.location, any(n.spelling)) for n in given] == [
        (None, None, None, False)
    ] * 2


def test_comments_stay_by_their_parameters():
    text = "fn (%rows, // how many\n /* unused */ %flag, %cols /* wide */) -> int8 /* result */ { 1 }"
    params = "  %rows, // how many\n  /* unused */\n  %flag,\n  %cols, /* wide */\n"
    wanted = f"/* result */\nfn (\n{params}) -> int8 {{\n  1\n}}"
    assert reprinted(text) == reprinted(wanted) == wanted


def test_only_tvms_own_words_stand_for_the_metadata():
    text = "def @f() {\n  1\n}\n// meta data omitted to save space\n"
    assert reprinted(text) == text


def test_comments_and_unused_temps_follow_their_function():
    module = rt.parse("// first\ndef @a() { %0 = f(); 1 }\n// second\ndef @b() { g() // why\n }")
    assert str(rt.Module({"b": module["b"]})).endswith("// second\ndef @b() {\n  g() // why\n}\n")
    for name, count in (("a", 1), ("b", 0)):
        alone = module.replace(functions={name: module[name]})
        assert sum("never used" in problem.message for problem in rt.check(alone)) == count
    assert "// why" in rt.print(rt.Tuple([main_of("fn () { g() // why\n }")]))


@pytest.mark.parametrize(
    "text",
    [
        "def @main(%s: , %t: ) {\n  let %u:  = copy(%s);\n  %u\n}\n",
        "def @main(%s:  /* ty= */) ->  {\n  %0 = (%s, 1, %s) /* ty=(, int32, ) */;\n"
        "  %0.0 /* ty= span=a:0:0 */\n}\n",
        "def @main(%f: fn (int8) -> ) {\n  %f\n}\n",
        "free_var %s: ;\ncopy(%s)",
    ],
)
def test_a_void_scalar_is_blank_as_in_tvm(text):
    module = rt.parse(text)
    assert rt.print(module) == text
    annotation = module["main"].params[0].type_annotation
    assert getattr(annotation, "ret_type", annotation) == rt.TensorType((), "")
    assert rt.structural_equal(rt.parse(rt.print(module, style="canonical")), module)
