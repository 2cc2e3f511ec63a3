"""Judge a move by one probe. A move that is refused costs a step, and is tried again shorter."""

import jax
import jax.numpy as jnp
from jax import Array

from drrkhs._util.shapes import PerCenter, Scalar
from drrkhs.solvers._objective import Objective, Probe
from drrkhs.solvers._preconditioner import Preconditioner

OVERSHOOT = 0.9  # the slope after a move may be this share of the fall before it
SHORTEST, LONGEST = 0.1, 0.5  # shares of a refused move
EXPANSION = 4  # of a move along which the objective bends down


def probe_after(
    objective: Objective, theta: PerCenter, here: Probe, move: PerCenter, stretch: Scalar
) -> Probe:
    """The probe at θ + `move`, interpolated from one that is `stretch` times as far."""
    far = objective.probe(theta + stretch * move)
    return jax.tree.map(lambda a, b: jnp.where(stretch > 1, a + (b - a) / stretch, b), here, far)


def stretch_for(residual: Scalar, lam: Scalar, preconditioner: Preconditioner) -> Scalar:
    """By how much to stretch the next probe, so that rounding does not drown what it measures.

    Interpolation then scales the new rounding down with the move, as in linear conjugate gradients.
    """
    spectrum, eps = preconditioner.spectrum, jnp.finfo(residual.dtype).eps
    condition = jnp.sum(spectrum) / (lam + jnp.min(spectrum))
    rounding = 2 * eps * jnp.sqrt(jnp.minimum(condition, 6 / eps))  # of a gradient, as a residual
    return jnp.maximum(rounding / residual, 1)


def judge(here: Probe, there: Probe, move: PerCenter, length: Scalar) -> tuple[Array, Scalar]:
    """Whether to take the move, and the length of the next as a multiple of its direction."""
    before, after = (jnp.sum(probe.gradient * move) for probe in (here, there))
    rounding = 100 * jnp.finfo(move.dtype).eps * (jnp.abs(here.value) + here.size)
    # Where the values are too close to compare, the slopes decide (Hager and Zhang, 2005).
    is_level = (there.value <= here.value + rounding) | (-before < rounding)
    is_lower = (there.value < here.value - rounding) | (is_level & (after <= -OVERSHOOT * before))
    is_taken = is_lower & jnp.isfinite(there.value + after)
    secant = jnp.clip(jnp.nan_to_num(before / (before - after)), SHORTEST, LONGEST)
    onward = jnp.where(after < before, EXPANSION * length, 1)
    return is_taken, jnp.where(is_taken, onward, secant * length)
