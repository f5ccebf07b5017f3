"""The operators that ONNX has a node for, a module for each family. The others are in ``op/expand``.

A lowering gets the call and a term for each argument, and gives terms. Where ONNX's node would compute
something else, it gives None, which leaves the call to its expansion.
"""

from relaytext.op.expand import OperatorTable

_FAMILIES = (
    "convolution",
    "create",
    "elementwise",
    "image",
    "indexing",
    "layers",
    "pooling",
    "reduce",
    "shapes",
)

lowering = OperatorTable(__name__, _FAMILIES)

#: The floats that runtimes have convolutions, pools and norms for.
COMMON_FLOATS = ("float32", "float16", "bfloat16")


#: These are computed as int64. onnxruntime 1.23 can compare such numbers, but its Max, Min, Clip and Sign go
#: wrong on those that need more than 31 bits.
LONG_INTEGERS = ("int64", "uint32")
