"""Absent entries of different texts are different things, whatever their indexes."""

import pickle

from support import assert_reads_back, nodes

import relaytext as rt

ENCODER = "def @main(%x {virtual_device=meta[VirtualDevice][0]}) { add(%x, meta[relay.Constant][0]) }"
DECODER = """def @main(%y {virtual_device=meta[VirtualDevice][0]}: Tensor[(meta[tir.Var][0]), int8]) {
  f(%y, meta[relay.Constant][0] /* ty=int8 */, meta[relay.Constant][1], at=[meta[VirtualDevice][0]])
}"""


def indexes(node):
    return [constant.data.index for constant in nodes(node, rt.Constant)]


def test_the_newcomer_is_renumbered():
    both = rt.parse(ENCODER).with_function("decode", rt.parse(DECODER)["main"])
    decode = both["decode"]
    assert (indexes(both["main"]), indexes(decode)) == ([0], [2, 1])
    assert decode.params[0].virtual_device == decode.body.attrs.at[0] != both["main"].params[0].virtual_device
    assert decode.body.args[1].checked_type == rt.TensorType((), "int8")
    assert_reads_back(both)
    assert both.replace().functions == both.functions


def test_it_is_so_however_the_two_meet():
    a, b = rt.parse(ENCODER)["main"], rt.parse(DECODER)["main"]
    weight, other = a.body.args[1], b.body.args[1]
    assert len(set(indexes(rt.Module({"a": a, "b": b})))) == 3
    assert sorted(indexes(rt.Bind(a, {a.params[0]: other}))) == [0, 1]
    assert rt.print(rt.Tuple([weight, other])).startswith("(meta[relay.Constant][0], meta[relay.Constant][1]")
    assert not rt.structural_equal(rt.Tuple([weight, other]), rt.Tuple([weight, weight]))
    grafted = rt.rewrite(rt.parse(ENCODER), lambda n: rt.Tuple([n, other]) if isinstance(n, rt.Call) else n)
    assert indexes(grafted) == [0, 1]


def test_one_text_that_is_read_twice_is_one_text():
    module = rt.parse(ENCODER)
    for twin in (rt.parse(ENCODER), pickle.loads(pickle.dumps(module))):
        assert indexes(module.with_function("again", twin["main"])) == [0, 0]
