"""The diff of programs whose operators are wrapped in functions."""

from itertools import pairwise

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import relaytext as rt
from relaytext import Call, Function, Op, Var
from relaytext.testing.strategies import modules

PLAIN = "def @main(%x, %y) { tanh(abs(subtract(%x, %y))) }"
FUSED = """def @main(%x, %y) {
  %0 = fn (%a, %b, Primitive=1) { abs(subtract(%a, %b)) };
  %1 = fn (%c, Primitive=1) { tanh(%c) };
  %1(%0(%x, %y))
}"""
COMPOSITE = """def @main(%x, %y) {
  %0 = fn (%a, %b, Composite="dsp.distance") { abs(subtract(%a, %b)) };
  tanh(%0(%x, %y))
}"""
PARTITIONED = """def @main(%x, %y) { tanh(@dsp_0(%x, %y)) }
def @dsp_0(%i, %j, Compiler="dsp", Primitive=1, global_symbol="dsp_0") {
  %0 = fn (%a, %b, Composite="dsp.distance") { abs(subtract(%a, %b)) };
  %0(%i, %j)
}"""


def changes(old, new):
    return [(change.kind, change.message) for change in rt.diff(rt.parse(old), rt.parse(new))]


def test_fusion_is_one_change_either_way():
    assert changes(PLAIN, FUSED) == [("grouped", "+ 2 Primitive functions around 3 calls")]
    assert changes(FUSED, PLAIN) == [("grouped", "- 2 Primitive functions around 3 calls")]


def test_each_sort_of_function_is_a_change():
    assert sorted(changes(PLAIN, PARTITIONED)) == [
        ("grouped", '+ 1 Compiler="dsp" function around 2 calls'),
        ("grouped", '+ 1 Composite="dsp.distance" function around 2 calls'),
    ]
    assert changes(COMPOSITE, PARTITIONED) == [("grouped", '+ 1 Compiler="dsp" function around 2 calls')]


def test_an_edit_inside_shows_as_itself_in_the_function_that_has_it():
    *_, edit = rt.diff(rt.parse(PLAIN), rt.parse(PARTITIONED.replace("abs", "sign")))
    assert str(edit) == "@dsp_0, line 1 -> 3: abs -> sign"
    assert changes(FUSED, FUSED.replace("tanh", "erf")) == [("changed", "tanh -> erf")]


@pytest.mark.parametrize("before", [PLAIN, COMPOSITE])
def test_swapped_inputs_of_a_composite_show(before):
    found = changes(before, COMPOSITE.replace("%0(%x, %y)", "%0(%y, %x)"))
    assert [message for kind, message in found if kind != "grouped"] == [
        "subtract argument 1 and argument 2 swapped"
    ]


def test_the_tuple_that_packs_the_results_of_a_partition_is_no_edit():
    new = """def @main(%x) { %0 = @r(%x); add(%0.0, %0.1) }
    def @r(%i, Compiler="dsp") { (exp(%i), log(%i)) }"""
    assert [kind for kind, _ in changes("def @main(%x) { add(exp(%x), log(%x)) }", new)] == ["grouped"]


def test_an_operator_that_changes_its_group_is_counted():
    later = FUSED.replace("abs(subtract(%a, %b))", "subtract(%a, %b)").replace("tanh(%c)", "tanh(abs(%c))")
    assert changes(FUSED, later) == [("grouped", "1 operator moved into or out of Primitive functions")]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"%a, %b, C": "%a: int8, %b, C"}, "%a type not given -> int8"),
        ({'distance"': 'distance", tile=2'}, 'Composite="dsp.distance" function + tile=2'),
        ({"dsp_0": "dsp_1"}, 'Compiler="dsp" function renamed: @dsp_0 -> @dsp_1'),
        ({'="dsp_0"': '="entry"'}, 'Compiler="dsp" function + global_symbol="entry"'),
        (
            {"fn (%a, %b": "fn (%b, %a", "%0(%i, %j)": "%0(%j, %i)"},
            'Composite="dsp.distance" function takes its inputs in another order',
        ),
    ],
)
def test_an_edit_of_the_wrapping_shows_beside_another(edits, message):
    new = PARTITIONED.replace("tanh", "erf")
    for old_text, new_text in edits.items():
        new = new.replace(old_text, new_text)
    assert [found for _, found in changes(PARTITIONED, new)] == ["tanh -> erf", message]


