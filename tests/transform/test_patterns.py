import numpy as np
import pytest
from hypothesis import given
from support import assert_reads_back, every_text, main_of, nodes

import relaytext as rt
from relaytext import DFPattern, op
from relaytext.testing import strategies

NET = """def @main(%image: Tensor[(1, 4, 8, 8), float32], %k1: Tensor[(4, 4, 1, 1), float32], %k2, %bias) {
  %0 = nn.conv2d(%image, %k1) /* span=stem:0:0 */;
  %1 = nn.bias_add(%0, %bias);
  // the first block
  %2 = nn.relu(%1) /* span=act:0:0 */;
  %3 = nn.conv2d(%2, %k2, groups=4, channels=4, kernel_size=[3, 3]);
  nn.relu(%3)
}
"""
LAYER = DFPattern("nn.relu(nn.bias_add(nn.conv2d(%x, %w), %b))", "nn.relu(nn.conv2d(%x, %w))")


def matches(pattern, text):
    return DFPattern(pattern).match(main_of(f"fn (%a, %b) {{ {text} }}").body)


def inlined(node):
    def rule(call):
        if isinstance(call, rt.Call) and isinstance(call.op, rt.Function) and "Wrapped" in call.op.attrs:
            return rt.ExprBinder(dict(zip(call.op.params, call.args, strict=True))).visit(call.op.body)
        return call

    return rt.rewrite(node, rule)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("exp(%x) + %y", "%a + exp(%b)"),
        ("(%x + %y) * exp(%y)", "exp(%a) * (%a + %b)"),
        ("%x - %x", "%0 = exp(%a); %0 - %0"),
        ("%x - %x", "2f - 2f"),
        ("%x*2", "2f64 * %a"),
        ("%x + 0.1f", "%a + 0.1f16"),
        ("%x + 0.1f", "%a + 0.1f64"),
        ("nn.conv2d(%x, %w, padding=[0, 0, 0, 0])", "nn.conv2d(%a, %b)"),
        ("nn.softmax(%x, axis=-1)", "nn.softmax(%a)"),
        ("nn.softmax(%x)", "nn.softmax(%a, axis=0)"),
        ("reshape(%x, newshape=[2, -1])", "reshape(%a, newshape=[2i64, -1i64])"),
        ('cast(%x, dtype="float")', 'cast(%a, dtype="float32")'),
        ("clip(%x, a_min=0, a_max=6)", "clip(%a, a_min=0f, a_max=6f)"),
        ("nn.dropout(%x).0", "nn.dropout(%a).0"),
        ("%t.1", "(%a, %b).1"),
        ("concatenate((%x, %y))", "concatenate((%a, %b), axis=1)"),
        ("%f(%x)", "@helper(%a)"),
        ("@helper(%x)", "@helper(%a)"),
        ("if (%c) { %x } else { %x }", "if (%a) { %b } else { %b }"),
    ],
)
def test_what_matches(pattern, text):
    assert matches(pattern, text)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [
        ("exp(%x) - %y", "%a - exp(%b)"),
        ("%x - %x", "exp(%a) - exp(%a)"),
        ("%0 = exp(%x); (%0, %0)", "(exp(%a), exp(%a))"),
        ("%x * 2", "%a * 3"),
        ("%x * 1f64", "%a * 1.00000001f64"),
        ("%x * 1f", "%a * 1.00000001f64"),
        ("nn.conv2d(%x, %w, padding=[1, 0, 1, 0])", "nn.conv2d(%a, %b, padding=[1, 1])"),
        ("%x * 1", "%a * True"),
        ("%x * 0f", "%a * 1e-60f64"),
        ("%x * 2", "%a * %b"),
        ("nn.softmax(%x, axis=0)", "nn.softmax(%a)"),
        ("nn.softmax(%x, axis=-1)", "nn.softmax(%a, meta[relay.attrs.SoftmaxAttrs][0])"),
        ("%t.0", "(%a, %b).1"),
        ("(%x, %y)", "(%a,)"),
        ("@helper(%x)", "@other(%a)"),
    ],
)
def test_what_does_not(pattern, text):
    assert matches(pattern, text) is None


def test_a_match_has_its_root_wildcards_and_calls():
    main = main_of(NET)
    first, second = LAYER.find(main)
    assert [call.op_name for call in first.calls] == ["nn.conv2d", "nn.bias_add", "nn.relu"]
    assert (first["w"], first["%b"]) == (main.params[1], main.params[3])
    assert (second.root, second["x"], "b" in second) == (main.body, first.root, False)
    with pytest.raises(KeyError, match="no wildcard %b"):
        second["b"]


