"""Rules that choose λ from a path. Pass one as `rule=`."""

from drrkhs.rules._criteria import CrossValidation, Evidence, LeaveOneOut
from drrkhs.rules._lepskii import Lepskii, LepskiiTheorem
from drrkhs.rules._verdict import Rule, Verdict

__all__ = [
    "CrossValidation",
    "Evidence",
    "LeaveOneOut",
    "Lepskii",
    "LepskiiTheorem",
    "Rule",
    "Verdict",
]
