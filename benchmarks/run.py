"""Times every feature through every interface, beside TVM 0.19 if it is given, and prints Markdown tables."""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import common
import jobs
import models
import stress
from commands import commands, large_files
from inputs import with_input, with_model
from tables import Table, figure

import relaytext as rt

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
FIGURES = re.compile(r"(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)", re.DOTALL)

STRESS_JOBS = [
    "parse and infer", "parse", "infer_types", "print", "print canonical", "print tvm", "equal", "hash",
    "diff", "Bind", "lambda_lift", "plan_devices", "check", "check_devices", "load_json", "save_json",
    "read_log", "graph",
]  # fmt: skip
PATTERN_JOBS = ["rewrite", "find", "partition", "pattern rewrite", "extract", "grouped diff"]
#: From an import to values, regions and ONNX.
FLOW_JOBS = [
    "first result", "further run", "compare", "inline", "fold_constants", "eliminate_common_subexpr",
    "eliminate_dead_code", "simplify", "partition_graph", "stats", "to_onnx",
]  # fmt: skip
MODEL_JOBS = [
    *STRESS_JOBS, "equal expressions", *PATTERN_JOBS, "typed partition", "typed pattern rewrite", "placement",
    "load_params", "save_params", "split_params", *FLOW_JOBS,
]  # fmt: skip
#: The rows of the page's table.
HEADLINE_JOBS = [
    "parse and infer", "print", "equal", "hash", "diff", "plan_devices", "load_json", "save_json", "rewrite",
    "typed partition", *FLOW_JOBS,
]  # fmt: skip
WEIGHT_JOBS = [
    "parse and decode",
    "print",
    "equal",
    "hash",
    "load_json",
    "save_json",
    "load_params",
    "save_params",
]
CHAIN_JOBS = ["parse", "infer_types", "print", "equal", "diff", "Bind", "plan_devices", "check", "load_json"]
#: The inputs on which TVM skips a job. Its syntax pass alone reads one function and no devices, and to build
#: the two larger models would take a minute.
NOT_IN_TVM = {
    "parse": ("functions", "devices"),
    "first result": ("decoder", "cnn"),
    "further run": ("decoder", "cnn"),
}


class Run(NamedTuple):
    root: Path
    #: A Python that has TVM.
    tvm: str | None
    #: The jobs and commands that were asked for. Empty for all.
    chosen: list[str]

    def wants(self, name):
        return not self.chosen or name in self.chosen

    def among(self, names):
        return list(filter(self.wants, names))


class Result(NamedTuple):
    seconds: float
    peak_megabytes: float
    changes: int | None


class Timing(NamedTuple):
    milliseconds: float
    #: TVM's time over ours.
    ratio: float | None


def measure(python, side, folder, names, runs):
    """The result of each job that this side has."""
    command = [python, jobs.__file__, side, folder, str(runs), *names]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{side}, {folder.name}: {done.stderr}")
    rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('["')]
    return {name: Result(*figures) for name, *figures in rows}


def side_by_side(tvm, folder, names, runs):
    shared = [name for name in names if folder.name not in NOT_IN_TVM.get(name, ())]
    theirs = measure(tvm, "tvm", folder, ["store", *shared], runs) if tvm else {}
    timings = {}
    for name, ours in measure(sys.executable, "our", folder, names, runs).items():
        other = theirs.get(name)
        if other and (other.changes != ours.changes or other.changes == 0):
            sys.exit(f"{name} on {folder.name}: {ours.changes} changes here, {other.changes} in TVM")
        timings[name] = Timing(ours.seconds * 1e3, other and other.seconds / ours.seconds)
    return timings


def mean_and_range(timings):
    ratios = [timing.ratio for timing in timings if timing.ratio]
    if not ratios:
        return ["", ""]
    return [f"**{figure(geometric_mean(ratios))}**", f"{figure(min(ratios))} to {figure(max(ratios))}"]


def grids(title, results, names):
    """``results`` has the timings of each input."""
    columns = {name: [timings[name] for timings in results.values()] for name in names}
    rows = [
        [name, *mean_and_range(column), *(figure(timing.ratio) for timing in column)]
        for name, column in columns.items()
        if any(timing.ratio for timing in column)
    ]
    yield Table(f"{title}: TVM's time over ours", ["Job", "mean", "range", *results], rows)
    rows = [[name, *(figure(timing.milliseconds) for timing in column)] for name, column in columns.items()]
    yield Table(f"{title}: milliseconds", ["Job", *results], rows)


def listing(title, timings, is_for_page=False):
    rows = [[name, *map(figure, timing)] for name, timing in timings.items()]
    return Table(title, ["Job", "ms", "TVM's time over ours"], rows, is_for_page)


