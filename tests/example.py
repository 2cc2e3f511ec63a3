"""A small table with every kind of column."""

import numpy as np
import pandas as pd

ODD_NAME = "<b>$x_1$"


def table(shift, seed, rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({
        ODD_NAME: rng.normal(shift, 1, rows),
        "kind": rng.choice(["a", "$\\b$"], rows, p=[0.5 + shift / 4, 0.5 - shift / 4]),
        "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.uniform(0, 90, rows), "D"),
    })  # fmt: skip


P, Q = table(1, 0), table(0, 1)
