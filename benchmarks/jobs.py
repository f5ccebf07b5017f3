"""Times jobs in a process of their own: ``python jobs.py SIDE FOLDER RUNS JOB...``, one line of JSON a job.

A job is a function that prepares its input and returns the action to time. It is called again for every run,
so nothing is left warm. ``inputs.py`` says what FOLDER holds.
"""

import json
import resource
import sys
import time
from importlib import import_module
from pathlib import Path

#: A job gets no further run once it has taken this many seconds, with its preparation.
PATIENCE = 1.5
#: How many changes a job has made, from its result. The two sides must agree.
CHANGES = {
    "find": len,
    "partition": lambda result: str(result).count('Composite="layer"'),
    "pattern rewrite": lambda result: str(result).count("exp("),
    "typed partition": lambda result: str(result).count('Composite="layer"'),
    "typed pattern rewrite": lambda result: str(result).count("exp("),
    "rewrite": lambda result: str(result).count("erf("),
    "inline": lambda result: str(result).count("nn.bias_add(") - str(result).count("Composite="),
}


def best_time(name, job, runs):
    times, deadline = [], None
    while len(times) < runs and not (deadline and time.process_time() > deadline):
        timed = job()
        start = time.process_time()
        result = timed()
        times.append(time.process_time() - start)
        deadline = deadline or start + PATIENCE
        changes = CHANGES[name](result) if name in CHANGES else None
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
    jobs = import_module(f"{side}_jobs").jobs(Path(folder))
    for name in filter(jobs.__contains__, names):
        seconds, changes = best_time(name, jobs[name], int(runs))
        print(json.dumps([name, seconds, peak_megabytes(), changes]), flush=True)
