import contextlib
import json
import sys

import pytest
from support import CORPUS, assert_reads_back, fixture_text, refusal

import relaytext as rt
from relaytext import ir
from relaytext.ir.declare import Node
from relaytext.ir.ops import operators
from relaytext.syntax.json.schema import KINDS

WITH_TIR = "json/tir-and-attributes.json"
WHOLE = [
    path
    for folder in ("tvm", "networks")
    for path in sorted(CORPUS.glob(f"{folder}/*.relay"))
    if not any(part in path.name for part in (".str.", ".brief.", "-tir"))
]


@pytest.mark.parametrize("path", WHOLE, ids=lambda path: path.stem)
def test_a_module_survives_json(path):
    module = rt.load(path)
    again = rt.load_json(rt.save_json(module))
    assert rt.structural_equal(again, module)
    assert [(n.checked_type, n.span) for n in rt.walk(again) if isinstance(n, rt.Call)] == [
        (n.checked_type, n.span) for n in rt.walk(module) if isinstance(n, rt.Call)
    ]


@pytest.mark.parametrize(
    ("name", "text"), [("perceptron", "networks/perceptron-with-weights"), ("match", "tvm/match-typed")]
)
def test_tvms_json_prints_as_tvm_printed_the_module(name, text):
    printed = rt.print(rt.load(CORPUS / f"json/{name}.json"))
    assert printed.partition("#[metadata]")[0] == fixture_text(f"{text}.relay").partition("#[metadata]")[0]


def test_tir_and_module_attributes_pass_through_text_and_back():
    module = rt.load(CORPUS / WITH_TIR)
    text = rt.print(module)
    assert '#[attrs(note="kept")]' in text
    assert "@halve = meta[tir.PrimFunc][0]" in text
    assert_reads_back(module)

    def tir(graph):
        return sorted(
            node["type_key"] for node in json.loads(graph)["nodes"] if node["type_key"].startswith("tir.")
        )

    assert tir(rt.save_json(rt.parse(text))) == tir(fixture_text(WITH_TIR))


def test_the_numbers_of_a_forks_tir_node_are_not_taken_for_links():
    graph = fixture_text(WITH_TIR).replace('"tir.Buffer"', '"tir.AcmeBuffer"')
    again = json.loads(rt.save_json(rt.load_json(graph)))["nodes"]
    assert {n["attrs"]["data_alignment"] for n in again if n["type_key"] == "tir.AcmeBuffer"} == {"64"}


def test_an_expression_of_an_unknown_kind_is_kept():
    graph = rt.save_json(rt.parse("def @main() { abs(ref_read(ref(1))) }")).replace(
        "relay.RefRead", "acme.Peek"
    )
    assert "acme.Peek" in rt.save_json(rt.parse(rt.print(rt.load_json(graph))))


@pytest.mark.parametrize(
    "value",
    [rt.Target("cuda -arch=sm_80 -libs=a,b", "c"), rt.VirtualDevice("cpu", 2), rt.TensorType((rt.Any(), 2))],
)
def test_the_root_may_be_a_value(value):
    assert rt.load_json(rt.save_json(value)) == value


def test_type_parameters_with_one_name_stay_distinct():
    graph = rt.save_json(rt.parse("def @main[P, Q](%x: P, %y: Q) { %y }")).replace('"Q"', '"P"')
    assert rt.structural_equal(rt.load_json(graph), rt.parse("def @main[A, B](%x: A, %y: B) { %y }"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("abs(meta[relay.Constant][0])", "has no value"),
        ("nn.softmax(1, axes=0)", "has no attribute axes"),
        ("nn.softmax(1, axis=4294967296)", "must be of type int32"),
        ("acme.op(1, tile=2)", "no record for the attributes of acme.op"),
        ("cast(1)", "needs the attribute dtype"),
        ("Some(1)", "data type of the constructor Some"),
    ],
)
def test_what_json_cannot_hold_is_an_error(text, message):
    with pytest.raises(rt.RelayTextError, match=f"1:.*{message}"):
        rt.save_json(rt.parse(text))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"relay.Function"', '"relay.Clause"', "must be of type Pattern"),
        ('"relay.Match"', '"acme.PlanAttrs"', "must be of type Expr"),
        ('"complete": "1"', '"other": "0"', "has no field 'complete'"),
        ('"value": "3"', '"value": "three"', "malformed"),
        ('"root": 1,', '"root": 1', "not valid JSON"),
    ],
)
def test_malformed_json_is_located(old, new, message):
    error = refusal(fixture_text("json/match.json").replace(old, new), rt.load_json)
    assert message in error.message
    assert error.line > 1


def test_files_are_json_or_text_by_their_suffix(tmp_path):
    module = rt.load(CORPUS / "tvm/device-planned.relay")
    for name, start in (("a.json", "{"), ("a.relay", "#[version")):
        rt.save(module, tmp_path / name)
        assert (tmp_path / name).read_text().startswith(start)
        assert rt.structural_equal(rt.load(tmp_path / name), module)


