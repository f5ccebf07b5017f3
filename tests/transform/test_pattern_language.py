"""Alternatives, conditions and lets in patterns, and what a replacement or a composite must keep."""

import numpy as np
import pytest
from support import nodes

import relaytext as rt
from relaytext import DFPattern, op
from relaytext.analysis.types import inference, remembered
from relaytext.transform.patterns import matching

HEAD = "def @main(%a: Tensor[(2, 3, 4), float32], %b: Tensor[(2, 3, 4), float32], %n: Tensor[(2), int8])"


def program(body):
    return rt.parse(f"{HEAD} {{ {body} }}")


@pytest.mark.parametrize(
    ("pattern", "body", "wildcards"),
    [
        ("abs(either(exp(%x) + %y, exp(%x)))", "(abs(exp(%a)), abs(%b + exp(%a)), abs(%a))", ["x", "x y"]),
        ("either(exp(%x), %x) - %x", "%0 = exp(%b); %0 - %0", ["x"]),
        ("%x * is_constant(%k)", "let %two = 2f; (%a * %b, %two * %a, %a * exp(1f))", ["k x"]),
        ('abs(has_dtype(%x, dtype="int8"))', "(abs(%a), abs(%n), abs(sum(%n)))", ["x", "x"]),
        ('has_dtype(cast(%x), dtype="int")', '(cast(%a, dtype="int32"), cast(%a, dtype="int8"))', ["x"]),
        (
            '%f(%x, Composite="k")',
            '(fn (%v, Composite="k") { %v }(%a), fn (%v, Composite="j") { %v }(%a), abs(%a))',
            ["f x"],
        ),
        (
            "nn.softmax(%x, axis=-1)",
            "(nn.softmax(%a, axis=2), nn.softmax(%a, axis=1), nn.softmax(%a))",
            ["x", "x"],
        ),
        ("mean(%x, axis=-1)", "(mean(%a, axis=[2]), mean(%a, axis=[1, 2]), mean(%a))", ["x"]),
        ("expand_dims(%x, axis=-1)", "(expand_dims(%a, axis=3), expand_dims(%a, axis=2))", ["x"]),
        ("concatenate(%x, axis=2)", "concatenate((%a, %b), axis=-1)", ["x"]),
        ("abs(exp(%x))", "let %e = exp(%a); let %alias = %e; abs(%alias)", ["x"]),
        ("%0 = exp(%x); %0 - abs(%0)", "let %e = exp(%a); let %f = abs(%e); %e - %f", ["x"]),
        ("%x / 1.41421f", "(%a / 1.4142135f, %a / 1.41422f, %a / 1.414214f)", ["x", "x"]),
        ("%x / 1.4142135f", "%a / 1.41421f", []),
        ("nn.relu", "nn.relu(abs(nn.relu(%a)))", ["", ""]),
    ],
)
def test_what_is_found(pattern, body, wildcards):
    assert [" ".join(sorted(found)) for found in DFPattern(pattern).find(program(body))] == wildcards


def test_the_attribute_of_a_global_function_matches():
    mod = rt.parse('def @r(%v, Compiler="npu") { %v } def @s(%v) { %v } def @main(%x) { @r(@s(%x)) }')
    assert [found["f"].name_hint for found in DFPattern('%f(%x, Compiler="npu")').find(mod)] == ["r"]


def test_alternatives_do_not_multiply(monkeypatch):
    monkeypatch.setattr(matching, "MAX_TRIES", 2000)
    optional = "".join(f"%{n + 1} = either(abs(%{n}), %{n});" for n in range(20))
    assert not DFPattern(f"%0 = exp(%x); {optional} %20").find(program("abs(" * 20 + "%a" + ")" * 20))
    fields = "".join(f"either(abs(%x{n}), %y{n}), " for n in range(20))
    tuples = program(f"(%a, {'abs(%a), ' * 20} %b)")
    assert not DFPattern(f"(%z, {fields} %z)").find(tuples)
    assert DFPattern(f"(%z, {fields} %w)").rewrite(tuples, "%z", check=lambda found: False) is tuples


