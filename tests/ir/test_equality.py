import copy
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import fixture_text

import relaytext as rt
from relaytext.report.diff import LAST_RESORT
from relaytext.testing import strategies

SAME = [
    ("fn (%a) { let %b = %a; %b }", "fn (%x) { let %y = %x; %y }"),
    ("fn [A](%x: A) -> A { %x }", "fn [B](%x: B) -> B { %x }"),
    ("f(1) /* ty=int8 span=a:1:1 */", "f(1)"),
    ("f(a=1, b=2)", "f(b=2, a=1)"),
    ("nn.softmax(1, axis=-1)", "nn.softmax(1)"),
    ("nn.leaky_relu(1, alpha=2)", "nn.leaky_relu(1, alpha=2f)"),
    ('cast(1, dtype="float")', 'cast(1, dtype="float32")'),
    ("%0 = 1; (%0, %0)", "(1, 1)"),
    ("(nanf, f(k=nanf))", "(-nanf, f(k=-nanf))"),
    ("def @a() { %0 = f(); g(%0) } def @b() { g(%0) }", "def @b() { g(f()) } def @a() { g(f()) }"),
    ("meta[relay.Constant][0] /* ty=Tensor[(3), int8] */", "meta[relay.Constant][0]"),
    (
        "meta[relay.Constant][0] /* ty=Tensor[(3), int8] */",
        "meta[relay.Constant][0] /* ty=Tensor[(3i64), int8] */",
    ),
    ("free_var %p; free_var %q; %p / %q", "free_var %q; free_var %p; %p / %q"),
    ("free_var %p; free_var %q; %p / %q", "free_var %m; free_var %n; %n / %m"),
    ("type T[A] { C(A) }", "type T[B] { C(B) }"),
]
DIFFERENT = [
    ("fn (%a, %b) { %a }", "fn (%a, %b) { %b }"),
    ("fn [A, B](%x: A) { %x }", "fn [A, B](%x: B) { %x }"),
    ("fn [A]() { fn [B](%x: A) { %x } }", "fn [A]() { fn [A](%x: A) { %x } }"),
    ("%0 = f(); (%0, %0)", "(f(), f())"),
    ("f((1, 2), 3)", "f((1, 2, 3))"),
    ("1", "1i64"),
    ("0f", "-0f"),
    ("f(k=1)", "f(k=True)"),
    ("f(k=[1])", "f(k=[1i64])"),
    ("nn.leaky_relu(1, alpha=0.25f)", "nn.leaky_relu(1, alpha=0.2500000001f)"),
    ("fn (%x: Tensor[(2), int8]) { 1 }", "fn (%x: Tensor[(2i64), int8]) { 1 }"),
    ('fn (virtual_device="cpu") { 1 }', 'fn (virtual_device="cuda") { 1 }'),
    ('let %x <virtual_device="cpu"> = 1; %x', "let %x = 1; %x"),
    ("match (1) { _ => 1 }", "match? (1) { _ => 1 }"),
    ("match (1) { A => 1 }", "match (1) { B => 1 }"),
    ("meta[relay.Constant][0]", "meta[relay.Constant][1]"),
    ("#[attrs(k=1)] def @f() { 1 }", "def @f() { 1 }"),
    ("attributes {\n  'runtime' = cpp\n}", "attributes {\n  'runtime' = crt\n}"),
    ("type T { A, B }", "type T { B, A }"),
]


@pytest.mark.parametrize(("a", "b"), SAME)
def test_what_does_not_count(a, b):
    assert rt.structural_equal(rt.parse(a), rt.parse(b))
    assert rt.structural_hash(rt.parse(a)) == rt.structural_hash(rt.parse(b))


@pytest.mark.parametrize(("a", "b"), DIFFERENT)
def test_what_counts(a, b):
    assert not rt.structural_equal(rt.parse(a), rt.parse(b))
    assert rt.structural_hash(rt.parse(a)) != rt.structural_hash(rt.parse(b))


def test_free_variables_are_themselves_unless_mapped():
    a, b = (rt.parse_expr("free_var %x; exp(%x)") for _ in "ab")
    assert not rt.structural_equal(a, b)
    assert rt.structural_equal(a, b, map_free_vars=True)
    assert rt.structural_equal(a, rt.Call(rt.Op("exp"), a.args))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_arrays_compare_exactly_and_nan_equals_nan(dtype):
    def constant(*values):
        return rt.Constant(np.array(values, dtype))

    assert rt.structural_equal(constant(np.nan, 1), constant(-np.nan, 1))
    assert not rt.structural_equal(constant(np.nan, 1), constant(np.inf, 1))
    assert not rt.structural_equal(
        constant(1, 1), constant(1, np.nextafter(np.ones((), dtype), 2, dtype=dtype))
    )


