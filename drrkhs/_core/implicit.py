"""Derivatives of a fit, from its optimality condition and never from the solver's steps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from drrkhs._core.features import Whitening, penalty_matrix
from drrkhs._core.problem import Problem
from drrkhs._util import PerCenter, PerRow, Points, Scalar, matmul, nan_unless, varying
from drrkhs.solvers._objective import Features, Preconditioner

MAX_LINEAR_STEPS = 5000


def differentiable_coefficients(
    problem: Problem,
    whitening: Whitening,
    features: Features,
    preconditioner: Preconditioner,
    lam: Scalar,
    iterates: Array,
) -> PerCenter:
    """The coefficients of the last of `iterates`, as a function of `problem` and `lam`.

    At the minimum ∇J(c; p) = 0, so dc/dp = −(∇²J)⁻¹ ∂∇J/∂p by the implicit function theorem.
    `iterates` holds the solved θ of each iteration. Unless it is differentiated, this function only
    multiplies them by B.
    """
    basis = whitening.matrix
    fixed_risk, fixed_offset, fixed_lam = lax.stop_gradient((problem.risk, problem.offset, lam))

    def iteration(previous: PerCenter, theta: PerCenter) -> tuple[Array, None]:
        def gradient(coefficients: PerCenter) -> PerCenter:
            def of_block(_: Array, x: Points, labels: PerRow, weights: PerRow) -> Array:
                gram = problem.kernel(x, problem.centers)
                scores = problem.offset + matmul(problem.active * coefficients, gram.T)
                return matmul(problem.risk.part(labels, weights).slopes(scores), gram)

            rows = problem.x, problem.risk.labels, problem.risk.weights
            penalty = matmul(coefficients - previous, penalty_matrix(problem, whitening.jitter))
            return problem.active * problem.blocks.sum(of_block, *rows) + lam * penalty

        def inverse_hessian(_: object, vector: PerCenter) -> Array:
            curvatures = fixed_risk.signed_curvatures(fixed_offset + features.push(theta))

            def times_hessian(v: PerCenter) -> PerCenter:
                return fixed_lam * v + features.total(
                    lambda phi, part: matmul(phi.T, part * matmul(v, phi.T)), curvatures
                )

            solution = _conjugate_gradients(
                times_hessian,
                lambda v: preconditioner.matched(jnp.sum(jnp.abs(curvatures))).solve(fixed_lam, v),
                matmul(vector, basis),
                problem.solver.target(theta.dtype),
            )
            return matmul(solution, basis.T)

        def tangent_solve(hessian: Callable[[Array], Array], vector: PerCenter) -> Array:
            return lax.custom_linear_solve(hessian, vector, inverse_hessian, symmetric=True)

        solved = matmul(theta, basis.T)
        # JAX drops custom rules when it differentiates a `scan` for the second time. So the root
        # takes a Newton step of length zero, which has the right first derivative by itself.
        # Its Hessian is constant, so only the inverse is used, and any operator can stand in.
        residual = gradient(solved)
        step = tangent_solve(lambda v: v, residual - lax.stop_gradient(residual))
        root = _when_differentiated(solved - step, solved)
        return lax.custom_root(gradient, root, lambda _, root: root, tangent_solve), None

    start = jnp.zeros_like(iterates[0])
    if len(iterates) == 1:
        return iteration(start, iterates[0])[0]
    return lax.scan(iteration, start, iterates)[0]


@jax.custom_jvp
def _when_differentiated(value: Array, otherwise: Array) -> Array:
    """Of two equal arrays, the one to compute. Without a derivative `value` is dead code."""
    return otherwise


_when_differentiated.defjvp(lambda values, tangents: (values[0], tangents[0]))


def _conjugate_gradients(
    multiply: Callable[[Array], Array],
    precondition: Callable[[Array], Array],
    target: PerCenter,
    tolerance: float,
) -> PerCenter:
    """Solve a positive-definite system, or give NaN. JAX's own solver does not report failure."""
    size = jnp.max(jnp.abs(target))
    size = jnp.where(size > 0, size, 1)  # tiny cotangents would underflow when squared
    residual = target / size
    direction = precondition(residual)
    first = jnp.sum(residual * direction)
    enough = tolerance**2 * first

    def step(state: tuple) -> tuple:
        solution, residual, direction, error, steps = state
        image = multiply(direction)
        length = error / jnp.sum(direction * image)
        residual = residual - length * image
        correction = precondition(residual)
        new_error = jnp.sum(residual * correction)
        new_direction = correction + new_error / error * direction
        return solution + length * direction, residual, new_direction, new_error, steps + 1

    solution, _, _, error, _ = lax.while_loop(
        lambda state: (state[3] > enough) & (state[4] < MAX_LINEAR_STEPS),
        step,
        varying((jnp.zeros_like(target), residual, direction, first, jnp.array(0))),
    )
    return nan_unless(error <= enough, size * solution)
