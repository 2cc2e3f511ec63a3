"""A model's performance over time, and a monitor's evidence."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from drrkhs._util import checks
from drrkhs.drift import Monitor, Performance
from drrkhs.plot._style import BLUE, GREY, ORANGE, axes, label, log_scale, name_ticks

EXAMPLE = "drift.performance(...), for one metric"
MOST_NAMES = 12


def performance(
    results: Sequence[Performance] | Mapping[Any, Performance], *, ax: Axes | None = None
) -> Axes:
    """A metric in each period: its estimate without labels, and what any labels then showed.

    Args:
        results: From `drift.performance`, for one metric: a list, or a dict by date or name.
        ax: The axes to draw on.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(0.5).sample(200)
        >>> found = dr.drift.performance(x_p, x_q, x_q > 0.3, x_p, x_q, threshold=0)
        >>> ax = dr.plot.performance({"May": found})
    """
    if isinstance(results, Performance):
        results = [results]
    periods = dict(results.items() if hasattr(results, "items") else enumerate(results))
    found = [checks.instance("each of results", r, Performance, EXAMPLE) for r in periods.values()]
    metrics = sorted({each.metric for each in found})
    if len(metrics) != 1:
        raise ValueError(f"results has the metrics {metrics}. Pass one metric, for each period.")
    ax = axes(ax)
    times = _times(ax, list(periods))
    values = np.array([each.expected.value for each in found])
    before = [each.reference.value for each in found]
    low, high = np.transpose([each.expected.interval for each in found])
    ax.plot(times, before, "_--", color=GREY, linewidth=1, label="in the reference")
    ax.plot(times, values, "o-", color=BLUE, markersize=4, label="expected, without labels")
    is_labelled = np.array([each.causes is not None for each in found])
    if is_labelled.any():
        seen = np.array([each.value for each in found])[is_labelled]
        ax.plot(times[is_labelled], seen, "x", color=ORANGE, label="with labels", zorder=3)
    ax.vlines(times, low, np.where(np.isinf(high), values, high), color=BLUE, alpha=0.3, lw=5)
    if (is_open := np.isinf(high)).any():
        top = ax.get_ylim()[1]
        ax.vlines(times[is_open], values[is_open], top, color=BLUE, alpha=0.3, lw=5)
        ax.plot(times[is_open], [top] * is_open.sum(), "^", color=BLUE, label="no upper limit")
    ax.legend()
    label(ax, "period", metrics[0].replace("_", " "))
    return ax


def _times(ax: Axes, keys: list[Any]) -> np.ndarray:
    """Numbers and dates stand at their values, and anything else in turn."""
    if all(isinstance(key, int | float | np.number) for key in keys):
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return np.array(keys)
    if all(hasattr(key, "toordinal") or isinstance(key, np.datetime64) for key in keys):
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        return np.array(keys)
    step = math.ceil(len(keys) / MOST_NAMES)
    name_ticks(ax.xaxis, [str(key) * (at % step == 0) for at, key in enumerate(keys)])
    return np.arange(len(keys))


def monitor(monitor: Monitor, *, ax: Axes | None = None) -> Axes:
    """The evidence over the stream's rows, what an alarm takes, and since when the change runs.

    Args:
        monitor: From `drift.monitor`, after some updates.
        ax: The axes to draw on.

    Examples:
        >>> changed, usual = dr.datasets.gaussians(1.0).sample(200)
        >>> ax = dr.plot.monitor(dr.drift.monitor(usual).update(changed))
    """
    checks.instance("monitor", monitor, Monitor, "drift.monitor(x_q).update(rows)")
    ax = axes(ax)
    rows, log_evidence = monitor._trace
    needed = 1 / monitor.level
    limits = 1e-3, 1e3 * needed
    evidence = np.exp(log_evidence.clip(*np.log(limits) + np.array([-5, 5])))
    ax.plot(np.r_[rows, monitor.rows], np.r_[evidence, evidence[-1]], color=BLUE, label="evidence")
    ax.axhline(needed, color=GREY, linestyle="--", linewidth=1, label="what an alarm takes")
    if monitor.since is not None:
        since = f"changed since row {monitor.since:,}"
        ax.axvspan(monitor.since, monitor.rows, color=ORANGE, alpha=0.12, lw=0, label=since)
        alarm = f"alarm after {monitor.alarmed_at:,} rows"
        ax.plot([monitor.alarmed_at or 0], [needed], "o", color=ORANGE, label=alarm)
    ax.set(xlim=(0, max(monitor.rows, 1)), ylim=limits)
    log_scale(ax, "y")
    ax.legend(loc="best")
    label(ax, "rows of the stream", "evidence of a change")
    return ax
