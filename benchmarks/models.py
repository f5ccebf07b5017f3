"""Models as TVM's ONNX and PyTorch importers leave them. The headline figures come from these.

They have long names, a type and a span of its own on every node, small constants in the metadata, and sizes
that change from layer to layer, so that little of the text repeats.
"""

import numpy as np

import relaytext as rt


class Importer:
    """Writes a model one statement at a time. ``path`` is the layer that the statements belong to."""

    def __init__(self):
        self.path, self.params, self.lines, self.constants = "/model", [], [], []
        self.spans = 0

    def span(self, kind):
        self.spans += 1
        return f"/* span={self.path}/{kind}_{self.spans}:0:0 */"

    def param(self, name, *shape, dtype="float32"):
        name = f"v{self.path.replace('/', '_').replace('.', '_')}_{name}_{len(self.params)}"
        self.params.append(f"%{name}: Tensor[({', '.join(map(str, shape))}), {dtype}] {self.span(name)}")
        return f"%{name}"

    def constant(self, values, dtype="float32"):
        self.constants.append(np.array(values, dtype))
        return f"meta[relay.Constant][{len(self.constants) - 1}] {self.span('Constant')}"

    def value(self, text, kind):
        self.lines.append(f"%{len(self.lines)} = {text} {self.span(kind)};")
        return f"%{len(self.lines) - 1}"

    def __call__(self, op, *args, **attrs):
        parts = [f"{arg:.6g}f {self.span('Constant')}" if isinstance(arg, float) else arg for arg in args]
        parts += [f"{key}={value}" for key, value in attrs.items()]
        return self.value(f"{op}({', '.join(parts)})", op.rpartition(".")[2].title())

    def joined(self, *parts, axis):
        return self("concatenate", self.value(f"({', '.join(parts)},)", "Concat"), axis=axis)

    def sliced(self, x, begin, end, axis):
        bounds = {"begin": f"[{begin}i64]", "end": f"[{end}i64]", "strides": "[1i64]"}
        return self("strided_slice", x, **bounds, axes=f"[{axis}i64]")

    def silu(self, x):
        return self("multiply", x, self("sigmoid", x))

    def dense(self, x, inputs, outputs):
        weight = self("transpose", self.param("weight", inputs, outputs), axes=None)
        product = self("nn.dense", x, weight, units=None, out_dtype='"float32"')
        return self("nn.bias_add", product, self.param("bias", outputs), axis=-1)

    def conv(self, x, inputs, outputs, size=1, stride=1, groups=1):
        attrs = {"strides": [stride] * 2} if stride > 1 else {}
        attrs["padding"] = [size // 2] * 4
        attrs |= {"groups": groups} if groups > 1 else {}
        weight = self.param("weight", outputs, inputs // groups, size, size)
        product = self("nn.conv2d", x, weight, **attrs, channels=outputs, kernel_size=[size, size])
        return self("nn.bias_add", product, self.param("bias", outputs))

    def text(self, result):
        source = f"def @main({', '.join(self.params)}) {{\n{' '.join(self.lines)}\n{result}\n}}"
        typed = rt.infer_types(rt.parse(source, meta={"relay.Constant": self.constants}))
        return f'#[version = "0.0.5"]\n{rt.print(typed)}'


def layer_norm(op, x, width):
    mean = op("mean", x, axis=[2], keepdims=True)
    deviation = op("sqrt", op("add", op("variance", x, mean, axis=[2], keepdims=True), 1e-5))
    scaled = op("multiply", op("divide", op("subtract", x, mean), deviation), op.param("gamma", width))
    return op("add", scaled, op.param("beta", width))


def linear(op, x, tokens, inputs, outputs):
    flat = op.dense(op("reshape", x, newshape=[-1, inputs]), inputs, outputs)
    return op("reshape", flat, newshape=[1, tokens, outputs])


def attention(op, x, tokens, width, heads, rotary):
    size = width // heads

    def head(turns):
        parted = op("reshape", linear(op, x, tokens, width, width), newshape=[1, tokens, heads, size])
        y = op("transpose", parted, axes=[0, 2, 1, 3])
        if turns:
            low, high = op.sliced(y, 0, size // 2, 3), op.sliced(y, size // 2, 2**63 - 1, 3)
            turned = op.joined(op("negative", high), low, axis=-1)
            y = op("add", y, op("multiply", turned, op.constant(np.sin(np.arange(size) + width))))
        return op("reshape", y, newshape=[-1, tokens, size])

    scores = op("nn.batch_matmul", head(rotary), head(rotary), out_dtype='"float32"', transpose_b=True)
    weights = op("nn.softmax", op("divide", scores, size**0.5), axis=2)
    values = op("transpose", head(False), axes=[0, 2, 1])
    mixed = op("nn.batch_matmul", weights, values, out_dtype='"float32"', transpose_b=True)
    merged = op("reshape", op("transpose", mixed, axes=[1, 0, 2]), newshape=[1, tokens, width])
    return linear(op, merged, tokens, width, width)


def transformer(layers, rotary=False, widening=24):
    op, tokens, width = Importer(), 24, 48
    ids = op("cast", op.param("input_ids", 1, tokens, dtype="int64"), dtype='"int32"')
    words = op("take", op.param("words", 3000, width), ids, axis=0)
    places = op("take", op.param("places", 64, width), op.constant([range(tokens)], "int64"), axis=0)
    x = op("add", words, places)
    for layer in range(layers):
        op.path = f"/model/blocks.{layer}/attention"
        x = op("add", x, attention(op, layer_norm(op, x, width), tokens, width, 2 + layer % 3, rotary))
        op.path = f"/model/blocks.{layer}/feed_forward"
        inner = op.silu(linear(op, layer_norm(op, x, width), tokens, width, 4 * width))
        x, width = linear(op, inner, tokens, 4 * width, width + widening), width + widening
    return op.text(x)


def cnn(blocks):
    op, width = Importer(), 16
    x = op.silu(op.conv(op.param("image", 1, 3, 192, 192), 3, width, 3, 2))
    for block in range(blocks):
        op.path = f"/model/features.{block}/block"
        inner, size, stride = width * (3 + block % 3), 3 + block % 2 * 2, 1 + (block % 3 == 0)
        y = op.conv(op.silu(op.conv(x, width, inner)), inner, inner, size, stride, inner)
        norms = [op.param(name, inner) for name in ("gamma", "beta", "running_mean", "running_var")]
        y = op("clip", op.value(f"{op('nn.batch_norm', y, *norms)}.0", "BatchNorm"), a_min="0f", a_max="6f")
        pooled = op("nn.relu", op.conv(op("nn.global_avg_pool2d", y), inner, inner // 4))
        y = op("multiply", y, op("sigmoid", op.conv(pooled, inner // 4, inner)))
        x, width = op.conv(y, inner, width + 8), width + 8
    op.path = "/model/classifier"
    flat = op("nn.batch_flatten", op("nn.adaptive_avg_pool2d", x, output_size=[1, 1]))
    return op.text(op("multiply", op.dense(flat, width, 10), op.constant(np.linspace(0, 1, 10))))


def resnet18():
    """At its real size: 224 by 224 pixels, 1.8 billion MACs and 47 MB of weights."""
    op = Importer()

    def unit(x, inputs, outputs, size, stride):
        norms = [op.param(name, outputs) for name in ("gamma", "beta", "running_mean", "running_var")]
        return op.value(f"{op('nn.batch_norm', op.conv(x, inputs, outputs, size, stride), *norms)}.0", "Norm")

    x, width = op("nn.relu", unit(op.param("image", 1, 3, 224, 224), 3, 64, 7, 2)), 64
    x = op("nn.max_pool2d", x, pool_size=[3, 3], strides=[2, 2], padding=[1, 1, 1, 1])
    for block, wider in enumerate((64, 64, 128, 128, 256, 256, 512, 512)):
        op.path = f"/model/layer.{block}"
        stride = wider // width
        y = unit(op("nn.relu", unit(x, width, wider, 3, stride)), wider, wider, 3, 1)
        x, width = op("nn.relu", op("add", y, x if stride == 1 else unit(x, width, wider, 1, stride))), wider
    op.path = "/model/classifier"
    return op.text(op.dense(op("nn.batch_flatten", op("nn.global_avg_pool2d", x)), width, 1000))


def recurrent(steps):
    op, width = Importer(), 40
    inputs = op("split", op.param("frames", steps, 1, 13), indices_or_sections=steps)
    state = cell = op.constant(np.zeros((1, width)))
    weight, bias, outputs = op.param("weight", 4 * width, 13 + width), op.param("bias", 4 * width), []
    for step in range(steps):
        op.path = f"/model/lstm/step.{step}"
        frame = op("squeeze", op.value(f"{inputs}.{step}", "Frame"), axis=[0])
        summed = op("nn.bias_add", op("nn.dense", op.joined(frame, state, axis=1), weight, units=None), bias)
        gates = op("split", summed, indices_or_sections=4, axis=-1)
        enter, leave, keep, new = (op.value(f"{gates}.{index}", "Gate") for index in range(4))
        added = op("multiply", op("sigmoid", enter), op("tanh", new))
        cell = op("add", op("multiply", op("sigmoid", keep), cell), added)
        state = op("multiply", op("sigmoid", leave), op("tanh", cell))
        outputs.append(state)
    return op.text(op.silu(op.joined(*outputs, axis=0)))


def perceptron(*widths):
    op = Importer()
    x = op.param("features", 1, widths[0])
    for layer in range(1, len(widths)):
        op.path = f"/model/layers.{layer}"
        x = op.silu(op.dense(x, widths[layer - 1], widths[layer]))
    return op.text(op("nn.softmax", x, axis=1))


MODELS = {
    "encoder": lambda: transformer(2),
    "decoder": lambda: transformer(4, rotary=True),
    "cnn": lambda: cnn(10),
    "lstm": lambda: recurrent(10),
    "tiny cnn": lambda: cnn(1),
    "tiny mlp": lambda: perceptron(784, 256, 64, 10),
}
