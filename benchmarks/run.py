"""Times every feature through every interface, beside TVM 0.19 if it is given, and prints Markdown tables."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import jobs
import models
import numpy as np
import stress

import relaytext as rt

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)

STRESS_JOBS = [
    *("parse and infer", "parse", "infer_types", "print", "print canonical", "print tvm", "equal", "hash"),
    *("diff", "Bind", "lambda_lift", "plan_devices", "check", "check_devices", "load_json", "save_json"),
    *("read_log", "graph"),
]
PASS_JOBS = ["rewrite", "find", "partition", "pattern rewrite", "extract", "grouped diff"]
MODEL_JOBS = [
    *STRESS_JOBS,
    *PASS_JOBS,
    "typed partition",
    "typed pattern rewrite",
    "placement",
    "load_params",
    "save_params",
    "split_params",
]
WEIGHT_JOBS = ["parse and decode", "print", "equal", "hash", "load_json", "save_json"]
CHAIN_JOBS = ["parse", "infer_types", "print", "equal", "diff", "Bind", "plan_devices", "check", "load_json"]
#: TVM's syntax pass alone reads one function, and no devices.
WITHOUT_SYNTAX_PASS = {"functions", "devices"}

COMMANDS = [
    "fmt input.relay",
    "infer input.relay",
    "check planned.relay",
    "diff input.relay edited.relay",
    "diff input.relay partitioned.relay",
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
TVM_FMT = "import sys; from tvm import relay; print(relay.parse(open(sys.argv[1]).read()).astext())"
GOLDEN_TEST = """
import pytest, relaytext

@pytest.mark.parametrize("number", range({count}))
def test_network(relay_golden, number):
    relay_golden.check(relaytext.load("input.relay"))
"""


class Result(NamedTuple):
    seconds: float
    peak_megabytes: float
    changes: int | None


def measure(python, side, folder, names, runs):
    """The result of each job that this side has."""
    command = [python, jobs.__file__, side, folder, str(runs), *names]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{side}, {folder.name}: {done.stderr}")
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('["')]
    return {name: Result(*figures) for name, *figures in rows}


def side_by_side(tvm, folder, names, runs):
    """Our seconds, and TVM's time over ours, by job."""
    if tvm:
        measure(tvm, "tvm", folder, ["store"], 1)
    shared = [name for name in names if name != "parse" or folder.name not in WITHOUT_SYNTAX_PASS]
    theirs = measure(tvm, "tvm", folder, shared, runs) if tvm else {}
    ours = measure(sys.executable, "ours", folder, names, runs)
    for name, result in theirs.items():
        if result.changes != ours[name].changes or result.changes == 0:
            sys.exit(f"{name} on {folder.name}: {ours[name].changes} changes here, {result.changes} in TVM")
    ratios = {name: result.seconds / ours[name].seconds for name, result in theirs.items()}
    return {name: result.seconds for name, result in ours.items()}, ratios


def table(title, head, rows):
    lines = [f"| {' | '.join(head)} |", f"|---|{'--:|' * (len(head) - 1)}"]
    return "\n".join([f"### {title}\n", *lines, *(f"| {' | '.join(row)} |" for row in rows)])


