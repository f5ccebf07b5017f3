"""TVM computes what ``evaluate`` does on generated programs."""

import multiprocessing
import os
import sys

import numpy
from hypothesis import Phase, assume, given, note, reject, settings

import relaytext as rt
from relaytext.report.compare.errors import difference, pairs_in, tolerance_of
from relaytext.testing import strategies

EXAMPLES = int(os.environ.get("RELAYTEXT_TVM_EXAMPLES", "50"))
SECONDS_TO_COMPILE = 15
#: TVM's wheel cannot compile a linear resize or a floor_divide with these two passes.
CONFIG = {"tir.disable_cse_tir": True, "tir.disable_vectorize": True}


def run_in_tvm(module, inputs):
    """None if TVM cannot run the program, as with many calls that have a ? size."""
    tvm = sys.modules["tvm"]
    theirs = tvm.relay.transform.InferType()(rt.to_tvm(module))
    try:
        with tvm.transform.PassContext(opt_level=1, config=CONFIG):
            # Its interpreter, since its VM gets some of these programs wrong.
            function = tvm.relay.create_executor("debug", theirs, tvm.cpu(), "llvm").evaluate()
            result = function(*[inputs[param.name_hint] for param in module["main"].params])
    except Exception:  # its schedules and shape functions are Python, and raise errors of every kind
        return None
    return unpacked(tvm, result)


def run_apart(module, inputs):
    """In a process of its own, since TVM's compiler can crash or never end."""
    with multiprocessing.get_context("fork").Pool(1) as pool:
        try:
            return pool.apply_async(run_in_tvm, (module, inputs)).get(SECONDS_TO_COMPILE)
        except multiprocessing.TimeoutError:
            return None


def unpacked(tvm, value):
    return (
        value.numpy() if isinstance(value, tvm.nd.NDArray) else tuple(unpacked(tvm, each) for each in value)
    )


def can_be_compared(call):
    if call.op_name == "nn.group_norm":  # on another axis TVM is wrong, or crashes
        return call.attr("axis") == 1
    if call.op_name == "nn.conv2d" and call.attr("groups") > 1:  # and so it is here with a ? for the batch
        return rt.Any() not in call.checked_type.shape
    return call.op_name != "reinterpret"  # the bits of a float tell apart two values that are close


def disagreements(module):
    """Rejects a program that either of the two cannot run, or that has values on which TVM is unreliable."""
    assume(all(can_be_compared(node) for node in rt.walk(module) if isinstance(node, rt.Call)))
    inputs, seen = rt.random_inputs(module), []
    try:
        ours = rt.evaluate(module, inputs, watch=lambda call, value: seen.append(value))
    except rt.EvaluationError:
        reject()
    floats = [value for value in seen if isinstance(value, numpy.ndarray) and value.dtype.kind == "f"]
    assume(seen and all(numpy.isfinite(value).all() for value in floats))  # TVM does not pass a NaN on
    theirs = run_apart(module, inputs)
    assume(theirs is not None)
    tol = max(map(tolerance_of, floats), default=0)  # TVM sums half floats in their own dtype
    found = [(pair.name, difference(pair.wanted, pair.found)) for pair in pairs_in(ours, theirs)]
    return [f"in TVM, {name} {each.words}" for name, each in found if each.exceeds(tol)]


@settings(max_examples=EXAMPLES, phases=[Phase.generate])  # TVM takes too long to shrink an example
@given(strategies.modules(well_typed=True, devices=[]))
def test_tvm_computes_the_same(tvm, module):
    note(str(module))
    assert disagreements(module) == []
