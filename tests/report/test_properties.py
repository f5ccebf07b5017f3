"""The diff and the graph on random programs."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import relaytext as rt
from relaytext import Call, Constant, Function, Let, Op, Tuple, TupleGetItem, Var
from relaytext.analysis.devices.places import placement_of, read_devices, types_in
from relaytext.report.devices import device_report, report_text
from relaytext.report.diff import LAST_RESORT
from relaytext.report.graph import to_dot
from relaytext.report.why import why
from relaytext.testing.strategies import modules

any_module = modules() | modules(well_typed=True)
DEVICE = rt.VirtualDevice("metal", 7)


def is_value(node):
    return isinstance(node, (Call, Tuple, TupleGetItem, Let, rt.If, rt.Match, Constant))


def takes(count):
    return lambda node: isinstance(node, Call) and len(node.args) >= count


def is_a(kind):
    return lambda node: isinstance(node, kind)


def bound(value):
    var = Var("new")
    return Let(var, value, var)


#: Which nodes an edit suits, and what it makes of one.
EDITS = {
    "insert": (is_value, lambda node: Call(Op("new"), [node])),
    "delete": (takes(1), lambda node: node.args[0]),
    "operator": (takes(0), lambda node: node.replace(op=Op("new"))),
    "attribute": (takes(0), lambda node: node.replace(attrs=node.attrs | {"new": 1})),
    "swap": (takes(2), lambda node: node.replace(args=[node.args[1], node.args[0], *node.args[2:]])),
    "rewire": (takes(2), lambda node: node.replace(args=[*node.args[:-1], node.args[0]])),
    "constant": (is_a(Constant), lambda node: rt.const(12345)),
    "field": (is_a(TupleGetItem), lambda node: node.replace(index=node.index ^ 1)),
    "longer tuple": (is_a(Tuple), lambda node: Tuple([rt.const(12345), *node.fields])),
    "let": (is_value, bound),
    "unused let": (is_value, lambda node: Let(Var("new"), rt.const(1), node)),
    "parameter": (is_a(Function), lambda node: node.replace(params=[Var("new"), *node.params])),
    "result device": (is_a(Function), lambda node: node.replace(virtual_device=DEVICE)),
    "device": (is_a(Var), lambda node: node.replace(virtual_device=DEVICE)),
    "type": (is_a(Var), lambda node: node.replace(type_annotation=rt.TensorType([12345]))),
    "branches": (is_a(rt.If), lambda node: rt.If(node.cond, node.false_branch, node.true_branch)),
}


def respelled(module):
    """The same program from other nodes, with other names."""
    return rt.rewrite(module, lambda node: node.replace(name_hint="v") if isinstance(node, Var) else node)


def edited(module, random):
    """One edit of one function. A constant stands for itself at each use, so it must have only one."""
    name = random.choice(sorted(module.functions))
    nodes = list(rt.walk(module[name]))
    uses = [child for node in nodes for child in node.children()]
    nodes = [node for node in nodes if not isinstance(node, Constant) or uses.count(node) == 1]
    options = [(edit, found) for suits, edit in EDITS.values() if (found := list(filter(suits, nodes)))]
    assume(options)
    edit, found = random.choice(options)
    chosen = random.choice(found)
    return module.with_function(name, rt.rewrite(module[name], lambda n: edit(n) if n is chosen else n))


@given(any_module)
def test_no_edit_gives_no_change(module):
    assert not rt.diff(module, respelled(module))


@settings(max_examples=300)
@given(any_module, st.randoms(use_true_random=False))
def test_one_edit_gives_one_to_three_changes(module, random):
    assume(module.functions)
    other = respelled(edited(module, random))
    assume(not rt.structural_equal(module, other))
    for changes in (rt.diff(module, other), rt.diff(other, module)):
        assert 1 <= len(changes) <= 3, str(changes)
        assert LAST_RESORT not in changes


@given(any_module, any_module)
def test_any_two_programs_that_differ_do_so_in_a_way_that_the_diff_can_name(a, b):
    changes = rt.diff(a, b)
    assert LAST_RESORT not in changes
    assert all(str(change).isprintable() for change in changes)


@given(any_module)
def test_every_edge_joins_two_nodes_of_the_picture(module):
    statements = [line.split(" ") for line in to_dot(module).split("\n")]
    nodes = {words[0] for words in statements if words[1:2] != ["->"]}
    assert all({words[0], words[2]} <= nodes for words in statements if words[1:2] == ["->"])


@given(any_module, st.randoms(use_true_random=False))
def test_any_value_of_any_module_has_a_reason_and_a_report(module, random):
    constraints, types = read_devices(module), types_in(module)
    assert report_text(device_report(module, placement_of(constraints, types), types)).startswith("device")
    values = [node for node in rt.walk(module) if not node.by_value]
    assume(values)
    node = random.choice(values)
    head, *reasons = why(constraints, node)
    assert reasons
    if "is on" in head:
        assert not any("no annotation" in line for line in reasons)
