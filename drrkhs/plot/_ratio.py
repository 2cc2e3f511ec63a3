"""The ratio over the two samples."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.dates import ConciseDateFormatter

from drrkhs._data import Data, FieldView, Sample
from drrkhs._estimate import Estimate, Tuned, tuned_of
from drrkhs.plot._style import BLUE, GREY, ORANGE, axes, label, log_scale, name_ticks

DOTS = 400  # of each sample
BINS = 30
GROUPS = 12
SIDES = ("P (numerator)", ORANGE, "^"), ("Q (denominator)", BLUE, "o")


def ratio(
    estimate: Estimate,
    x_p: Data | None = None,
    x_q: Data | None = None,
    *,
    columns: Hashable | list[Hashable] = None,
    ax: Axes | None = None,
) -> Axes:
    """The ratio over the two samples, along one column or two.

    If the fit has other columns too, each dot is a row's own ratio, and the line is the ratio of
    the shown column alone. A column of categories or of two values gets a line for each, and blank
    cells a place of their own.

    Args:
        estimate: The result of `drrkhs.estimate`.
        x_p: The rows of P to show. By default the fitted ones.
        x_q: The rows of Q to show. By default the fitted ones.
        columns: A column's name (its position, for arrays), or a list of two numeric ones. By
            default both of two numeric columns, or else the one that drives the shift most.
        ax: The axes to draw on. By default new ones.

    Examples:
        >>> ax = dr.plot.ratio(dr.estimate(*dr.datasets.gaussians(1.0).sample(200)))
    """
    fit = tuned_of(estimate)
    p = fit.inputs.samples.p if x_p is None else Sample.of(fit.encoding("x_p", x_p))
    q = fit.inputs.samples.q if x_q is None else Sample.of(fit.encoding("x_q", x_q))
    shown = [FieldView(fit.encoding, index) for index in _indices(estimate, columns)]
    is_listed = len(shown) == 1 and shown[0].is_discrete
    filled = [s.take(~np.any([c.is_blank(s.x) for c in shown], axis=0)) for s in (p, q)]
    if not all(map(len, (p, q) if is_listed else filled)):
        raise ValueError("x_p or x_q is empty, or blank in these columns. Pass rows that are not.")
    if is_listed:
        ax = _levels(ax, fit, [p, q], shown[0])
    elif len(shown) == 2:
        ax = axes(ax)
        _plane(ax, fit, filled, *shown)
    else:
        ax = axes(ax)
        _line(ax, fit, filled, shown[0])
        _blanks(ax, fit, [p, q], shown[0], shown[0].grid(filled, 2))
        log_scale(ax, "y")
    for axis, column in zip((ax.xaxis, ax.yaxis), shown, strict=False):
        if column.field.kind == "time" and not is_listed:
            axis.set_major_formatter(ConciseDateFormatter(axis.get_major_locator()))
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    return ax


def _indices(estimate: Estimate, columns: Hashable | list[Hashable]) -> list[int]:
    encoding = tuned_of(estimate).encoding
    names = [field.name for field in encoding.fields]
    numeric = [field.kind not in ("category", "vector") for field in encoding.fields]
    vectors = [index for index, field in enumerate(encoding.fields) if field.kind == "vector"]
    if (
        columns is None
        and numeric == [True, True]
        and not any(f.is_binary for f in encoding.fields)
    ):
        return [0, 1]
    if columns is None:
        drivers = map(encoding.names.index, estimate.diagnostics.drivers)
        columns = [names[min(drivers, key=lambda index: index in vectors)]]
    wanted = columns if isinstance(columns, list | tuple) and columns not in names else [columns]
    indices = [names.index(name) for name in wanted if name in names]
    if set(indices) & set(vectors):
        raise ValueError(
            f"columns is {columns!r}, and a vector has no axis to draw along. Name another column, "
            "or use plot.weights."
        )
    is_plane = len(set(indices)) == 2 and all(numeric[index] for index in indices)
    if len(indices) != len(wanted) or not (len(indices) == 1 or is_plane):
        raise ValueError(f"columns is {columns!r}. Pass one of {names[:30]}, or two numeric ones.")
    return indices


def _shown(sample: Sample) -> np.ndarray:
    return np.random.default_rng(0).permutation(len(sample))[:DOTS]


def _dots(fit: Tuned, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    x = sample.x[_shown(sample)]
    return x, np.exp(fit.reported(fit.log_ratio(x)))


def _own_ratio(fit: Tuned, samples: list[Sample], groups: list, count: int) -> np.ndarray:
    """The ratio of one column's groups of rows, from the fitted chance that a row is from P."""
    ratios = np.exp(fit.log_ratio(np.concatenate([s.x for s in samples])))
    shares = np.concatenate([s.weights / s.weights.sum() for s in samples])
    group = np.concatenate(groups)
    as_p, as_q = (np.bincount(group, shares * part / (1 + ratios), count) for part in (ratios, 1))
    own = as_p / np.where(as_q > 0, as_q, np.nan)
    return own / (fit.relative * own + 1 - fit.relative)


