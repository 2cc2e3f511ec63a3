"""`effects.dose` on real covariates with planted doses and outcomes, beside boosting.

Each draw takes rows of a public table, with replacement, so that the table is the population.
"""

import sys
import zlib
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from scipy import special
from sklearn.model_selection import GroupKFold

import drrkhs as dr
from benchmarks import public_tables
from benchmarks.effects import is_open, root_mean_square
from benchmarks.report import geometric_mean, repetitions, table
from benchmarks.studies import boosted

ROWS = 1000


@cache
def population(name):
    """A table, and the normal scores of its four numbers with the most values."""
    split = (public_tables.CALIBRATION | public_tables.CONFIRMATION)[name]
    frame = split.rows()[0].drop(columns="tailnum", errors="ignore")
    numbers = frame.select_dtypes("number")
    ranks = numbers[numbers.nunique().nlargest(4).index].rank() / (len(frame) + 1)
    return frame, special.ndtri(ranks.fillna(0.5).to_numpy())


@dataclass(frozen=True)
class Design:
    table: str
    shift: float | None = None
    is_curved: bool = True
    noise: str = "normal"  # of the dose; or "uneven", or "skewed"
    is_binary: bool = False
    clinic_size: int = 1
    is_survey: bool = False

    def doses(self, z, rng, clinics):
        a, b, c, _ = z.T
        usual = np.sin(a) + 0.5 * np.abs(b) + (c > 0) if self.is_curved else 0.6 * a - 0.4 * b
        noise = rng.normal(size=len(z))
        if self.noise == "skewed":
            noise = (rng.gamma(6, size=len(z)) - 6) / 6**0.5
        if self.clinic_size > 1:
            noise = 0.8 * noise + 0.6 * rng.normal(size=len(z))[clinics]
        return usual + noise * (0.6 + special.expit(2 * b) if self.noise == "uneven" else 1)

    def means(self, z, doses):
        a, b, c, d = z.T
        mean = 0.8 * doses + a - 0.5 * b + 0.5 * d
        if self.is_curved:
            mean = np.sin(doses) + doses * (0.5 + 0.3 * b) + np.cos(a) + 0.5 * a * d + (c > 0)
        return special.expit(mean - 1) if self.is_binary else mean

    def truth(self, rng):
        z = population(self.table)[1]
        z = z[rng.integers(len(z), size=2_000_000)]
        doses, step = self.doses(z, rng, np.arange(len(z))), self.shift or 1e-4
        gain = np.mean(self.means(z, doses + step) - self.means(z, doses))
        return gain if self.shift else gain / step

    def draw(self, rng):
        """x, the doses, y, and the options of `effects.dose`."""
        frame, z = population(self.table)
        chances = np.exp(-0.4 * z[:, 1] * self.is_survey)
        rows = rng.choice(len(z), ROWS, p=chances / chances.sum())
        clinics = np.arange(ROWS) // self.clinic_size
        doses = self.doses(z[rows], rng, clinics)
        means = self.means(z[rows], doses)
        noise = rng.normal(size=ROWS) + 0.6 * rng.normal(size=ROWS)[clinics] * (
            self.clinic_size > 1
        )
        y = rng.random(ROWS) < means if self.is_binary else means + noise
        options = {"shift": self.shift, "groups": clinics, "weights": 1 / chances[rows]}
        return frame.iloc[rows].reset_index(drop=True), doses, 1.0 * y, options


# The representer's kernel is set on these ...
CALIBRATION = {
    "slope, linear": Design("computers", is_curved=False),
    "slope, uneven doses": Design("houses", noise="uneven"),
    "shift, skewed doses": Design("births", shift=0.5, noise="skewed"),
    "shift, clinics": Design("mortgages", shift=-0.7, clinic_size=5),
}
# ... and its figures are published from these.
CONFIRMATION = {
    "slope, linear": Design("doctors", is_curved=False),
    "slope, curved": Design("serum"),
    "slope, uneven doses": Design("colleges", noise="uneven"),
    "slope, survey weights": Design("youth", is_survey=True),
    "slope, 200 clinics": Design("homes", clinic_size=5),
    "shift, curved": Design("plebiscite", shift=0.5),
    "shift, skewed doses": Design("serum", shift=0.4, noise="skewed"),
    "shift, 0/1 outcome": Design("doctors", shift=-0.5, is_binary=True),
}


def peers(x, doses, y, shift, groups, weights):
    """Cross-fitted boosting: doubly robust for a normal dose, and the partially linear model."""
    x = pd.get_dummies(x).to_numpy(float)
    usual, plain, fitted, gains = np.empty((4, len(y)))
    for kept, held in GroupKFold(5).split(x, groups=groups):
        usual[held] = boosted(LGBMRegressor, x[kept], doses[kept]).predict(x[held])
        plain[held] = boosted(LGBMRegressor, x[kept], y[kept]).predict(x[held])
        model = boosted(LGBMRegressor, np.c_[doses, x][kept], y[kept])
        steps = 0, *((-0.25, 0.25) if shift is None else (0, shift))
        fitted[held], before, after = (model.predict(np.c_[doses + s, x][held]) for s in steps)
        gains[held] = (after - before) / (0.5 if shift is None else 1)
    gaps = doses - usual
    variance = np.average(gaps**2, weights=weights)
    alphas = gaps / variance if shift is None else np.expm1(shift * (gaps - shift / 2) / variance)
    robust = np.average(gains + alphas * (y - fitted), weights=weights)
    return robust, (shift or 1) * np.average(gaps * (y - plain), weights=weights) / variance


def draws_of(name, design, count):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return design.truth(rng), (design.draw(rng) for _ in range(count))


def main():
    designs = CALIBRATION if "--calibration" in sys.argv else CONFIRMATION
    count = repetitions(__doc__, 25, "--calibration")
    headings = "error", "boosted, doubly robust", "boosted, partially linear", "coverage", "open"
    row, figures = table("design", *headings), []
    for name, design in designs.items():
        true, draws = draws_of(name, design, count)
        errors, flags = [], []
        for *data, options in draws:
            effect = dr.effects.dose(*data, **options)
            errors.append(np.r_[effect.value, peers(*data, **options)] - true)
            flags.append([effect.interval[0] <= true <= effect.interval[1], is_open(effect)])
        figures.append([*root_mean_square(errors), *np.mean(flags, axis=0)])
        row(name, *figures[-1])
    columns = np.transpose(figures)
    row("**all**", *map(geometric_mean, columns[:3]), *columns[3:].mean(axis=1))


if __name__ == "__main__":
    main()
