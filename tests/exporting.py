"""Running an exported model in onnxruntime."""

import numpy
import onnxruntime
from op_values import tensors_in

import relaytext as rt


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def flat_inputs(name, value):
    if not isinstance(value, tuple):
        return {name: value}
    return {
        key: each
        for at, field in enumerate(value)
        for key, each in flat_inputs(f"{name}.{at}", field).items()
    }


def run_exported(module, inputs):
    feeds = {key: each for name, value in inputs.items() for key, each in flat_inputs(name, value).items()}
    return session_of(rt.to_onnx(module).SerializeToString()).run(None, feeds)


def assert_exports_the_same(module, inputs=None):
    inputs = rt.random_inputs(module) if inputs is None else inputs
    for got, wanted in zip(
        run_exported(module, inputs), tensors_in(rt.evaluate(module, inputs)), strict=True
    ):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            is_finite = numpy.isfinite(wanted)
            scale = max(abs(wanted[is_finite]).max(initial=0), 1e-2) * (
                2e-2 if "float16" in str(module) else 1e-4
            )
            numpy.testing.assert_allclose(got[is_finite], wanted[is_finite], rtol=0, atol=scale)
        else:
            numpy.testing.assert_array_equal(got, wanted)
