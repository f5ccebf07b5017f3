import subprocess
import sys

import numpy as np
import pytest

import relaytext as rt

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
