"""The problem and the rule, on P = N(4, variance ½) and Q = N(2, variance 5)."""

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import drrkhs as dr
from benchmarks.report import COLORS, LOSSES, name, publish, repetitions

P, Q = stats.norm(4, 0.5**0.5), stats.norm(2, 5**0.5)
PAIR = dr.datasets.from_distributions(P, Q)
KERNEL = dr.kernels.Constant() + dr.kernels.Gaussian(1.0)
CENTERS, X = np.linspace(-6, 10, 40), np.linspace(-4, 10, 561)


def problem():
    figure, panels = plt.subplots(1, 4, figsize=(12, 3.2), sharex=True, layout="constrained")
    panels[0].plot(X, P.pdf(X), color=COLORS[1], label="P")
    panels[0].plot(X, Q.pdf(X), "--", color=COLORS[0], label="Q")
    panels[0].set(title="densities", xlim=(-2, 8))
    for rows, ax in zip((30, 300, 3000), panels[1:], strict=True):
        ax.fill_between(X, PAIR.ratio(X), color="0.85", label="true ratio")
        for loss, color, style in zip(LOSSES, COLORS, ("--", "-", "-.", ":"), strict=True):
            path = dr.fit_path(*PAIR.sample(rows), kernel=KERNEL, loss=loss, centers=CENTERS)
            ax.plot(X, dr.select(path).model(X), style, color=color, label=name(loss))
        ax.set(title=f"{rows} + {rows} rows", ylim=(0, 7))
    panels[0].legend()
    panels[1].legend(loc="upper left", fontsize=8)
    figure.supxlabel("x")
    return figure


def rule(draws, rows=300):
    lams = np.geomspace(1e-6, 1, 25)
    options = {"lams": lams, "kernel": KERNEL, "centers": CENTERS}

    def errors(path):
        def error(index):
            ratios = PAIR.ratio(X), path[index].model(X)
            return dr.bregman_divergence(*ratios, loss=dr.losses.Logistic(), weights=Q.pdf(X))

        return jax.vmap(error)(jnp.arange(len(lams)))

    def one(x_p, x_q):
        path = dr.fit_path(x_p, x_q, **options)
        return errors(path), dr.select(path).index

    samples = np.array([PAIR.sample(rows, seed=seed) for seed in range(draws)])
    with jax.enable_x64(True):
        found, chosen = map(np.asarray, jax.jit(jax.vmap(one))(samples[:, 0], samples[:, 1]))
        # With the densities as weights on a grid, the fit has no sampling noise.
        bias = np.asarray(
            errors(dr.fit_path(X, X, weights_p=P.pdf(X), weights_q=Q.pdf(X), **options))
        )
    total = found.mean(axis=0)

    figure, ax = plt.subplots(figsize=(6.4, 4), layout="constrained")
    ax.loglog(lams, total, "ko-", markersize=3, label="mean error")
    ax.loglog(lams, bias, "--", color=COLORS[0], label="bias: the error with infinite data")
    ax.loglog(lams, total - bias, ":", color=COLORS[2], label="noise: the rest")
    low, middle, high = np.quantile(lams[chosen], [0.1, 0.5, 0.9])
    ax.axvline(middle, color=COLORS[1], label="Lepskii's choice: median, 10 % to 90 %")
    ax.axvspan(low, high, color=COLORS[1], alpha=0.15, lw=0)
    ax.set(xlabel="λ", ylabel="Bregman divergence from the true ratio", ylim=(1e-4, 10))
    ax.legend(loc="upper left", framealpha=1)
    return figure


def first_look():
    """The README's picture."""
    ax = dr.plot.ratio(dr.estimate(*PAIR.sample(1000)))
    ax.plot(X, PAIR.ratio(X), "--", color=COLORS[2], label="true ratio")
    ax.set(xlabel="x", xlim=(-1, 8), yscale="linear", ylim=(-2.5, 9), yticks=range(10))
    ax.legend(loc="upper left")
    return ax.figure


if __name__ == "__main__":
    publish(rule(repetitions(__doc__, 100)), "rule")
    publish(problem(), "problem")
    publish(first_look(), "first_look")
