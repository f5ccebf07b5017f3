import pytest

import relaytext as rt
from relaytext import op
from relaytext.ir import ops
from relaytext.op import registry

X = rt.Var("x", rt.TensorType((2, 8), "float16"))


@pytest.fixture(autouse=True)
def _forget_registrations():
    yield
    registry._registered.clear()
    ops.REGISTERED_DEFAULTS.clear()


def pack(args, attrs):
    if attrs["tile"] < 1:
        raise ValueError("tile must be positive")
    return rt.TensorType((attrs["tile"], *args[0].shape), args[0].dtype)


def messages(text):
    return [problem.message for problem in rt.check(rt.parse(text))]


def test_a_registered_operator_is_typed_checked_built_and_printed_for_tvm():
    text = "def @main(%x: Tensor[(3), int8]) { npu.pack(npu.pack(%x), tile=2) }"
    before = rt.structural_hash(rt.parse(text)), rt.print(rt.parse(text), style="canonical")
    assert "npu.pack is not an operator" in messages(text)[0]
    rt.register_op("npu.pack", num_inputs=1, attrs={"tile": 2}, infer=pack)
    module = rt.parse(text)
    assert messages(text) == []
    assert rt.infer_types(module)["main"].ret_type == rt.TensorType((2, 2, 3), "int8")
    assert "npu.pack(%0, tile=2)" in rt.print(module, style="tvm")
    assert op.npu.pack(X).attr("tile") == 2
    assert (rt.structural_hash(module), rt.print(module, style="canonical")) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("npu.pack(%x, tile=0)", "npu.pack: tile must be positive"),
        ("npu.pack(%x, %x)", "npu.pack takes 1 argument, not 2"),
        ("npu.pack(%x, tiles=2)", "npu.pack has no attribute tiles; did you mean tile?"),
        ("npu.pack((%x,))", "npu.pack: its registered rule raised AttributeError"),
    ],
)
def test_a_bad_call_of_a_registered_operator(call, message):
    rt.register_op("npu.pack", num_inputs=1, attrs={"tile": 2}, infer=pack)
    (found,) = messages(f"def @main(%x: int8) {{ {call} }}")
    assert found.startswith(message)


def test_an_operator_of_tvm_only_gains_attributes():
    text = "def @main(%x: Tensor[(3), int8]) { nn.softmax(%x, axis=0, fast=True) }"
    assert len(messages(text)) == 1
    rt.register_op("nn.softmax", attrs={"fast": False})
    assert messages(text) == []
    assert "nn.softmax(%x, axis=0, fast=True)" in rt.print(rt.parse(text), style="tvm")
    for change in ({"infer": pack}, {"num_inputs": 2}, {"attrs": {"axis": 0}}):
        with pytest.raises(rt.RelayTextError, match="softmax"):
            rt.register_op("nn.softmax", **change)


def test_a_plugin_registers_before_the_command_runs(command, tmp_path):
    plugin, model = tmp_path / "ops.py", tmp_path / "a.relay"
    model.write_text("def @main(%x: int8) { npu.id(%x) }")
    plugin.write_text("import relaytext\nrelaytext.register_op('npu.id', infer=lambda args, attrs: args[0])")
    assert "-> int8" not in command("infer", model)[1]
    assert "-> int8" in command("--plugin", plugin, "infer", model)[1]
    plugin.write_text("\n1 / 0")
    status, _, error = command(f"--plugin={plugin}", "check", model)
    assert (status, error.count("\n")) == (2, 1)
    assert f"{plugin}:2: ZeroDivisionError" in error
    assert command("--plugin", "no_such_plugin", "check", model)[0] == 2