def test_a_wildcards_type_is_inferred_when_it_is_limited():
    pointwise = DFPattern("free_var %w: Tensor[(?, ?, 1, 1), float32]; nn.conv2d(%x, %w)")
    depthwise = DFPattern("free_var %w: Tensor[(?, 1, 3, 3), float32]; nn.conv2d(%x, %w)")
    assert [[found["w"].name_hint for found in p.find(rt.parse(NET))] for p in (pointwise, depthwise)] == [
        ["k1"],
        ["k2"],
    ]


@pytest.mark.parametrize(
    ("pattern", "words"),
    [
        ("nn.relu(nn.conv2d(%x, %w, groups=1))", "line 6: nn.conv2d has groups=4, not 1"),
        (
            "nn.relu(nn.bias_add(nn.dense(%x, %w), %b))",
            "line 2: nn.conv2d(...) stands where the pattern has nn.dense(...)",
        ),
        ("nn.rellu(%x)", "there is no call of nn.rellu; did you mean nn.relu?"),
        ("nn.conv2d(%x)", "line 6: nn.conv2d has 2 arguments, not 1"),
        ("nn.conv2d(%x, %x)", "line 2: %x would be both %image and another, %k1"),
        (
            "free_var %x: int8; nn.relu(%x)",
            "line 3: nn.bias_add(...), as %x, is Tensor[(1, 4, 8, 8), float32], not int8",
        ),
        ("nn.relu(%x)", "line 5: nn.relu(...) matches"),
    ],
)
def test_explain_says_where_it_came_closest(pattern, words):
    assert DFPattern(pattern).explain(rt.parse(NET)) == words


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: DFPattern("exp(%x"), "<pattern>:1:7: the text is cut short"),
        (lambda: DFPattern("fn (%x) { %x }"), "cannot bind"),
        (lambda: DFPattern("def @f() { 1 }"), "not a module"),
        (lambda: DFPattern("if (%c) { %x } else { %y }").partition(rt.parse(NET)), "cannot wrap an if"),
        (lambda: DFPattern(), "needs a text"),
        (lambda: LAYER.rewrite(rt.parse(NET), "%b"), "%b is no wildcard of one of"),
        (lambda: LAYER.rewrite(rt.parse(NET), lambda found: None), "must give an expression"),
        (lambda: DFPattern("%x").partition(rt.parse(NET)), "nothing to wrap"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(rt.RelayTextError, match=words):
        mistake()


def test_a_replacement_takes_the_span_the_comments_and_a_type():
    new = DFPattern("nn.relu(%x)").rewrite(rt.infer_types(rt.parse(NET)), "maximum(abs(%x), 0f)")
    first = nodes(new, rt.Call)[2:4]
    assert [(call.op_name, call.span.source_name) for call in first] == [("abs", "act"), ("maximum", "act")]
    assert all(call.checked_type for call in nodes(new, rt.Call))
    assert "// the first block\n  %3 = maximum" in str(new)


def test_a_replacement_is_not_searched_again_and_sharing_stays():
    old = rt.parse(
        "fn (%a) { let %v = exp(exp(%a)); %0 = exp(%v); if (%a) { (%0, %0) } else { fn () { exp(%a) } } }"
    )
    new = DFPattern("exp(%x)").rewrite(old, "log(exp(%x))")
    wanted = """fn (%a) { let %v = log(exp(log(exp(%a)))); %0 = log(exp(%v));
        if (%a) { (%0, %0) } else { fn () { log(exp(%a)) } } }"""
    rt.assert_structural_equal(new, rt.parse(wanted))
    assert DFPattern("sin(%x)").rewrite(old, "%x") is old


def test_a_function_sees_inputs_that_were_already_replaced():
    new = DFPattern("exp(%x)").rewrite(main_of("fn (%a) { exp(exp(%a)) }"), lambda found: op.log(found["x"]))
    assert [call.op_name for call in nodes(new, rt.Call)] == ["log", "log"]


def test_a_node_that_two_replacements_share_stays_shared():
    shared = op.exp(1.0)
    for old in (program := rt.parse("fn (%a: float32) { abs(abs(%a)) }"), rt.infer_types(program)):
        new = DFPattern("abs(%x)").rewrite(old, lambda found: op.add(found["x"], shared))
        assert [call.op_name for call in nodes(new, rt.Call)] == ["exp", "add", "add"]


def test_a_wrong_comment_does_not_decide_a_type():
    old = rt.parse("fn (%a: Tensor[(5), int8]) { abs(max(%a) /* ty=Tensor[(5), int8] */) }")
    assert not DFPattern("free_var %x: Tensor[(5), int8]; abs(%x)").find(old)
    assert [problem.severity for problem in rt.check(DFPattern("abs(%x)").partition(old))] == ["note"]


def test_a_check_sees_both_orders():
    old = main_of("fn (%a) { 2f * %a }")
    new = DFPattern("%x * %k").rewrite(
        old, "%x / %k", check=lambda found: isinstance(found["k"], rt.Constant)
    )
    assert new.body.args[0] is new.params[0]


def test_each_match_binds_variables_of_its_own():
    new = DFPattern("exp(%x)").rewrite(rt.parse("fn (%a) { exp(exp(%a)) }"), "let %v = %x; %v * %v")
    assert rt.check(new) == []
    assert len(nodes(new, rt.Let)) == 2


def test_partition_wraps_the_largest_match_with_typed_parameters():
    old = rt.parse(NET)
    pattern = DFPattern("nn.conv2d(%x, %w)", *LAYER.texts)
    new = pattern.partition(old, {"Composite": "acme.layer", "Wrapped": 1})
    first, second = [f for f in nodes(new, rt.Function) if f.attrs]
    assert sorted(len(nodes(f, rt.Call)) for f in (first, second)) == [2, 3]
    assert all(param.type_annotation for f in (first, second) for param in f.params)
    assert rt.check(new) == []
    assert pattern.partition(new, {"Composite": "again"}) is new
    rt.assert_structural_equal(inlined(new), old)


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("%0 = exp(%a); (add(%0, %b), %0)", 0),
        ("%0 = exp(%a); add(%0, %0)", 0),
        ("%0 = add(exp(%a), %b); (%0, %0)", 1),
        ("add(%b, exp(%b))", 1),
    ],
)
def test_partition_skips_a_match_whose_inner_value_is_needed(text, count):
    old = rt.parse(f"fn (%a, %b) {{ {text} }}")
    new = DFPattern("add(exp(%x), %y)").partition(old, {"Wrapped": 1})
    assert len(nodes(new, rt.Function)) == 1 + count
    rt.assert_structural_equal(inlined(new), old)


