"""The commands, timed by the clock from start to exit."""

import shutil
import subprocess
import sys
import time

import inputs
import models
import stress
from common import OFFLOADED
from tables import Table, figure

import relaytext as rt

RELAYTEXT = [sys.executable, "-m", "relaytext"]
#: Those that the page lists, which also run on the full-size network.
COMMON = [
    "fmt input.relay",
    "check input.relay",
    "diff input.relay edited.relay",
    "run input.relay --params inputs.npz",
    "compare input.relay composites.relay --params inputs.npz",
    "simplify bound.relay",
    f"partition input.relay --compiler npu --ops {','.join(OFFLOADED)}",
    "stats input.relay",
    "convert bound.relay out.onnx",
]
OTHERS = [
    "infer input.relay",
    "diff input.relay composites.relay",
    "find sigmoid(%x) input.relay",
    "extract input.relay --around %50",
    "params input.relay --bind input.params",
    "params bound.relay --split out.params",
    "plan input.relay --target c",
    "devices planned.relay",
    "graph planned.relay",
    "log run.log",
    "convert input.relay out.json",
    "target cuda",
]
_PARSE = "import numpy, tvm; from tvm import relay; mod = relay.parse(open('input.relay').read())\n"
TVM_SCRIPTS = {
    "fmt": f"{_PARSE}print(mod.astext())",
    "run": f"""{_PARSE}with tvm.transform.PassContext(opt_level=0):
    relay.create_executor("graph", mod, tvm.cpu(), "llvm").evaluate()(**numpy.load("inputs.npz"))""",
}
#: A child's peak starts at the size of its parent, so a small process stands between.
PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak / 2**20 if sys.platform == "darwin" else peak / 2**10)"""
GOLDEN_TEST = """
import pytest, relaytext

@pytest.mark.parametrize("number", range({count}))
def test_network(relay_golden, number):
    relay_golden.check(relaytext.load("input.relay"))
"""


def wall_time(command, folder, runs=5):
    times = []
    while len(times) < runs and sum(times) < 2:
        start = time.perf_counter()
        done = subprocess.run(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        times.append(time.perf_counter() - start)
        if done.returncode != (1 if "diff" in command else 0) or "Traceback" in done.stderr:
            sys.exit(f"{command}: {done.stderr}")
    return min(times)


def prepared(root, name, text):
    folder = inputs.with_model(root, f"commands on {name}", text)
    (folder / "edited.relay").write_text(text.replace("= add(", "= subtract(", 1))
    (folder / "run.log").write_text(f"After a pass:\n{text}\n" * 50)
    rt.save(rt.plan_devices(rt.parse(text), rt.CompilationConfig(["c"])), folder / "planned.relay")
    return folder


def commands(run):
    small = prepared(run.root, "the encoder", models.MODELS["encoder"]())
    large = prepared(run.root, "ResNet-18", models.resnet18())
    rows = []
    for words in (line.split() for line in COMMON if run.wants(line.split()[0])):
        cells = []
        for folder in (small, large):
            seconds = wall_time([*RELAYTEXT, *words], folder)
            script = TVM_SCRIPTS.get(words[0]) if run.tvm else None
            ratio = f" ({figure(wall_time([run.tvm, '-c', script], folder) / seconds)}x)" if script else ""
            cells.append(figure(seconds * 1e3) + ratio)
        rows.append([f"`relaytext {words[0]}`{' to ONNX' if words[0] == 'convert' else ''}", *cells])
    yield Table(
        "Commands: milliseconds, and TVM's time over ours", ["Command", "encoder", "ResNet-18"], rows, True
    )

    lines = [line for line in OTHERS if run.wants(line.split()[0])]
    times = {f"`relaytext {line}`": wall_time([*RELAYTEXT, *line.split()], small) for line in lines}
    if run.wants("reduce"):
        fails = [sys.executable, "-c", "import sys; sys.exit('softmax' in open(sys.argv[1]).read())", "{}"]
        reduce = [*RELAYTEXT, "reduce", "input.relay", "-o", "out.relay", "--", *fails]
        times["`relaytext reduce`"] = wall_time(reduce, small, 1)
    if run.wants("pytest"):
        pytest = [sys.executable, "-m", "pytest", "-q"]
        for count in (1, 101):
            (small / "test_golden.py").write_text(GOLDEN_TEST.format(count=count))
            wall_time([*pytest, "--relay-update"], small, 1)
            times[f"`pytest`, golden checks: {count}"] = wall_time(pytest, small, 3)
    rows = [[label, figure(seconds * 1e3)] for label, seconds in times.items()]
    yield Table("Other commands, on the encoder", ["Command", "ms"], rows)


def large_files(run):
    folder, lines = run.root, {}
    if run.wants("graph") and shutil.which("dot"):
        (folder / "long.relay").write_text(models.transformer(93))
        lines["`graph -o x.svg` of 6,000 calls"] = "graph long.relay -o x.svg"
    if run.wants("log"):
        dump = stress.weights(86)
        (folder / "dump.relay").write_text(dump)
        with (folder / "dumps.log").open("w") as log:
            log.writelines(
                f"After {op}\n{dump.replace('exp(', f'{op}(')}\n" for op in ("abs", "erf", "log", "sin")
            )
        lines["`check` of one dump of 120 MB"] = "check dump.relay"
        lines["`log` of four such dumps"] = "log dumps.log"
        lines["`log --changed`"] = "log --changed dumps.log"
        lines["`log --show 1`"] = "log --show 1 dumps.log"
    rows = []
    for label, line in lines.items():
        command = [*RELAYTEXT, *line.split()]
        peak = subprocess.run(
            [sys.executable, "-c", PEAK, *command], cwd=folder, capture_output=True, check=True
        )
        rows.append([label, figure(wall_time(command, folder, 2)), figure(float(peak.stdout))])
    yield Table("Large files", ["Command", "s", "peak MB"], rows, True)
