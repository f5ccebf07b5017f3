"""relaytext's side of each job."""

import re
from functools import cache, partial

import numpy  # noqa: F401 (so that no job pays for its import)
from common import EXAMPLES, LAYERS, OFFLOADED, PLANNED_FOR, SILU, SILU_SPELLED_OUT, TARGETS, stored

import relaytext as rt
from relaytext.report.graph import to_dot


def jobs(folder):
    text = stored(folder, "input.relay")
    typed = stored(folder, "typed.relay") or text
    config = rt.CompilationConfig(PLANNED_FOR, fallback_device_type=2)
    layers, silu = rt.DFPattern(*LAYERS), rt.DFPattern(SILU)

    def module():
        return rt.parse(typed)

    def calls(node):
        return [each for each in rt.walk(node) if isinstance(each, rt.Call)]

    def edited():
        found = calls(original := module())
        middle = found[len(found) // 2]
        return rt.rewrite(original, lambda node: rt.Call(rt.Op("abs"), [node]) if node is middle else node)

    def bind():
        function = module()["main"]
        return partial(rt.Bind, function, {p: rt.Var("new", p.type_annotation) for p in function.params})

    def to_erf(node):
        is_sigmoid = isinstance(node, rt.Call) and node.op_name == "sigmoid"
        return rt.Call(rt.Op("erf"), node.args) if is_sigmoid else node

    def extract():
        found = calls(whole := module())
        return partial(rt.extract, whole, [found[len(found) * 3 // 4]], [found[len(found) // 4]])

    def parse_and_decode():
        return [node.numpy() for node in rt.walk(rt.parse(text)) if isinstance(node, rt.Constant)]

    def weights():
        return rt.load_params(folder / "input.params")

    def with_weights():
        return rt.Bind(module()["main"], weights())

    def inputs():
        return rt.load_params(folder / "inputs.npz")

    def first_result(values):
        return rt.evaluate(rt.parse(text), values)

    @cache
    def further_run():
        run = partial(rt.evaluate, module(), inputs())
        run()
        return run

    def compare():
        return partial(rt.compare, module(), read("composites.relay"), inputs())

    def read(name):
        return rt.load(folder / name)

    def examples():
        import hypothesis

        from relaytext.testing.strategies import modules

        settings = hypothesis.settings(
            max_examples=EXAMPLES,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        return settings(hypothesis.given(modules(well_typed=True))(lambda module: None))

    return {
        "parse and infer": lambda: lambda: rt.infer_types(rt.parse(text)),
        "parse": lambda: partial(rt.parse, text),
        "parse and decode": lambda: parse_and_decode,
        "infer_types": lambda: partial(rt.infer_types, rt.parse(re.sub(r"/\* ty=.*?\*/", "", text))),
        "print": lambda: partial(rt.print, module()),
        "print canonical": lambda: partial(rt.print, module(), style="canonical"),
        "print tvm": lambda: partial(rt.print, module(), style="tvm"),
        "equal": lambda: partial(rt.structural_equal, module(), module()),
        "equal expressions": lambda: partial(
            rt.structural_equal, module()["main"].body, module()["main"].body, map_free_vars=True
        ),
        "hash": lambda: partial(rt.structural_hash, module()),
        "diff": lambda: partial(rt.diff, module(), edited()),
        "grouped diff": lambda: partial(
            rt.diff, module(), layers.partition(module(), {"Composite": "layer"})
        ),
        "Bind": bind,
        "rewrite": lambda: partial(rt.rewrite, module(), to_erf),
        "find": lambda: partial(layers.find, module()),
        "partition": lambda: partial(layers.partition, module(), {"Composite": "layer"}),
        "pattern rewrite": lambda: partial(silu.rewrite, module(), SILU_SPELLED_OUT),
        "typed partition": lambda: partial(layers.partition, module(), {"Composite": "layer"}),
        "typed pattern rewrite": lambda: partial(silu.rewrite, module(), SILU_SPELLED_OUT),
        "extract": extract,
        "lambda_lift": lambda: partial(rt.lambda_lift, module()),
        "plan_devices": lambda: partial(rt.plan_devices, module(), config),
        "placement": lambda: partial(rt.placement, rt.plan_devices(module(), config)),
        "check": lambda: partial(rt.check, module()),
        "check_devices": lambda: partial(rt.check_devices, rt.plan_devices(module(), config)),
        "load_json": lambda: partial(rt.load_json, stored(folder, "typed.json") or rt.save_json(module())),
        "save_json": lambda: partial(rt.save_json, module()),
        "load_params": lambda: weights,
        "save_params": lambda: partial(rt.save_params, weights(), folder / "ours.params"),
        "split_params": lambda: partial(rt.split_params, with_weights()),
        "read_log": lambda: partial(list, rt.read_log(f"[10:00:00] After a pass:\n{text}\n")),
        "graph": lambda: partial(to_dot, module()),
        "first result": lambda: partial(first_result, inputs()),
        "further run": further_run,
        "compare": compare,
        "inline": lambda: partial(rt.inline, read("composites.relay")),
        "fold_constants": lambda: partial(rt.fold_constants, read("bound.relay")),
        "eliminate_common_subexpr": lambda: partial(rt.eliminate_common_subexpr, module()),
        "eliminate_dead_code": lambda: partial(rt.eliminate_dead_code, module()),
        "simplify": lambda: partial(rt.simplify, read("bound.relay")),
        "partition_graph": lambda: partial(rt.partition_graph, module(), "npu", OFFLOADED),
        "stats": lambda: partial(rt.stats, module()),
        "to_onnx": lambda: partial(rt.to_onnx, read("bound.relay")),
        "Target": lambda: partial(list, map(rt.Target, TARGETS)),
        "str(Target)": lambda: partial(list, map(str, [rt.Target(spec) for spec in TARGETS])),
        "examples": examples,
    }
