"""Where two samples differ, whether that harms a model, and when a series of rows changes."""

from drrkhs.drift._change_points import ChangePoints, change_points
from drrkhs.drift._monitor import Monitor, monitor
from drrkhs.drift._pairs import Pair
from drrkhs.drift._performance import Performance, performance
from drrkhs.drift._report import Examples, Report, report
from drrkhs.drift._subgroups import Subgroup

__all__ = [
    "ChangePoints",
    "Examples",
    "Monitor",
    "Pair",
    "Performance",
    "Report",
    "Subgroup",
    "change_points",
    "monitor",
    "performance",
    "report",
]