def figure(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def with_input(root, name, text):
    (folder := root / name).mkdir()
    (folder / "input.relay").write_text(text)
    return folder


def with_model(root, name, text):
    """The model, and beside it a weight for each parameter but the first."""
    folder, dice = with_input(root, name, text), np.random.default_rng(0)
    params = rt.parse(text)["main"].params[1:]
    weights = {param.name_hint: dice.random(param.type_annotation.shape, "float32") for param in params}
    rt.save_params(weights, folder / "input.params")
    return folder


def grid(title, folders, names, tvm, runs):
    results = {folder.name: side_by_side(tvm, folder, names, runs) for folder in folders}
    rows = []
    for name in names:
        cells = [ratios.get(name) for _, ratios in results.values()]
        if found := list(filter(None, cells)):
            mean, span = figure(geometric_mean(found)), f"{figure(min(found))} to {figure(max(found))}"
            rows.append([name, f"**{mean}**", span, *map(figure, cells)])
    if rows:
        yield table(f"{title}: TVM's time over ours", ["Job", "mean", "range", *results], rows)
    rows = [[name, *(figure(seconds[name] * 1e3) for seconds, _ in results.values())] for name in names]
    yield table(f"{title}: milliseconds", ["Job", *results], rows)


def listing(title, folder, names, tvm, runs):
    seconds, ratios = side_by_side(tvm, folder, names, runs)
    rows = [[name, figure(seconds[name] * 1e3), figure(ratios.get(name))] for name in names]
    return table(title, ["Job", "ms", "TVM's time over ours"], rows)


def imports(root, tvm):
    folders = [with_model(root, name, make()) for name, make in models.MODELS.items()]
    return grid("Models", folders, MODEL_JOBS, tvm, 9)


def shapes(root, tvm):
    folders = [with_input(root, name, make()) for name, make in stress.SHAPES.items()]
    return grid("Stress shapes", folders, STRESS_JOBS, tvm, 3)


def weights(root, tvm):
    folder = with_input(root, "weights", text := stress.weights(50))
    rt.save_params(rt.split_params(rt.parse(text))[1], folder / "input.params")
    yield listing("50 MB of weights", folder, [*WEIGHT_JOBS, "load_params", "save_params"], tvm, 3)


def targets(root, tvm):
    yield listing(
        "200 targets", with_input(root, "targets", stress.chain(3)), ["Target", "str(Target)"], tvm, 9
    )


def examples(root, tvm):
    seconds, _ = side_by_side(None, with_input(root, "examples", ""), ["examples"], 2)
    rows = [["`modules(well_typed=True)`", figure(jobs.EXAMPLES / seconds["examples"])]]
    yield table("Generated programs", ["Strategy", "examples a second"], rows)


def growth(root, tvm):
    rows = []
    for label, make, size, names, runs in (
        ("layers of a transformer", models.transformer, 20, ["infer_types", *PASS_JOBS], 2),
        ("temps", stress.chain, 10_000, CHAIN_JOBS, 1),
        ("lets", stress.lets, 10_000, CHAIN_JOBS, 1),
    ):
        folders = [with_input(root, f"{count} {label}", make(count)) for count in (size, 10 * size)]
        for name in names:  # each in a process of its own, for its peak
            small, large = (measure(sys.executable, "ours", each, [name], runs)[name] for each in folders)
            peaks = f"{small.peak_megabytes:.0f} → {large.peak_megabytes:.0f}"
            ratio = f"{large.seconds / small.seconds:.0f}x"
            rows.append([name, f"{10 * size:,} {label}", figure(large.seconds), ratio, peaks])
    yield table("Ten times the input", ["Job", "larger input", "s", "growth", "peak MB"], rows)


def wall_time(command, folder, runs=5):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if done.returncode != ("diff" in command) or "Traceback" in done.stderr:
            sys.exit(f"{command}: {done.stderr}{done.stdout}")
    return min(times)


def commands(root, tvm):
    folder = with_model(root, "commands", text := models.MODELS["encoder"]())
    module, weights = rt.parse(text), rt.load_params(folder / "input.params")
    (folder / "edited.relay").write_text(text.replace("sigmoid(", "tanh(", 1))
    (folder / "run.log").write_text(f"After a pass:\n{text}\n" * 50)
    rt.save(rt.plan_devices(module, rt.CompilationConfig(["c"])), folder / "planned.relay")
    rt.save(
        rt.DFPattern(*jobs.LAYERS).partition(module, {"Composite": "layer"}), folder / "partitioned.relay"
    )
    rt.save(module.with_function("main", rt.Bind(module["main"], weights)), folder / "bound.relay")

    relaytext, pytest = [sys.executable, "-m", "relaytext"], [sys.executable, "-m", "pytest", "-q"]
    times = {f"`relaytext {line}`": wall_time([*relaytext, *line.split()], folder) for line in COMMANDS}
    fails = [sys.executable, "-c", "import sys; sys.exit('softmax' in open(sys.argv[1]).read())", "{}"]
    reduce = [*relaytext, "reduce", "input.relay", "-o", "out.relay", "--", *fails]
    times["`relaytext reduce`"] = wall_time(reduce, folder, 1)
    for count in (1, 101):
        (folder / "test_golden.py").write_text(GOLDEN_TEST.format(count=count))
        wall_time([*pytest, "--relay-update"], folder, 1)
        times[f"`pytest`, {count} golden check{'s' * (count > 1)}"] = wall_time(pytest, folder, 3)

    script = tvm and wall_time([tvm, "-c", TVM_FMT, "input.relay"], folder)
    ratios = {f"`relaytext {line}`": script / times[f"`relaytext {line}`"] for line in COMMANDS[:2] if tvm}
    rows = [[label, figure(seconds * 1e3), figure(ratios.get(label))] for label, seconds in times.items()]
    yield table("From start to end, on the encoder", ["Command", "ms", "TVM's time over ours"], rows)


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    return (
        f"Python {platform.python_version()} on {platform.system()}, {os.cpu_count()} cores of {processor}."
    )


def main():
    parts = {part.__name__: part for part in (imports, commands, weights, targets, examples, shapes, growth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tvm", metavar="PYTHON", help="a Python that has TVM 0.19")
    extent = parser.add_mutually_exclusive_group()
    extent.add_argument("--only", nargs="+", choices=parts, help="run these parts")
    extent.add_argument("--write", action="store_true", help="also put the tables into docs/performance.md")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    sections = [machine()]
    print(sections[0])
    with tempfile.TemporaryDirectory() as root:
        for name in args.only or parts:
            for section in parts[name](Path(root), args.tvm):
                print(f"\n{section}", flush=True)
                sections.append(section)
    if args.write:
        figures = "\n" + "\n\n".join(sections) + "\n\n"
        PAGE.write_text(FIGURES.sub(lambda _: figures, PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