def _line(ax: Axes, fit: Tuned, samples: list[Sample], column: FieldView) -> None:
    edges = column.grid(samples, BINS + 1)
    heights = [
        np.histogram(column.of(s.x), edges, weights=s.weights / s.weights.sum())[0] for s in samples
    ]
    for height, (name, color, _) in zip(heights, SIDES, strict=True):
        outline = column.in_units(edges), 0.22 * np.r_[height, height[-1]] / np.max(heights)
        floor: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "step": "post", "lw": 0}
        ax.fill_between(*outline, color=color, alpha=0.35, label=name, **floor)
    if len(fit.encoding.fields) == 1:
        grid = column.grid(samples, 300)
        points = np.pad(grid[:, None], ((0, 0), (0, fit.encoding.width - 1)))
        at = column.in_units(grid)
        band = np.exp(np.clip(fit.reported(np.array(fit.band(points, 1.96))), -30, 30))
        ratios = np.exp(fit.reported(fit.log_ratio(points)))
        ax.plot(at, ratios, color="black", label="estimate")
        ax.fill_between(at, *band, color=GREY, alpha=0.3, lw=0, label="95 % band")
    else:
        dots = [_dots(fit, sample) for sample in samples]
        for (x, values), (_, color, marker) in zip(dots, SIDES, strict=True):
            ax.scatter(
                column.in_units(column.of(x)), values, 8, color, marker=marker, alpha=0.4, lw=0
            )
        pooled = np.concatenate([column.of(sample.x) for sample in samples])
        cuts = np.quantile(pooled, np.arange(1, GROUPS) / GROUPS)
        groups = [np.digitize(column.of(sample.x), cuts) for sample in samples]
        own = _own_ratio(fit, samples, groups, GROUPS)
        group = np.concatenate(groups)
        known = np.unique(group)
        at = column.in_units(np.array([np.median(pooled[group == each]) for each in known]))
        ax.plot(at, own[known], ".-", color="black", label="this column's own ratio")
        ratios = np.concatenate([values for _, values in dots])
    low, high = np.clip([ratios.min() / 1.3, ratios.max() * 1.3], [1e-4, 1.5], [0.7, 1e6])
    ax.set(
        yscale="log", ylim=(low * (low / high) ** 0.3, high), xlim=column.in_units(edges[[0, -1]])
    )
    ax.axhline(1, color=GREY, lw=0.8, linestyle=":")
    label(ax, column.name, f"ratio {fit.name}")


