"""Times every feature through every interface, beside TVM 0.19 if it is given, and prints Markdown tables."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import programs

import relaytext as rt

JOBS = [
    *("parse", "print", "print canonical", "print tvm", "equal", "hash", "diff", "Bind", "lambda_lift"),
    *("plan_devices", "check", "check_devices", "load_json", "save_json", "read_log", "graph"),
]
TVM_JOBS = [
    "parse",
    "print",
    "equal",
    "hash",
    "Bind",
    "lambda_lift",
    "plan_devices",
    "load_json",
    "save_json",
]
#: TVM's syntax pass alone reads one function, and no metadata.
WITHOUT_SYNTAX_PASS = {"functions", "devices", "weights"}
TVM_FMT = "import sys; from tvm import relay; print(relay.parse(open(sys.argv[1]).read()).astext())"
GOLDEN_TEST = """
import pytest, relaytext

@pytest.mark.parametrize("number", range({count}))
def test_network(relay_golden, number):
    relay_golden.check(relaytext.load("input.relay"))
"""


def measure(python, side, folder, jobs, runs):
    """Seconds and peak megabytes by job. A job that TVM fails at is left out."""
    found = {}
    while jobs:
        command = [python, Path(__file__).with_name("jobs.py"), side, folder, str(runs), *jobs]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode and side != "tvm":
            sys.exit(done.stderr)
        rows = [json.loads(line) for line in done.stdout.splitlines() if line.startswith('["')]
        found |= {name: (seconds, peak) for name, seconds, peak in rows}
        jobs = jobs[jobs.index(rows[-1][0]) + 2 if rows else 1 :] if done.returncode else []
    return found


def table(title, head, rows):
    print(f"\n### {title}\n\n| {' | '.join(head)} |\n|---|{'--:|' * (len(head) - 1)}")
    print(*(f"| {' | '.join(row)} |" for row in rows), sep="\n", flush=True)


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.2g}" if value < 1 else f"{value:.1f}"


def with_input(root, name, text):
    (folder := root / name).mkdir()
    (folder / "input.relay").write_text(text)
    return folder


def shapes(root, tvm):
    ours, theirs = {}, {}
    for name, make in programs.SHAPES.items():
        folder, runs = with_input(root, name, make()), 1 if name == "weights" else 5
        if tvm:
            measure(tvm, "tvm", folder, ["store"], 1)
            jobs = TVM_JOBS + ["syntax"] * (name not in WITHOUT_SYNTAX_PASS)
            theirs[name] = measure(tvm, "tvm", folder, jobs, runs)
        ours[name] = measure(sys.executable, "ours", folder, JOBS, runs)
    table(
        "Milliseconds",
        ["Job", *ours],
        [[job, *(figure(t[job][0] * 1e3) for t in ours.values())] for job in JOBS],
    )
    rows = []
    for job in ["parse", "syntax", *JOBS[1:]]:
        mine = "parse" if job == "syntax" else job
        ratios = {name: times[job][0] / ours[name][mine][0] for name, times in theirs.items() if job in times}
        if ratios:
            label = "parse, beside TVM's syntax pass alone" if job == "syntax" else job
            cells = [figure(ratios[name]) if name in ratios else "" for name in ours]
            rows.append([label, *cells, f"**{figure(geometric_mean(ratios.values()))}**"])
    if rows:
        table("TVM's time over ours", ["Job", *ours, "mean"], rows)


def targets(root, tvm):
    folder, jobs = with_input(root, "targets", programs.chain(3)), ["Target", "str(Target)"]
    ours = measure(sys.executable, "ours", folder, jobs, 9)
    theirs = measure(tvm, "tvm", folder, jobs, 9) if tvm else {}
    ratio = {job: figure(theirs[job][0] / ours[job][0]) for job in theirs}
    rows = [[job, figure(ours[job][0] * 1e3), ratio.get(job, "")] for job in jobs]
    table("200 targets", ["Job", "ms", "TVM's time over ours"], rows)


def growth(root, tvm):
    columns, notes = {}, []
    for kind, make in (("temps", programs.chain), ("lets", programs.lets)):
        small, large = (with_input(root, f"{kind}{n}", make(n)) for n in (10_000, 100_000))
        pairs = [[measure(sys.executable, "ours", f, [job], 1)[job] for f in (small, large)] for job in JOBS]
        columns[f"{kind}: s"] = [figure(b[0]) for _, b in pairs]
        columns[f"{kind}: growth"] = [f"{b[0] / a[0]:.0f}x" for a, b in pairs]
        columns[f"{kind}: peak MB"] = [f"{a[1]:.0f} → {b[1]:.0f}" for a, b in pairs]
        if tvm and kind == "temps":  # on this chain of lets it takes minutes
            seconds, peak = measure(tvm, "tvm", large, ["syntax"], 1)["syntax"]
            notes.append(f"TVM's syntax pass alone takes {seconds:.2f} s and {peak:.0f} MB on 100,000 temps.")
    table("From 10,000 statements to 100,000", ["Job", *columns], zip(JOBS, *columns.values(), strict=True))
    print("", *notes, sep="\n")


def wall_time(command, folder, runs=5):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        times.append(time.perf_counter() - start)
        if done.returncode > 1:
            sys.exit(f"{command}: {done.stderr}{done.stdout}")
    return min(times)


def commands(root, tvm):
    folder = with_input(root, "commands", text := programs.network(25))
    (folder / "edited.relay").write_text(text.replace("nn.relu", "sigmoid", 1))
    (folder / "run.log").write_text(f"After a pass:\n{text}\n" * 50)
    rt.save(rt.plan_devices(rt.parse(text), rt.CompilationConfig(["c"])), folder / "planned.relay")
    fails = [sys.executable, "-c", "import sys; sys.exit('batch_norm' in open(sys.argv[1]).read())", "{}"]
    lines = [
        *(
            "fmt input.relay",
            "check planned.relay",
            "diff input.relay edited.relay",
            "plan input.relay --target c",
        ),
        *(
            "devices planned.relay",
            "graph planned.relay",
            "log run.log",
            "convert input.relay out.json",
            "target cuda",
        ),
    ]
    relaytext, pytest = [sys.executable, "-m", "relaytext"], [sys.executable, "-m", "pytest", "-q"]
    times = {f"`relaytext {line}`": wall_time([*relaytext, *line.split()], folder) for line in lines}
    times["`relaytext reduce`"] = wall_time(
        [*relaytext, "reduce", "input.relay", "-o", "out.relay", "--", *fails], folder, 1
    )
    for count in (1, 101):
        (folder / "test_golden.py").write_text(GOLDEN_TEST.format(count=count))
        wall_time([*pytest, "--relay-update"], folder, 1)
        times[f"`pytest`, {count} golden check{'s' * (count > 1)}"] = wall_time(pytest, folder, 3)
    rows = [[label, figure(seconds * 1e3), ""] for label, seconds in times.items()]
    if tvm:
        rows[0][2] = figure(
            wall_time([tvm, "-c", TVM_FMT, "input.relay"], folder) / next(iter(times.values()))
        )
    table("From start to end, on the network", ["Command", "ms", "TVM's time over ours"], rows)


def main():
    parts = {part.__name__: part for part in (shapes, targets, growth, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tvm", metavar="PYTHON", help="a Python that has TVM 0.19")
    parser.add_argument("--only", choices=parts, help="run one part")
    args = parser.parse_args()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    print(f"Python {platform.python_version()} on {platform.machine()}, {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory() as root:
        for name, part in parts.items():
            if args.only in (None, name):
                part(Path(root), args.tvm)


if __name__ == "__main__":
    main()
