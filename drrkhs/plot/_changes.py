"""A series, and where it changes."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from drrkhs._data import FieldView, listed
from drrkhs._util import checks
from drrkhs.drift import ChangePoints
from drrkhs.plot._style import BLUE, GREY, ORANGE, axes, label, name_ticks

COLUMNS = 6
POINTS = 4000


def change_points(
    changes: ChangePoints, columns: Sequence[str | int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Columns of a series, one above the other, with each segment's median and quartiles.

    Each is on its own scale. A category shows the share of the value that changes most.

    Args:
        changes: From `drift.change_points`.
        columns: Their names, or an array's positions. By default up to six, first those that
            `changes` names.
        ax: The axes to draw on.

    Examples:
        >>> before, after = dr.datasets.gaussians(6.0).sample(100)
        >>> ax = dr.plot.change_points(dr.drift.change_points([*before, *after]))
    """
    checks.instance("changes", changes, ChangePoints, "drift.change_points(x)")
    x = changes._x
    encoding = changes._encoding
    clock = changes._clock
    given = [field.name for field in encoding.fields]
    if columns is None:
        names = list(dict.fromkeys([*changes.columns, *encoding.names]))[:COLUMNS]
        shown = [encoding.names.index(name) for name in names]
    else:
        wanted = [columns] if isinstance(columns, str | int) else list(columns)
        if not wanted or any(name not in given for name in wanted):
            raise ValueError(f"columns is {columns!r}. Pass some of {listed(given)}.")
        shown = [given.index(name) for name in wanted]
    ax = axes(ax, 1.2 + 0.75 * len(shown))
    title, times = (clock.name, clock.times) if clock else ("row", np.arange(len(x)))
    segments = [slice(*ends) for ends in pairwise([0, *changes._starts, len(x)])]
    step = 1 + len(x) // POINTS
    names = []
    for height, field in enumerate(shown):
        name, values, is_flag = _series(FieldView(encoding, field), x, segments)
        names.append(name)
        low, high = (0, 1) if is_flag else np.nanquantile(values, [0.002, 0.998])
        y = height + 0.4 - 0.8 * (values.clip(low, high) - low) / (high - low or 1)
        ax.plot(times[::step], y[::step], ".", color=GREY, markersize=2, alpha=0.35, mew=0)
        for rows in (rows for rows in segments if np.isfinite(y[rows]).any()):
            ends = times[rows][[0, -1]]
            marks = [y[rows].mean()] * 3 if is_flag else np.nanquantile(y[rows], [0.25, 0.5, 0.75])
            ax.fill_between(ends, marks[0], marks[2], color=BLUE, alpha=0.2, linewidth=0, zorder=3)
            ax.plot(ends, [marks[1]] * 2, color=BLUE, zorder=4)
    ax.hlines(np.arange(1, len(shown)) - 0.5, times[0], times[-1], color=GREY, linewidth=0.5)
    for time in times[changes._starts]:
        ax.axvline(time, color=ORANGE, linewidth=1)
    if clock:
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.margins(x=0.01)
    label(ax, title, "")
    return ax


def _series(view: FieldView, x: np.ndarray, segments: list[slice]) -> tuple[str, np.ndarray, bool]:
    """A name, the values, and whether they are a flag's."""
    if view.field.kind == "vector":
        vectors = x[:, view.place][:, : view.field.size]
        means = np.array([vectors[at].mean(axis=0) for at in segments])
        apart = means - means.mean(axis=0)
        axis = np.linalg.svd(apart, full_matrices=False)[2][0]
        along = np.where(view.is_blank(x), np.nan, vectors @ axis)
        return view.name + ", along its change" * (len(means) > 1), along, False
    if not view.is_discrete:
        return view.name, np.where(view.is_blank(x), np.nan, view.of(x)), False
    levels, places = view.levels(x)
    shares = [np.bincount(places[at], minlength=len(levels)) / len(places[at]) for at in segments]
    level = int(np.argmax(np.ptp(shares, axis=0) + 1e-9 * np.arange(len(levels))))
    return f"{view.name} = {levels[level]}", (places == level).astype(float), True
