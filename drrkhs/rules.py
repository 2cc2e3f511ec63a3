"""Rules that choose λ from a path. Pass one as `rule=`."""

from drrkhs.selection.criteria import CrossValidation, Evidence, LeaveOneOut
from drrkhs.selection.lepskii import Lepskii, LepskiiTheorem
from drrkhs.selection.verdict import Rule, Verdict

__all__ = [
    "CrossValidation",
    "Evidence",
    "LeaveOneOut",
    "Lepskii",
    "LepskiiTheorem",
    "Rule",
    "Verdict",
]
