"""The first `estimate` in a new process, with no compilation cache."""

import json
import os
import subprocess
import sys

import numpy as np

from benchmarks.report import repetitions, table

# Nested programs are traced inside their callers, so only the outermost spans are added up.
FIRST_CALL = """
import json, time
import jax, drrkhs as dr
from benchmarks.cost import PAIR

spans = []
jax.monitoring.register_event_time_span_listener(lambda *span, **_: spans.append(span))
samples, start = PAIR.sample(1000), time.perf_counter()
dr.estimate(*samples)
total, building, reached = time.perf_counter() - start, 0, 0
for _, begin, end in sorted(spans, key=lambda span: span[1]):
    building, reached = building + max(end - max(begin, reached), 0), max(end, reached)
compiles = [end - begin for event, begin, end in spans if "backend_compile" in event]
print(json.dumps([len(compiles), sum(compiles), building, total]))
"""


def first_call():
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    return json.loads(subprocess.check_output([sys.executable, "-c", FIRST_CALL], env=environment))


def main(count=5):
    row = table("programs", "compiling, s", "with tracing, s", "the whole call, s")
    row(*np.median([first_call() for _ in range(count)], axis=0))


if __name__ == "__main__":
    main(repetitions(__doc__, 5))
