"""Plots that show whether to trust an estimate."""

from typing import Any

import numpy as np
import numpy.typing as npt
from matplotlib.axes import Axes

from drrkhs._core import Path
from drrkhs._estimate import IMBALANCE_LIMIT, Estimate, tuned_of
from drrkhs._stats import kish_size
from drrkhs._util import checks
from drrkhs.effects import Effect
from drrkhs.plot._style import BLUE, GREEN, GREY, ORANGE, axes, label, log_scale, name_ticks
from drrkhs.rules._rules import Selection, select


def path(
    source: Estimate | Path, selection: Selection | None = None, *, ax: Axes | None = None
) -> Axes:
    """The rule's evidence along the λ grid, and its choice.

    Args:
        source: An estimate, or a path.
        selection: The result of `select` on that path. By default the estimate's own, or Lepskii's.
        ax: The axes to draw on. By default new ones.

    Examples:
        >>> ax = dr.plot.path(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)))
    """
    if isinstance(source, Estimate):
        return path(source.path, selection or source.selection, ax=ax)
    lams = np.asarray(checks.instance("source", source, Path, "estimate(x_p, x_q)").lams)
    chosen = checks.instance("selection", selection or select(source), Selection, "select(path)")
    ax = axes(ax)
    valid = np.asarray(source.valid)
    if chosen.distances is not None:
        excess = np.asarray(chosen.distances) / np.asarray(chosen.thresholds)
        worst = np.fmax.reduce(excess, axis=1)
        ax.plot(lams[valid], worst[valid], "o-", color=BLUE, label="to the farthest smaller λ")
        ax.set_yscale("symlog", linthresh=1)
        ax.axhline(1, color=GREY, linestyle=":", label="fits below this line agree")
        label(ax, "λ", "squared distance ÷ threshold")
    elif chosen.criterion is not None:
        ax.plot(lams[valid], np.asarray(chosen.criterion)[valid], "o-", color=BLUE)
        label(ax, "λ", "criterion (lower is better)")
    else:
        ax.plot(lams, source.info.steps, "o-", color=BLUE)
        label(ax, "λ", "solver steps (this rule gives no evidence)")
    for count, lam in enumerate(lams[~valid]):
        ax.axvline(lam, color=GREY, alpha=0.3, label=None if count else "failed")
    if int(chosen.index) >= 0:
        text = f"chosen: λ = {float(chosen.lam):.3g}" + " (at the edge)" * bool(chosen.at_boundary)
        ax.axvline(float(chosen.lam), color=ORANGE, linestyle="--", label=text)
    ax.set_xscale("log")
    ax.legend()
    return ax


