import json
import shlex

import pytest

from relaytext.cli import main

PLANNED = """def @main(%x <virtual_device="cpu:0">: Tensor[(300), float32], virtual_device="cuda:0") {
  %0 = exp(%x) /* ty=Tensor[(300), float32] span=stem:0:0 */;
  %1 = on_device(%0, virtual_device="cpu:0", constrain_result=True);
  %2 = device_copy(%1, src_virtual_device="cpu:0", dst_virtual_device="cuda:0");
  add(add(%2, %2), log(%2))
}"""


@pytest.fixture
def devices(tmp_path, capsys):
    def run(text, *options):
        path = tmp_path / "my model.relay"
        path.write_text(text)
        return main(["devices", str(path), *options]), *capsys.readouterr()

    return run


def test_the_table(devices):
    status, out, _ = devices(PLANNED)
    assert status == 0
    assert out.splitlines() == [
        "device  calls  operators",
        "cpu:0       1  exp 1",
        "cuda:0      3  add 2, log 1",
        "",
        "line  from   to      bytes  span",
        "   4  cpu:0  cuda:0  1,200  stem",
        "1 copy, 1,200 bytes",
    ]


def test_json(devices):
    report = json.loads(devices(PLANNED, "--json")[1])
    assert report["devices"][1] == {
        "device": "cuda:0",
        "target": None,
        "operators": {"add": 2, "log": 1},
        "composites": {},
        "macs": 0,
        "macs_percent": None,
    }
    assert report["copies"] == [
        {"source": "cpu:0", "destination": "cuda:0", "bytes": 1200, "span": "stem", "line": 4}
    ]


def test_an_unplanned_module_gets_a_command_that_works(devices, capsys):
    status, out, _ = devices('def @main(%x) { exp(on_device(%x, virtual_device="cuda")) }')
    assert status == 0
    assert "is not planned yet" in out
    assert main(shlex.split(out.splitlines()[-1])[1:]) == 0
    assert "1 copy" in devices(capsys.readouterr().out)[1]


def test_a_missing_copy_is_reported_with_the_table(devices):
    status, out, err = devices(PLANNED.replace("log(%2)", "log(%x)"))
    assert status == 1
    assert "1 copy" in out
    assert "there is no copy" in err


def test_old_attributes_are_said_to_be_uninterpreted(devices):
    assert "not interpreted" in devices("def @main(%x, param_device_types=[2]) { %x }")[2]


PARTITIONED = """def @main(%x: Tensor[(3), int8], %w: Tensor[(3), int8]) {
  %0 = @dsp_0(%x, %w) /* ty=Tensor[(3), int32] */;
  sign(%0) /* ty=Tensor[(3), int32] span=head:0:0 */
}
def @dsp_0(%a: Tensor[(3), int8], %b: Tensor[(3), int8], Compiler="dsp", Primitive=1) {
  %0 = fn (%p, %q, Composite="dsp.widen") { cast(add(%p, %q), dtype="int32") };
  %0(%a, %b)
}"""


def test_a_partitioned_module_needs_no_plan(devices):
    status, out, _ = devices(PARTITIONED)
    assert status == 0
    assert out.splitlines() == [
        "device  calls  operators",
        "host        1  sign 1",
        "dsp         2  add 1, cast 1",
        "",
        "device  calls  composite",
        "dsp         1  dsp.widen",
        "",
        "line  region  compiler  bytes in  bytes out  contents",
        "   2  @dsp_0  dsp              6         12  dsp.widen 1",
        "1 region, 6 bytes in, 12 bytes out",
        "",
        "line  device  not offloaded  type                span",
        "   3  host    sign           Tensor[(3), int32]  head",
    ]


def test_offloaded_calls_are_not_counted_under_the_device_of_their_caller(devices):
    report = json.loads(devices(PARTITIONED, "--json", "--target", "llvm")[1])
    assert {row["device"]: row["operators"] for row in report["devices"]} == {
        "cpu:0": {"sign": 1},
        "dsp": {"add": 1, "cast": 1},
    }
    (region,) = report["regions"]
    assert (region["caller"], region["bytes_in"], region["bytes_out"]) == ("cpu:0", 6, 12)


def test_an_inner_function_can_be_a_region(devices):
    text = 'def @main(%x) { %0 = fn (%p, Compiler="dsp") { mine(%p) }; log(%0(%x)) }'
    (region,) = json.loads(devices(text, "--json")[1])["regions"]
    assert (region["name"], region["operators"], region["bytes_in"]) == (None, {"mine": 1}, None)


HINTED = """def @twice(%p) { add(%p, %p) }
def @main(%x, %y) {
  let %a = @twice(%x);
  %0 = on_device(abs(%a), virtual_device="cuda:0");
  add(%0, %y)
}"""
TARGETS = ("--target", "llvm", "--target", "cuda")


def test_why_follows_the_chain_to_an_annotation(devices):
    status, out, _ = devices(HINTED, "--why", "%x")
    assert status == 0
    assert out.splitlines() == [
        "%x (line 2) is on cuda:0",
        "  it is passed as %p (line 1)",
        "  which is used by add(...) (line 1)",
        "  which is returned by @twice (line 1)",
        "  which is called by @twice(...) (line 3)",
        "  which is the value of %a (line 3)",
        "  which is used by abs(...) (line 4)",
        "  which is used by on_device(...) (line 4)",
        "  on_device(...) (line 4) asks for cuda:0",
    ]