def test_plain_forms_have_every_alternative():
    (template,) = DFPattern("either(abs(%x), either(exp(is_constant(%x)), log(%x)))").templates
    forms = {form.root.op_name: len(form.constants) for form in template.plain_forms()}
    assert forms == {"abs": 0, "exp": 1, "log": 0}


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: DFPattern("sum(%x, axis=%a)"), "<pattern>:1:1: an attribute cannot be a wildcard"),
        (lambda: DFPattern("either(%x)"), "two or more alternatives"),
        (lambda: DFPattern("has_dtype(%x)"), "one value and a dtype"),
        (lambda: DFPattern("abs(%x) oops"), r"(?s)\A(?!.*log).*oops"),
        (lambda: DFPattern("nn.relu").partition(program("%a")), "needs the arguments"),
        (lambda: DFPattern("abs(%x)").rewrite(program("%a"), "either(%x, %x)"), "only in a pattern"),
        (
            lambda: DFPattern("abs(either(%x + %y, %x))").rewrite(program("abs(%a)"), "%y"),
            "another alternative",
        ),
        (lambda: DFPattern("abs(%x)").rewrite(program("abs(%n)"), "%x * 0.5f"), "0.5 does not fit in int8"),
        (
            lambda: DFPattern("nn.softmax(%x)").rewrite(
                program("nn.softmax(%a, axis=0)"), "nn.fast_softmax(%x)"
            ),
            r"1:\d+: the replacement would lose the attribute axis of nn.softmax",
        ),
        (
            lambda: DFPattern("reverse(reverse(%x))").rewrite(
                program("reverse(reverse(%a, axis=0), axis=1)"), "%x"
            ),
            "would lose the attribute axis",
        ),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(rt.RelayTextError, match=words):
        mistake()


@pytest.mark.parametrize(
    ("pattern", "replacement", "before", "after"),
    [
        ("%f(abs(%x))", "%f(%x)", "sum(abs(%a), axis=[1])", "sum(%a, axis=[1])"),
        (
            "sum(%x, axis=[1])",
            "sum(%x, axis=[0])",
            "sum(%a, axis=[1], keepdims=True)",
            "sum(%a, axis=[0], keepdims=True)",
        ),
        (
            "abs(max(%x))",
            "exp(max(%x))",
            "%0 = max(%a, axis=[0]); (%0, abs(%0))",
            "%0 = max(%a, axis=[0]); (%0, exp(%0))",
        ),
        (
            "abs(sum(sum(%x)))",
            "sum(sum(%x))",
            "abs(sum(sum(%a, axis=[2]), axis=[0]))",
            "sum(sum(%a, axis=[2]), axis=[0])",
        ),
        (
            "on_device(abs(%x))",
            "on_device(%x)",
            'on_device(abs(%a), virtual_device="cuda")',
            'on_device(%a, virtual_device="cuda")',
        ),
        ("nn.dropout(%x).0", "%x", "nn.dropout(%a, rate=0.1f).0", "%a"),
        ("nn.softmax(%x)", "nn.fast_softmax(%x)", "nn.softmax(%a, axis=-1)", "nn.fast_softmax(%a)"),
        ("abs(%x)", "(%x + 1f) * 2", "abs(%n)", "(%n + 1i8) * 2i8"),
        ("abs(%x)", 'cast(%x, dtype="float64") * 0.1f', "abs(%a)", 'cast(%a, dtype="float64") * 0.1f64'),
        ("abs(exp(%x))", "exp(%x)", "let %e = exp(%a); let %idle = %b; abs(%e)", "let %idle = %b; exp(%a)"),
        ("abs(exp(%x))", "%x", "let %e = exp(ref_read(ref(%a))); abs(%e)", None),
        ("%x * 0f", "0f", "ref_read(ref(%a)) * 0f", "let %effect = ref_read(ref(%a)); 0f"),
    ],
)
def test_what_a_replacement_keeps(pattern, replacement, before, after):
    rewritten = DFPattern(pattern).rewrite(program(before), replacement)
    rt.assert_structural_equal(rewritten, program(after or before))


@pytest.mark.parametrize("as_module", [rt.Module.from_expr, lambda expr: expr])
def test_absent_constants_of_two_texts_stay_apart(as_module):
    old = as_module(rt.parse_expr("abs(meta[relay.Constant][0])"))
    new = DFPattern("abs(%x)").rewrite(old, "%x - meta[relay.Constant][0]")
    assert len({constant.data for constant in nodes(new, rt.Constant)}) == 2
    first, second = (rt.parse_expr("meta[relay.Constant][0]", name=name) for name in "ab")
    assert DFPattern("%x - %x").match(rt.Call(rt.Op("subtract"), [first, second])) is None


