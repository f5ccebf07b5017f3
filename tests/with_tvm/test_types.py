"""TVM and relaytext infer the same types."""

import os

import pytest
from hypothesis import given, settings
from op_calls import every_call

import relaytext as rt
from relaytext.testing import strategies

EXAMPLES = int(os.environ.get("RELAYTEXT_TVM_EXAMPLES", "50"))


def plain(type_):
    """TVM's widths of sizes do not count."""
    if isinstance(type_, rt.TensorType):
        return [int(size) if isinstance(size, int) else "?" for size in type_.shape], type_.dtype
    return type(type_), [plain(part) for part in type_.parts()]


@every_call
def test_tvm_agrees_on_a_call(tvm, text, result, tvm_is_wrong):
    if tvm_is_wrong:
        pytest.skip("TVM gives a wrong type for this call, or crashes")
    if result.startswith("!"):
        with pytest.raises((tvm.TVMError, AttributeError)):
            tvm.relay.parse(text)
    else:
        theirs, ours = rt.from_tvm(tvm.relay.parse(text)), rt.infer_types(rt.parse(text))
        assert plain(ours["main"].ret_type) == plain(theirs["main"].ret_type)


@settings(max_examples=EXAMPLES)
@given(strategies.modules(well_typed=True))
def test_tvm_agrees_on_every_node(tvm, module):
    theirs = rt.from_tvm(tvm.relay.transform.InferType()(rt.to_tvm(module)))
    bare = rt.rewrite(theirs, lambda node: node.replace(checked_type=None))
    for name, function in rt.infer_types(bare).functions.items():
        pairs = zip(*(occurrences(root) for root in (function, theirs[name])), strict=True)
        for ours, their in pairs:
            assert plain(ours.checked_type) == plain(their.checked_type)


def occurrences(function):
    """Operators and constructors have no type in TVM's JSON."""
    return [node for node in rt.walk(function) if not isinstance(node, (rt.Op, rt.Constructor, rt.GlobalVar))]