def test_partition_takes_a_check_and_leaves_a_planned_module_planned():
    old = rt.parse(NET)
    old = old.with_function("main", rt.Bind(old["main"], {"k1": np.ones((4, 4, 1, 1), "float32")}))
    planned = rt.plan_devices(old, rt.CompilationConfig(["llvm"]))
    new = LAYER.partition(
        planned, {"Composite": "c"}, check=lambda found: isinstance(found["w"], rt.Constant)
    )
    assert len(nodes(new, rt.Function)) == 2
    assert rt.analysis.is_planned(new)
    assert rt.check_devices(new) == []


PAIRS = DFPattern("add(%x, %y)", "multiply(%x, %x)", "nn.relu(%f(%x, %y))", "%f(%x).0", "exp(%x)")


@given(strategies.modules(well_typed=True))
def test_inlining_a_partition_gives_the_program_back(module):
    new = PAIRS.partition(module, {"Wrapped": 1})
    assert rt.check(new) == []
    assert_reads_back(new)
    rt.assert_structural_equal(inlined(new), module)


@every_text
def test_so_it_does_for_the_corpus(path):
    module = rt.load(path)
    rt.assert_structural_equal(inlined(PAIRS.partition(module, {"Wrapped": 1})), module)


def test_the_command_lists_matches_or_explains(command, tmp_path):
    (path := tmp_path / "net.relay").write_text(NET)
    (other := tmp_path / "other.relay").write_text("1")
    status, out, _ = command("find", "nn.relu(%x)", other, path)
    wanted = [f"{path}:5: act: Tensor[(1, 4, 8, 8), float32]", f"{path}:7: -: Tensor[(1, 4, 6, 6), float32]"]
    assert (status, out.splitlines()) == (0, wanted)
    assert command("find", "nn.relu(nn.conv2d(%x, %w, groups=2))", path)[:2] == (
        1,
        f"{path}: no match: line 6: nn.conv2d has groups=4, not 2\n",
    )
    assert command("find", "nn.relu(%x)", path, tmp_path / "missing.relay")[0] == 2
