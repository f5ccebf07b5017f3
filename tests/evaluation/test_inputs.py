import numpy
import pytest

import relaytext as rt


def made(params, body, **options):
    module = rt.parse(
        f"def @main({params}) {{ {body} }}".replace("f[", "Tensor[(").replace("]f", "), float32]")
    )
    inputs = rt.random_inputs(module, **options)
    return inputs, rt.evaluate(module, inputs)


def test_a_seed_decides_the_values():
    first, again, other = (made("%x: f[9]f", "%x", seed=seed)[1].tolist() for seed in (1, 1, 2))
    assert first == again != other


def test_weights_keep_the_size_of_the_data_through_many_layers():
    params, body = ["%x: f[4, 64]f"], "%x"
    for n in range(12):
        params.append(f"%w{n}: f[64, 64]f")
        body = f"fn (%a, %b, Primitive=1) {{ nn.dense(%a, transpose(%b)) }}({body}, %w{n})"
    assert 0.3 < made(", ".join(params), body)[1].std() < 3


def test_the_parts_of_a_norm():
    vectors = ", ".join(f"%{name}: f[50]f" for name in "gbmv")
    inputs, _ = made(f"%x: f[2, 50]f, {vectors}", "nn.batch_norm(%x, %g, %b, %m, %v).0")
    assert inputs["g"].min() >= 0.5 and inputs["v"].min() > 0 and abs(inputs["b"]).max() < 0.5  # noqa: PT018
    assert inputs["x"].min() < -1


@pytest.mark.parametrize(
    "body",
    ["sqrt(%x + 0.001f)", "log(reshape(%x, newshape=[-1]))", "asin(%x)", "acosh(%x)", "power(%x, 0.5f)"],
)
def test_the_numbers_lie_where_an_operator_is_defined(body):
    assert numpy.isfinite(made("%x: f[10, 10]f", body)[1]).all()


def test_a_square_needs_no_positive_numbers():
    assert made("%x: f[50]f", "%x / sqrt(sum(%x * %x))")[0]["x"].min() < 0


def test_indices_fill_the_smallest_range_that_they_are_used_in():
    params = "%big: f[90, 2]f, %small: f[3, 7]f, %i: Tensor[(200), int64], %n: Tensor[(50), int8]"
    body = "(take(%big, %i, axis=0), take(%small, where(%i < 0i64, %i + 7i64, %i), axis=1), %n / %n)"
    assert set(made(params, body)[0]["i"].tolist()) == set(range(7))


def test_each_row_of_a_mask_hides_something_and_leaves_something():
    body = 'nn.softmax(%x + (1f - cast(%mask, dtype="float32")) * -10000f)'
    mask = made("%x: f[40, 3]f, %mask: Tensor[(40, 3), int64]", body)[0]["mask"]
    assert set(mask.min(1).tolist()) == {0}
    assert set(mask.max(1).tolist()) == {1}


def test_an_open_size_is_one_that_the_program_can_take():
    assert made("%x: f[?, 3]f, %y: f[6, 3]f", "concatenate((%x, %y), axis=1)")[0]["x"].shape == (6, 3)
    assert made("%x: f[?, 1, ?, ?]f", "nn.max_pool2d(%x, pool_size=[12, 12])")[1].shape == (2, 1, 5, 5)
    assert made("%x: f[?, 3]f, %y: f[?]f", "%x + %y", shapes={"x": (5, 3)})[1].shape == (5, 3)
    with pytest.raises(rt.EvaluationError, match=r"so it cannot be Tensor\[\(5, 4\)"):
        made("%x: f[?, 3]f", "%x", shapes={"x": (5, 4)})


def test_parameters_that_are_not_plain_tensors():
    module = rt.parse(
        "type Tree[A] { Leaf(A), Fork(Tree[A], Tree[A]) } fn (%t: (Tree[int8],), %idle) { %t.0 }".replace(
            "fn ", "def @main"
        )
    )
    assert rt.evaluate(module, rt.random_inputs(module)).name_hint == "Fork"
    assert made("%x: f[1, 4]f, %w", "nn.dense(%x, %w, units=3)")[0]["w"].shape == (3, 4)
    with pytest.raises(rt.EvaluationError, match="%x: its type is not known"):
        made("%x", "exp(%x)")
    with pytest.raises(rt.EvaluationError, match="would take more than"):
        made("%x: f[100000, 100000]f", "exp(%x)")


@pytest.mark.parametrize(
    ("data", "weight", "call"),
    [
        ("?, ?", "2, 5", "nn.dense(%x, %w)"),
        ("?, ?, ?, ?", "2, 3, 7, 7", "nn.conv2d(%x, %w)"),
        ("?, ?, ?, ?", "2, 3, 7, 7", 'nn.conv2d(%x, %w, data_layout="NHWC")'),
    ],
)
def test_open_sizes_are_made_to_fit_a_weight(data, weight, call):
    mod = rt.parse(f"fn (%x: Tensor[({data}), float32], %w: Tensor[({weight}), float32]) {{ {call} }}")
    assert rt.evaluate(mod, rt.random_inputs(mod)).any()
