"""Ridge regression: its path over penalties, leave-one-out and the marginal likelihood."""

from typing import Any, NamedTuple, Self

from drrkhs._util import eigh, matmul, namespace, segment_sum


def log_determinant_term(strengths: Any, dispersions: Any = 1.0) -> Any:
    """½ Σ log(1 + σ/λ), over the last axis: what a marginal likelihood charges for its freedom.

    `strengths` are the curvatures σ over the prior's precision λ, in an eigenbasis.
    """
    return (dispersions * namespace(strengths).log1p(strengths)).sum(axis=-1) / 2


class Ridge(NamedTuple):
    """argmin Σ w (y − x·b)² + λ‖b‖², for any y and λ, from one eigendecomposition of XᵀWX."""

    spectrum: Any
    axes: Any

    @classmethod
    def of(cls, gram: Any) -> Self:
        return cls(*eigh(gram))

    def slopes(self, moments: Any, penalties: Any) -> Any:
        """(XᵀWX + λ)⁻¹ XᵀWy, with a column for each λ. `moments` is XᵀWy."""
        turned = matmul(moments, self.axes)[:, None]
        return matmul(self.axes, turned / (self.spectrum[:, None] + penalties))

    def leverages(self, x: Any, penalties: Any) -> Any:
        """xᵀ(XᵀWX + λ)⁻¹x for each row and λ. Times w, it is the hat matrix's diagonal."""
        filters = 1 / (self.spectrum[:, None] + penalties)
        return matmul(matmul(x, self.axes.astype(x.dtype)) ** 2, filters.astype(x.dtype))

    def log_bayes_factors(self, squares: Any, penalties: Any) -> Any:
        """Of b ~ N(0, 1/λ) against b = 0, under unit noise, with a row for each λ.

        `squares` are those of XᵀWy along the axes, with a column for each y.
        """
        fit = matmul(1 / (self.spectrum + penalties[:, None]), squares) / 2
        return fit - log_determinant_term(self.spectrum / penalties[:, None])[:, None]


def left_out_residuals(residuals: Any, hat: Any) -> Any:
    """e/(1 − h): exactly those of fits that each leave out one row (Allen, 1974)."""
    return residuals / namespace(hat).maximum(1 - hat, 1e-6)


class RidgePath(NamedTuple):
    """Fits with a free intercept. Each field has a last axis over the penalties."""

    slopes: Any
    intercepts: Any
    left_out: Any  # the residuals

    @classmethod
    def of(cls, x: Any, y: Any, weights: Any, penalties: Any) -> Self:
        mean_x, mean_y = (matmul(weights, each) / weights.sum() for each in (x, y))
        centred = x - mean_x
        ridge = Ridge.of(matmul(centred.T * weights, centred))
        slopes = ridge.slopes(matmul(weights * (y - mean_y), centred), penalties)
        hat = weights[:, None] * (1 / weights.sum() + ridge.leverages(centred, penalties))
        residuals = (y - mean_y)[:, None] - matmul(centred, slopes)
        return cls(slopes, mean_y - matmul(mean_x, slopes), left_out_residuals(residuals, hat))

    def __call__(self, x: Any) -> Any:
        return self.intercepts + matmul(x, self.slopes)


def evidence_step(
    gram: Any, moments: Any, rows: int, blocks: Any, penalties: Any
) -> tuple[Any, Any]:
    """The slopes for a standardised y under a penalty for each block; and new penalties.

    Those are λ = σ² γ/‖b‖², with each block's effective degrees of freedom γ. At their fixed point
    the marginal likelihood is stationary (MacKay, 1992).
    """
    xp = namespace(gram)
    inverse = xp.linalg.inv(gram + xp.diag(penalties[blocks]))
    slopes = matmul(inverse, moments)
    freedom = segment_sum(1 - penalties[blocks] * xp.diag(inverse), blocks, len(penalties))
    squares = rows - matmul(slopes, 2 * moments - matmul(gram, slopes))
    noise = xp.maximum(squares, 1e-4 * rows) / xp.maximum(rows - freedom.sum(), 1)
    return slopes, noise * freedom / (segment_sum(slopes**2, blocks, len(penalties)) + 1e-30)