def test_a_failed_save_leaves_the_file_as_it_was(tmp_path):
    (tmp_path / "a.json").write_text("before")
    with pytest.raises(rt.RelayTextError):
        rt.save(rt.parse("meta[relay.Constant][0]"), tmp_path / "a.json")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.json", "before")]


def test_without_tvm_the_way_to_it_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm.relay", None)
    with pytest.raises(rt.RelayTextError, match="needs TVM with Relay"):
        rt.to_tvm(rt.const(1))


def edited(node, edit, version="0.19.0"):
    """The JSON of a node after ``edit`` has seen the type key and the fields of each of its parts."""
    graph = json.loads(rt.save_json(node)) | {"attrs": {"tvm_version": version}}
    for part in graph["nodes"]:
        edit(part["type_key"], part.get("attrs", {}))
    return json.dumps(graph)


def test_no_operator_gains_an_attribute_on_the_way_through_json():
    survivors = 0
    for name in operators():
        call = rt.Call(rt.Op(name), [])
        with contextlib.suppress(rt.RelayTextError):  # it needs an attribute
            assert rt.structural_equal(rt.load_json(rt.save_json(call)), call), name
            assert rt.structural_hash(rt.load_json(rt.save_json(call))) == rt.structural_hash(call), name
            survivors += 1
    assert survivors > 200


@pytest.mark.parametrize(
    ("one", "other", "equal"),
    [
        ("cumprod(1)", "cumprod(1, exclusive=False)", True),
        ("cumprod(1, exclusive=1)", "cumprod(1, exclusive=True)", True),
        ("cumprod(1)", "cumprod(1, exclusive=1)", False),
        ("squeeze(nn.dense(1, 2))", "squeeze(nn.dense(1, 2, units=None), axis=None)", True),
        ("nn.dense(1, 2)", "nn.dense(1, 2, units=0)", False),
        ("qnn.dequantize(1, 2, 3)", 'qnn.dequantize(1, 2, 3, out_dtype="float32")', True),
        ("qnn.dequantize(1, 2, 3)", 'qnn.dequantize(1, 2, 3, out_dtype="float16")', False),
    ],
)
def test_an_attribute_that_is_left_out(one, other, equal):
    one, other = rt.parse(one), rt.parse(other)
    assert rt.structural_equal(one, other) == (not rt.diff(one, other)) == equal
    assert (rt.print(one, style="canonical") == rt.print(other, style="canonical")) == equal


def test_a_record_of_an_older_release_may_lack_fields():
    call = rt.parse_expr("take(1, 2, axis=1)")
    old = edited(call, lambda key, fields: fields.pop("batch_dims", None), "0.8.0")
    assert rt.structural_equal(rt.load_json(old), call)


@pytest.mark.parametrize("name", ["0", "2", "4711", "x"])
def test_the_names_of_2019_may_look_like_indexes(name):
    nodes = [{"type_key": ""}, {"type_key": "relay.Var", "attrs": {"vid": "2", "type_annotation": "0"}}]
    nodes.append({"type_key": "relay.Id", "attrs": {"name_hint": name}})
    assert (
        rt.load_json(json.dumps({"root": 1, "nodes": nodes, "attrs": {"tvm_version": "0.6.1"}})).name_hint
        == name
    )


def test_old_tir_is_written_in_the_form_of_the_version_that_is_stated():
    nodes = [{"type_key": ""}, {"type_key": "tir.BufferLoad", "attrs": {"dtype": "int8x2", "buffer": "2"}}]
    nodes.append({"type_key": "tir.Broadcast", "attrs": {"dtype": "int8x2", "lanes": "2", "value": "0"}})
    old = rt.load_json(json.dumps({"root": 1, "nodes": nodes, "attrs": {"tvm_version": "0.14.dev0"}}))
    _, load, broadcast, lanes = (node.get("attrs") for node in json.loads(rt.save_json(old))["nodes"])
    assert (load["predicate"], broadcast["lanes"], lanes["value"]) == ("0", "3", "2")


def test_a_constant_of_a_custom_dtype():
    tensor = rt.Tensor("custom[131]16", (2,), b"abcd")
    assert rt.parse_expr(rt.print(rt.Constant(tensor))).data == tensor


def test_every_kind_of_node_has_a_name_in_json():
    public = [kind for kind in vars(ir).values() if isinstance(kind, type) and issubclass(kind, Node)]
    abstract = {ir.Expr, ir.Type, ir.Pattern}
    by_hand = {ir.Module, ir.Opaque, ir.MetaRef, ir.OpaqueExpr, ir.OpaqueType, ir.PrimFunc}
    nameless = set(public) - abstract - by_hand - set(KINDS.values())
    assert not nameless, "add these to the names in syntax/json/schema.py"


def test_tensors_are_read_however_the_json_spells_them():
    constant = rt.Constant(rt.Tensor("uint8", (9,), b"\xff" * 9))
    text = rt.save_json(constant)
    assert rt.load_json(text.replace("/", "\\/")).data == constant.data
    assert "not valid base64" in refusal(text.replace("///", "/!/", 1), rt.load_json).message
