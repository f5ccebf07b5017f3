"""Times jobs in a process of their own: ``python jobs.py SIDE FOLDER RUNS JOB...``, one line of JSON a job.

A job is a function that prepares its input and returns the action to time. It is called again for every run,
so nothing is left warm. FOLDER has the program as ``input.relay``, and with TVM's types and spans as
``typed.relay`` and ``typed.json``, so that both sides print and load the same bytes.
"""

import json
import resource
import sys
import time
from pathlib import Path

TARGETS = [
    "llvm -mcpu=skylake",
    "cuda -arch=sm_80 -libs=cudnn,cublas",
    "nvidia/geforce-rtx-3090",
    '{"kind": "c"}',
] * 50
PLANNED_FOR = ["cuda -arch=sm_80 -host=c", "c -host=c"]


def action(function, *arguments):
    return lambda: function(*arguments)


def ours(folder):
    import relaytext as rt
    from relaytext.report.graph import to_dot

    text = (folder / "input.relay").read_text()
    typed = (folder / "typed.relay").read_text() if (folder / "typed.relay").exists() else text
    config = rt.CompilationConfig(PLANNED_FOR, fallback_device_type=2)

    def module():
        return rt.parse(typed)

    def graph_json():
        return (
            (folder / "typed.json").read_text()
            if (folder / "typed.json").exists()
            else rt.save_json(module())
        )

    def edited():
        original = module()
        calls = [node for node in rt.walk(original) if isinstance(node, rt.Call)]
        middle = calls[len(calls) // 2]
        return rt.rewrite(original, lambda node: rt.Call(rt.Op("abs"), [node]) if node is middle else node)

    def bind():
        function = module()["main"]
        return action(rt.Bind, function, {p: rt.Var("new", p.type_annotation) for p in function.params})

    def decode(parsed):
        return [node.numpy() for node in rt.walk(parsed) if isinstance(node, rt.Constant) and node.data.shape]

    has_tensors = "relay.Constant" in text
    return {
        "parse": lambda: (lambda: decode(rt.parse(text))) if has_tensors else action(rt.parse, text),
        "print": lambda: action(rt.print, module()),
        "print canonical": lambda: action(lambda m: rt.print(m, style="canonical"), module()),
        "print tvm": lambda: action(lambda m: rt.print(m, style="tvm"), module()),
        "equal": lambda: action(rt.structural_equal, module(), module()),
        "hash": lambda: action(rt.structural_hash, module()),
        "diff": lambda: action(rt.diff, module(), edited()),
        "Bind": bind,
        "lambda_lift": lambda: action(rt.lambda_lift, module()),
        "plan_devices": lambda: action(rt.plan_devices, module(), config),
        "check": lambda: action(rt.check, module()),
        "check_devices": lambda: action(rt.check_devices, rt.plan_devices(module(), config)),
        "load_json": lambda: action(rt.load_json, graph_json()),
        "save_json": lambda: action(rt.save_json, module()),
        "read_log": lambda: action(list, rt.read_log(f"[10:00:00] After a pass:\n{text}\n")),
        "graph": lambda: action(to_dot, module()),
        "Target": lambda: action(list, map(rt.Target, TARGETS)),
        "str(Target)": lambda: action(list, map(str, [rt.Target(spec) for spec in TARGETS])),
    }


def theirs(folder):
    import tvm
    from tvm import relay
    from tvm.target import Target

    text = (folder / "input.relay").read_text()
    context = tvm.transform.PassContext(config={"relay.fallback_device_type": 2})
    config = tvm.target.make_compilation_config(context, list(map(Target, PLANNED_FOR)))

    def module():
        return relay.parse(text)

    def store():
        (folder / "typed.relay").write_text((parsed := module()).astext())
        (folder / "typed.json").write_text(tvm.ir.save_json(parsed))

    def bind():
        function = module()["main"]
        return action(relay.bind, function, {p: relay.Var("new", p.type_annotation) for p in function.params})

    return {
        "store": lambda: store,
        "parse": lambda: module,
        "syntax": lambda: action(relay.parse_expr, text.replace("def @main", "fn ")),
        "print": lambda: module().astext,
        "equal": lambda: action(tvm.ir.structural_equal, module(), module()),
        "hash": lambda: action(tvm.ir.structural_hash, module()),
        "Bind": bind,
        "lambda_lift": lambda: action(relay.transform.LambdaLift(), module()),
        "plan_devices": lambda: action(relay.transform.PlanDevices(config), module()),
        "load_json": lambda: action(tvm.ir.load_json, (folder / "typed.json").read_text()),
        "save_json": lambda: action(tvm.ir.save_json, module()),
        "Target": lambda: action(list, map(Target, TARGETS)),
        "str(Target)": lambda: action(list, map(str, [Target(spec) for spec in TARGETS])),
    }


def best_time(job, runs):
    times = []
    for _ in range(runs):
        timed = job()
        start = time.process_time()
        result = timed()
        times.append(time.process_time() - start)
        del result, timed
    return min(times)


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
        print(json.dumps([name, best_time(jobs[name], int(runs)), peak_megabytes()]), flush=True)
