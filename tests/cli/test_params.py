import re

import numpy
import pytest
from support import CORPUS, nodes

import relaytext as rt

MODEL = CORPUS / "networks/perceptron-with-weights.relay"


@pytest.mark.parametrize("name", ["w.params", "w.npz"])
def test_binding_undoes_splitting(command, tmp_path, name):
    status, bare, _ = command("params", MODEL, "--split", tmp_path / name)
    assert (status, "meta[" in bare) == (0, False)
    (tmp_path / "bare.relay").write_text(bare)
    status, whole, err = command("params", tmp_path / "bare.relay", "--bind", tmp_path / name)
    assert (status, err) == (0, "")
    assert rt.structural_equal(rt.parse(whole), rt.load(MODEL))


def test_what_splitting_leaves():
    text = """fn (%p0) {
      %0 = fn (%a, Primitive=1) { add(%a, meta[relay.Constant][0]) };
      (%0(%p0), 2f, meta[relay.Constant][1], meta[relay.Constant][1])
    }"""
    function = rt.parse_expr(text, meta={"relay.Constant": [numpy.ones(2), numpy.zeros(3)]})
    bare, weights = rt.split_params(function)
    assert [param.name_hint for param in bare.params] == ["p0", "p1"]
    assert {name: array.shape for name, array in weights.items()} == {"p1": (3,)}
    assert rt.structural_equal(rt.Bind(bare, weights), function)


def test_a_main_that_is_called_keeps_its_parameters():
    with pytest.raises(rt.RelayTextError, match="@main is used here"):
        rt.split_params(rt.parse("def @main() { @main() }"))


@pytest.mark.parametrize(
    ("weights", "status", "message"),
    [
        ({"w": [1.0, 2.0], "b": [1.0]}, 0, "no parameter for b"),
        ({"b": [1.0]}, 2, "no parameter for b"),
        ({"w": [1.0]}, 2, "%w is Tensor[(2), float64]"),
    ],
)
def test_weights_that_do_not_fit(command, tmp_path, weights, status, message):
    (tmp_path / "a.relay").write_text("fn (%w: Tensor[(2), float64]) { %w }")
    rt.save_params(weights, tmp_path / "w.npz")
    found, _, err = command("params", tmp_path / "a.relay", "--bind", tmp_path / "w.npz")
    assert (found, message in err) == (status, True), err


def test_absent_constants_are_made_up_by_their_types(command, tmp_path):
    dtypes = ["float16", "bfloat16", "int32", "bool"]
    fields = [f"meta[relay.Constant][{n}] /* ty=Tensor[(4, 8), {dtype}] */" for n, dtype in enumerate(dtypes)]
    (path := tmp_path / "a.relay").write_text(f"({', '.join(fields)})")
    first, again, other = (command("params", path, "--random", *seed)[1] for seed in ([], [0], [1]))
    assert first == again != other
    constants = nodes(rt.parse(first), rt.Constant)
    assert [(c.data.dtype, c.data.shape) for c in constants] == [(dtype, (4, 8)) for dtype in dtypes]
    assert all(c.numpy().min() < c.numpy().max() for c in constants)
    assert command("params", path, "--split", tmp_path / "w.npz")[0] == 2


@pytest.mark.parametrize(
    ("comment", "message"),
    [("", "has no ty="), ("/* ty=Tensor[(999999, 999999), int8] */", "would take more")],
)
def test_a_constant_that_cannot_be_made_up(command, tmp_path, comment, message):
    (path := tmp_path / "a.relay").write_text(f"abs(meta[relay.Constant][0] {comment})")
    status, _, err = command("params", path, "--random")
    assert (status, "a.relay:1:5" in err, message in err) == (2, True, True)


def test_splitting_twice_leaves_the_weights_alone(command, tmp_path):
    (tmp_path / "bare.relay").write_text(command("params", MODEL, "--split", tmp_path / "w.npz")[1])
    stored = (tmp_path / "w.npz").read_bytes()
    status, _, err = command("params", tmp_path / "bare.relay", "--split", tmp_path / "w.npz")
    assert (status, (tmp_path / "w.npz").read_bytes()) == (2, stored)
    assert "no tensors to split off" in err


