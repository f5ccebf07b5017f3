"""TVM computes what ``evaluate`` does on generated programs."""

import os

import numpy
from hypothesis import Phase, assume, given, note, reject, settings

import relaytext as rt
from relaytext.report.compare.errors import difference, pairs_in, tolerance_of
from relaytext.testing import strategies

EXAMPLES = int(os.environ.get("RELAYTEXT_TVM_EXAMPLES", "50"))
#: TVM's wheel cannot compile a linear resize or a floor_divide with these two passes.
CONFIG = {"tir.disable_cse_tir": True, "tir.disable_vectorize": True}


def run_in_tvm(tvm, module, inputs):
    with tvm.transform.PassContext(opt_level=1, config=CONFIG):
        theirs = tvm.relay.transform.InferType()(rt.to_tvm(module))
        machine = tvm.runtime.vm.VirtualMachine(tvm.relay.vm.compile(theirs, "llvm"), tvm.cpu())
    return unpacked(tvm, machine.run(*[inputs[param.name_hint] for param in module["main"].params]))


def unpacked(tvm, value):
    return (
        value.numpy() if isinstance(value, tvm.nd.NDArray) else tuple(unpacked(tvm, each) for each in value)
    )


def can_be_compared(call):
    if call.op_name == "nn.group_norm":  # on another axis TVM is wrong, or crashes
        return call.attr("axis") == 1
    return call.op_name != "reinterpret"  # the bits of a float tell apart two values that are close


def disagreements(tvm, module):
    """Rejects a program that either of the two cannot run, or that has values on which TVM is unreliable."""
    assume(all(can_be_compared(node) for node in rt.walk(module) if isinstance(node, rt.Call)))
    inputs, seen = rt.random_inputs(module), []
    try:
        ours = rt.evaluate(module, inputs, watch=lambda call, value: seen.append(value))
    except rt.EvaluationError:
        reject()
    floats = [value for value in seen if isinstance(value, numpy.ndarray) and value.dtype.kind == "f"]
    assume(seen and all(numpy.isfinite(value).all() for value in floats))  # TVM does not pass a NaN on
    try:
        theirs = run_in_tvm(tvm, module, inputs)
    except (tvm.TVMError, ValueError, AssertionError, AttributeError, TypeError, RuntimeError):
        reject()  # it has no kernel for some valid calls, above all with a ? size
    tol = max(map(tolerance_of, floats), default=0)  # and it sums half floats in their own dtype
    found = [(pair.name, difference(pair.wanted, pair.found)) for pair in pairs_in(ours, theirs)]
    return [f"in TVM, {name} {each.words}" for name, each in found if each.exceeds(tol)]


@settings(max_examples=EXAMPLES, phases=[Phase.generate])  # TVM takes too long to shrink an example
@given(strategies.modules(well_typed=True, devices=[]))
def test_tvm_computes_the_same(tvm, module):
    note(str(module))
    assert disagreements(tvm, module) == []
