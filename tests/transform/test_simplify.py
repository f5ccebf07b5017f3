import tracemalloc

import numpy as np
import pytest
from support import nodes

import relaytext as rt

T = "Tensor[(2, 3), float32]"


def becomes(transform, before, after):
    result = transform(rt.parse(before))
    rt.assert_structural_equal(result, rt.parse(after or before))
    assert transform(result) is result


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("def @f(%v) { abs(%v) } def @main(%x) { @f(@f(%x)) }", "fn (%x) { abs(abs(%x)) }"),
        ("fn (%x) { let %f = fn (%v) { %v + %x }; let %g = %f; %g(1) }", "fn (%x) { 1 + %x }"),
        ("fn (%x) { (let %f = fn (%v) { abs(%v) }; %f)(%x) }", "fn (%x) { abs(%x) }"),
        ("fn (%x) { (let %k = exp(%x); fn (%v) { %v + %k })(%x) }", "fn (%x) { let %k = exp(%x); %x + %k }"),
        (
            "def @by(%k) { fn (%v) { %v * %k } } def @main(%x) { let %f = @by(exp(%x)); %f(%f(%x)) }",
            "fn (%x) { let %k = exp(%x); %x * %k * %k }",
        ),
        ("fn (%r) { (let %k = ref_read(%r); fn (%v) { %k })(ref_write(%r, 1)) }", None),
        ("def @on(%f, %v) { %f(%v) } def @main(%x) { @on(fn (%v) { abs(%v) }, %x) }", "fn (%x) { abs(%x) }"),
        (
            "fn (%x) { %0 = exp(%x); %1 = fn () { abs(%0) }; (%0, %1(), %1()) }",
            "fn (%x) { %0 = exp(%x); (%0, abs(%0), abs(%0)) }",
        ),
        ("def @a() { @b() } def @b() { @a() } def @main() { @a() }", None),
        ("fn () { let %loop = fn (%n) { %loop(%n) }; %loop(1) }", None),
        (
            "def @f() { 1 } def @idle() { 2 } def @main() { (@f(), @f) }",
            "def @f() { 1 } def @idle() { 2 } def @main() { (1, @f) }",
        ),
        ("fn (%r) { fn (%a, %b) { %b }(ref_write(%r, 1), 2) }", "fn (%r) { let %a = ref_write(%r, 1); 2 }"),
        ("fn (%x) { fn (%v) { fn () { %v } }(exp(%x)) }", "fn (%x) { let %v = exp(%x); fn () { %v } }"),
        ("def @id[A](%v: A) { let %w: A = %v; %w } def @main() { @id(1) }", "fn () { let %w = 1; %w }"),
        (
            'fn (%x) { fn (%v <virtual_device="cuda">) { abs(%v) }(%x) }',
            'fn (%x) { abs(on_device(%x, virtual_device="cuda", constrain_result=True)) }',
        ),
    ],
)
def test_inline(before, after):
    becomes(rt.inline, before, after)


def test_inline_takes_a_check_and_hands_on_the_span():
    mod = rt.parse("fn (%x) { fn (%a, Keep=1) { abs(%a) }(fn (%b) { exp(%b) }(%x) /* span=layer:0:0 */) }")
    (inner,) = rt.inline(mod, lambda function: "Keep" not in function.attrs)["main"].body.args
    assert (inner.op_name, inner.span.source_name) == ("exp", "layer")