def test_a_weight_gets_its_device_back():
    function = rt.parse_expr('fn (%p0 <virtual_device="cuda:0">: Tensor[(2), float64]) { exp(%p0) }')
    bound = rt.Module.from_expr(rt.Bind(function, {"p0": numpy.ones(2)}))
    rt.assert_structural_equal(rt.split_params(bound)[0]["main"], function)
    planned = rt.split_params(rt.plan_devices(bound, rt.CompilationConfig(["llvm", "cuda"])))[0]
    assert rt.analysis.is_planned(planned)
    assert str(planned["main"].params[0].virtual_device) == "cuda:0"


def with_weights(path, text):
    rt.save(rt.parse(text, meta={"relay.Constant": [numpy.ones(2), numpy.zeros(2), numpy.ones(3)]}), path)
    return path


def test_splitting_again_keeps_the_weights_of_the_first_split(command, tmp_path):
    path = with_weights(tmp_path / "a.relay", "fn (%p0) { %p0 * meta[relay.Constant][1] }")
    rt.save_params({"p0": numpy.full(2, 7.0), "stale": numpy.ones(1)}, stored := tmp_path / "w.params")
    status, _, err = command("params", path, "--split", stored)
    assert (status, "keeps p0" in err) == (0, True)
    assert {name: array.tolist() for name, array in rt.load_params(stored).items()} == {
        "p0": [7, 7],
        "p1": [0, 0],
    }


def test_the_weights_that_stay_behind_are_counted(command, tmp_path):
    text = """def @f() { meta[relay.Constant][2] }
    def @main() { fn (%a, Composite="c") { %a + meta[relay.Constant][0] }(meta[relay.Constant][1]) }"""
    status, _, err = command(
        "params", with_weights(tmp_path / "a.relay", text), "--split", tmp_path / "w.npz"
    )
    assert status == 0
    assert "1 weight stays in a fused, composite or partitioned function" in err
    assert "1 weight stays in a global function other than @main" in err


def test_made_up_constants_suit_their_use(command, tmp_path):
    weight = "meta[relay.Constant][{}] /* ty=Tensor[(50), {}] */".format
    (path := tmp_path / "a.relay").write_text(
        f"take(sqrt({weight(0, 'float32')}), {weight(1, 'int32')}, axis=0)"
    )
    assert numpy.isfinite(rt.evaluate(rt.parse(command("params", path, "--random")[1]))).all()


@pytest.mark.parametrize(
    ("call", "filled"),
    [
        (
            "split(%x, indices_or_sections=meta[runtime.BoxInt][0]) /* ty=(T3, T3) */",
            {"indices_or_sections": 2},
        ),
        (
            "split(%x, indices_or_sections=[meta[runtime.BoxInt][0], meta[runtime.BoxInt][1]]) "
            "/* ty=(T1, T3, T2) */",
            {"indices_or_sections": (1, 4)},
        ),
        (
            "arange(2, 8, 3, start=meta[relay.Constant][0], stop=meta[relay.Constant][1], "
            'step=meta[relay.Constant][2], dtype="int32") /* ty=Tensor[(2), int32] */',
            {"start": rt.const(2), "stop": rt.const(8), "step": rt.const(3)},
        ),
    ],
)
def test_an_absent_attribute_is_filled_in_where_the_text_tells_it(command, tmp_path, call, filled):
    text = re.sub(r"T(\d)", r"Tensor[(\1), int8]", f"def @main(%x: T6) {{ {call} }}")
    (path := tmp_path / "a.relay").write_text(text)
    status, out, _ = command("params", path, "--random", "--style", "tvm")
    attrs = rt.parse(out)["main"].body.attrs
    assert status == 0
    assert all(rt.structural_equal(attrs[key], value) for key, value in filled.items())
