"""The passes of the manual leave the results of a network as they were, when TVM runs it."""

import re

import numpy
import pytest
from support import ROOT, nodes

import relaytext as rt

NETWORK = """def @main(%image: Tensor[(1, 3, 10, 10), float32],
          %k0, %b0, %gain, %offset, %mean, %variance, %k1, %b1, %w) {
  %0 = nn.conv2d(%image, %k0, channels=6, kernel_size=[3, 3], padding=[1, 1]);
  %1 = nn.relu(nn.bias_add(%0, %b0));
  %2 = nn.batch_norm(%1, %gain, %offset, %mean, %variance, epsilon=0.01f).0;
  %3 = nn.conv2d(%2, %k1, channels=4, kernel_size=[3, 3], strides=[2, 2]);
  %4 = nn.relu(nn.bias_add(%3, %b1));
  %5 = nn.batch_norm(%4, %b1, %b1, %b1, %b1, axis=-1, center=False, scale=False).0;
  nn.dense(reshape(%5, newshape=[1, 64]), %w, units=5)
}"""


@pytest.fixture(scope="module")
def manual():
    names = {}
    for code in re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/rewriting.md").read_text("utf-8")):
        exec(code, names)
    return names


@pytest.fixture(scope="module")
def network():
    typed, dice = rt.infer_types(rt.parse(NETWORK)), numpy.random.default_rng(7)
    main = typed["main"]
    weights = {p: dice.uniform(0.1, 1, rt.type_of(p).shape).astype("float32") for p in main.params[1:]}
    return typed.with_function("main", rt.Bind(main, weights))


def images(count):
    return numpy.random.default_rng(8).normal(size=(count, 3, 10, 10)).astype("float32")


def run(tvm, module, data):
    # TVM leaves a composite to its accelerator, and runs one itself only once this pass has opened it.
    theirs = tvm.relay.transform.DefuseOps()(tvm.relay.transform.InferType()(rt.to_tvm(module)))
    executor = tvm.relay.create_executor("graph", theirs, tvm.cpu(), "llvm")
    return executor.evaluate()(data).numpy()


def test_folding_batch_norm(tvm, manual, network):
    folded = manual["fold_batch_norm"](network)
    assert "nn.batch_norm" not in str(folded)
    numpy.testing.assert_allclose(run(tvm, folded, images(1)), run(tvm, network, images(1)), rtol=1e-4)


def test_merging_layers(tvm, manual, network):
    merged = manual["merge_layers"](network)
    assert len(nodes(merged, rt.Function)) == 3
    numpy.testing.assert_allclose(run(tvm, merged, images(1)), run(tvm, network, images(1)), rtol=1e-4)


def test_changing_the_batch_size(tvm, manual, network):
    wider = manual["with_batch_size"](network, 3)
    one_by_one = numpy.concatenate([run(tvm, network, image[None]) for image in images(3)])
    numpy.testing.assert_allclose(run(tvm, wider, images(3)), one_by_one, rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_bind_takes_tvms_arrays(tvm, dtype):
    array = numpy.array([[0, 1, 1]], dtype)
    bound = rt.Bind(rt.parse_expr(f"fn (%k: Tensor[(1, 3), {dtype}]) {{ %k }}"), {"k": tvm.nd.array(array)})
    assert (bound.body.data.dtype, bound.body.numpy().tolist()) == (dtype, array.tolist())


def test_bind_takes_tvms_bfloat16(tvm):
    array = tvm.nd.empty((1,), "bfloat16").copyfrom(numpy.array([0x3FC0], "uint16"))
    assert rt.Bind(rt.parse_expr("fn (%k: Tensor[(1), bfloat16]) { %k }"), {"k": array}).body.numpy() == 1.5