def test_inlining_that_would_explode_is_refused():
    doubling = "".join(f"def @f{n}(%v) {{ @f{n + 1}(@f{n + 1}(%v)) }}" for n in range(60))
    with pytest.raises(rt.RelayTextError, match="more than 2,000,000 nodes"):
        rt.inline(rt.parse(doubling + "def @f60(%v) { abs(%v) } def @main(%x) { @f0(%x) }"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fn (%x) { let %k = 2 * 3; %x + (%k - 1) }", "fn (%x) { %x + 5 }"),
        ("fn (%x) { (%x, exp(%x)).0 }", "fn (%x) { %x }"),
        ("fn (%r) { (1, ref_write(%r, 2)).0 }", None),
        ("fn (%x) { if (2 < 1) { exp(%x) } else { abs(%x) } }", "fn (%x) { abs(%x) }"),
        ("fn () { %0 = ref(1); (if (False) { %0 } else { ref(2) }, fn () { %0 }) }", None),
        (f'fn (%x: {T}) {{ ndarray_size(exp(%x), dtype="int32") }}', f"fn (%x: {T}) {{ 6 }}"),
        ('fn (%x: Tensor[(?), float32]) { shape_of(%x, dtype="int32") }', None),
        (
            'fn () { sum(concatenate((ones(shape=[2], dtype="int32"), ones(shape=[3], dtype="int32")))) }',
            "fn () { 5 }",
        ),
        ('fn () { sum(split(ones(shape=[2], dtype="int32"), indices_or_sections=2).1) }', "fn () { 1 }"),
        ("fn () { 1 / 0 }", None),
        ("fn () { fn () { 1 }() }", None),
        ('fn () { qnn.quantize(1f, 0.5f, 0, out_dtype="int8") }', None),
        ('fn () { zeros(shape=[1001], dtype="int8") }', None),
        ('fn () { zeros(shape=[100000, 100000, 100000], dtype="int8") }', None),
        ("fn () { fork.swish(1f) + exp(meta[relay.Constant][0]) }", None),
        ('fn (%x) { fn (%v, Composite="npu.a") { %v * sqrt(4f) }(%x) }', None),
        (
            'fn () { abs(on_device(-1, virtual_device="cuda")) }',
            'fn () { on_device(1, virtual_device="cuda") }',
        ),
    ],
)
def test_fold_constants(before, after):
    becomes(rt.fold_constants, before, after)


def test_a_large_weight_is_folded_if_it_does_not_grow():
    weight = np.arange(2000, dtype="float32").reshape(20, 100)
    folded = rt.fold_constants(rt.op.transpose(rt.const(weight)).replace(span=rt.Span("w")))
    assert (folded.numpy().tolist(), folded.span.source_name) == (weight.T.tolist(), "w")


def test_sizes_that_become_known_spread_in_one_pass():
    flip = 'dyn.reshape({0}, reverse(shape_of({0}, dtype="int64"), axis=0))'
    mod = rt.infer_types(
        rt.parse(f"fn (%x: {T}) {{ %0 = exp({flip.format('%x')}); abs({flip.format('%0')}) }}")
    )
    calls = nodes(rt.fold_constants(mod), rt.Call)[:3]
    assert [(call.op_name, call.checked_type.shape) for call in calls] == [
        ("reshape", (3, 2)),
        ("exp", (3, 2)),
        ("reshape", (2, 3)),
    ]