def test_the_hash_is_the_same_in_another_process():
    text = 'fn (%x <virtual_device="cpu">, k={"a"=1, "b"=2}) { %x + 1 }'
    script = "import sys, relaytext as rt; print(rt.structural_hash(rt.parse(sys.argv[1])))"
    assert int(subprocess.check_output([sys.executable, "-c", script, text])) == rt.structural_hash(
        rt.parse(text)
    )


def test_free_variables_can_still_be_matched_by_position():
    a, b = (rt.parse(f"free_var %p; free_var %q; {body}") for body in ("%p / %q", "%q / %p"))
    assert rt.structural_equal(a, b, map_free_vars=True)


def test_symbolic_sizes_correspond_one_to_one():
    def size():
        return (
            rt.parse(fixture_text("tvm/type-symbolic-size.relay"))["main"].params[1].type_annotation.shape[0]
        )

    def square(rows, columns):
        return rt.Module.from_expr(rt.Var("m", rt.TensorType((rows, columns))))

    n, other, third = size(), size(), size()
    assert rt.structural_equal(square(n, n), square(other, other))
    assert rt.structural_equal(square(n, other), square(third, n))
    assert not rt.structural_equal(square(n, n), square(n, other))
    assert not rt.structural_equal(square(n, other), square(third, third))
    for style in (None, "canonical"):
        assert not rt.structural_equal(rt.parse(rt.print(square(n, other), style=style)), square(n, n))


def test_many_type_parameters_are_not_copied_for_each_inner_function():
    params = ", ".join(f"T{i}" for i in range(5000))
    inner = ", ".join(f"fn [U](%u: U, %t: T{i}) {{ %u }}" for i in range(5000))
    a, b = (rt.parse(f"def @main[{params}]() {{ ({inner}) }}") for _ in "ab")
    tracemalloc.start()
    assert rt.structural_equal(a, b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000_000


@given(strategies.modules(), st.data())
def test_equality_and_the_hash_agree_after_any_edit(module, data):
    twin = copy.deepcopy(module)
    nodes = [
        node
        for node in rt.walk(twin)
        if not isinstance(node, (rt.Var, rt.Constructor, rt.Function, rt.PrimFunc))
    ]
    old, new = (data.draw(st.sampled_from([*nodes, rt.const(0)])) for _ in "ab")
    edited = rt.rewrite(twin, lambda node: new if node is old else node)
    assert rt.structural_equal(module, twin)
    is_equal = rt.structural_equal(module, edited, map_free_vars=True)
    assert is_equal == rt.structural_equal(edited, module, map_free_vars=True)
    assert is_equal == (rt.structural_hash(module) == rt.structural_hash(edited))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (
            "meta[relay.Constant][0] /* ty=Tensor[(3), int8] */",
            "meta[relay.Constant][0] /* ty=Tensor[(5), int8] */",
        ),
        (
            "f(meta[relay.attrs.FAttrs][0]) /* ty=int8 */",
            "f(meta[relay.attrs.FAttrs][0]) /* ty=(int8, int8) */",
        ),
        ("f(n=meta[runtime.BoxInt][0]) /* ty=int8 */", "f(n=meta[runtime.BoxInt][0]) /* ty=int16 */"),
        ("free_var %p; free_var %q; %p / %q", "free_var %p; free_var %q; %q / %p"),
        ("def @f() { free_var %p; free_var %q; %p / %q }", "def @f() { free_var %p; free_var %q; %q / %p }"),
        ("free_var %p; free_var %q; %q / %p", "def @main(%p, %q) { %p / %q }"),
        ("free_var %p; free_var %q; %p / %q", "free_var %p; free_var %r; %r / %p"),
        ("def @f() { free_var %p; free_var %q; %p / %q }", "def @f() { free_var %q; free_var %r; %q / %r }"),
    ],
)
def test_what_counts_although_the_hash_cannot_tell(a, b):
    assert not rt.structural_equal(rt.parse(a), rt.parse(b))
    assert not rt.structural_equal(rt.parse(b), rt.parse(a))
    assert LAST_RESORT not in rt.diff(rt.parse(a), rt.parse(b))
