import pytest
from op_values import CASES, assert_digest, inputs_of

import relaytext as rt

#: Without these, TVM's wheel fails to compile a linear resize and a few divisions.
CONFIG = {"tir.disable_cse_tir": True, "tir.disable_vectorize": True}


def as_arrays(value):
    return value.numpy() if hasattr(value, "numpy") else tuple(map(as_arrays, value))


@pytest.mark.parametrize(("module", "wanted", "_"), [case for case in CASES if not case.values[2]])
def test_tvm_computes_the_pinned_value(tvm, module, wanted, _):
    with tvm.transform.PassContext(opt_level=1, config=CONFIG):
        run = tvm.relay.create_executor("vm", rt.to_tvm(module), tvm.cpu(), "llvm").evaluate()
        assert_digest(as_arrays(run(*inputs_of(module).values())), wanted)
