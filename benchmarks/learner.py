"""Sets the kernel learner's constants, on tasks and tables whose figures are not published.

The method is simultaneous perturbation (Spall, 1992). Each step draws one task, moves all the
constants at random, fits with that move and with its opposite, and steps toward the better fit.
Runs that are given the same file work together, one on each core.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

import drrkhs as dr
from benchmarks.family import padded_tasks, size_without_shift
from benchmarks.public_tables import CALIBRATION, held_out_loss
from drrkhs._estimate.learning import layout_of
from drrkhs._estimate.options import Options
from drrkhs._learn.ascent import Ascent
from drrkhs._learn.layout import Layout
from drrkhs._learn.learner import ascent_for, learn
from drrkhs._learn.prior import Prior
from drrkhs._util import replace

PARTS = {"prior": Prior(), "ascent": Ascent()}
DEFAULTS = {k: v for part in PARTS.values() for k, v in vars(part).items() if type(v) is float}
SIGNED = "variance", "polynomial", "window", "metric", "no_shift", "first_variance"
TABLES = "attrition", "jobs", "spam", "housing", "houses", "airport rules"


def constants(position):
    """A unit of `position` is about the smallest change that shows."""
    return {
        name: float(value + 0.7 * move if name in SIGNED else value * np.exp(0.25 * move))
        for (name, value), move in zip(DEFAULTS.items(), position, strict=True)
    }


@partial(jax.jit, static_argnames="layout")
def learnt_model(parts, x_p, x_q, key, layout):
    """The fit at the kernel's natural λ. Unlike `estimate`, it is one program for each shape."""
    m, n = len(x_p), len(x_q)
    rows = jnp.vstack([x_p, x_q]), np.repeat(np.float32([1, -1]), [m, n]), jnp.ones(m + n)
    ascent = replace(parts["ascent"], centers=ascent_for(m + n, layout).centers)
    kernel = learn(rows, None, dr.losses.Logistic(), key, parts["prior"], layout, ascent)
    lam, solver = (1 / m + 1 / n) / 4, dr.solvers.Newton(tolerance=1e-2)
    return dr.fit(x_p, x_q, kernel=kernel.kernel, lam=lam, centers=256, solver=solver).model


def fitted(setting, seed, x_p, x_q, layout=None):
    parts = {
        name: replace(part, **{key: value for key, value in setting.items() if key in vars(part)})
        for name, part in PARTS.items()
    }
    x_p, x_q, layout = *map(np.float32, (x_p, x_q)), layout or Layout.numeric(x_p.shape[1])
    model = learnt_model(parts, x_p, x_q, jax.random.key(seed), layout)
    return lambda x: np.asarray(model.log_ratio(np.float32(x)))


def known_ratio(pairs, rows, seed, method):
    pair = pairs[seed % len(pairs)]
    return np.log(pair.error(method(*pair.sample(rows, seed=seed)), rows=1000) + 0.3 / rows)


def no_shift(rows, seed, method):
    size = size_without_shift(method, (3, 8, 20)[seed % 3], seed, rows=rows)
    return 3 * expit(3 * np.log(size / 0.04 + 1e-9))


def encoded(name):
    x_p, x_q, *held_out = CALIBRATION[name]()
    samples = Options({}).prepare(x_p, x_q, *[(None, None)] * 3)
    held_out = [samples.encoding("x", x[:1000]) for x in held_out]
    return (samples.p.x, samples.q.x), layout_of(samples.encoding), held_out


def real_table(tables, seed, method):
    """Fitted on 1000 of the rows. A change of 0.01 counts like a fifth of a known ratio's error."""
    (sides, layout, held_out), rng = tables[seed % len(tables)], np.random.default_rng(seed)
    share = min(1000 / sum(map(len, sides)), 1)
    rows = (rng.permutation(x)[: int(share * len(x))] for x in sides)
    return 20 * held_out_loss(method(*rows, layout), *held_out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("state", type=Path, help="a file for the constants; made if it is missing")
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--rate", type=float, default=0.04)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    mode = "r+" if arguments.state.exists() else "w+"
    position = np.memmap(arguments.state, float, mode, shape=len(DEFAULTS))
    pairs, rng = list(padded_tasks(range(12))), np.random.default_rng()
    shares = {
        partial(known_ratio, pairs, 100): 0.5,
        partial(known_ratio, pairs, 500): 0.3,
        partial(no_shift, 100): 0.04,
        partial(no_shift, 500): 0.06,
        partial(real_table, list(map(encoded, TABLES))): 0.1,
    }
    for step in range(arguments.steps):
        cost, seed = rng.choice(list(shares), p=list(shares.values())), int(rng.integers(2**31))
        move = rng.choice([-1, 1], len(position))
        methods = (partial(fitted, constants(position + m), seed) for m in (move, -move))
        up, down = (cost(seed, method) for method in methods)
        position -= arguments.rate * np.clip(np.nan_to_num(up - down), -1.5, 1.5) * move
        print(step, list(shares).index(cost), seed, f"{up:.3f} {down:.3f}", flush=True)
    print({name: round(value, 2) for name, value in constants(position).items()})


if __name__ == "__main__":
    main()