def imports(run):
    if not (names := run.among(MODEL_JOBS)):
        return
    folders = [with_model(run.root, name, make()) for name, make in models.MODELS.items()]
    results = {folder.name: side_by_side(run.tvm, folder, names, 9) for folder in folders}
    yield from grids("Small models", results, names)
    if names := run.among(HEADLINE_JOBS):
        without_match = {"rewrite"}  # it has no sigmoid
        shared = [name for name in names if name not in without_match]
        full = side_by_side(run.tvm, with_model(run.root, "ResNet-18", models.resnet18()), shared, 9)
        rows = [
            [
                name,
                figure(results["encoder"][name].milliseconds),
                *mean_and_range([timings[name] for timings in results.values()]),
                *map(figure, full.get(name, [None, None])),
            ]
            for name in names
        ]
        head = ["Job", "encoder, ms", "ratio on small models", "range", "ResNet-18, ms", "ratio"]
        yield Table("Jobs", head, rows, is_for_page=True)


def shapes(run):
    if names := run.among(STRESS_JOBS):
        folders = [with_input(run.root, name, make()) for name, make in stress.SHAPES.items()]
        results = {folder.name: side_by_side(run.tvm, folder, names, 3) for folder in folders}
        yield from grids("Stress shapes", results, names)


def weights(run):
    if names := run.among(WEIGHT_JOBS):
        folder = with_input(run.root, "weights", text := stress.weights(86))
        rt.save_params(rt.split_params(rt.parse(text))[1], folder / "input.params")
        timings = side_by_side(run.tvm, folder, names, 3)
        if run.wants("load_params"):
            timings["load_params, once in a process"] = first_time(run.tvm, folder, "load_params")
        yield listing("90 MB of weights", timings, is_for_page=True)


def first_time(tvm, folder, name):
    """A job that is repeated can use the memory that its last run freed, which a user's one call cannot."""

    def seconds(python, side):
        return min(measure(python, side, folder, [name], 1)[name].seconds for _ in range(5))

    ours = seconds(sys.executable, "our")
    return Timing(ours * 1e3, seconds(tvm, "tvm") / ours if tvm else None)


def targets(run):
    if names := run.among(["Target", "str(Target)"]):
        folder = with_input(run.root, "targets", stress.chain(3))
        yield listing("200 targets", side_by_side(run.tvm, folder, names, 9))


def examples(run):
    if run.wants("examples"):
        timing = side_by_side(None, with_input(run.root, "examples", ""), ["examples"], 2)["examples"]
        rows = [["`modules(well_typed=True)`", figure(common.EXAMPLES / timing.milliseconds * 1e3)]]
        yield Table("Generated programs", ["Strategy", "examples a second"], rows)


def growth(run):
    rows = []
    layers = partial(models.transformer, widening=0)
    for label, make, size, prepare, names in (
        ("layers of a transformer", layers, 20, with_model, ["infer_types", *PATTERN_JOBS, *FLOW_JOBS]),
        ("temps", stress.chain, 10_000, with_input, CHAIN_JOBS),
        ("lets", stress.lets, 10_000, with_input, CHAIN_JOBS),
    ):
        if not run.among(names):
            continue
        folders = [prepare(run.root, f"{count} {label}", make(count)) for count in (size, 10 * size)]
        for name in run.among(names):  # each in a process of its own, for its peak
            small, large = (measure(sys.executable, "our", each, [name], 2)[name] for each in folders)
            peaks = f"{small.peak_megabytes:.0f} → {large.peak_megabytes:.0f}"
            ratio = f"{large.seconds / small.seconds:.0f}x"
            rows.append([name, f"{10 * size:,} {label}", figure(large.seconds), ratio, peaks])
    yield Table("Ten times the input", ["Job", "larger input", "s", "growth", "peak MB"], rows)


def machine():
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    processor = named[1] if named else platform.machine()
    return (
        f"Python {platform.python_version()} on {platform.system()}, {os.cpu_count()} cores of {processor}."
    )


def main():
    everything = imports, commands, weights, large_files, targets, examples, shapes, growth
    parts = {part.__name__: part for part in everything}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tvm", metavar="PYTHON", help="a Python that has TVM 0.19")
    parser.add_argument("--only", nargs="+", choices=parts, help="run these parts")
    parser.add_argument("--jobs", nargs="+", default=[], metavar="JOB", help="run these jobs or commands")
    parser.add_argument("--write", action="store_true", help="put the page's tables into docs/performance.md")
    args = parser.parse_args()
    if args.write and (args.only or args.jobs):
        parser.error("--write needs a full run")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    os.environ.update(OPENBLAS_NUM_THREADS="1", TVM_NUM_THREADS="1")  # a thread that waits takes CPU time too
    page = []
    with tempfile.TemporaryDirectory() as root:
        for name in args.only or parts:
            for table in parts[name](Run(Path(root), args.tvm, args.jobs)):
                if table.rows and table.is_for_page:
                    page.append(str(table))
                elif table.rows:
                    print(f"{table}\n", flush=True)
    figures = "\n\n".join([machine(), *page])
    print(f"## For docs/performance.md\n\n{figures}")
    if args.write:
        PAGE.write_text(FIGURES.sub(lambda _: f"\n{figures}\n\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
