"""From a problem and a λ grid to a path: features, preconditioner, sweeps and derivatives."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core.features import features_of, whiten
from drrkhs._core.implicit import differentiable_coefficients
from drrkhs._core.problem import Problem
from drrkhs._core.results import Fit, Info, Path, Training
from drrkhs._util import cast, compiled, matmul, nan_unless, replace, varying
from drrkhs._util.shapes import Matrix, PerCenter, PerLam, Scalar
from drrkhs.solvers._objective import Objective, noise_level
from drrkhs.solvers._preconditioner import Preconditioner
from drrkhs.solvers._sweep import sweep

GRID_SIZE = 24
MOST_ROUNDING = 0.03


@partial(compiled, static_argnames=["batch_size", "differentiable"])
def solve(
    problem: Problem,
    lams: PerLam | None,
    init: Fit | None = None,
    *,
    batch_size: int | None = None,
    differentiable: bool = True,
) -> Path:
    """Fit `problem` at each of `lams`, or on the automatic grid.

    A caller that takes no derivative can say so, which halves the time spent tracing.
    """
    fixed, init = lax.stop_gradient((problem, cast(init, problem.x.dtype)))
    whitening = whiten(fixed)
    features = features_of(fixed, whitening.matrix)
    earlier = None if init is None else init._training
    flat = jnp.full(fixed.x.shape[0], fixed.offset)
    # Rules measure a path in this basis, so it cannot depend on the start. With one λ there is no
    # choice to make, and the compiler drops it.
    first = at_flat = lax.stop_gradient(Preconditioner.at(features, fixed.risk.curvatures(flat)))
    axes = at_flat.basis
    if lams is not None and earlier and earlier.iterates.shape[1] == len(problem.centers):
        first = _inherited(earlier.preconditioner)
        axes = first.basis if len(lams) == 1 else axes
    lams = _automatic_grid(fixed, at_flat) if lams is None else jnp.sort(lams.astype(fixed.x.dtype))
    usable = (lams > 0) & (lams < jnp.inf)
    usable_lams = jnp.where(usable, lams, 1)

    zeros = jnp.zeros((len(lams), len(fixed.centers)), fixed.x.dtype)
    objective = Objective(fixed.risk, features, fixed.offset, lax.stop_gradient(usable_lams), zeros)
    guesses = None if init is None else _guesses(fixed, whitening.matrix, init)

    def iteration(state: tuple[Array, Preconditioner], guesses: Array | None) -> tuple:
        anchors, preconditioner = state
        anchored = replace(objective, anchor=anchors)
        starts = anchors if guesses is None else _best_starts(anchored, guesses)
        progress, preconditioner = sweep(fixed.solver, anchored, starts, preconditioner, batch_size)
        return (progress.theta, preconditioner), progress

    swept: tuple = lax.scan(iteration, varying((zeros, first)), guesses, length=fixed.iterations)
    (_, last), progress = lax.stop_gradient(swept)
    residual = nan_unless(usable, jnp.max(progress.residual, axis=0))
    rounding = _rounding(fixed, matmul(progress.theta[-1], whitening.matrix.T))
    residual = jnp.where(rounding > MOST_ROUNDING, jnp.maximum(rounding, residual), residual)
    converged = residual <= fixed.solver.target(fixed.x.dtype)
    info = Info(converged, jnp.sum(progress.steps, axis=0), residual)
    iterates = jnp.where(converged[:, None, None], progress.theta.swapaxes(0, 1), 0)

    attach = partial(differentiable_coefficients, problem, whitening, features, last)
    if not differentiable:
        coefficients = matmul(iterates[:, -1], whitening.matrix.T)
    elif len(lams) == 1:
        coefficients = attach(usable_lams[0], iterates[0])[None]
    else:
        coefficients = jax.vmap(attach)(usable_lams, iterates)
    training = Training(problem, iterates, last, (whitening.matrix, axes))
    return Path(lams, info, problem.iterations, problem.model(coefficients), training)


def _rounding(problem: Problem, coefficients: Array) -> PerLam:
    """The relative error of each model's scores, whose terms may be huge and cancel.

    The solver cannot see it, since it works with θ and stored features.
    """
    gram = problem.kernel(problem.centers, problem.centers) * problem.active[:, None]
    terms, values = matmul(coefficients**2, gram.T**2), matmul(coefficients, gram.T) ** 2
    sizes = jnp.maximum(values.sum(axis=1), problem.active.sum())
    return jnp.finfo(gram.dtype).eps * jnp.sqrt(terms.sum(axis=1) / sizes)


def _automatic_grid(problem: Problem, flat: Preconditioner) -> PerLam:
    """From a λ that overfits to one that leaves the fit flat, in units of the Hessian's trace."""
    trace = jnp.sum(flat.spectrum) * problem.iterations
    lowest = jnp.maximum(1e-3 * noise_level(*problem.risk.sizes), jnp.finfo(trace.dtype).eps / 4)
    ends = jnp.log10(jnp.where(trace == 0, 1, trace) * jnp.array([lowest, 100]))
    ends = jnp.round(4 * ends) / 4  # so that the grid is locally constant in the data
    return 10 ** jnp.linspace(ends[0], ends[1], GRID_SIZE, dtype=trace.dtype)


def _inherited(preconditioner: Preconditioner) -> Preconditioner:
    """An earlier fit's preconditioner, or the identity if that fit broke down."""
    basis, spectrum = preconditioner.basis, preconditioner.spectrum
    usable = jnp.isfinite(jnp.sum(basis) + jnp.sum(spectrum)) & jnp.any(basis != 0)
    basis = jnp.where(usable, basis, jnp.eye(len(basis), dtype=basis.dtype))
    return Preconditioner(
        basis, *(jnp.where(usable, a, 0) for a in (spectrum, preconditioner.mass))
    )


def _guesses(problem: Problem, whitening: Matrix, init: Fit) -> Array:
    """For each iteration, the θ that an earlier fit suggests."""
    # Its function, projected on today's centres, suits a new batch ...
    old = init.model
    values = matmul(problem.kernel(problem.centers, old.centers), old.coefficients)
    shape = problem.iterations, len(problem.centers)
    guesses = [jnp.broadcast_to(matmul(values, whitening), shape)]
    # ... and its own θ suits a kernel that has moved a little.
    if init._training and init._training.iterates.shape == shape:
        guesses.append(init._training.iterates)
    return lax.stop_gradient(jnp.stack(guesses, axis=1))


def _best_starts(objective: Objective, guesses: Array) -> Array:
    """For each λ, whichever of its anchor and the guesses has the lowest objective."""

    def best(lam: Scalar, anchor: PerCenter) -> Array:
        single = replace(objective, lam=lam, anchor=anchor)
        candidates = jnp.concatenate([anchor[None], guesses])
        values = jax.vmap(lambda theta: single.value(theta, single.scores(theta)))(candidates)
        return candidates[jnp.argmin(jnp.where(jnp.isnan(values), jnp.inf, values))]

    return jax.vmap(best)(objective.lam, objective.anchor)
