"""Programs that push one thing to an extreme. They repeat themselves, so they flatter any memo."""

import numpy as np

import relaytext as rt

VECTOR = "Tensor[(1, 64), float32]"
DEVICES = [
    rt.VirtualDevice("cpu", 0, rt.Target("c", "c")),
    rt.VirtualDevice("cuda", 0, rt.Target("cuda -arch=sm_80", "c")),
]
HEADER = '#[version = "0.0.5"]\n'


def main(lines, params=(f"%x: {VECTOR}",)):
    return f"{HEADER}def @main({', '.join(params)}) {{\n  " + "\n  ".join(lines) + "\n}\n"


def chain(length, line="%{1} = add(%{0}, %x);"):
    return main(
        ["%0 = exp(%x);", *(line.format(i, i + 1) for i in range(length - 2)), f"tanh(%{length - 2})"]
    )


def lets(length):
    lines = (f"let %v{i + 1} = multiply(%v{i}, %x);" for i in range(length - 1))
    return main(["let %v0 = exp(%x);", *lines, f"%v{length - 1}"])


def network(blocks):
    """A residual network whose shapes change as it goes, with its weights as parameters."""
    params, lines = ["%image: Tensor[(1, 8, 224, 224), float32]"], []
    value, channels = "%image", 8

    def emit(call):
        lines.append(f"%{len(lines)} = {call};")
        return f"%{len(lines) - 1}"

    def unit(source, name, inputs, outputs, stride):
        norms = [f"%{name}_{part}" for part in ("gamma", "beta", "mean", "var")]
        params.append(f"%{name}_weight: Tensor[({outputs}, {inputs}, 3, 3), float32]")
        params.extend(f"{norm}: Tensor[({outputs}), float32]" for norm in norms)
        attrs = f"strides=[{stride}, {stride}], padding=[1, 1, 1, 1], channels={outputs}, kernel_size=[3, 3]"
        convolved = emit(f"nn.conv2d({source}, %{name}_weight, {attrs})")
        return emit(f"nn.relu({emit(emit(f'nn.batch_norm({convolved}, ' + ', '.join(norms) + ')') + '.0')})")

    for block in range(blocks):
        if block % 5 == 0:
            value, channels = unit(value, f"down{block}", channels, channels + 24, 2), channels + 24
        inner = unit(unit(value, f"a{block}", channels, channels, 1), f"b{block}", channels, channels, 1)
        value = emit(f"add({value}, {inner})")
    return main([*lines, f"nn.global_avg_pool2d({value})"], params)


def wide(count):
    lines = [f"%{i} = add(%x, {i}f);" for i in range(count)]
    return main([*lines, f"({', '.join(f'%{i}' for i in range(count))})"])


def functions(count):
    def helper(i):
        return f"def @f{i}(%a{i}: {VECTOR}) -> {VECTOR} {{\n  nn.relu(%a{i})\n}}\n"

    calls = [f"%{i + 1} = @f{i}(%{i});" for i in range(count)]
    return main(["%0 = exp(%x);", *calls, f"tanh(%{count})"]) + "".join(map(helper, range(count)))


def closures(count):
    lines = (
        f"let %v{i + 1} = fn (%a{i}: {VECTOR}) {{ add(%a{i}, %v{i}) + {i}f }}(%x);" for i in range(count)
    )
    return main(["let %v0 = exp(%x);", *lines, f"%v{count}"])


def deep(depth):
    opening = [f"if (%c) {{\n  let %v{i + 1} = sigmoid(%v{i});" for i in range(depth)]
    return main([*opening, f"%v{depth}", *["} else { %v0 }"] * depth], [f"%v0: {VECTOR}", "%c: bool"])


def spans(length):
    return chain(length, f"%{{1}} = add(%{{0}}, %x) /* ty={VECTOR} span=/encoder/layer.{{1}}/Add:0:0 */;")


def devices(length):
    line = "%{1} = on_device(exp(%{0}), virtual_device=meta[VirtualDevice][{2}]);"
    lines = [line.format(i, i + 1, i // 8 % 2) for i in range(length // 2)]
    text = main(["%0 = exp(%x);", *lines, f"tanh(%{length // 2})"])
    return rt.print(rt.parse(text, meta={"VirtualDevice": DEVICES}))


def weights(megabytes):
    arrays = list(np.random.default_rng(0).random((megabytes, 512, 512), "float32"))
    lines = [f"%{i + 1} = nn.dense(%{i}, meta[relay.Constant][{i}], units=512);" for i in range(megabytes)]
    text = main(["%0 = exp(%x);", *lines, f"tanh(%{megabytes})"], ["%x: Tensor[(1, 512), float32]"])
    return rt.print(rt.parse(text, meta={"relay.Constant": arrays}))


SHAPES = {
    "network": lambda: network(25),
    "wide": lambda: wide(3000),
    "functions": lambda: functions(300),
    "closures": lambda: closures(300),
    "deep": lambda: deep(150),
    "lets": lambda: lets(2000),
    "spans": lambda: spans(2000),
    "devices": lambda: devices(2000),
}