def test_an_argument_that_is_never_used_is_still_compared():
    text = "def @main(%x) { %0 = fn (%a, %b, Primitive=1) { exp(%a) }; tanh(%0(%x, log(%x))) }"
    assert len(changes(text, text.replace("log", "abs").replace("tanh", "erf"))) == 2


def test_a_parameter_that_is_also_the_argument_makes_no_cycle():
    x = Var("x")
    old, new = (Call(Function([x], Call(Op(name), [x])), [Call(Op("abs"), [x])]) for name in ("exp", "log"))
    assert [change.message for change in rt.diff(old, new)] == ["exp -> log"]


def test_deeply_nested_groups_do_not_recurse():
    params = [Var("p") for _ in range(2000)]
    value = Call(Op("exp"), [params[0]])
    for param, outer in pairwise(params):
        value = Call(Function([param], value), [outer])
    (change,) = rt.diff(Function(params[:1], Call(Op("exp"), params[:1])), Function(params[-1:], value))
    assert change.message.startswith("+ 1,999 inner functions")


@given(modules(well_typed=True), st.randoms(use_true_random=False))
def test_wrapping_any_calls_only_groups(module, random):
    def wrap(node):
        if not (isinstance(node, Call) and isinstance(node.op, Op)) or random.random() < 0.3:
            return node
        params = [Var("p") for _ in node.args]
        return Call(Function(params, node.replace(args=params), attrs={"Composite": "mine"}), node.args)

    wrapped = rt.rewrite(module, wrap)
    assume(wrapped is not module)
    assert {change.kind for change in rt.diff(module, wrapped)} == {"grouped"}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "if (%c) { log(%x) } else { %x }",
            'fn (%a, %b, %d, Composite="k") { if (%d) { %a } else { %b } }(log(%x), %x, %c)',
            "log is now computed unconditionally, and was within the if of line 1",
        ),
        (
            "exp(%x)",
            'fn (%a, Composite="k", virtual_device="cuda") { exp(%a) }(%x)',
            'the result of the new Composite="k" function: device',
        ),
        ("exp(%x)", 'fn (%a <virtual_device="cuda">, Primitive=1) { exp(%a) }(%x)', "-> cuda"),
        ("exp(%x)", "fn (%a: int8, Primitive=1) { exp(%a) }(%x)", "has %a as int8, but the value is float32"),
        ("exp(%x)", "fn (%a, Primitive=1) -> int8 { exp(%a) }(%x)", "has %a as int8"),
        ("exp(%x)", "fn (%a: float32, Primitive=1) -> int8 { exp(%a) }(%x)", "has the result as int8"),
        (
            "let %r = ref(%x); (ref_write(%r, 1f), ref_read(%r))",
            'let %r = ref(%x); fn (%a, %b, Composite="k") { (%b, %a) }(ref_read(%r), ref_write(%r, 1f))',
            "now run in the other order",
        ),
    ],
)
def test_a_group_hides_no_other_change(old, new, message):
    old, new = (f"def @main(%x: float32, %c: bool) {{ {body} }}" for body in (old, new))
    (grouped, other), back = changes(old, new), changes(new, old)
    assert (grouped[0], message in other[1]) == ("grouped", True), other
    assert [kind for kind, _ in back] == ["grouped", other[0]]


def test_a_group_that_repeats_the_devices_and_types_around_it_is_only_a_group():
    head = 'def @main(%x <virtual_device="cuda">: int8, %c: bool, virtual_device="cuda")'
    group = 'fn (%a <virtual_device="cuda">: int8, Primitive=1, virtual_device="cuda") -> int8 { abs(%a) }'
    old, new = (f"{head} {{ if (%c) {{ {call}(sign(%x)) }} else {{ %x }} }}" for call in ("abs", group))
    assert [kind for kind, _ in changes(old, new)] == ["grouped"]
