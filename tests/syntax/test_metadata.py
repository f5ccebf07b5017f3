import base64
import json
import struct

import numpy as np
import pytest
from support import assert_reads_back, fixture_text, main_of, nodes, refusal, reprinted, with_edited_table

import relaytext as rt

SHARED = "tvm/constant-shared.relay"


def table_of(text):
    return json.loads(text.partition("#[metadata]")[2])


def test_a_constant_has_its_values_and_is_one_node():
    (constant,) = nodes(rt.parse(fixture_text(SHARED)), rt.Constant)
    assert constant.numpy().tolist() == [0, 1, 2]
    assert not constant.numpy().flags.writeable


@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", ">f8", "bool"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_an_array_survives_printing(dtype, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype).T
    again = rt.parse_expr(rt.print(rt.Constant(array))).numpy()
    assert (again.dtype.name, again.shape, again.tolist()) == (array.dtype.name, array.shape, array.tolist())


def test_an_absent_constant_keeps_its_index_and_type_and_has_no_value():
    constant = rt.parse_expr("meta[relay.Constant][4] /* ty=Tensor[(2), int8] */")
    assert constant.checked_type == rt.TensorType((2,), "int8")
    assert "meta[relay.Constant][4] /* ty=" in rt.print(constant, style="canonical")
    with pytest.raises(rt.RelayTextError, match=r"meta\[relay.Constant\]\[4\] has no value"):
        constant.numpy()


def test_new_constants_leave_room_for_absent_ones():
    pair = rt.Tuple(
        [rt.Constant(np.ones(2)), *rt.parse_expr("(meta[relay.Constant][0], meta[relay.Constant][3])").fields]
    )
    assert "(meta[relay.Constant][1], meta[relay.Constant][0], meta[relay.Constant][3])" in rt.print(pair)
    assert_reads_back(pair)


def test_the_caller_can_give_the_table():
    call = rt.parse_expr("f(meta[relay.Constant][1])", meta={"relay.Constant": [None, np.array([7, 8])]})
    assert rt.parse_expr(rt.print(call)).args[0].numpy().tolist() == [7, 8]


def test_an_edit_renumbers_the_table_and_drops_the_weights_that_went():
    module = rt.parse(fixture_text("networks/perceptron-with-weights.relay"))
    inner = module["main"].body.args[0].args[0]
    text = rt.print(module.with_function("main", module["main"].replace(body=inner)))
    assert len(table_of(text)["b64ndarrays"]) == 1
    assert rt.structural_equal(main_of(text).body, inner, map_free_vars=True)


def test_entries_that_the_text_never_named_are_kept():
    text = fixture_text("tvm/constant-numbering.relay").replace("meta[relay.Constant][0]", "1f")
    assert reprinted(text) == text


def test_entries_give_attributes_their_values():
    assert main_of(fixture_text("tvm/attribute-boxed.relay")).body.attrs.indices_or_sections == (1, 4)
    assert main_of(fixture_text("tvm/attribute-map.relay")).attrs.sizes == {"rows": 2}
    record, inline = (rt.parse(fixture_text(f"tvm/attribute-record{form}.relay")) for form in ("", ".str"))
    assert rt.structural_equal(record, inline)


def test_an_incomplete_type_is_its_entry():
    annotation = main_of(fixture_text("tvm/type-incomplete.relay")).params[0].type_annotation
    assert annotation.node.type_key == "IncompleteType"


