"""Error rates on problems of known smoothness: the four losses, and saturation."""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import drrkhs as dr
from benchmarks.report import COLORS, LOSSES, name, publish, table

SETTINGS = {  # the total rows N, and the repetitions at each
    "quick": (np.array([200, 800, 3200]), [16, 16, 16]),
    "full": (np.array([200, 800, 3200, 12_800, 51_200]), [96, 96, 64, 32, 24]),
}
CHOICES = "best λ", "LepskiiTheorem", "Lepskii"
SMOOTH = 10.25


@partial(jax.jit, static_argnames=("rows", "iterations", "centers"))
def divergences(problem, seeds, rows, iterations, centers):
    """For each seed, the error at every λ of the grid, followed by those of the two rules."""

    def one(seed):
        path = dr.fit_path(
            *problem.sample(rows // 2, seed=seed),
            lams=iterations * np.geomspace(1e-5, 3, 22),
            kernel=problem.kernel,
            loss=problem.loss,
            iterations=iterations,
            centers=np.arange(centers) / centers,
        )
        rules = dr.rules.LepskiiTheorem(*dr.theory.capacity(path)), dr.rules.Lepskii()
        chosen = jnp.stack([dr.select(path, rule=rule).index for rule in rules])
        errors = jax.vmap(lambda i: problem.divergence(path[i].model.score))(jnp.arange(len(path)))
        return jnp.concatenate([errors, jnp.where(chosen < 0, jnp.nan, errors[chosen])])

    return jax.lax.map(one, seeds, batch_size=4)  # a vmap over repetitions, four at a time


def curves(errors):
    """The mean error of each of the CHOICES at each N, from each N's repetitions × λ array."""
    means = np.array([at_size.mean(axis=0) for at_size in errors])
    return np.array([np.nanmin(means[:, :-2], axis=1), means[:, -2], means[:, -1]])


def measure(problem, setting, iterations=1, centers=256):
    """The error curves, and each one's exponent with a 95 % bootstrap interval."""
    sizes, repetitions = SETTINGS[setting]
    errors = [
        np.asarray(divergences(problem, rows + np.arange(count), int(rows), iterations, centers))
        for rows, count in zip(sizes, repetitions, strict=True)
    ]

    def exponents(errors):
        return -np.polyfit(np.log(sizes), np.log(curves(errors)).T, 1)[0]

    rng = np.random.default_rng(0)
    resampled = [exponents([rng.choice(e, len(e)) for e in errors]) for _ in range(500)]
    intervals = zip(exponents(errors), *np.quantile(resampled, [0.025, 0.975], axis=0), strict=True)
    return curves(errors), [f"{e:.2f} ({low:.2f}, {high:.2f})" for e, low, high in intervals]


def linearised(problem, sizes, iterations=1):
    """The exponent over `sizes`, and the last error, for the risk's quadratic expansion.

    It is the theory without its last step to N → ∞, and uses no solver and no sample.
    """
    scores, labels = problem._scores, jnp.array([[1.0], [-1.0]])
    curvature = float(jnp.sum(problem._masses * problem.loss.curvature(labels, scores))) / 2
    slopes, masses = (
        np.asarray(problem.loss.slope(labels, scores), float),
        np.asarray(problem._masses),
    )
    # Each sample's size is fixed, so its mean gradient is no noise.
    noise = (np.sum(masses * slopes**2) - np.sum(np.abs(np.fft.fft(masses * slopes)) ** 2, 0)) / 2
    signal = np.abs(np.fft.fft(np.asarray(scores, float)) / len(scores)) ** 2
    frequencies = np.maximum(np.abs(np.fft.fftfreq(len(scores), 1 / len(scores))), 1)
    lams = np.geomspace(1e-6, 10, 400)[:, None]
    left_out = (lams / (curvature * frequencies**-problem.alpha + lams)) ** iterations
    bias = curvature * left_out**2 @ signal
    variance = (1 - left_out) ** 2 @ noise / curvature
    errors = [np.min(bias + variance / rows) for rows in sizes]
    return f"{-np.polyfit(np.log(sizes), np.log(errors), 1)[0]:.2f}", errors[-1]


def rates(setting):
    sizes = SETTINGS[setting][0]
    row = table("loss", "r", "theory", "at these N", *CHOICES)
    figure, panels = plt.subplots(2, 4, figsize=(11, 5.5), sharex=True, layout="constrained")
    for loss, column in zip(LOSSES, panels.T, strict=True):
        for r, ax in zip((0.1, 0.5), column, strict=True):
            problem = dr.datasets.periodic(r, loss=loss)
            errors, exponents = measure(problem, setting)
            theory = dr.theory.exponent(r, 2)
            row(name(loss), r, f"{theory:.2f}", linearised(problem, sizes)[0], *exponents)
            for curve, choice, color, marker in zip(errors, CHOICES, COLORS, "os^", strict=False):
                ax.loglog(sizes, curve, marker=marker, color=color, label=choice)
            ax.loglog(
                sizes,
                0.6 * errors[0, 0] * (sizes / sizes[0]) ** -theory,
                "k:",
                label="theory's slope",
            )
            ax.set_title(f"{name(loss)}, r = {r}")
    panels[0, 0].legend(fontsize=8)
    figure.supxlabel("rows N")
    figure.supylabel("Bregman divergence from the true ratio")
    return figure


def saturation(setting):
    sizes, problem = SETTINGS[setting][0], dr.datasets.periodic(SMOOTH)
    row = table(
        "t",
        "theory",
        "at these N",
        "best λ",
        "Lepskii",
        "error at the largest N: predicted",
        "best λ",
        "Lepskii",
    )
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True, layout="constrained")
    for t, color, marker in zip((1, 2, 4, 8), COLORS, "os^D", strict=True):
        errors, exponents = measure(problem, setting, t, centers=128)
        theory, (slope, last) = dr.theory.exponent(SMOOTH, 2, t), linearised(problem, sizes, t)
        row(t, f"{theory:.2f}", slope, *exponents[::2], last, *errors[::2, -1])
        for ax, curve, choice in zip(panels, errors[::2], CHOICES[::2], strict=True):
            ax.loglog(sizes, curve, marker=marker, color=color, label=f"t = {t}")
            ax.set(title=choice, xlabel="rows N")
    panels[0].set_ylabel("Bregman divergence from the true ratio")
    panels[0].legend()
    return figure


def main():
    experiments = {"rates": rates, "saturation": saturation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=experiments)
    parser.add_argument("--setting", choices=SETTINGS, default="full", help="full redraws the docs")
    arguments = parser.parse_args()
    figure = experiments[arguments.experiment](arguments.setting)
    if arguments.setting == "full":
        publish(figure, arguments.experiment)


if __name__ == "__main__":
    main()
