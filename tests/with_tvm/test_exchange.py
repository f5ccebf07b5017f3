"""What relaytext assumes about TVM's objects, files and logs."""

import json
import subprocess
import sys

import numpy
import pytest

import relaytext as rt

X = "%x: Tensor[(2, 2), float32]"


def test_a_let_comes_back_after_a_pass(tvm):
    module = rt.parse("def @main(%x: int8) -> int8 { let %y: int8 = abs(%x); %y }")
    rt.assert_structural_equal(rt.from_tvm(tvm.relay.transform.InferType()(rt.to_tvm(module))), module)


def test_a_field_of_a_tuple_that_has_a_device(tvm):
    module = rt.parse('def @main(%t <virtual_device="cpu:0">: ((int8,),)) -> int8 { %t.0.0 }')
    rt.assert_structural_equal(rt.from_tvm(tvm.relay.transform.InferType()(rt.to_tvm(module))), module)


def test_names_that_are_not_ascii(tvm):
    module = rt.parse("def @größe(%é: int8) { %é }")
    assert [var.name_hint for var in rt.to_tvm(module).get_global_vars()] == ["größe"]
    rt.assert_structural_equal(rt.from_tvm(rt.to_tvm(module)), module)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("which", ["min", "max", "tiny", "smallest_subnormal"])
def test_the_extreme_floats(tvm, dtype, which):
    value = getattr(numpy.finfo(dtype), which)
    assert tvm.relay.parse_expr(rt.print(rt.const(value), style="tvm")).data.numpy() == value


@pytest.mark.parametrize(
    ("ours", "build"),
    [
        ("cumsum(%x, axis=0)", lambda relay, x: relay.cumsum(x, axis=0)),
        ("cumsum(%x, axis=0, exclusive=0)", lambda relay, x: relay.cumsum(x, axis=0, exclusive=False)),
        ("cumprod(%x, exclusive=1)", lambda relay, x: relay.cumprod(x, exclusive=True)),
        ("dft(%x, %x)", lambda relay, x: relay.dft(x, x).astuple()),
        ("transpose(nn.dense(%x, %x))", lambda relay, x: relay.transpose(relay.nn.dense(x, x))),
    ],
)
def test_attributes_that_are_left_out(tvm, ours, build):
    x = tvm.relay.var("x", shape=(2, 2))
    theirs, function = tvm.relay.Function([x], build(tvm.relay, x)), rt.parse_expr(f"fn ({X}) {{ {ours} }}")
    rt.assert_structural_equal(rt.from_tvm(theirs), function)
    tvm.ir.assert_structural_equal(rt.to_tvm(function), theirs)


def test_a_golden_takes_tvms_objects(pytester):
    pytester.makepyfile("""
        import relaytext as rt

        def test_it(relay_golden):
            module = rt.parse("def @main(%x: int8) { abs(%x) }")
            for form in module, rt.to_tvm(module), rt.to_tvm(module)["main"]:
                relay_golden.check(form, "all")
    """)
    # The plugin is named, and found by its entry point too where relaytext is installed.
    options = ["-p", "no:relaytext", "-p", "relaytext.testing.plugin", "--relay-update"]
    pytester.runpytest_subprocess(*options).assert_outcomes(passed=1)


def test_a_constant_of_a_custom_dtype(tvm):
    tvm.target.datatype.register("tiny", 140)
    constant = tvm.relay.Constant(tvm.nd.empty((3,), "custom[tiny]16"))
    tvm.ir.assert_structural_equal(rt.to_tvm(rt.from_tvm(constant)), constant)


def test_tir_from_an_older_release(tvm):
    buffer = tvm.tir.decl_buffer((8,), "float32")
    store = tvm.tir.BufferStore(buffer, tvm.tir.Broadcast(1.0, 4), [tvm.tir.Ramp(0, 1, 4)])
    module = tvm.IRModule({"fill": tvm.tir.PrimFunc([buffer], store)})
    old = json.loads(tvm.ir.save_json(module)) | {"attrs": {"tvm_version": "0.15.0"}}
    for fields in (node.get("attrs", {}) for node in old["nodes"]):
        fields.pop("predicate", None)
        fields.update({"lanes": "4"} if "lanes" in fields else {})
    tvm.ir.assert_structural_equal(tvm.ir.load_json(json.dumps(old)), module)
    tvm.ir.assert_structural_equal(tvm.ir.load_json(rt.save_json(rt.load_json(json.dumps(old)))), module)


def test_each_reads_the_others_params(tvm, tmp_path):
    def described(weights):
        return {name: (array.dtype, array.shape, array.tolist()) for name, array in weights.items()}

    weights = {
        "größe": numpy.eye(3, dtype="float16"),
        "on": numpy.array(True),
        "none": numpy.zeros((0, 2), "i8"),
    }
    rt.save_params(weights, path := tmp_path / "w.params")
    theirs = tvm.runtime.load_param_dict(path.read_bytes())
    assert described({str(name): array.numpy() for name, array in theirs.items()}) == described(weights)
    path.write_bytes(tvm.runtime.save_param_dict(weights))
    assert described(rt.load_params(path)) == described(weights)


def test_a_model_that_tvmc_saved(tvm, tmp_path):
    model = pytest.importorskip("tvm.driver.tvmc.model")
    module, weights = (
        rt.parse(f"def @main({X}, %w: Tensor[(2), float32]) {{ %x + %w }}"),
        {"w": numpy.ones(2, "f4")},
    )
    model.TVMCModel(rt.to_tvm(module), weights).save(str(tmp_path / "model.tar"))
    rt.assert_structural_equal(rt.load(tmp_path / "model.tar")["main"], rt.Bind(module["main"], weights))


PIPELINE = """
import numpy, tvm
from tvm import relay
x = relay.var("x", shape=(2, 2))
body = relay.nn.bias_add(relay.nn.dropout(x), relay.exp(relay.const(numpy.ones(2, "float32"))))
names = "InferType SimplifyInference SimplifyExpr CanonicalizeOps FoldConstant CanonicalizeCast FuseOps"

@tvm.instrument.pass_instrument
class Printer:
    def run_before_pass(self, mod, info):
        if {before}: print("Before Running Pass:", info, mod, sep="\\n")
    def run_after_pass(self, mod, info):
        if {after}: print("After Running Pass:", info, mod, sep="\\n")

with tvm.transform.PassContext(opt_level=3, instruments=[Printer()]):
    passes = [getattr(relay.transform, name)() for name in names.split()]
    tvm.transform.Sequential(passes)(tvm.IRModule.from_expr(body))
"""


@pytest.mark.parametrize(("before", "after"), [(False, True), (True, False), (True, True)])
def test_the_passes_that_changed_a_module(command, tmp_path, before, after):
    script = PIPELINE.format(before=before, after=after)
    (log := tmp_path / "run.log").write_bytes(subprocess.check_output([sys.executable, "-c", script]))
    status, out, _ = command("log", "--changed", log)
    named = [line.split()[-1] for line in out.splitlines() if " -> " in line]
    assert status == 0
    assert named == ["InferType"] * before + [
        "SimplifyInference",
        "CanonicalizeOps",
        "FoldConstant",
        "FuseOps",
    ]
