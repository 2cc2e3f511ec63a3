"""The quantities of a path that rules are made of."""

import jax

from drrkhs._core.comparison import Comparison
from drrkhs._core.features import Streamed, features_of
from drrkhs._core.results import Path, training_of
from drrkhs._core.starts import sketch_of
from drrkhs._util.shapes import PerRow
from drrkhs.solvers._preconditioner import Preconditioner


def comparison_of(path: Path) -> Comparison:
    """The one that the solve has left, or else a new one."""
    training = training_of(path)
    if training.comparison is not None:
        return training.comparison
    assert training.axes is not None
    (sketch, own), (whitening, axes) = sketch_of(training.problem), training.axes
    features = Streamed(sketch.blocks, sketch, whitening.T)
    return Comparison.of(sketch, features, axes, training.iterates[:, -1], own)


class Survey:
    """For rules that need each row: the features, and `scores[j, n]` = f_j(x_n)."""

    def __init__(self, path: Path) -> None:
        training = training_of(path)
        assert training.axes is not None
        self.problem, self.risk = training.problem, training.problem.risk
        self.features, self.iterates = (
            features_of(self.problem, training.axes[0]),
            training.iterates,
        )
        self.scores = self.problem.offset + jax.vmap(self.features.push)(self.iterates[:, -1])

    def hessian(self, scores: PerRow) -> Preconditioner:
        """The eigendecomposition of the Hessian of R̂ at one fit."""
        return Preconditioner.at(self.features, self.risk.curvatures(scores))
