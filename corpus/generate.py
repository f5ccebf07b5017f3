"""Builds programs in TVM 0.19 and stores what it prints in tvm/ and networks/. Run it with TVM's Python."""

from pathlib import Path

import numpy as np
import tvm
from tvm import relay
from tvm.relay import transform
from tvm.script import tir as T
from tvm.target import Target, VirtualDevice

HERE = Path(__file__).parent
HOST = Target("c")
CPU = VirtualDevice(tvm.cpu(0), Target("c", HOST))
GPU = VirtualDevice(tvm.cuda(0), Target("cuda -arch=sm_86", HOST))
TEXTURE = VirtualDevice(tvm.opencl(1), Target("opencl -device=adreno"), "global.texture")
VECTOR = relay.TensorType((3,), "float32")
on_device = relay.annotation.on_device


def var(name, type_=VECTOR, device=None, span=None):
    made = relay.Var(name, type_, span)
    return tvm.get_global_func("relay.ir.VarWithFields")(made, None, None, device, None) if device else made


def function(params, body, device=None, **attrs):
    made = relay.Function(params, body)
    made = relay.function.FunctionWithFields(made, virtual_device=device) if device else made
    for key, value in attrs.items():
        made = made.with_attr(key, value)
    return made


def module(body, params=None, **rest):
    return tvm.IRModule(
        {"main": function(relay.analysis.free_vars(body) if params is None else params, body, **rest)}
    )


def typed(mod):
    return transform.InferType()(mod)


def planned(mod):
    context = tvm.transform.PassContext(config={"relay.fallback_device_type": 2})
    config = tvm.target.make_compilation_config(context, [GPU.target, CPU.target])
    return typed(transform.PlanDevices(config)(typed(mod)))


def span(name):
    return tvm.ir.Span(tvm.ir.SourceName(name), 4, 4, 9, 9)


def with_chain(build):
    """A module with a list type, whose main is built from the type and its two constructors."""
    mod, chain, item = tvm.IRModule(), relay.GlobalTypeVar("Chain"), relay.TypeVar("T")
    link, end = relay.Constructor("Link", [item, chain(item)], chain), relay.Constructor("End", [], chain)
    mod[chain] = relay.TypeData(chain, [item], [link, end])
    body = build(chain, link, end)
    mod["main"] = function(relay.analysis.free_vars(body), body)
    return mod


def first_or(fallback, head):
    def build(chain, link, end):
        taken = relay.PatternConstructor(link, [relay.PatternVar(head), relay.PatternWildcard()])
        clauses = [relay.Clause(taken, head), relay.Clause(relay.PatternConstructor(end), fallback)]
        return relay.Match(var("items", chain(VECTOR)), clauses)

    return with_chain(build)


@T.prim_func
def halve(source: T.Buffer((3,), "float32"), result: T.Buffer((3,), "float32")):
    for i in range(3):
        with T.block("halve"):
            at = T.axis.spatial(3, i)
            result[at] = source[at] * T.float32(0.5)


def expressions():
    a, b, flag, tmp = var("a"), var("b"), var("flag", relay.scalar_type("bool")), var("tmp")
    shared, go, cell = relay.tanh(a), var("go", None), var("cell", None)
    yield "call-chain", module(relay.sigmoid(relay.log(a) * b))
    yield "call-shared-operand", module(shared * shared + shared)
    yield (
        "call-global",
        tvm.IRModule(
            {(name := relay.GlobalVar("square")): function([a], a * a), "main": function([b], name(name(b)))}
        ),
    )
    yield "tuple-sizes", module(relay.Tuple([relay.Tuple([]), relay.Tuple([a]), relay.Tuple([a, b])]))
    yield "tuple-projection", module(relay.split(a, 3)[1] - relay.Tuple([b, a])[0])
    yield "let-chain", module(relay.Let(tmp, a + b, relay.Let(go, tmp * tmp, relay.sqrt(go) - a)))
    yield "let-as-operand", module(relay.floor(relay.Let(tmp, relay.ceil(a), tmp + b)))
    yield "let-as-value-of-let", module(relay.Let(go, relay.Let(tmp, -a, tmp * tmp), go + b))
    yield "let-recursive", module(relay.Let(go, function([tmp], relay.If(flag, tmp, go(-tmp))), go(a)))
    yield "let-used-above-its-binder", module(relay.Let(go, on_device(function([tmp], go(tmp)), CPU), go(a)))
    yield "if-nested", module(relay.If(flag, relay.If(relay.logical_not(flag), a, b), a + b))
    yield "if-temp-leaves-its-branch", module(relay.If(flag, shared + a, shared * b))
    yield "if-temp-used-above-its-block", module(relay.If(flag, shared, b) + relay.cos(relay.sin(shared)))
    yield "function-closure", module(function([tmp], function([b], tmp + b + a))(a)(a))
    yield (
        "reference",
        module(
            relay.Let(cell, relay.RefCreate(a), relay.Let(go, relay.RefWrite(cell, b), relay.RefRead(cell)))
        ),
    )
    twice = function([a], relay.Let(tmp, relay.cos(relay.sin(a)), tmp))
    yield "function-under-two-names", tvm.IRModule({"alias": twice, "main": twice})
    yield "expression-free-variables", relay.erf(a) / b
    yield "expression-function", function([a], relay.round(a))
    yield "module-with-tir", tvm.IRModule({"halve": halve, "main": function([a], -a)})
    yield "match-constructors", first_or(a, var("head"))
    yield "match-typed", typed(first_or(a, var("head")))
    pattern = relay.PatternTuple([relay.PatternVar(tmp), relay.PatternWildcard()])
    yield (
        "match-partial-tuple",
        module(-relay.Match(relay.Tuple([a, b]), [relay.Clause(pattern, tmp)], False)),
    )
    yield "constructor-calls", with_chain(lambda chain, link, end: link(a, link(b, end())))
    yield "constructor-as-value", with_chain(lambda chain, link, end: go(link, a))