def _blanks(
    ax: Axes, fit: Tuned, samples: list[Sample], column: FieldView, ends: np.ndarray
) -> None:
    """In a strip to the right of the numbers, which end at `ends`."""
    groups = [column.is_blank(sample.x).astype(int) for sample in samples]
    if not any(map(np.any, groups)):
        return

    def at(beyond: Any) -> np.ndarray:
        return column.in_units(ends[1] + np.ptp(ends) * np.asarray(beyond))

    ticks = ax.get_xticks()
    ax.set_xticks(ticks[(ticks >= ax.get_xlim()[0]) & (ticks <= ax.get_xlim()[1])])
    ax.axvspan(*at([0.02, 0.14]), facecolor="0.93", lw=0, zorder=2)
    for sample, (_, color, marker), side in zip(samples, SIDES, (0.06, 0.1), strict=True):
        x, values = _dots(fit, sample)
        values = values[column.is_blank(x)]
        places = at(side + np.linspace(-0.015, 0.015, len(values)))
        ax.scatter(places, values, 8, color, marker=marker, alpha=0.4, lw=0, zorder=3)
    own = _own_ratio(fit, samples, groups, 2)[1]
    ax.plot(at([0.08]), [own], "D", color="black", zorder=4)
    ax.annotate(
        "blank",
        (1.08 / 1.14, 0),
        (0, -7),
        xycoords="axes fraction",
        textcoords="offset points",
        ha="center",
        va="top",
    )
    low, high = ax.get_ylim()
    ax.set(xlim=at([-1, 0.14]), ylim=(min(low, own / 1.3), max(high, own * 1.3)))


def _levels(ax: Axes | None, fit: Tuned, samples: list[Sample], column: FieldView) -> Axes:
    names, places = column.levels(np.concatenate([sample.x for sample in samples]))
    groups = np.split(places, [len(samples[0])])
    ax = axes(ax, 1.6 + max(0.25 * len(names), 1.2))
    for sample, group, (name, color, marker), side in zip(
        samples, groups, SIDES, (-0.17, 0.17), strict=True
    ):
        heights = group[_shown(sample)] + side + np.linspace(-0.12, 0.12, min(len(sample), DOTS))
        ax.scatter(
            _dots(fit, sample)[1], heights, 8, color, marker=marker, alpha=0.5, lw=0, label=name
        )
    own = _own_ratio(fit, samples, groups, len(names))
    ax.plot(own, range(len(names)), "D", color="black", label="this column's own ratio")
    ax.axvline(1, color=GREY, lw=0.8, linestyle=":")
    log_scale(ax, "x")
    name_ticks(ax.yaxis, names)
    ax.set_ylim(len(names) - 0.5, -0.5)
    label(ax, f"ratio {fit.name}", column.name)
    return ax


def _plane(ax: Axes, fit: Tuned, samples: list[Sample], *columns: FieldView) -> None:
    dots = [_dots(fit, sample) for sample in samples]
    reach = np.clip(np.quantile(np.abs(np.log([*dots[0][1], *dots[1][1]])), 0.98), 0.4, 7)
    colors: dict[str, Any] = {"cmap": "PuOr_r", "norm": LogNorm(np.exp(-reach), np.exp(reach))}
    grids = [column.grid(samples, 90) for column in columns]
    is_whole = len(fit.encoding.fields) == 2
    if is_whole:
        points = np.zeros((90 * 90, samples[0].x.shape[1]))
        for column, values in zip(columns, np.meshgrid(*grids), strict=True):
            points[:, column.place.start] = values.ravel()
        ratios = np.exp(fit.reported(fit.log_ratio(points))).reshape(90, 90)
        edges = (column.in_units(grid) for column, grid in zip(columns, grids, strict=True))
        colored = ax.pcolormesh(*edges, ratios, rasterized=True, **colors)
    for (x, values), (name, _, marker), face in zip(dots, SIDES, ("black", "white"), strict=True):
        at = (column.in_units(column.of(x)) for column in columns)
        fill: dict[str, Any] = (
            {"color": face, "s": 9} if is_whole else {"c": values, "s": 20, **colors}
        )
        drawn = ax.scatter(*at, marker=marker, edgecolors=GREY, lw=0.3, label=name, **fill)
    ax.figure.colorbar(
        colored if is_whole else drawn, ax=ax, label=f"ratio {fit.name}", extend="both"
    )
    x_ends, y_ends = (
        column.in_units(grid[[0, -1]]) for column, grid in zip(columns, grids, strict=True)
    )
    ax.set(xlim=x_ends, ylim=y_ends)
    label(ax, columns[0].name, columns[1].name)
