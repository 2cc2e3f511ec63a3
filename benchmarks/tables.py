"""Real tables, each with a natural split into two samples."""

import causaldata
import numpy as np
import pandas as pd
from plotnine import data as plotnine_data
from sklearn import datasets

import drrkhs as dr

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


def natural_splits():
    """Yield each table's name, its rows, and which of them are P."""
    rand = pd.DataFrame(dr.datasets.rand_hie()).drop_duplicates()
    yield "RAND: limitation", numbers(rand.drop(columns="physlm")), rand.physlm > 0.5
    both = pd.concat(lalonde())
    yield "LaLonde: treated", numbers(both[LALONDE]), both.treat == 1
    nhefs = load("nhefs_complete")
    yield "NHEFS: quit smoking", numbers(nhefs[NHEFS]), nhefs.qsmk == 1
    diamonds = plotnine_data.diamonds.sample(20_000, random_state=0)
    yield "diamonds: ideal cut", numbers(diamonds.drop(columns="cut")), diamonds.cut == "Ideal"
    penguins = plotnine_data.penguins.dropna()
    yield "penguins: male", numbers(penguins.drop(columns="sex")), penguins.sex == "male"
    housing = plotnine_data.txhousing.drop(columns=["city", "date"]).dropna()
    yield "Texas housing: after 2008", numbers(housing.drop(columns="year")), housing.year > 2008
    x, y = datasets.load_breast_cancer(return_X_y=True)
    yield "breast cancer: malignant", x, y == 0
    x, y = datasets.load_diabetes(return_X_y=True)
    yield "diabetes: progressed", x, y > np.median(y)
    x, y = datasets.load_digits(return_X_y=True)
    yield "digits: odd", x, y % 2 == 1