def types():
    item, size = relay.TypeVar("Item"), tvm.tir.SizeVar("batch", "int32")
    thing, a = var("thing", item), var("a")
    dtypes = ["int4", "uint16", "bfloat16", "float32x8", "e5m2_float8", "bool"]
    samples = {
        "dtypes": [relay.TensorType((2,), dtype) for dtype in dtypes],
        "scalars": [relay.scalar_type(dtype) for dtype in ("int8", "bfloat16", "float64")],
        "unknown-size": [relay.TensorType((relay.Any(), 5), "float16")],
        "wide-size": [relay.TensorType((tvm.tir.IntImm("int64", 2**33), 0), "int8")],
        "symbolic-size": [relay.TensorType((size, size * 2), "float32"), relay.TensorType((size,), "int64")],
        "tuples": [relay.TupleType([]), relay.TupleType([relay.TupleType([VECTOR]), VECTOR])],
        "functions": [
            relay.FuncType([VECTOR], relay.FuncType([], VECTOR)),
            relay.FuncType([item], item, [item]),
        ],
        "reference": [relay.RefType(VECTOR)],
        "incomplete": [relay.IncompleteType()],
    }
    for name, listed in samples.items():
        yield f"type-{name}", module(relay.Tuple([var(f"p{i}", each) for i, each in enumerate(listed)]))
    yield "type-generic-function", tvm.IRModule({"keep": relay.Function([thing], thing, item, [item])})
    yield "comment-types", typed(module(relay.sum(a * relay.const(2.0))))
    named = [var(f"v{i}", span=span(name)) for i, name in enumerate(["stem/conv 1:0", "a/*b", "c */ d", ""])]
    yield "comment-spans", module(relay.Tuple(named, span("aten::cat_2")))


def values():
    a, image = var("a"), var("image", relay.TensorType((1, 2, 6, 6), "float32"))
    weights = relay.const(np.arange(3, dtype="float32"))
    scalars = {
        "integers": [(-7, "int16"), (2**31 - 1, "int32"), (-(2**63), "int64"), (True, "bool")],
        "floats": [(0.25, "float16"), (-0.0, "float32"), (3e-12, "float32"), (1e250, "float64")],
        "not-finite": [(np.inf, "float32"), (-np.inf, "float64"), (np.nan, "float32")],
        "in-metadata": [(200, "uint8"), (-3, "int8")],
    }
    for name, listed in scalars.items():
        yield (
            f"scalar-{name}",
            module(relay.Tuple([relay.const(np.array(*each), each[1]) for each in listed])),
        )
    yield "constant-shared", typed(module((a + weights) * weights))
    yield "constant-numbering", module(relay.const(np.ones(3, "float32")) - relay.exp(weights))
    yield "attribute-lists", module(relay.nn.pad(relay.nn.max_pool2d(image, (3, 3), (2, 2)), [(0, 1)] * 4))
    yield "attribute-floats", module(relay.clip(relay.nn.leaky_relu(a, 0.03), -np.inf, 1e200))
    yield "attribute-null", module(relay.cast(relay.transpose(image), "uint8"))
    yield "attribute-boxed", module(relay.split(image, [1, 4], axis=2).astuple())
    yield "attribute-record", module(relay.cumsum(a, axis=0, exclusive=True))
    yield "attribute-expressions", module(relay.arange(var("stop", relay.scalar_type("float32"))))
    yield "attribute-strings", module(a, note='tab\t"quote" \\ żółw', Compiler="my-npu")
    yield "attribute-map", module(a, sizes={"rows": 2}, callee=relay.GlobalVar("main"), target=GPU.target)
    yield "attribute-dotted-key", module(a, **{"relay.reshape_only": 1})
    for name, listed in {
        "onnx": ["input.1", "onnx::MatMul_7", "encoder.0.weight"],
        "tensorflow": ["serving:0", "net/dense;net/bias", "my-npu_0_i0"],
        "keywords": ["match", "def", "inffer", "True"],
        "non-ascii": ["größe", "вход"],
        "clashing": ["w", "w", "w1", "0"],
    }.items():
        yield f"name-{name}", module(relay.Tuple([var(each) for each in listed]))
    yield "name-or-projection", module(var("step.1") + relay.TupleGetItem(var("pair", None), 1))


