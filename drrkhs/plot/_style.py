"""What all plots share."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import AutoLocator, LogLocator, NullLocator

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
GREY = "#777777"
LONGEST_NAME = 36


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """The user's axes, or new ones."""
    return plt.subplots(figsize=(6.4, height), layout="constrained")[1] if ax is None else ax


def label(ax: Axes, x: str, y: str) -> None:
    """Label the axes with text as it was typed: a dollar sign starts no formula."""
    ax.set_xlabel(x, parse_math=False, usetex=False)
    ax.set_ylabel(y, parse_math=False, usetex=False)


def name_ticks(axis: Axis, names: Sequence[str]) -> None:
    """A long name loses its middle, since a category stands at its end."""
    half = LONGEST_NAME // 2
    shown = [n if len(n) <= LONGEST_NAME else f"{n[:half]}…{n[1 - half :]}" for n in names]
    axis.set_ticks(range(len(names)), shown, parse_math=False, usetex=False)


def log_scale(ax: Axes, which: str) -> None:
    """With plain numbers at its ticks, however narrow its range. Call it after drawing."""
    ax.set(**{f"{which}scale": "log"})
    axis = ax.xaxis if which == "x" else ax.yaxis
    decades = np.ptp(np.log10(axis.get_view_interval()))
    steps = (1,) if decades > 3 else (1, 2, 5) if decades > 0.9 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=steps) if decades > 0.4 else AutoLocator())
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