@pytest.mark.parametrize("transform", [rt.fold_constants, rt.inline, rt.simplify])
def test_branches_that_need_an_open_size_keep_it(transform):
    mod = rt.parse("""
    def @open(%v: Tensor[(?), int32]) -> Tensor[(?), int32] { abs(%v) }
    def @main(%c: bool, %a: Tensor[(2), int32], %b: Tensor[(3), int32]) {
      let %once = ones(shape=[1], dtype="int32");
      %0 = if (%c) { dyn.tile(%a, %once) } else { dyn.tile(%b, %once) };
      (%0, if (%c) { @open(%a) } else { @open(%b) })
    }""")
    assert rt.check(mod) == rt.check(transform(mod)) == []
    rt.assert_same_values(mod, transform(mod))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "fn (%x) { (concatenate((%x, 1f)), concatenate((%x, 1f), axis=0)) }",
            "fn (%x) { %0 = concatenate((%x, 1f)); (%0, %0) }",
        ),
        ("fn (%x) { (%x * 0f, %x * -0f, %x * 0, sum(%x, axis=[0]), sum(%x, axis=[1])) }", None),
        (
            "fn (%x) { let %a = exp(%x); let %b = exp(%x); abs(%a) + abs(%b) }",
            "fn (%x) { let %a = exp(%x); %0 = abs(%a); %0 + %0 }",
        ),
        (
            "fn (%x) { if (%x) { exp(%x) } else { %x } + exp(%x) }",
            "fn (%x) { %0 = exp(%x); if (%x) { %0 } else { %x } + %0 }",
        ),
        ("fn (%x) { (if (%x) { 1 / %x } else { 0 }, if (%x) { 1 / %x } else { 1 }) }", None),
        ("fn (%r) { (ref_read(%r), ref_write(%r, 1), ref_read(%r), ref(1), ref(1)) }", None),
        ("fn (%f) { (%f(1), %f(1)) }", None),
        ("type L[A] { Nil } def @main() { (Nil, Nil) }", None),
        ("fn () { (exp(1f), fn (Primitive=1) { exp(1f) }()) }", None),
        (
            'fn () { (on_device(exp(1f), virtual_device="cpu"), on_device(exp(1f), virtual_device="cuda")) }',
            None,
        ),
        (
            "fn (%x) { (fn (%a, Primitive=1) { abs(%a) }(%x), fn (%b, Primitive=1) { abs(%b) }(%x)) }",
            "fn (%x) { %0 = fn (%a, Primitive=1) { abs(%a) }(%x); (%0, %0) }",
        ),
    ],
)
def test_eliminate_common_subexpr(before, after):
    becomes(rt.eliminate_common_subexpr, before, after)


def test_absent_constants_of_two_texts_are_not_merged():
    pair = rt.Tuple([rt.parse_expr("exp(meta[relay.Constant][0])", name=name) for name in "ab"])
    assert len(nodes(rt.eliminate_common_subexpr(pair), rt.Call)) == 2


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fn (%x) { let %a = exp(%x); let %b = abs(%a); let %f = fn () { %f() }; %x }", "fn (%x) { %x }"),
        ("def @poke(%r) { ref_write(%r, 1) } def @main(%r) { let %a = @poke(%r); 1 }", None),
        ("def @f() { 1 } def @g() { @f() } def @main() { let %a = @g(); 2 }", "fn () { 2 }"),
        ("def @f() { let %a = 1; 2 } def @g() { 3 }", "def @f() { 2 } def @g() { 3 }"),
    ],
)
def test_eliminate_dead_code(before, after):
    becomes(rt.eliminate_dead_code, before, after)


def test_simplify_never_undoes_offloading():
    mod = rt.parse(f"fn (%x: {T}) {{ tanh(abs(nn.relu(%x))) }}")
    merged = rt.DFPattern("nn.relu(%a)").partition(mod, {"Composite": "npu.relu"})
    for offloaded in (merged, rt.partition_graph(merged, "npu", ["abs"])):
        assert rt.simplify(offloaded) is offloaded


def test_simplify_ends_on_a_function_that_is_applied_to_itself():
    assert nodes(rt.simplify(rt.parse("fn () { let %w = fn (%f) { %f(%f) }; %w(%w) }")), rt.Call)


def test_the_command_prints_the_simplified_program(command, tmp_path):
    (path := tmp_path / "net.relay").write_text(
        "def @k() { 1 + 2 }\ndef @main(%x) {\n  // scale\n  %x * @k()\n}"
    )
    assert command("simplify", path) == (0, "def @main(%x) {\n  // scale\n  multiply(%x, 3)\n}\n", "")


