import math

import numpy
import pytest

import relaytext as rt
from relaytext import Call, Op, Var

X = Var("x")


def text(body):
    return rt.parse(f"def @main(%x, %y) {{ {body} }}")


def scaled(values, dtype="float32"):
    return Call(Op("multiply"), [X, rt.const(values, dtype)])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("add(%x, 1f)", "add(%x, 1.001f)"),
        ("nn.leaky_relu(%x, alpha=0.1f)", "nn.leaky_relu(%x, alpha=0.1001f)"),
        ("nn.leaky_relu(%x)", "nn.leaky_relu(%x, alpha=0.2501f)"),
        ("mine(%x, scales=[1, 2f])", "mine(%x, scales=[1, 2.001f])"),
        ("%0 = 1f; add(%0, %0)", "add(1.001f, 0.999f)"),
    ],
)
def test_close_floats_pass_only_with_a_tolerance(old, new):
    for a, b in ((text(old), text(new)), (text(new), text(old))):
        assert rt.diff(a, b)
        assert rt.diff(a, b, rtol=1e-5)
        assert not rt.diff(a, b, rtol=1e-2)
        rt.assert_structural_equal(a, b, atol=1e-2)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("add(%x, 1000)", "add(%x, 1001)"),
        ("add(%x, 1f)", "add(%x, 1f64)"),
        ("sum(%x, axis=[100])", "sum(%x, axis=[101])"),
        ("add(%x, 1f)", "add(%y, 1.001f)"),
        ("add(%x, 1f)", "add(%x, inff)"),
        (
            "(1f, meta[relay.Constant][0] /* ty=Tensor[(2), int8] */)",
            "(1.001f, meta[relay.Constant][0] /* ty=Tensor[(3), int8] */)",
        ),
    ],
)
def test_a_tolerance_excuses_nothing_else(old, new):
    assert len(rt.diff(text(old), text(new), rtol=0.5, atol=5)) == 1


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("rtol", "atol"), [(0.1, 0), (0.095, 0), (0, 0.5), (0, 1), (0.05, 0.5)])
def test_tensors_are_close_where_numpy_says_so(dtype, rtol, atol):
    old, new = (numpy.array([last, numpy.nan, numpy.inf], dtype) for last in (9, 10))
    is_close = numpy.allclose(old, new, rtol, atol, equal_nan=True)
    assert bool(rt.diff(scaled(old, dtype), scaled(new, dtype), rtol=rtol, atol=atol)) != is_close


@pytest.mark.parametrize("bound", [-1, math.nan, math.inf, "1"])
def test_a_bad_tolerance_is_refused(bound):
    with pytest.raises(rt.RelayTextError, match="rtol must be"):
        rt.diff(X, X, rtol=bound)


def test_rounding_is_named_when_nothing_else_differs():
    def program(third, name="clip"):
        return Call(Op(name), [scaled(third)], {"a_min": third, "a_max": 1.0})

    changes = rt.diff(program(0.333333), program(1 / 3))
    assert (len(changes), changes.only_rounding) == (2, True)
    assert "rtol=1e-5" in str(changes)
    assert not rt.diff(program(0.333333), program(1 / 3), rtol=1e-5)
    assert not rt.diff(program(0.333333), program(1 / 3, "mine")).only_rounding
    assert not rt.diff(program(0.3333331), program(1 / 3)).only_rounding
    assert not rt.diff(program(0.33333), program(1 / 3)).only_rounding


@pytest.mark.parametrize("suffix", ["f", "f16", "f64"])
def test_a_tolerance_covers_an_attribute_of_any_width_but_no_change_of_width(suffix):
    old = text(f"mine(%x, k=[0.25{suffix}])")
    assert not rt.diff(old, text(f"mine(%x, k=[0.2501{suffix}])"), rtol=1e-3)
    assert rt.diff(old, text("mine(%x, k=[0.25])"), rtol=1e-3)
