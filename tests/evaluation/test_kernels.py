import ml_dtypes
import numpy
import pytest
from op_values import CASES, assert_digest, every_value, inputs_of

import relaytext as rt
from relaytext.evaluation.kernels import kernel, moving_kernel
from relaytext.ir import ops
from relaytext.op import registry
from relaytext.op.expand import expansion, normal_form


def value_of(text, **inputs):
    return rt.evaluate(rt.parse(text), inputs)


@every_value
def test_a_call_has_its_pinned_value(module, wanted, not_from_tvm):
    inputs = inputs_of(module)
    for array in inputs.values():
        array.flags.writeable = False
    for _ in range(2):  # the second run uses what the first prepared
        assert_digest(rt.evaluate(module, inputs), wanted)


def test_every_operator_that_can_be_computed_has_a_pinned_value():
    tables = kernel, moving_kernel, normal_form, expansion
    computed = {name for name in ops.operators() if any(table.get(name) for table in tables)}
    assert computed - {case.id for case in CASES} == set()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("%i / (%i - %i)", "divided by zero"),
        ("floor_mod(%i, 0)", "divided by zero"),
        ("left_shift(%i, 32)", "from 0 to 31"),
        ('cast(%x * 100f, dtype="int8")', "300 does not fit in int8"),
        ('take(%x, %i, mode="fast")', "index 5 is out of range"),
        ("gather(%x, negative(%i), axis=0)", "index -5 is out of range"),
        ("dyn.reshape(%x, %i, newshape=[])", "has 2 elements"),
        ('dyn.zeros(%i * 1000000, dtype="int8")', "too large for memory"),
        ("nn.softmax(%x, axes=0)", "no attribute axes here, so its meaning is not known; did you mean axis?"),
        ("npu.pack(%x)", "neither an operator of TVM 0.19 nor a registered one"),
        ("left_shift(%x, %x)", "is not defined for"),
    ],
)
def test_what_is_undefined_is_one_error_at_its_call(body, words):
    with pytest.raises(rt.EvaluationError, match="<string>:2:") as caught:
        value_of(f"fn (%x: Tensor[(2), float32], %i: Tensor[(2), int32]) {{\n{body} }}", x=[1, 3], i=[5, 1])
    assert words in str(caught.value)


def test_a_call_is_prepared_again_when_a_size_or_a_shape_argument_changes():
    module = rt.parse(
        "fn (%x: Tensor[(?), int32], %s: Tensor[(2), int64]) { dyn.reshape(%x, %s, newshape=[]) }"
    )
    for length, shape in [(6, (2, 3)), (6, (3, 2)), (4, (2, 2)), (6, (2, 3))]:
        assert rt.evaluate(module, [list(range(length)), list(shape)]).shape == shape


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16])
def test_half_floats_are_summed_in_float32(dtype):
    name, ones = numpy.dtype(dtype).name, numpy.ones((1, 4096), dtype)
    for body in ("sum(%x)", "nn.dense(%x, %x)", "mean(%x) * sum(%x)"):
        total = value_of(f"fn (%x: Tensor[(1, 4096), {name}]) {{ {body} }}", x=ones)
        assert (total.dtype, float(total.ravel()[0])) == (dtype, 4096)


@pytest.mark.parametrize("largest", [100, 2**13, 2**31 - 1])
def test_integer_products_are_exact_and_wrap_at_any_size(largest):
    x = numpy.random.default_rng(0).integers(-largest, largest, (3, 50)).astype("int32")
    result = value_of("fn (%x: Tensor[(3, 50), int32]) { nn.dense(%x, %x) }", x=x)
    assert (result == x @ x.T).all()


def test_erf_is_as_precise_as_float32_near_zero_and_far_from_it():
    x = numpy.concatenate([numpy.geomspace(1e-20, 6, 70_000), [numpy.inf]]).astype("float32")
    exact = value_of("fn (%x: Tensor[(?), float64]) { erf(%x) }", x=x.astype("float64"))
    assert numpy.allclose(
        value_of("fn (%x: Tensor[(?), float32]) { erf(negative(%x)) }", x=x), -exact, 6e-7, 0
    )
    assert value_of("fn (%x: Tensor[(2), float32]) { erf(%x) }", x=[7, -1e9]).tolist() == [1, -1]


def test_nan_is_false_as_a_bool_and_stays_nan_in_a_maximum():
    x = numpy.array([numpy.nan, 2], "float32")
    flags, most = value_of('fn (%x: Tensor[(2), float32]) { (cast(%x, dtype="bool"), nn.relu(%x)) }', x=x)
    assert flags.tolist() == [False, True]
    assert numpy.isnan(most[0])


def test_weights_in_groups_and_padded_blocks_give_the_values_of_plain_ones():
    head = "fn (%x: Tensor[(1, 4, 3, 3), float32], %w: Tensor[(6, 2, 2, 2), float32])"
    attrs = "groups=2, channels=6, kernel_size=[2, 2]"
    plain = rt.parse(f"{head} {{ nn.conv2d(%x, %w, {attrs}) }}")
    for weight, layout in [
        ("reshape(%w, newshape=[2, 3, 2, 2, 2])", "GOIHW"),
        ('layout_transform(%w, src_layout="OIHW", dst_layout="OHWI4o")', "OHWI4o"),
    ]:
        rt.assert_same_values(
            plain, rt.parse(f'{head} {{ nn.conv2d(%x, {weight}, {attrs}, kernel_layout="{layout}") }}')
        )


@pytest.fixture
def registrations(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(ops, "REGISTERED_DEFAULTS", {})


def test_a_forks_operator_runs_its_registered_kernel(registrations):
    text = "fn (%x: Tensor[(2), int32]) { npu.scale(%x) }"
    rt.register_op("npu.scale", attrs={"by": 3}, evaluate=lambda args, attrs: args[0] * attrs["by"])
    assert value_of(text, x=[1, 2]).tolist() == [3, 6]
    for evaluate, words in [
        (lambda args, attrs: args[0][:1], "gave Tensor.*, but its type is"),
        (lambda args, attrs: "six", "must return an array"),
        (lambda args, attrs: args[0].fill(0), "read-only"),
        (lambda args, attrs: attrs["missing"], "raised KeyError"),
    ]:
        rt.register_op("npu.scale", infer=lambda args, attrs: args[0], evaluate=evaluate)
        with pytest.raises(rt.EvaluationError, match=words):
            value_of(text, x=[1, 2])


def test_an_added_attribute_is_not_passed_over(registrations):
    text = "fn (%x: Tensor[(2), int32]) { negative(%x, then_relu=FLAG) }"
    rt.register_op("negative", attrs={"then_relu": False})
    assert value_of(text.replace("FLAG", "False"), x=[1, -2]).tolist() == [-1, 2]
    with pytest.raises(rt.EvaluationError, match="what then_relu means is not known"):
        value_of(text.replace("FLAG", "True"), x=[1, -2])
    rt.register_op("negative", evaluate=lambda args, attrs: (-args[0]).clip(0 if attrs["then_relu"] else -9))
    assert value_of(text.replace("FLAG", "True"), x=[1, -2]).tolist() == [0, 2]
