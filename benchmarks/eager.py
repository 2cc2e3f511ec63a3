"""What each device of `drrkhs/_util/eager.py` is worth: `estimate` with it and without.

Each row is a new process with no compilation cache. It needs Linux, for the memory maps.
"""

import json
import os
import subprocess
import sys

from benchmarks.report import repetitions, table

WITHOUT = {
    "nothing": "",
    "the quick build": "eager.SMALL_WORK = 0",
    "one BLAS thread": "eager._POOLS = eager._POOLS.select(user_api='none')",
}
PROGRAM = """
import json, pathlib, drrkhs as dr
from drrkhs._util import eager
from benchmarks.cost import PAIR
from benchmarks.report import best_time, timed
{}
maps = lambda: pathlib.Path("/proc/self/maps").read_text().count("\\n")
samples, before = PAIR.sample(1000), maps()
first = timed(lambda: dr.estimate(*samples))[0]
print(json.dumps([first, best_time(lambda: dr.estimate(*samples)), maps() - before]))
"""
TABLES = """
import pathlib, numpy as np, drrkhs as dr
rng = np.random.default_rng(0)
for columns in range(1, {} + 1):
    dr.estimate(*rng.normal(size=(2, 100, columns)))
print(pathlib.Path("/proc/self/maps").read_text().count("\\n"))
"""


def output(code):
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=environment))


def main():
    tables = repetitions(__doc__, 100)
    row = table("without", "first call, s", "later, s", "memory maps")
    for name, change in WITHOUT.items():
        row(name, *output(PROGRAM.format(change)))
    table("tables of different widths", "memory maps")(tables, output(TABLES.format(tables)))


if __name__ == "__main__":
    main()
