"""Where two samples differ, and when a series of rows changes."""

from drrkhs.drift._change_points import ChangePoints, change_points
from drrkhs.drift._pairs import Pair
from drrkhs.drift._report import Examples, Report, report
from drrkhs.drift._subgroups import Subgroup

__all__ = ["ChangePoints", "Examples", "Pair", "Report", "Subgroup", "change_points", "report"]
