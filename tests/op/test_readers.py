"""What TVM's own tools write must be taken, and a slip of the hand must not."""

import pytest
from support import main_of

import relaytext as rt
from relaytext.ir.ops import operators
from relaytext.op.registry import find_op

IMAGE = "%x: Tensor[(1, 4, 6, 6), float32]"
BYTES, SCALES = "%x: Tensor[(2, 4), int8]", "0.5f, 0, 0.5f, 0"


def type_of(params, body):
    return repr(rt.infer_types(rt.parse(f"fn ({params}) {{ {body} }}"))["main"].ret_type)


def errors(params, body):
    return [
        each.message for each in rt.check(rt.parse(f"fn ({params}) {{ {body} }}")) if each.severity == "error"
    ]


@pytest.mark.parametrize(
    ("params", "body", "shape"),
    [
        (f"{IMAGE}, %s: Tensor[(2), float32]", "dyn.image.resize2d(%x, %s, %s)", "(1, 4, ?, ?)"),
        (f"{IMAGE}, %s: Tensor[(3), float32]", "dyn.reshape(%x, %s)", "(?, ?, ?)"),
        (f"{IMAGE}, %i: Tensor[(2, 5), float32]", "gather_nd(%x, %i)", "(5, 6, 6)"),
        ("%i: Tensor[(5), float64]", "one_hot(%i, 1f, 0f, depth=2)", "(5, 2)"),
        (IMAGE, "nn.avg_pool2d(%x, pool_size=[7, 8], strides=[2, 3], ceil_mode=True)", "(1, 4, 1, 1)"),
        (IMAGE, "squeeze(%x, axis=[0, -4])", "(4, 6, 6)"),
        (IMAGE, "strided_slice(%x, begin=[0, 3], end=[1], strides=[1, -1, -2])", "(1, 3, 3, 6)"),
        (IMAGE, 'strided_slice(%x, begin=[0, -7], end=[1, 5], slice_mode="size")', "(1, 2, 6, 6)"),
        (
            f"{IMAGE}, %v: Tensor[(1, 1, 1), float32]",
            "nn.pad(%x, %v, pad_width=[[0, 0], [0, 1], [0, 0], [0, 0]])",
            "(1, 5, 6, 6)",
        ),
        (
            f"{IMAGE}, %w: Tensor[(2, 2, 3, 2, 2), float32]",
            'nn.conv2d_transpose(%x, %w, groups=2, kernel_layout="GIOHW")',
            "(1, 6, 7, 7)",
        ),
        (f"{IMAGE}, %i: Tensor[(1, 2, 2, 2), int32]", "scatter_elements(%x, %i, %x, axis=1)", "(1, 4, 6, 6)"),
    ],
)
def test_an_odd_call_that_tvm_runs_has_tvms_shape(params, body, shape):
    assert type_of(params, body) == f"Tensor[{shape}, float32]"


@pytest.mark.parametrize(
    ("params", "body", "words"),
    [
        (IMAGE, 'nn.lrn(%x, bias="two")', "bias must be a number"),
        (IMAGE, "nn.dropout(%x, rate=[1])", "rate must be a number"),
        (IMAGE, "sum(%x, axis=[0.5f])", "a list of integers"),
        (IMAGE, 'sort(%x, dtype="int7x")', "must be a dtype"),
        (IMAGE, 'nn.upsampling(%x, scale_h=2f, scale_w=2f, method="closest")', '"bilinear"'),
        (IMAGE, 'take(%x, 0, mode="raise")', '"wrap"'),
        (IMAGE, "nn.prelu(%x, axes=1)", "takes 2 arguments"),
        (f"{IMAGE}, %w: Tensor[(2, 3, 1, 1), float32]", "nn.conv2d(%x, %w, pad=[1, 1])", "4 channels"),
        (BYTES, f'qnn.requantize(%x, {SCALES}, axis=2, out_dtype="int8")', "axis 2 is out of range"),
        (BYTES, f"qnn.add(%x, %x, 1f, 0, {SCALES}, rhs_axis=-3)", "rhs_axis -3 is out of range"),
        (BYTES, 'qnn.dense(%x, %x, 0, 0, 1f, 1f, units=2, out_dtype="int8")', "int32 or int64"),
        ("%x: Tensor[(2), int32]", f"qnn.sigmoid(%x, {SCALES})", "int8 or uint8"),
    ],
)
def test_a_mistake_in_an_attribute_or_beside_an_unknown_one_is_an_error(params, body, words):
    (message,) = errors(params, body)
    assert words in message


def test_every_attribute_of_a_plain_type_refuses_a_value_of_another():
    for name, entry in operators().items():
        for key, field in entry.fields.items():
            if field.type not in ("node", "device") and not name.startswith(("meta_", "parser.")):
                wrong = 1 if field.type in ("str", "String", "dtype") else "text"
                args = [rt.Var("x", rt.TensorType((2,))) for _ in entry.arguments]
                with pytest.raises(rt.TypeCheckError, match=f"{key} must be"):
                    rt.infer_types(rt.Call(rt.Op(name), args, {key: wrong}))


def test_a_call_and_a_rule_see_the_same_defaults():
    for name in operators():
        call = rt.Call(rt.Op(name), [])
        for key, default in find_op(name).defaults.items():
            assert default is None or call.attr(key) == default, (name, key)


def test_a_tiled_weight_leaves_a_call_its_recorded_type_only_if_it_is_large_enough():
    params = "%x: Tensor[(2, 6), float32], %w: Tensor[(SIZES), float32]"
    tuned = "nn.dense(%x, %w, units=4) /* ty=Tensor[(2, 4), float32] */"
    assert type_of(params.replace("SIZES", "2, 3, 2, 2"), tuned) == "Tensor[(2, 4), float32]"
    assert errors(params.replace("SIZES", "2, 3, 2"), tuned)
    assert errors(params.replace("SIZES", "2, 3, 2, 2"), "nn.dense(%x, %w, units=4)")


@pytest.mark.parametrize(("recorded", "length"), [(6, 6), (7, 7), (5, 7)])
def test_a_range_keeps_its_recorded_length_where_the_sixth_digit_explains_it(recorded, length):
    bounds = ", ".join(
        f"{key}=meta[relay.Constant][{at}]" for at, key in enumerate(("start", "stop", "step"))
    )
    text = f'arange(0f, 5f, 0.833333f, {bounds}, dtype="float32") /* ty=Tensor[({recorded}), float32] */'
    typed = rt.infer_types(main_of(f"fn () {{ {text} }}"))
    assert typed.ret_type.shape == (length,)
    assert rt.evaluate(typed).shape == (length,)


def test_a_forks_dtype_is_taken_where_the_text_shows_that_the_fork_typed_it():
    params, body = "%x: Tensor[(2), int16]", f"qnn.tanh(%x, {SCALES})"
    assert errors(params, body)
    assert not errors(params, f"{body} /* ty=Tensor[(2), int16] */")
