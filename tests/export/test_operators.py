import re

import numpy
import pytest
from exporting import assert_exports_the_same, run_exported
from hypothesis import event, given, reject, settings
from op_values import CASES, assert_digest, every_value, inputs_of, tensors_in
from support import ROOT

import relaytext as rt
from relaytext.export.lowerings import lowering
from relaytext.ir.ops import operators
from relaytext.op.expand import expansion, normal_form
from relaytext.testing import strategies


@every_value
def test_a_call_is_refused_at_its_place_or_has_its_pinned_value(module, wanted, not_from_tvm):
    # A constant argument becomes an input where that is possible, so that the call is not just folded.
    inputs, body = inputs_of(module), module["main"].body
    if not inputs and body.args and isinstance(body.args[0], rt.Constant) and body.op_name != "arange":
        var = rt.Var("x", rt.type_of(body.args[0]))
        inputs = {"x": body.args[0].numpy()}
        module = rt.Module.from_expr(rt.Function([var], body.replace(args=[var, *body.args[1:]])))
    try:
        result = run_exported(module, inputs)
    except rt.ExportError as error:
        assert [problem.node.op_name for problem in error.problems] == [body.op_name]  # noqa: PT017
        assert (
            f"`{body.op_name}`"
            in (ROOT / "docs/onnx.md").read_text("utf-8").partition("## What is refused")[2]
        )
    else:
        assert_digest(result, wanted)


def test_the_manual_lists_the_operators_that_never_export():
    has_a_way = {name for name in operators() if lowering.get(name) or expansion.get(name)}
    has_a_way |= {name for name in operators() if normal_form.get(name) and re.search("^dyn|NCHWc", name)}
    section = (ROOT / "docs/onnx.md").read_text("utf-8").partition("### Operators that never export")[2]
    listed = set(re.findall(r"`([\w.]+)`", section.partition("\n#")[0]))
    assert listed == operators().keys() - has_a_way
    assert f"{len(has_a_way)} of TVM's" in (ROOT / "docs/onnx.md").read_text("utf-8")
    assert has_a_way <= {case.id for case in CASES}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64"])
@pytest.mark.parametrize(
    "body",
    [
        "sum(%x)",
        "prod(%x)",
        "%x * %x",
        "mod(%x, %y)",
        "floor_divide(%x, %y)",
        "right_shift(%x, %y)",
        "max(%x)",
        "minimum(%x, %y)",
        "sign(%x)",
        "clip(%x, a_min=1, a_max=9)",
    ],
)
def test_integers_wrap_and_round_as_in_relay_up_to_their_limits(dtype, body):
    limits, type_ = numpy.iinfo(dtype), f"Tensor[(4), {dtype}]"
    x = numpy.array([limits.max, limits.min + 1, limits.max - 2, limits.max // 3], dtype)
    y = numpy.array([3, limits.bits - 1, 1, 5], dtype)
    assert_exports_the_same(rt.parse(f"fn (%x: {type_}, %y: {type_}) {{ {body} }}"), {"x": x, "y": y})


def reject_overflow(call, value):
    """Near infinity and NaN, the order of a sum and the runtime's own choices decide the result."""
    if not all(abs(each.astype("float64")).max(initial=0) < 1e30 for each in tensors_in(value)):
        reject()


@settings(max_examples=150)
@given(strategies.modules(well_typed=True))
def test_a_generated_program_is_refused_or_computes_the_same(module):
    inputs = rt.random_inputs(module)
    try:
        rt.evaluate(module, inputs, watch=reject_overflow)
    except rt.EvaluationError:
        reject()
    try:
        assert_exports_the_same(module, inputs)
    except rt.ExportError:
        event("refused")
