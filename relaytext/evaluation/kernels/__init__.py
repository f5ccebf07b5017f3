"""The operators in numpy, a module for each family. Those that are a few others are in ``op/expand``.

A kernel gets the call and its arguments, and its result is cast to the call's dtype.
"""

from relaytext.op.expand import OperatorTable

_FAMILIES = (
    "convolution", "create", "elementwise", "image", "indexing", "layers", "pooling", "reduce", "shapes",
    "sparse", "vision",
)  # fmt: skip

#: It computes, so it gets half floats as float32.
kernel = OperatorTable(__name__, _FAMILIES)
#: It only moves elements or looks at shapes, so it gets its arguments as they are.
moving_kernel = OperatorTable(__name__, _FAMILIES)
