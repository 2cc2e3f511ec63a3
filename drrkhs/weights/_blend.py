"""The combination of several models that has the least squared error under P.

See Dinu and others, "Addressing parameter choice issues in unsupervised domain adaptation by
aggregation", ICLR 2023.
"""

from typing import Any

import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Float

from drrkhs._stats import kish_size, normalized
from drrkhs._util import (
    PerRowLike,
    checks,
    matmul,
    namespace,
    numpy_or_jit,
    same_order,
    weighted_samples,
)

Predictions = Float[ArrayLike, "rows models"]

# Set with benchmarks/blending.py.
SPREAD = 0.2  # of a coefficient about its start
PRIOR_ROWS = 20.0  # of P, on which the start is taken to be right


def blend(
    predictions_p: Predictions, predictions_q: Predictions, y_q: PerRowLike, weights: PerRowLike
) -> Any:
    """A coefficient for each model, so that `predictions @ coefficients` predicts y well under P.

    It starts from the models of least weighted risk, and moves by weighted least squares on the
    rows of Q. A move is held back where it would change the predictions on P in a way that those
    rows cannot judge. The coefficients need not be positive, nor sum to 1. A pure function.

    Args:
        predictions_p: Each model's predictions on rows of P, of shape (rows, models). For a 0/1
            outcome pass probabilities.
        predictions_q: The same on rows of Q that no model was trained on.
        y_q: The outcome at those rows.
        weights: Their importance weights, on any scale.

    Examples:
        >>> on_q = [[1.0, 3.0], [2.0, 0.0], [4.0, 2.0], [0.0, 2.0]] * 50
        >>> dr.weights.blend(on_q, on_q, [2.0, 1.0, 3.0, 1.0] * 50, [1.0] * 200).round(2)
        array([0.5, 0.5])
    """
    same_order(predictions_q=predictions_q, y_q=y_q, weights=weights)
    checks.vector("weights", weights)
    (seen,) = weighted_samples({"y_q": y_q, "weights": weights, "groups": None})
    on_p = checks.vector("predictions_p", predictions_p, max_ndim=2)
    on_q = checks.vector("predictions_q", predictions_q, len(seen.values), max_ndim=2)
    if on_q.ndim != 2 or on_p.shape[1:] != on_q.shape[1:]:
        raise ValueError(
            f"predictions_p has shape {on_p.shape} and predictions_q {on_q.shape}. Pass one column "
            "for each model in both."
        )
    names = [list(getattr(each, "columns", ())) for each in (predictions_p, predictions_q)]
    if all(names) and names[0] != names[1]:
        raise ValueError(
            "predictions_p and predictions_q have different columns, or another order of them. "
            "Pass predictions_p[predictions_q.columns]."
        )
    checks.finite("predictions_p", on_p)
    checks.finite("predictions_q", on_q, seen.weights)
    return _blended(on_q, on_p, seen.values, seen.weights)


@numpy_or_jit
def _blended(on_q: Any, on_p: Any, y: Any, weights: Any) -> Any:
    """argmin n E_Q β (y − f·c)² + k E_P (f·c − f·c₀)² + σ² ‖c − c₀‖²/τ², for n effective rows.

    The paper's G⁺g takes G from P and g from Q, so an error in β multiplies y, and not a residual.
    """
    xp = namespace(on_q, on_p, y, weights)
    shares = normalized(weights, on_q)
    size = kish_size(shares)
    is_used = shares != 0
    on_q = xp.where(is_used[:, None], on_q, 0).astype(shares.dtype)
    y = xp.where(is_used, y, 0).astype(shares.dtype)
    rounding = (100 * np.finfo(shares.dtype).eps) ** 2 * matmul(shares, y**2) + 1e-30

    def risk(residuals: Any) -> Any:
        return matmul(shares, residuals**2) + rounding

    risks = risk(y[:, None] - on_q)
    start = xp.exp(xp.sqrt(size) / 2 * (1 - risks / risks.min()))
    start /= start.sum()
    roots = xp.sqrt(xp.where(is_used, size * shares, 1)) * is_used
    rows = xp.vstack([roots[:, None] * on_q, (PRIOR_ROWS / len(on_p)) ** 0.5 * on_p])
    targets = roots * (y - matmul(on_q, start))

    def given(noise: Any) -> Any:
        prior = xp.sqrt(noise) / SPREAD * xp.eye(len(start), dtype=start.dtype)
        axes, triangle = xp.linalg.qr(xp.vstack([rows, prior]).astype(start.dtype))
        return start + xp.linalg.solve(triangle, matmul(targets, axes[: len(y)]))

    return given(risk(y - matmul(on_q, given(risks.min()))))
