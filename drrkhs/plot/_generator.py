"""The plot of a generator's precision and recall."""

from matplotlib.axes import Axes

from drrkhs._util import checks
from drrkhs.divergences import PrecisionRecall
from drrkhs.plot._style import axes
from drrkhs.plot._style import label as label_axes


def precision_recall(
    result: PrecisionRecall, *, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The curve, with the two headline figures as a point between their intervals.

    Args:
        result: From `divergences.precision_recall`.
        label: The generator's name, to compare several on the same axes.
        ax: The axes to draw on. By default new ones.

    Examples:
        >>> judged = dr.divergences.precision_recall(*dr.datasets.gaussians(1.0).sample(200))
        >>> ax = dr.plot.precision_recall(judged)
    """
    checks.instance("result", result, PrecisionRecall, "divergences.precision_recall(x_p, x_q)")
    ax = axes(ax)
    (line,) = ax.plot(result.curve.recall, result.curve.precision, label=label)
    color = line.get_color()
    ax.plot(result.recall.value, result.precision.value, "o", color=color)
    ax.hlines(result.precision.value, *result.recall.interval, color=color, linewidth=1)
    ax.vlines(result.recall.value, *result.precision.interval, color=color, linewidth=1)
    ax.set(xlim=(0, 1.03), ylim=(0, 1.03))
    label_axes(
        ax, "recall: the real rows that are covered", "precision: the generated rows that look real"
    )
    if label is not None:
        for text in ax.legend(loc="lower left").get_texts():
            text.set(parse_math=False, usetex=False)
    return ax
