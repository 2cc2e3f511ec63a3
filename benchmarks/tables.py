"""The tables of two observational studies."""

import causaldata
import pandas as pd

LALONDE = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
NHEFS = [
    "sex", "race", "age", "education", "smokeintensity", "smokeyrs", "exercise", "active", "wt71",
]  # fmt: skip


def load(name):
    return getattr(causaldata, name).load_pandas().data


def numbers(frame):
    return pd.get_dummies(frame, drop_first=True).to_numpy(float)


def lalonde():
    """The treated of the NSW experiment, and the CPS's controls."""
    return load("nsw_mixtape").query("treat == 1"), load("cps_mixtape")