def test_two_functions_that_share_their_variables_are_inlined():
    shared = rt.parse_expr("fn (%n: int32) { if (%n < 1) { 0 } else { %n + @sum(%n - 1) } }")
    mod = rt.Module({"sum": shared, "main": rt.Function([], rt.Call(shared.replace(), [rt.const(4)]))})
    inlined = rt.inline(mod)
    assert (type(inlined["main"].body), rt.evaluate(inlined)) == (rt.If, 10)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fn (%x) { %x * ((let %k = 2 * 3; %k) + 1) }", "fn (%x) { %x * 7 }"),
        ("fn (%r) { (let %done = ref_write(%r, 1); 2) + 1 }", None),
        ('let %k <virtual_device="cuda"> = 1; let %alias = %k; %alias + 1', None),
    ],
)
def test_a_let_gives_its_constant_unless_it_has_an_effect_or_a_device(before, after):
    becomes(rt.fold_constants, before, after)


@pytest.mark.parametrize(
    "call",
    [
        'dyn.ones(full(5000, shape=[2], dtype="int64"), dtype="int8")',
        'dyn.tile(ones(shape=[1, 1], dtype="int8"), full(5000, shape=[2], dtype="int64"))',
        'let %stop = 25000000; arange(0, %stop, 1, dtype="int32")',
    ],
)
def test_a_result_that_is_too_large_is_never_computed(call):
    mod = rt.parse(call)
    rt.fold_constants(rt.parse("1 + 1"))  # so that what it imports is not measured
    tracemalloc.start()
    try:
        folded = rt.fold_constants(mod)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert nodes(folded, rt.Call)
    assert peak < 10_000_000


def test_a_long_chain_of_closures_is_inlined_with_its_comments():
    steps = "".join(f"%{n + 1} = @then_abs(%{n}); // step {n}\n" for n in range(60))
    mod = rt.parse(
        f"def @then_abs(%f: fn ({T}) -> {T}) {{ fn (%v: {T}) {{ abs(%f(%v)) }} }}"
        f"def @main(%x: {T}) {{ %0 = fn (%v: {T}) {{ exp(%v) }}; {steps} %60(%x) }}"
    )
    flat = rt.inline(rt.infer_types(mod))
    assert [call.op_name for call in nodes(flat, rt.Call)] == ["exp"] + ["abs"] * 60
    assert rt.print(flat).count("// step") == 60
    assert not rt.check(flat)


def test_a_function_that_skips_optimization_stays_as_it_is():
    becomes(rt.simplify, "def @main(%x, SkipOptimization=1) { (exp(%x), exp(%x), 1 + 2) }", None)


def test_of_two_equal_calls_the_one_with_a_span_stays():
    merged = rt.eliminate_common_subexpr(rt.parse("fn (%x) { (exp(%x), exp(%x) /* span=layer:1:1 */) }"))
    (call,) = nodes(merged, rt.Call)
    assert call.span is not None


@pytest.mark.parametrize(
    "program",
    [
        'def @f(%v: T) { on_device(exp(%v), virtual_device="cuda") } def @main(%x: T) { abs(@f(%x)) }',
        """def @f(%v: T) { fn () { abs(%v) } }
        def @main(%x: T, virtual_device="cpu") { @f(on_device(exp(%x), virtual_device="cuda"))() }""",
    ],
)
def test_a_hint_places_the_same_calls_after_inlining(program):
    def places(mod):
        planned = rt.plan_devices(mod, rt.CompilationConfig(["llvm", "cuda"], fallback_device_type="cpu"))
        where = rt.placement(planned)
        return {c.op_name: where[c] for c in nodes(planned, rt.Call) if c.op_name in ("exp", "abs")}

    mod = rt.parse(program.replace("T", T))
    assert places(rt.inline(mod)) == places(mod)


def test_a_library_keeps_the_functions_that_call_each_other():
    library = rt.parse(
        "def @half(%x: float32) { %x / (1f + 1f) }\ndef @quarter(%x: float32) { @half(@half(%x)) }"
    )
    simple = rt.simplify(library)
    assert list(simple.functions) == ["half", "quarter"]
    assert "divide(%x, 2f)" in str(simple["half"])