def test_why_names_the_default_that_applied(devices):
    assert "no annotation reaches it" in devices(HINTED, "--why", "%y")[1]
    assert devices(HINTED, "--why", "%y", *TARGETS)[1].endswith("the fallback device, cpu:0\n")
    assert devices(HINTED, "--why", "%y", *TARGETS, "--fallback", "cuda")[1].endswith("device, cuda:0\n")
    unused = 'def @main(%x, %y, virtual_device="cuda:0") { %x }'
    assert devices(unused, "--why", "%y", *TARGETS)[1].endswith("result that it leads to, cuda:0\n")


def test_why_takes_the_nearest_annotation_of_a_planned_module(devices):
    assert devices(PLANNED, "--why", "stem")[1].splitlines()[1:] == [
        "  it takes %x (line 1)",
        "  %x (line 1) is annotated with cpu:0",
    ]


def test_why_knows_regions(devices):
    assert "it is in @dsp_0 (line 5)" in devices(PARTITIONED, "--why", "%p")[1]
    assert "stays on the host" in devices(PARTITIONED, "--why", "head")[1]


def test_why_reports_a_conflict_and_a_bad_node(devices):
    wrong = PLANNED.replace("log(%2)", "log(%x)")
    assert devices(wrong, "--why", "%x")[0] == 1
    assert devices(HINTED, "--why", "%nope")[0] == devices(HINTED, "--fallback", "cuda")[0] == 2


def on_cpu(target):
    return f'virtual_device=VirtualDevice(device_type=1, virtual_device_id=0, target="{target}")'


@pytest.mark.parametrize(("other", "status"), [("llvm -host=llvm", 0), ("llvm -num-cores=2 -host=llvm", 1)])
def test_the_host_of_a_target_calls_for_no_copy(devices, other, status):
    assert devices(f"def @main(%x {{{on_cpu(other)}}}, {on_cpu('llvm')}) {{ exp(%x) }}")[0] == status


def test_sizes_are_inferred_also_beside_a_type_error(devices):
    text = """def @main(%x: Tensor[(2, 3), int16], %y: Tensor[(5), int16]) {
      (add(%x, %y), @dsp_0(sum(%x, axis=[0])))
    }
    def @dsp_0(%a, Compiler="dsp") { cast(%a, dtype="int8") }"""
    status, out, _ = devices(text, "--json")
    report = json.loads(out)
    assert (status, report["regions"][0]["bytes_in"], report["regions"][0]["bytes_out"]) == (0, 6, 3)
    assert [row["type"] for row in report["not_offloaded"]] == [None, "Tensor[(3), int16]"]


def test_before_partitioning_the_composites_and_the_other_calls_are_listed(devices):
    text = 'def @main(%x) { let %f = fn (%p, Composite="dsp.abs") { abs(%p) }; log(%f(%f(%x))) }'
    status, out, _ = devices(text, "--json")
    report = json.loads(out)
    assert (status, report["planned"], report["devices"][0]["composites"]) == (0, False, {"dsp.abs": 2})
    assert [row["operator"] for row in report["not_offloaded"]] == ["log"]


def test_a_region_in_a_let_has_its_symbol_and_all_its_calls(devices):
    text = """def @main(%x: Tensor[(3), int8]) {
      let %f = fn (%a, Compiler="dsp", global_symbol="dsp_7") {
        sign(fn (%p, Composite="dsp.abs") { abs(%p) }(%a))
      };
      %f(%x)
    }"""
    assert "5  @dsp_7  dsp              3          3  dsp.abs 1, sign 1" in devices(text)[1]


def test_a_lowered_module_shows_kernels_and_the_tensors_that_a_region_fills(devices):
    text = """def @dsp_0(%a: Tensor[(3), int8], Extern=1) { cast(%a, dtype="int32") }
    def @main(%x: Tensor[(3), int8], %y: Tensor[(3), int32], %z: Tensor[(3), int32]) {
      let %u = vm.invoke_tvm_op(@dsp_0, (%x,), (%y,));
      let %v = vm.invoke_tvm_op(@fused_abs, (%y,), (%z,));
      let %w = memory.kill(%y);
      %z
    }"""
    report = json.loads(devices(text, "--json")[1])
    assert [(row["bytes_in"], row["bytes_out"]) for row in report["regions"]] == [(3, 12)]
    assert [row["operator"] for row in report["not_offloaded"]] == ["@fused_abs"]


def test_each_compiler_has_its_share_of_the_macs(devices):
    text = """def @dsp_0(%a, %w, Compiler="dsp") { nn.dense(%a, %w) }
    def @main(%x: Tensor[(1, 4), int8], %w: Tensor[(4, 4), int8]) {
      nn.dense(@dsp_0(@dsp_0(@dsp_0(%x, %w), %w), %w), %w)
    }"""
    assert devices(text)[1].splitlines()[:3] == [
        "device  calls   MACs  operators",
        "host        1  25.0%  nn.dense 1",
        "dsp         1  75.0%  nn.dense 1",
    ]