def weights(source: Estimate | npt.ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Histograms of the rows and of their total weight, by the size of the weight.

    Args:
        source: Importance weights, or an estimate for those of its own `x_q`.
        ax: The axes to draw on. By default new ones.

    Examples:
        >>> ax = dr.plot.weights(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)))
    """
    if isinstance(source, Estimate):
        fit = tuned_of(source)
        q = fit.inputs.samples.q
        source = q.weights * np.exp(fit.reported(fit.log_ratio(q.x)))
    values = np.asarray(
        checks.weights("source", source, len(checks.vector("source", source))), float
    )
    values = values[values > 0] / values[values > 0].mean()
    shown = np.maximum(values, 1e-4)
    bins = np.geomspace(shown.min() / 1.1, shown.max() * 1.1, 40).tolist()
    ax = axes(ax)
    rows = np.full(len(values), 1 / len(values))
    shares = values / values.sum()
    ax.hist(shown, bins, weights=rows, color=BLUE, alpha=0.5, label="rows")
    ax.hist(shown, bins, weights=shares, histtype="step", color=ORANGE, lw=2, label="total weight")
    log_scale(ax, "x")
    ax.set_title(f"Effective size {kish_size(values):,.0f} of {len(values):,} rows")
    label(ax, "weight (mean 1" + "; at least 0.0001" * bool(values.min() < 1e-4) + ")", "share")
    ax.legend()
    return ax


def relevance(estimate: Estimate, *, most: int = 20, ax: Axes | None = None) -> Axes:
    """Each column's share of the shift, as in `Estimate.relevance`.

    Args:
        estimate: The result of `drrkhs.estimate`.
        most: How many columns to show, the largest share first.
        ax: The axes to draw on. By default new ones.

    Examples:
        >>> ax = dr.plot.relevance(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)))
    """
    figures = checks.instance("estimate", estimate, Estimate, "estimate(x_p, x_q)").diagnostics
    names = list(figures.drivers)[: checks.count("most", most)][::-1]
    shares = [100 * figures.drivers[name] for name in names]
    ax = axes(ax, max(2.0, 1.0 + 0.27 * len(names)))
    ax.bar_label(ax.barh(range(len(names)), shares, color=BLUE), fmt="%.0f", padding=3)
    ax.set_xlim(0, 1.1 * max(*shares, 10))
    name_ticks(ax.yaxis, names)
    hidden = len(figures.drivers) - len(names)
    rest = f" ({100 * sum(figures.drivers.values()) - sum(shares):.0f} in {hidden} other columns)"
    label(ax, "share of the shift, %" + rest * (hidden > 0), "")
    return ax


def balance(estimate: Any, *, before: Any = None, most: int = 20, ax: Axes | None = None) -> Axes:
    """Each column's standardised mean difference, before and after weighting.

    Args:
        estimate: The result of `drrkhs.estimate`, of `effects.estimate` or of `weights.balance`.
        before: With a table of `weights.balance`, another for the same samples without weights.
        most: How many columns to show, the least balanced first. One more line holds the rest.
        ax: The axes to draw on. By default new ones.

    Examples:
        >>> ax = dr.plot.balance(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)))
    """
    names, smds = _differences(estimate, before)
    order = np.argsort(-np.fmax.reduce(np.abs(smds)), kind="stable")
    most = checks.count("most", most)
    shown = order[:most][::-1]
    rest = order[most:]
    ticks = [f"{len(rest)} others"] * bool(len(rest)) + [names[index] for index in shown]
    places = np.arange(len(ticks) - len(shown), len(ticks))
    ax = axes(ax, max(2.5, 1.2 + 0.24 * len(ticks)))
    limit = IMBALANCE_LIMIT
    ax.axvspan(-limit, limit, color=GREEN, alpha=0.12, lw=0, label=f"within {limit}")
    ax.hlines(places, *smds[:, shown], color=GREY, lw=0.8)
    styles = ("before weighting", "o", ORANGE, "white", 0.15), ("after", "s", BLUE, BLUE, -0.15)
    for values, (name, marker, color, face, height) in zip(smds, styles, strict=True):
        if not np.isnan(values).all():
            ax.plot(values[shown], places, marker, color=color, markerfacecolor=face, label=name)
            ax.scatter(values[rest], np.full(len(rest), height), 30, color, marker="|", lw=0.8)
    name_ticks(ax.yaxis, ticks)
    ax.set_ylim(-0.7, len(ticks) - 0.3)
    sides = "the arm less the control" if isinstance(estimate, Effect) else "P less Q"
    label(ax, f"standardised mean difference, {sides}", "")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, columnspacing=1)
    return ax


def _differences(source: Any, before: Any) -> tuple[list[str], np.ndarray]:
    """The columns' names, and their differences before (or NaN) and after."""
    if isinstance(source, Estimate | Effect) and before is not None:
        raise ValueError("before goes with a table. An estimate or an effect has its own.")
    if isinstance(source, Estimate):
        figures = source.diagnostics
        return figures.columns, np.array([figures.imbalance_before, figures.imbalance_after])
    if isinstance(source, Effect):
        source, before = source.balance, source.balance_before
    names, after = _read("estimate", source)
    earlier_names, earlier = (names, np.nan * after) if before is None else _read("before", before)
    if earlier_names != names:
        raise ValueError("before has other columns than estimate. Pass tables of the same samples.")
    return names, np.array([earlier, after])


def _read(argument: str, table: Any) -> tuple[list[str], np.ndarray]:
    try:
        return np.asarray(table["column"]).tolist(), np.asarray(table["smd"], float)
    except (TypeError, LookupError) as error:
        raise TypeError(
            f"{argument} is a {type(table).__name__}. Pass one result of drrkhs.estimate, "
            "effects.estimate or weights.balance."
        ) from error
