"""Balance before and after weighting."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from drrkhs._estimate import IMBALANCE_LIMIT, Estimate
from drrkhs._util import checks
from drrkhs.effects import Effect
from drrkhs.plot._style import BLUE, GREEN, GREY, ORANGE, axes, label, name_ticks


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
    shown, rest = order[:most][::-1], order[most:]
    ticks = [f"{len(rest)} others"] * bool(len(rest)) + [names[index] for index in shown]
    places = np.arange(len(ticks) - len(shown), len(ticks))
    ax, limit = axes(ax, max(2.5, 1.2 + 0.24 * len(ticks))), IMBALANCE_LIMIT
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
