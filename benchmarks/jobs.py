"""Times jobs in a process of their own: ``python jobs.py SIDE FOLDER RUNS JOB...``, one line of JSON a job.

A job is a function that prepares its input and returns the action to time. It is called again for every run,
so nothing is left warm. FOLDER has the program as ``input.relay``, and with TVM's types and spans as
``typed.relay`` and ``typed.json``, so that both sides print and load the same bytes.
"""

import json
import re
import resource
import sys
import time
from functools import partial
from pathlib import Path

TARGETS = [
    "llvm -mcpu=skylake",
    "cuda -arch=sm_80 -libs=cudnn,cublas",
    "nvidia/geforce-rtx-3090",
    '{"kind": "c"}',
] * 50
PLANNED_FOR = ["cuda -arch=sm_80 -host=c", "c -host=c"]
LAYERS = "nn.bias_add(nn.dense(%x, %w), %b)", "nn.bias_add(nn.conv2d(%x, %w), %b)"
SILU, SILU_SPELLED_OUT = "multiply(%x, sigmoid(%x))", "divide(%x, add(exp(negative(%x)), 1f))"
EXAMPLES = 300
#: How many changes a job has made, from its result. The two sides must agree.
CHANGES = {
    "find": len,
    "partition": lambda result: str(result).count('Composite="layer"'),
    "pattern rewrite": lambda result: str(result).count("exp("),
    "typed partition": lambda result: str(result).count('Composite="layer"'),
    "typed pattern rewrite": lambda result: str(result).count("exp("),
    "rewrite": lambda result: str(result).count("erf("),
}


def stored(folder, name):
    return (folder / name).read_text() if (folder / name).exists() else None


def ours(folder):
    import relaytext as rt
    from relaytext.report.graph import to_dot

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
        "Target": lambda: partial(list, map(rt.Target, TARGETS)),
        "str(Target)": lambda: partial(list, map(str, [rt.Target(spec) for spec in TARGETS])),
        "examples": examples,
    }


def theirs(folder):
    import tvm
    from tvm import relay
    from tvm.relay.dataflow_pattern import DFPatternCallback, is_op, wildcard
    from tvm.target import Target

    sys.setrecursionlimit(100_000)  # for ExprMutator
    text = stored(folder, "input.relay")
    context = tvm.transform.PassContext(config={"relay.fallback_device_type": 2})
    config = tvm.target.make_compilation_config(context, list(map(Target, PLANNED_FOR)))
    product = (is_op("nn.dense") | is_op("nn.conv2d"))(wildcard(), wildcard())
    layers = is_op("nn.bias_add")(product, wildcard())
    sigmoid, bias_add = relay.op.get("sigmoid"), relay.op.get("nn.bias_add")

    class SpellOutSilu(DFPatternCallback):
        def __init__(self):
            super().__init__(rewrite_once=True)
            self.x = wildcard()
            self.pattern = self.x * is_op("sigmoid")(self.x)

        def callback(self, pre, post, nodes):
            (x,) = nodes[self.x]
            return x / (relay.exp(relay.negative(x)) + relay.const(1.0))

    class ToErf(relay.ExprMutator):
        def visit_call(self, call):
            call = super().visit_call(call)
            return relay.erf(*call.args) if call.op.same_as(sigmoid) else call

    def module():
        return relay.parse(text)

    def store():
        (folder / "typed.relay").write_text((parsed := module()).astext())
        (folder / "typed.json").write_text(tvm.ir.save_json(parsed))

    def bind():
        function = module()["main"]
        return partial(
            relay.bind, function, {p: relay.Var("new", p.type_annotation) for p in function.params}
        )

    def typed(change, *arguments):
        return relay.transform.InferType()(tvm.IRModule.from_expr(change(*arguments)))

    def find(function):
        nodes = []
        relay.analysis.post_order_visit(function, nodes.append)
        ends = [node for node in nodes if isinstance(node, relay.Call) and node.op.same_as(bias_add)]
        return list(filter(layers.match, ends))

    def weights():
        return tvm.runtime.load_param_dict_from_file(str(folder / "input.params"))

    return {
        "store": lambda: store,
        "parse and infer": lambda: module,
        "parse and decode": lambda: module,
        "parse": lambda: partial(relay.parse_expr, text.replace("def @main", "fn ")),
        "infer_types": lambda: partial(relay.transform.InferType(), module()),
        "print": lambda: module().astext,
        "equal": lambda: partial(tvm.ir.structural_equal, module(), module()),
        "hash": lambda: partial(tvm.ir.structural_hash, module()),
        "Bind": bind,
        "rewrite": lambda: partial(typed, ToErf().visit, module()["main"]),
        "find": lambda: partial(find, module()["main"]),
        "partition": lambda: partial(layers.partition, module()["main"], {"Composite": "layer"}),
        "pattern rewrite": lambda: partial(SpellOutSilu().rewrite, module()["main"]),
        "typed partition": lambda: partial(typed, layers.partition, module()["main"], {"Composite": "layer"}),
        "typed pattern rewrite": lambda: partial(typed, SpellOutSilu().rewrite, module()["main"]),
        "lambda_lift": lambda: partial(relay.transform.LambdaLift(), module()),
        "plan_devices": lambda: partial(relay.transform.PlanDevices(config), module()),
        "load_json": lambda: partial(tvm.ir.load_json, stored(folder, "typed.json")),
        "save_json": lambda: partial(tvm.ir.save_json, module()),
        "load_params": lambda: weights,
        "save_params": lambda: partial(
            tvm.runtime.save_param_dict_to_file, dict(weights().items()), str(folder / "theirs.params")
        ),
        "Target": lambda: partial(list, map(Target, TARGETS)),
        "str(Target)": lambda: partial(list, map(str, [Target(spec) for spec in TARGETS])),
    }


def best_time(job, runs, count_changes):
    times = []
    for _ in range(runs):
        timed = job()
        start = time.process_time()
        result = timed()
        times.append(time.process_time() - start)
        changes = count_changes and count_changes(result)
        del result, timed
    return min(times), changes


def peak_megabytes():
    """On Linux the figure from getrusage starts at the parent's, so ask the kernel for this process's own."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    side, folder, runs, *names = sys.argv[1:]
    jobs = (theirs if side == "tvm" else ours)(Path(folder))
    for name in filter(jobs.__contains__, names):
        seconds, changes = best_time(jobs[name], int(runs), CHANGES.get(name))
        print(json.dumps([name, seconds, peak_megabytes(), changes]), flush=True)