@pytest.mark.parametrize(
    "edit",
    [
        lambda mod: DFPattern("6f").rewrite(mod, "9f"),
        lambda mod: DFPattern("arange(%a, %b, %c)").rewrite(mod, "arange(%a, 9f, %c)"),
        lambda mod: rt.rewrite(
            mod,
            lambda n: (
                n.replace(args=[n.args[0], rt.const(9.0), n.args[2]])
                if getattr(n, "op_name", "") == "arange"
                else n
            ),
        ),
    ],
)
def test_an_attribute_follows_the_argument_that_it_repeats(edit):
    bounds = dict(zip(("start", "stop", "step"), map(rt.const, (0.0, 6.0, 1.0)), strict=True))
    arange = rt.Call(rt.Op("arange"), list(bounds.values()), {**bounds, "dtype": "float32"})
    steps = rt.Var("steps")
    result = edit(rt.infer_types(rt.Module.from_expr(rt.Let(steps, arange, op.exp(steps)))))
    let = result["main"].body
    assert (let.value.attrs["stop"].numpy(), let.body.checked_type.shape, rt.check(result)) == (9, (9,), [])


def test_constants_and_callees_that_tvm_needs_stay_inside():
    mod = rt.parse("""def @main(%q: Tensor[(4), int8]) {
      let %scale = 0.5f;
      %0 = qnn.concatenate((%q, %q), (%scale, 0.25f), (0, 1), %scale, 0);
      fn (%v, Primitive=1) { abs(%v) }(%0) * 2i8
    }""")
    pattern = DFPattern("%f(qnn.concatenate(%data, %scales, %zeros, %s, %z)) * is_constant(%k)")
    merged = pattern.partition(mod, {"Composite": "npu.all"})
    composite = merged["main"].body.op
    assert [param.name_hint for param in composite.params] == ["data"]
    assert composite.attrs["PartitionedFromPattern"] == "qnn.concatenate_Call_multiply_"
    assert rt.free_vars(composite) == []
    rt.assert_same_values(mod, merged)


def test_partition_takes_the_values_of_lets_that_nothing_else_uses():
    pattern = DFPattern("abs(exp(%x))")
    merged = pattern.partition(program("let %e = exp(%a); abs(%e)"))
    assert (nodes(merged, rt.Let), len(nodes(merged, rt.Function))) == ([], 2)
    shared = program("let %e = exp(%a); (%e, abs(%e))")
    assert pattern.partition(shared) is shared
    assert (
        pattern.explain(shared)
        == "line 1: abs(...) matches, but partition skips it: %e is also used elsewhere"
    )


def test_explain_speaks_of_the_expression_that_it_is_given():
    body = program("exp(abs(%a * 3f))")["main"].body
    assert DFPattern("abs(%x)").explain(body) == "line 1: exp(...) stands where the pattern has abs(...)"
    assert (
        DFPattern("%x * 3.0001f").explain(body.args[0].args[0])
        == "line 1: 3 stands where the pattern has 3.0001"
    )
    assert DFPattern("abs(is_constant(%k))").explain(body.args[0]).endswith("as %k, is not a constant")


def test_a_found_constant_is_the_constant_itself():
    weight = np.ones(3, "float32")
    var = rt.Var("w")
    (found,) = DFPattern("abs(is_constant(%k))").find(rt.Let(var, rt.const(weight), op.abs(var)))
    assert found["k"].numpy().tolist() == weight.tolist()


def test_a_fused_function_gets_no_composite():
    fused, pattern = program("fn (%v, Primitive=1) { abs(exp(%v)) }(%a)"), DFPattern("exp(%x)")
    assert pattern.partition(fused, {"Composite": "npu.exp"}) is fused
    assert pattern.explain(fused).endswith("it lies in a fused function")


def test_a_region_gets_only_the_composites_of_its_compiler():
    parted, pattern = rt.partition_graph(program("exp(%a)"), "npu", ["exp"]), DFPattern("exp(%x)")
    assert pattern.partition(parted, {"Composite": "dsp.exp"}) is parted
    assert "it lies in a region of npu" in pattern.explain(parted)
    assert DFPattern('%f(%x, Composite="npu.exp")').find(pattern.partition(parted, {"Composite": "npu.exp"}))


def test_matching_along_a_chain_infers_each_node_once(monkeypatch):
    inferred = []

    def counting(root):
        inferred.extend(rt.walk(root))
        return inference(root)

    monkeypatch.setattr(remembered, "inference", counting)
    chain, pattern = rt.Var("x", rt.TensorType((2,), "int8")), DFPattern('abs(has_dtype(%v, dtype="int8"))')
    for _ in range(200):
        chain = rt.Call(rt.Op("abs"), [chain])
        assert pattern.match(chain)
    assert 200 < len(inferred) < 4 * 200
