"""Rules that choose λ from a path. Pass one as `rule=`."""

from drrkhs.rules._rules import (
    CrossValidation,
    Evidence,
    LeaveOneOut,
    Lepskii,
    LepskiiTheorem,
    Rule,
    Verdict,
)

__all__ = [
    "CrossValidation",
    "Evidence",
    "LeaveOneOut",
    "Lepskii",
    "LepskiiTheorem",
    "Rule",
    "Verdict",
]
