"""Each builder makes the call that TVM's makes of the same arguments, or else refuses them."""

import inspect
from functools import reduce

import pytest
from op_calls import CALLS

import relaytext as rt
from relaytext.builders.signatures import AMBIGUITIES, OPERAND, OPTIONAL_OPERANDS, positions
from relaytext.op.registry import find_op

#: TVM's builders of these take other things than the operands of the call, such as a matrix for its parts.
TAKE_OTHER_OPERANDS = {
    "collapse_sum_to", "nn.sparse_add", "nn.sparse_dense", "nn.sparse_transpose", "qnn.simulated_dequantize",
    "qnn.simulated_quantize", "variance",
}  # fmt: skip
#: TVM's builders leave these empty or repeat an operand in them, and its kernels do not read them.
UNREAD = {
    ("nn.avg_pool2d_grad", "dilation"), ("nn.max_pool2d_grad", "dilation"), ("nn.space_to_depth", "mode"),
    ("vision.get_valid_counts", "score_threshold"),
}  # fmt: skip
GOOD = [case for case in CALLS if not case.values[1].startswith("!") and not case.values[2]]


def their_builder(tvm, name):
    root, path = (tvm.relay.qnn.op, name[4:]) if name.startswith("qnn.") else (tvm.relay, name)
    found = reduce(lambda module, part: getattr(module, part, None), path.split("."), root)
    if not inspect.isfunction(found) or name in TAKE_OTHER_OPERANDS:
        pytest.skip("TVM has no builder that takes the operands of this call")
    return found


def meaning(call):
    """The operands and the attributes, without the ways to spell one value."""
    keys = [key for key in find_op(call.op_name).defaults if (call.op_name, key) not in UNREAD]
    attrs = {key: call.attr(key) for key in keys}
    if padding := attrs.get("padding"):
        attrs["padding"] = (tuple(padding) * 6)[: 2 * len(attrs.get("strides", "HW"))]
    operands = [*map(value_of, call.args)]
    return call.op_name, operands, {key: value_of(value) for key, value in attrs.items()}


def value_of(value):
    if isinstance(value, rt.Constant):
        return value.numpy().tolist()
    if isinstance(value, rt.Expr):
        return rt.print(value, style="canonical")
    if isinstance(value, tuple):
        return [*map(value_of, value)] or None
    return pytest.approx(value) if isinstance(value, float) else value


def arguments(tvm, module, builder, with_optional):
    """The arguments of the module's call, in the order of the builder: ours, and the same for TVM."""
    call = module["main"].body
    operands = [*zip(call.args, rt.to_tvm(module)["main"].body.args, strict=True)]
    params = inspect.signature(builder).parameters.values()
    pairs, optional = [], OPTIONAL_OPERANDS.get(call.op_name, ())
    for place, param in zip(positions(find_op(call.op_name)), params, strict=False):
        is_optional = param.default is not param.empty
        if is_optional and not with_optional and len(operands) <= len(optional):
            break
        if place == OPERAND:
            ours, theirs = operands.pop(0)
            pairs.append((ours, list(theirs.fields) if isinstance(ours, rt.Tuple) else theirs))
        else:
            value = param.default if is_optional and place not in call.attrs else call.attr(place)
            pairs.append((value, in_tvm(tvm, value)))
    return [ours for ours, _ in pairs], [theirs for _, theirs in pairs]


@pytest.mark.parametrize("with_optional", [False, True])
@pytest.mark.parametrize(("text", "result", "tvm_is_wrong"), GOOD)
def test_a_builder_agrees_with_that_of_tvm(tvm, text, result, tvm_is_wrong, with_optional):
    module = rt.parse(text)
    name = module["main"].body.op_name
    builder = their_builder(tvm, name)
    ours, theirs = arguments(tvm, module, builder, with_optional)
    try:
        made = builder(*theirs)
    except (tvm.TVMError, ValueError):
        pytest.skip("TVM's builder refuses these arguments, or its own defaults")
    made = rt.from_tvm(made.astuple() if hasattr(made, "astuple") else made)
    calls = [node for node in rt.walk(made) if isinstance(node, rt.Call) and node.op_name == name]
    if not calls:
        pytest.skip("TVM's builder makes a call of another operator")
    try:
        built = reduce(getattr, name.split("."), rt.op)(*ours)
    except TypeError as error:
        assert any(f"needs {key}," in str(error) for key, _ in AMBIGUITIES[name])  # noqa: PT017
    else:
        assert meaning(built) == meaning(calls[-1])


def in_tvm(tvm, value):
    if isinstance(value, rt.VirtualDevice):
        return tvm.cpu(0)
    return [in_tvm(tvm, each) for each in value] if isinstance(value, tuple) else value
