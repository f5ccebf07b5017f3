"""TVM 0.19's side of the jobs that it has."""

import sys
from functools import cache, partial

import numpy
import tvm
from common import OFFLOADED, PLANNED_FOR, TARGETS, stored
from tvm import relay
from tvm.contrib import graph_executor
from tvm.relay import transform
from tvm.relay.dataflow_pattern import DFPatternCallback, is_op, wildcard
from tvm.target import Target


def jobs(folder):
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
        return transform.InferType()(tvm.IRModule.from_expr(change(*arguments)))

    def find(function):
        nodes = []
        relay.analysis.post_order_visit(function, nodes.append)
        ends = [node for node in nodes if isinstance(node, relay.Call) and node.op.same_as(bias_add)]
        return list(filter(layers.match, ends))

    def weights():
        return tvm.runtime.load_param_dict_from_file(str(folder / "input.params"))

    def read(name):
        return relay.parse(stored(folder, name))

    def inputs():
        return dict(numpy.load(folder / "inputs.npz"))

    def first_result(values):
        with tvm.transform.PassContext(opt_level=0):
            return relay.create_executor("graph", module(), tvm.cpu(), "llvm").evaluate()(**values)

    @cache
    def further_run():
        (name, data), *rest = inputs().items()
        with tvm.transform.PassContext(opt_level=3):
            built = relay.build(module(), "llvm", params=dict(rest))
        compiled = graph_executor.GraphModule(built["default"](tvm.cpu()))
        compiled.set_input(name, data)
        compiled.run()
        return compiled.run

    def passes(source, *steps):
        def run(mod):
            with tvm.transform.PassContext(opt_level=3):
                return tvm.transform.Sequential(steps)(mod)

        return lambda: partial(run, read(source))

    def count_macs(mod):
        return relay.analysis.get_total_mac_number(transform.InferType()(mod)["main"])

    for name in OFFLOADED:
        tvm.ir.register_op_attr(name, "target.npu", lambda call: True)
    fold, merge = transform.FoldConstant(), transform.EliminateCommonSubexpr()
    inline, drop = transform.DefuseOps(), transform.DeadCodeElimination()
    offload = transform.AnnotateTarget("npu"), transform.MergeCompilerRegions(), transform.PartitionGraph()

    return {
        "store": lambda: store,
        "parse and infer": lambda: module,
        "parse and decode": lambda: module,
        "parse": lambda: partial(relay.parse_expr, text.replace("def @main", "fn ")),
        "infer_types": lambda: partial(transform.InferType(), module()),
        "print": lambda: module().astext,
        "equal": lambda: partial(tvm.ir.structural_equal, module(), module()),
        "equal expressions": lambda: partial(
            tvm.ir.structural_equal, module()["main"].body, module()["main"].body, map_free_vars=True
        ),
        "hash": lambda: partial(tvm.ir.structural_hash, module()),
        "Bind": bind,
        "rewrite": lambda: partial(typed, ToErf().visit, module()["main"]),
        "find": lambda: partial(find, module()["main"]),
        "partition": lambda: partial(layers.partition, module()["main"], {"Composite": "layer"}),
        "pattern rewrite": lambda: partial(SpellOutSilu().rewrite, module()["main"]),
        "typed partition": lambda: partial(typed, layers.partition, module()["main"], {"Composite": "layer"}),
        "typed pattern rewrite": lambda: partial(typed, SpellOutSilu().rewrite, module()["main"]),
        "lambda_lift": lambda: partial(transform.LambdaLift(), module()),
        "plan_devices": lambda: partial(transform.PlanDevices(config), module()),
        "load_json": lambda: partial(tvm.ir.load_json, stored(folder, "typed.json")),
        "save_json": lambda: partial(tvm.ir.save_json, module()),
        "load_params": lambda: weights,
        "save_params": lambda: partial(
            tvm.runtime.save_param_dict_to_file, dict(weights().items()), str(folder / "theirs.params")
        ),
        "first result": lambda: partial(first_result, inputs()),
        "further run": further_run,
        "inline": passes("composites.relay", inline),
        "fold_constants": passes("bound.relay", fold),
        "eliminate_common_subexpr": passes("input.relay", merge),
        "eliminate_dead_code": passes("input.relay", drop),
        "simplify": passes("bound.relay", inline, fold, merge, drop),
        "partition_graph": passes("input.relay", *offload),
        "stats": lambda: partial(count_macs, module()),
        "Target": lambda: partial(list, map(Target, TARGETS)),
        "str(Target)": lambda: partial(list, map(str, [Target(spec) for spec in TARGETS])),
    }
