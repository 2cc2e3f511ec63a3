"""The first `estimate` in a new process, with no compilation cache, beside the first release's.

It needs a git clone, from which it takes that release.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.cost import PAIR
from benchmarks.report import repetitions, table

ROOT, RELEASE = Path(__file__).parents[1], "816056d"
# Nested programs are traced inside their callers, so only the outermost spans are added up.
FIRST_CALL = """
import json, sys, time
import jax, numpy as np, drrkhs as dr

spans = []
jax.monitoring.register_event_time_span_listener(lambda *span, **_: spans.append(span))
samples, start = np.load(sys.argv[1]), time.perf_counter()
dr.estimate(*samples)
total, building, reached = time.perf_counter() - start, 0, 0
for _, begin, end in sorted(spans, key=lambda span: span[1]):
    building, reached = building + max(end - max(begin, reached), 0), max(end, reached)
compiles = [end - begin for event, begin, end in spans if "backend_compile" in event]
print(json.dumps([len(compiles), sum(compiles), building, total]))
"""


def first_call(source, samples):
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "PYTHONPATH": str(source)}
    command = [sys.executable, "-c", FIRST_CALL, samples]
    return json.loads(subprocess.check_output(command, cwd=source, env=environment))


def main(count=5):
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "drrkhs"], cwd=ROOT)
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        np.save(samples := Path(folder, "samples.npy"), PAIR.sample(1000))
        turns = [[first_call(source, samples) for source in (ROOT, folder)] for _ in range(count)]
    ours, released = np.median(turns, axis=0)
    row = table("", "programs", "compiling, s", "with tracing, s", "the whole call, s")
    row("today", *ours)
    row(f"release {RELEASE}", *released)
    row("ratio", *ours / released)


if __name__ == "__main__":
    main(repetitions(__doc__, 5))
