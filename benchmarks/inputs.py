"""The folders that jobs and commands work in.

Each has its program as ``input.relay``. TVM adds ``typed.relay`` and ``typed.json``, with its own types and
spans, so that both sides print and load the same bytes. A model also has:

``inputs.npz``        a value for each parameter
``input.params``      those of all but the first, which are its weights
``bound.relay``       the model with those bound, and its batch norms spelled out so that they can be folded
``composites.relay``  the model with a composite around each layer
"""

from common import LAYERS

import relaytext as rt

NORM = "nn.batch_norm(%x, %gamma, %beta, %mean, %variance).0"
NORM_SPELLED_OUT = """
%0 = %gamma / sqrt(%variance + 0.00001f);
%x * expand_dims(%0, axis=1, num_newaxis=2) + expand_dims(%beta - %mean * %0, axis=1, num_newaxis=2)
"""


def with_input(root, name, text):
    (folder := root / name).mkdir()
    (folder / "input.relay").write_text(text)
    return folder


def with_model(root, name, text):
    folder, module = with_input(root, name, text), rt.parse(text)
    inputs = rt.random_inputs(module)
    weights = dict(list(inputs.items())[1:])
    rt.save_params(inputs, folder / "inputs.npz")
    rt.save_params(weights, folder / "input.params")
    bound = module.with_function("main", rt.Bind(module["main"], weights))
    rt.save(rt.DFPattern(NORM).rewrite(bound, NORM_SPELLED_OUT), folder / "bound.relay", style="tvm")
    composites = rt.DFPattern(*LAYERS).partition(module, {"Composite": "layer"})
    rt.save(composites, folder / "composites.relay")
    return folder