def test_a_node_of_an_unknown_type_stays_right_when_the_table_is_renumbered():
    table = {
        "root": 1,
        "nodes": [
            {"type_key": ""},
            {"type_key": "Map", "keys": ["runtime.String", "acme.Plan"], "data": [2, 4]},
            {"type_key": "Array", "data": [3]},
            {"type_key": "runtime.String", "repr_str": "shared"},
            {"type_key": "Array", "data": [5]},
            {"type_key": "acme.Plan", "attrs": {"count": "1", "far": "9", "maybe": "3", "own": "6"}},
            {"type_key": "runtime.String", "repr_str": "own"},
        ],
    }
    call = rt.parse_expr(
        f"f(a=meta[runtime.String][0], b=meta[acme.Plan][0])\n#[metadata]\n{json.dumps(table)}"
    )
    edited = rt.Call(call.op, [rt.Constant(np.ones(3))], {"b": call.attrs.b})
    after = table_of(rt.print(edited))["nodes"]
    (plan,) = (node["attrs"] for node in after if node["type_key"] == "acme.Plan")
    assert (plan["count"], plan["maybe"], after[3]["repr_str"]) == ("1", "3", "shared")
    assert after[int(plan["own"])]["repr_str"] == "own"
    assert_reads_back(edited)


def test_unknown_nodes_that_name_each_other_read_back():
    def disguise(graph):
        for node in graph["nodes"]:
            if node["type_key"] in ("relay.Var", "relay.Constant", "relay.TensorType"):
                node["type_key"] += "2"

    assert_reads_back(rt.parse(with_edited_table("tvm/attribute-expressions.relay", disguise)))


def tensor(shape, declared, present):
    head = struct.pack(
        f"<QQiiiBBH{len(shape) + 1}q", 0xDD5E40F096B4A13F, 0, 1, 0, len(shape), 2, 32, 1, *shape, declared
    )
    return base64.b64encode(head + bytes(present)).decode()


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda g: g.update(b64ndarrays=[tensor([3], 12, 7)]),
            "declares 12 bytes of data, but only 7 are present",
        ),
        (lambda g: g.update(b64ndarrays=[tensor([2**38], 2**40, 12)]), "declares 1,099,511,627,776 bytes"),
        (
            lambda g: g.update(b64ndarrays=[tensor([2**38], 12, 12)]),
            "takes 1,099,511,627,776 bytes, but this one has 12",
        ),
        (lambda g: g.update(b64ndarrays=["n*t base64"]), "not valid base64"),
        (lambda g: g.update(b64ndarrays=[]), "tensor index is out of range"),
        (lambda g: g["nodes"][2].update(data=[123456]), "node index 123456 is out of range"),
        (lambda g: g["nodes"][2].update(data=[1]), "cycle"),
        (lambda g: g["nodes"][2].update(data=[]), "index 0 is out of range for a table of 0 relay.Constant"),
        (lambda g: g["nodes"][3]["attrs"].update(span=0), "strings in its"),
        (lambda g: g["nodes"][3]["attrs"].update(virtual_device_="5"), "must be of type VirtualDevice"),
        (lambda g: g["nodes"][5].update(type_key="two words"), "cannot be a type key"),
        (lambda g: g["nodes"][1].update(keys=["a]b"]), "cannot be a type key"),
        (lambda g: g["nodes"][4].update(type_key=""), "cannot be a type key"),
        (lambda g: g.update(root=3), "must be a map"),
        (lambda g: g.pop("nodes"), "not a TVM node graph"),
    ],
)
def test_a_broken_table_is_refused(edit, message):
    assert message in refusal(with_edited_table(SHARED, edit)).message


def test_a_fault_in_the_table_is_located_at_its_node():
    text = with_edited_table(SHARED, lambda graph: graph["nodes"][2].update(data=[-1]))
    assert '"Array"' in text.split("\n")[refusal(text).line - 1]


def test_a_device_beyond_the_table_is_refused_where_it_is_named():
    error = refusal(
        fixture_text("tvm/device-result.relay").replace("[VirtualDevice][0]", "[VirtualDevice][1]")
    )
    assert (error.line, error.message) == (2, "index 1 is out of range for a table of 1 VirtualDevice")


def test_a_table_that_is_cut_short_says_so():
    assert "cut short" in refusal(fixture_text(SHARED)[:-60]).message
