import pkgutil

import numpy
import pytest
from support import main_of

import relaytext as rt
from relaytext import op
from relaytext.analysis.types import remembered
from relaytext.ir import ops

X = rt.Var("x", rt.TensorType((2, 8), "float16"))


def test_builders_make_what_the_text_says():
    built = op.concatenate([op.nn.softmax(X, axis=0), op.take(op.multiply(2, op.exp(X)), 1, axis=0)])
    text = """fn (%x: Tensor[(2, 8), float16]) {
        concatenate((nn.softmax(%x, axis=0), take(multiply(2f16, exp(%x)), 1, axis=0))) }"""
    assert rt.structural_equal(rt.Function([X], built), main_of(text))
    assert built.checked_type is None


def test_the_dtype_of_a_number():
    whole = op.cast(X, dtype="int64")
    assert op.add(whole, 2.0).args[1].data.dtype == "int64"
    assert op.add(rt.Var("y"), 2.0).args[1].data.dtype == "float32"
    assert op.add(X, numpy.ones(8, "int8")).args[1].data.dtype == "int8"
    with pytest.raises(rt.RelayTextError, match="does not fit in int64"):
        op.add(whole, 2.5)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: op.nn.conv2, "did you mean nn.conv"),
        (lambda: op.relu, "did you mean nn.relu"),
        (lambda: op.nn(X), "there is no operator nn"),
        (lambda: op.sum(X, axes=[0]), "did you mean axis"),
        (lambda: op.exp(X, [0]), "exp takes 1 argument by position, not 2"),
        (lambda: op.add(X), "add takes 2 arguments, not 1"),
        (lambda: op.sum(X, 0, False, False, axis=1), "takes 3 arguments by position, not 4"),
        (lambda: op.nn.pad(X, [[1, 1], [0, 0]], 2, pad_value=3), "given pad_value twice"),
        (lambda: op.reshape(X, op.shape_of(X)), "op.dyn.reshape takes one"),
        (
            lambda: op.nn.batch_matmul(X, X),
            "needs transpose_b.* True in TVM's builder but False in Relay text",
        ),
        (lambda: op.nn.leaky_relu(X), "needs alpha.* 0.01 .* 0.25"),
        (lambda: op.image.resize1d(X, [4], method="nearest_neighbor"), "needs rounding_method"),
        (
            lambda: op.qnn.avg_pool2d(X, 1.0, 0, 1.0, 0, 2, padding=1, layout="NHWC"),
            "needs count_include_pad",
        ),
    ],
)
def test_a_wrong_use_of_a_builder(build, message):
    with pytest.raises(rt.RelayTextError, match=message):
        build()


def test_no_module_hides_a_builder():
    taken = {module.name for module in pkgutil.iter_modules(op.__path__)} | vars(op).keys()
    assert taken.isdisjoint(name.partition(".")[0] for name in ops.operators())
    assert not hasattr(op, "no_such_operator")


def test_one_number_stands_for_a_list_as_in_tvm():
    x = rt.Var("x")
    assert rt.op.sum(x, axis=1).attrs == {"axis": [1]}
    assert rt.op.nn.max_pool2d(x, pool_size=3, strides=2).attrs == {"pool_size": [3, 3], "strides": [2, 2]}


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (lambda: op.reshape(X, [4, 4]), "reshape(%x, newshape=[4, 4])"),
        (lambda: op.cast(X, "int8"), 'cast(%x, dtype="int8")'),
        (lambda: op.take(X, 3, 1), "take(%x, 3, axis=1)"),
        (lambda: op.gather(X, 1, X), "gather(%x, %x, axis=1)"),
        (lambda: op.gather(X, X, axis=1), "gather(%x, %x, axis=1)"),
        (lambda: op.nn.pad(X, [[1, 0], [0, 2]]), "nn.pad(%x, 0f16, pad_width=[[1, 0], [0, 2]])"),
        (lambda: op.nn.pad(X, 3, pad_width=[[1, 0], [0, 2]]), "nn.pad(%x, 3f16, pad_width=[[1, 0], [0, 2]])"),
        (lambda: op.nn.pad(X, [[1, 0], [0, 2]], pad_value=3), "nn.pad(%x, 3f16, pad_width=[[1, 0], [0, 2]])"),
        (lambda: op.shape_of(X), 'shape_of(%x, dtype="int32")'),
        (lambda: op.cumsum(X, 1, None, None), "cumsum(%x, axis=1)"),
        (
            lambda: op.strided_slice(X, [0, 1], [1, 5], axes=[0, 1]),
            "strided_slice(%x, begin=[0, 1], end=[1, 5], strides=[1, 1], axes=[0, 1])",
        ),
    ],
)
def test_arguments_go_by_position_and_take_the_defaults_of_tvm(built, text):
    wanted = main_of(f"fn (%x: Tensor[(2, 8), float16]) {{ {text} }}")
    rt.assert_structural_equal(rt.Function([X], built()), wanted)


def test_a_range_has_its_length():
    assert rt.infer_types(op.arange(1, 8, 2, "int64")).checked_type == rt.TensorType((4,), "int64")


def test_a_number_takes_the_dtype_of_any_kind_of_expression():
    flag, v = rt.Var("flag", rt.TensorType((), "bool")), rt.Var("v")
    function = rt.Function([param := rt.Var("p", X.type_annotation)], op.exp(param))
    kinds = rt.If(flag, X, X), rt.Let(v, X, op.exp(v)), rt.Call(function, [X]), rt.RefRead(rt.RefCreate(X))
    for operand in kinds:
        assert op.add(operand, 1).args[1].data.dtype == "float16"


def test_a_chain_infers_each_node_once(monkeypatch):
    sizes, infer = [], remembered.inference
    monkeypatch.setattr(
        remembered, "inference", lambda node: sizes.append(len([*rt.walk(node)])) or infer(node)
    )
    chain = X
    for _ in range(50):
        chain = op.add(chain, 1)
    assert chain.args[1].data.dtype == "float16"
    assert max(sizes) <= 4


def test_numbers_in_a_list_or_beside_each_other_take_one_dtype():
    assert rt.type_of(op.add(X, [1, 2] * 4).args[1]).dtype == "float16"
    assert [rt.type_of(arg).dtype for arg in op.add(1, 2.5).args] == ["float32", "float32"]
    with pytest.raises(ValueError, match="does not fit in int8"):
        op.add(op.cast(X, "int8"), [1.5])


def test_a_dtype_can_be_one_of_numpys():
    assert op.cast(X, numpy.int8).attr("dtype") == op.cast(X, numpy.dtype("int8")).attr("dtype") == "int8"


def test_an_attribute_cannot_go_both_by_position_and_by_name():
    with pytest.raises(TypeError, match="reshape is given newshape twice"):
        op.reshape(X, [4, 4], newshape=[16])
