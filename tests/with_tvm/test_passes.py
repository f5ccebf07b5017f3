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


BRANCHING = """def @main(%x: Tensor[(2, 4), float32], %b: Tensor[(4), float32]) {
  %0 = split(nn.relu(add(%x, %b)), indices_or_sections=2);
  %1 = %0.0;
  %2 = add(concatenate((%1, %0.1)), 1f);
  add(nn.relu(tanh(%2)), sigmoid(%1))
}"""
OFFLOADED = ["add", "nn.relu", "split", "concatenate"]


def test_regions_have_the_form_of_tvms_and_its_values(tvm):
    mod, passes = rt.infer_types(rt.parse(BRANCHING)), tvm.relay.transform
    for name in OFFLOADED:
        tvm.ir.register_op_attr(name, "target.acme", lambda call: True)
    theirs = passes.InferType()(rt.to_tvm(mod))
    for step in (passes.AnnotateTarget("acme"), passes.MergeCompilerRegions(), passes.PartitionGraph()):
        theirs = step(theirs)
    ours, theirs = rt.partition_graph(mod, "acme", OFFLOADED), rt.from_tvm(theirs)

    def form(parted):
        for name, region in sorted(parted.functions.items())[1:]:
            assert re.fullmatch(r"tvmgen_default_acme_main_\d+", name)
            assert all(re.fullmatch(r"acme_\d+_i\d+", param.name_hint) for param in region.params)
            results = getattr(region.ret_type, "fields", [region.ret_type])
            yield (
                {**region.attrs, "global_symbol": region.attrs["global_symbol"] == name},
                sorted(call.op_name for call in nodes(region, rt.Call)),
                sorted(repr(each) for each in (*map(rt.type_of, region.params), *results)),
            )

    assert sorted(form(ours), key=str) == sorted(form(theirs), key=str)
    inputs = rt.random_inputs(mod)
    for opened in (rt.to_tvm(rt.inline(ours)), passes.Inline()(passes.InferType()(rt.to_tvm(ours)))):
        opened = passes.DefuseOps()(passes.InferType()(opened))
        result = tvm.relay.create_executor("graph", opened, tvm.cpu(), "llvm").evaluate()(**inputs)
        numpy.testing.assert_allclose(result.numpy(), rt.evaluate(mod, inputs), rtol=1e-5)


def test_tvm_leaves_our_composites_alone_and_can_lower_them(tvm):
    from tvm.relay.dataflow_pattern import is_op, wildcard

    mod = rt.parse("def @main(%a: Tensor[(8), int8]) { abs(qnn.add(%a, %a, 0.5f, 1, 0.25f, 2, 2f, 3)) }")
    pattern = rt.DFPattern("abs(qnn.add(%l, %r, %a, %b, %c, %d, %s, %z))")
    ours, passes = rt.to_tvm(pattern.partition(mod, {"Composite": "acme.add"})), tvm.relay.transform
    table = [("acme.add", is_op("abs")(is_op("qnn.add")(*[wildcard() for _ in range(8)])))]
    again, theirs = (rt.from_tvm(passes.MergeComposite(table)(each)) for each in (ours, rt.to_tvm(mod)))
    assert [dict(f.attrs) for f in nodes(again, rt.Function)] == [
        dict(f.attrs) for f in nodes(theirs, rt.Function)
    ]
    assert "qnn.add" not in str(
        rt.from_tvm(tvm.relay.qnn.transform.CanonicalizeOps()(passes.InferType()(ours)))
    ).replace("qnn.add_", "")


def test_a_simplified_network_has_its_values(tvm, network):
    simple = rt.simplify(network)
    numpy.testing.assert_allclose(run(tvm, simple, images(1)), run(tvm, network, images(1)), rtol=1e-4)
