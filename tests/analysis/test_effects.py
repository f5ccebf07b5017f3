import pytest
from support import nodes

import relaytext as rt
from relaytext.analysis.effects import Effects
from relaytext.ir import Graph

HELPERS = """def @pure(%v) { abs(%v) }
def @peek(%c) { ref_read(%c) }
def @poke(%c) { @again(%c) }
def @again(%c) { if (True) { ref_write(%c, 1) } else { @poke(%c) } }
def @spin(%v) { @spin(%v) }
"""


@pytest.mark.parametrize(
    ("value", "has_effects", "writes"),
    [
        ("exp(@pure(%x))", False, False),
        ("@spin(%x)", False, False),
        ("Some(%x)", False, False),
        ("fork.swish(%x)", False, False),
        ("fn () { @poke(%r) }", False, False),
        ("ref(%x)", True, False),
        ("abs(@peek(%r))", True, False),
        ("(@poke(%r), 1).1", True, True),
        ("if (%x) { () } else { ref_write(%r, 1) }", True, True),
        ("(let %f = @peek; let %g = %f; %g(%r))", True, False),
        ('on_device(@pure, virtual_device="cpu")(%x)', False, False),
        ("%x(1)", True, True),
        ("@elsewhere(1)", True, True),
        ("debug(%x)", True, True),
    ],
)
def test_the_effects_of_a_value(value, has_effects, writes):
    mod = rt.parse(f"{HELPERS} def @main(%x, %r) {{ let %v = {value}; %x }}")
    effects, found = Effects(Graph(mod)), mod["main"].body.value
    assert (found in effects, effects.writes(found)) == (has_effects, writes)


def test_making_a_function_runs_what_it_shares_with_the_outside():
    mod = rt.parse("fn () { %0 = ref(1); let %f = fn () { fn () { %0 } }; let %g = fn () { ref(2) }; %0 }")
    effects = Effects(Graph(mod))
    assert {let.var.name_hint: let.value in effects for let in nodes(mod, rt.Let)} == {"f": True, "g": False}


def test_in_lowered_code_every_operator_reads():
    mod = rt.parse("fn (%x) { let %before = vm.shape_of(%x); let %gone = memory.kill(%x); %before }")
    effects, first = Effects(Graph(mod)), mod["main"].body
    assert effects.is_lowered
    assert [(effects.acts(let.value), effects.writes(let.value)) for let in (first, first.body)] == [
        (True, False),
        (True, True),
    ]


def test_a_graph_knows_the_values_of_lets_and_the_functions_of_calls():
    mod = rt.parse("def @f() { 1 } def @main() { let %a = @f; let %b = %a; let %c = %c; (%b(), %c()) }")
    graph, (known, circular) = Graph(mod), nodes(mod, rt.Call)
    assert graph.value_of(known.op) is mod["main"].body.value
    assert (graph.callee_of(known), graph.callee_of(circular)) == (mod["f"], None)
    assert graph.calls == {mod["f"]: [known]}