def devices():
    a, b, tmp = var("a"), var("b"), var("tmp", device=GPU)
    composite = Target({"kind": "composite", "devices": [Target("cuda -arch=sm_86"), Target("c")]})
    flagged = Target("llvm -mtriple=riscv64-unknown-linux-gnu -num-cores=26 -fast-math -mattr=+m,+v")
    yield "parameter", module(var("a", device=CPU) + var("b", device=GPU))
    yield "result", module(relay.exp(a), device=GPU)
    yield "inner-function", module(function([tmp], -tmp, device=GPU)(a))
    yield "let", module(relay.Let(tmp, relay.exp(a), tmp))
    yield "pattern", first_or(a, var("head", device=CPU))
    yield "free-variable", relay.exp(var("a", device=TEXTURE))
    yield (
        "on-device",
        module(on_device(on_device(-a, CPU) + b, GPU, constrain_result=True, constrain_body=False)),
    )
    yield "copy", module(relay.op._make.DeviceCopy(a, CPU, TEXTURE))
    yield "without-target", module(var("a", device=VirtualDevice(tvm.cuda(3))))
    yield "target-options", module(var("a", device=VirtualDevice(tvm.cpu(0), flagged)))
    yield "composite-target", module(var("a", device=VirtualDevice(tvm.cpu(0), composite)))
    yield "planned", planned(module(relay.sigmoid(on_device(a * b, CPU))))


def residual_network(blocks, hint=None):
    def unit(value, name, channels, stride=1):
        value = relay.nn.conv2d(
            value,
            relay.var(f"{name}.weight"),
            (stride, stride),
            (1, 1),
            channels=channels,
            kernel_size=(3, 3),
        )
        return relay.nn.batch_norm(value, *(relay.var(f"{name}.{part}") for part in "gbmv"))[0]

    value = relay.nn.relu(unit(relay.var("image", shape=(1, 3, 64, 64)), "stem", 16, 2))
    value = relay.nn.max_pool2d(value, (2, 2), (2, 2))
    value = on_device(value, hint) if hint else value
    for block in range(blocks):
        inner = unit(relay.nn.relu(unit(value, f"block{block}.a", 16)), f"block{block}.b", 16)
        value = relay.nn.relu(value + inner)
    value = relay.nn.batch_flatten(relay.nn.global_avg_pool2d(value))
    return module(relay.nn.softmax(relay.nn.dense(value, relay.var("head.weight"), units=10)))


def attention_network(layers):
    value = relay.var("tokens", shape=(12, 32))
    for layer in range(layers):
        q, k, v = (relay.nn.dense(value, relay.var(f"layer{layer}/{part}"), units=32) for part in "qkv")
        weights = relay.nn.softmax(relay.nn.dense(q, k) * relay.const(0.125))
        mixed = value + relay.nn.dense(weights, relay.transpose(v))
        value = relay.nn.layer_norm(mixed, relay.var(f"layer{layer}/gain"), relay.var(f"layer{layer}/bias"))
    return module(value)


def perceptron():
    value, random = relay.var("features", shape=(1, 8)), np.random.default_rng(1)
    for rows, columns in [(16, 8), (4, 16)]:
        value = relay.tanh(relay.nn.dense(value, relay.const(random.random((rows, columns), "float32"))))
    return typed(module(value))


def store(folder, name, text):
    (HERE / folder / f"{name}.relay").write_bytes(text.encode())


def main():
    for name, program in [*expressions(), *types(), *values()]:
        store("tvm", name, program.astext())
        if name in ("constant-shared", "attribute-map", "attribute-record", "type-symbolic-size"):
            store("tvm", f"{name}.str", str(program))
            store("tvm", f"{name}.brief", program.astext(False))
    for name, program in devices():
        store("tvm", f"device-{name}", program.astext())
        store("tvm", f"device-{name}.str", str(program))
    fused = transform.FuseOps(2)(transform.SimplifyInference()(typed(residual_network(2))))
    store("networks", "residual", residual_network(4).astext())
    store("networks", "residual-fused", fused.astext())
    store("networks", "residual-two-devices", planned(residual_network(2, CPU)).astext())
    store("networks", "attention", typed(attention_network(3)).astext())
    store("networks", "attention-lets", typed(transform.ToANormalForm()(attention_network(2))).astext())
    store("networks", "perceptron-with-weights", perceptron().astext())
    for name, program in [("perceptron", perceptron()), ("match", typed(first_or(var("a"), var("head"))))]:
        (HERE / "json" / f"{name}.json").write_text(tvm.ir.save_json(program))
    with_tir = tvm.IRModule({"halve": halve, "main": dict(devices())["planned"]["main"]})
    (HERE / "json" / "tir-and-attributes.json").write_text(
        tvm.ir.save_json(with_tir.with_attr("note", "kept"))
    )


if __name__ == "__main__":
    main()
