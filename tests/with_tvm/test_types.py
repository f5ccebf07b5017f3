"""TVM and relaytext infer the same types."""

import os

import pytest
from hypothesis import given, settings
from op_calls import every_call, spelled
from support import main_of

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
    if result.endswith("is missing"):
        with pytest.raises((tvm.TVMError, AttributeError)):
            tvm.relay.parse(text)
        return
    module = rt.to_tvm(rt.parse(text))  # TVM's parser cannot read the attributes of every operator
    if result.startswith("!"):
        with pytest.raises((tvm.TVMError, AttributeError)):
            tvm.relay.transform.InferType()(module)
    else:
        theirs = rt.from_tvm(tvm.relay.transform.InferType()(module))
        wanted = main_of(f"fn (%x: {spelled(result)}) {{ %x }}").params[0].type_annotation
        assert plain(theirs["main"].ret_type) == plain(wanted)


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
