"""`riesz` on functionals whose representers have closed forms, beside the best λ of its grid."""

import sys
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special, stats

import drrkhs as dr
from benchmarks.report import geometric_mean, table

ROWS = 250, 1000, 4000
DRAWS, CENTERS = 8, 200


def moved(x, step):
    return x.at[:, 0].add(step)


def slope(f, x):
    return jax.jvp(lambda step: f(moved(x, step)), (0.0,), (1.0,))[1]


def shift(size, f, x):
    return f(moved(x, size)) - f(x)


def contrast(f, x):
    return f(x.at[:, 0].set(1)) - f(x.at[:, 0].set(0))


@dataclass(frozen=True)
class Dose:
    """The first column is `mean` of the others, plus `noise`. Without a `size` it is the slope."""

    columns: int
    mean: object
    noise: object = stats.norm
    size: float | None = None

    @property
    def functional(self):
        return slope if self.size is None else partial(shift, self.size)

    def draw(self, rng, rows):
        """The rows, and the representer there."""
        x = rng.normal(size=(rows, self.columns))
        noise = self.noise.rvs(size=rows, random_state=rng)
        step = self.size or 1e-4
        gain = np.expm1(self.noise.logpdf(noise - step) - self.noise.logpdf(noise))
        return np.c_[self.mean(x.T) + noise, x], gain if self.size else gain / step


@dataclass(frozen=True)
class Treatment:
    columns: int
    log_odds: object
    functional = staticmethod(contrast)

    def draw(self, rng, rows):
        x = rng.normal(size=(rows, self.columns))
        chance = special.expit(self.log_odds(x.T))
        treated = rng.random(rows) < chance
        return np.c_[treated, x], np.where(treated, 1 / chance, -1 / (1 - chance))


# The rule's constant is set on these ...
CALIBRATION = {
    "slope, linear": Dose(2, lambda x: 0.7 * x[0]),
    "slope, curved": Dose(1, lambda x: np.abs(x[0]), stats.logistic(scale=0.5)),
    "slope, wide": Dose(8, lambda x: np.tanh(x[0] + x[1])),
    "slope, alone": Dose(0, lambda x: 0.0, stats.logistic),
    "slope, nearly alone": Dose(1, lambda x: 0.2 * x[0]),
    "shift, alone": Dose(0, lambda x: 0.0, size=-0.25),
    "shift, far": Dose(0, lambda x: 0.0, stats.t(20), size=0.8),
    "treatment, narrow": Treatment(1, lambda x: 0.5 * x[0] - 0.5),
    "shift, linear": Dose(3, lambda x: x[0] - x[1], size=0.3),
    "shift, curved": Dose(1, lambda x: np.cos(2 * x[0]), stats.t(8), size=-0.8),
    "shift, wide": Dose(6, lambda x: 0.5 * x[0] * x[1], stats.logistic, size=1.0),
    "treatment, linear": Treatment(2, lambda x: 0.6 * x[0] + 0.3),
    "treatment, curved": Treatment(1, lambda x: np.sin(2 * x[0])),
    "treatment, wide": Treatment(7, lambda x: np.tanh(x[0]) - 1),
}
# ... and its figures are published from these.
CONFIRMATION = {
    "slope, one column": Dose(0, lambda x: 0.0),
    "slope, curved mean": Dose(2, lambda x: np.sin(x[0]) + 0.3 * x[1] ** 2),
    "slope, heavy tails": Dose(4, lambda x: 0.5 * (x[0] + x[1]), stats.t(5)),
    "shift, one column": Dose(0, lambda x: 0.0, size=0.5),
    "shift, linear mean": Dose(2, lambda x: 0.5 * x[0], size=0.5),
    "shift, curved mean": Dose(4, lambda x: 2 * np.tanh(x[0]), stats.logistic, size=-1.0),
    "treatment, one column": Treatment(1, lambda x: 0.8 * x[0]),
    "treatment, curved odds": Treatment(3, lambda x: np.cos(x[0]) + np.tanh(x[1]) - 0.5),
    "treatment, at random": Treatment(5, lambda x: 0 * x[0] - 0.8),
}


def errors(design, rows, rng):
    """For each draw, the squared error over α's mean square: at the rule's λ, and at the best."""
    new, true = design.draw(rng, 5000)

    @jax.jit
    def of_draw(x, new):
        alpha = dr.riesz(x, design.functional, centers=CENTERS)
        path = jnp.mean((alpha.path(new) - true) ** 2, axis=1) / np.mean(true**2)
        return path[alpha.index], path.min()

    return np.array([of_draw(design.draw(rng, rows)[0], new) for _ in range(DRAWS)])


def main():
    designs = CALIBRATION if "--calibration" in sys.argv else CONFIRMATION
    print("Each cell: the mean squared error over α's mean square (over that of the best λ).")
    row, ratios = table("functional", *(f"{rows} rows" for rows in ROWS)), []
    for name, design in designs.items():
        rng = np.random.default_rng(list(name.encode()))
        chosen, best = np.transpose([errors(design, rows, rng).mean(axis=0) for rows in ROWS])
        ratios.append(chosen / best)
        row(name, *(f"{a:.3f} ({b:.2f})" for a, b in zip(chosen, ratios[-1], strict=True)))
    row("**geometric mean**", *(f"({geometric_mean(r):.2f})" for r in np.transpose(ratios)))


if __name__ == "__main__":
    main()
