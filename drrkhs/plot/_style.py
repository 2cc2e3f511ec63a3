"""What all plots share."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#777777"


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """The user's axes, or new ones."""
    return plt.subplots(figsize=(6.4, height), layout="constrained")[1] if ax is None else ax


def label(ax: Axes, x: str, y: str) -> None:
    """Label the axes with text as it was typed: a dollar sign starts no formula."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    axis.set_ticks(range(len(names)), list(names), parse_math=False, usetex=False)
