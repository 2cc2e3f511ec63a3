"""The Laplace evidence of a kernel, on centres drawn from the rows, and its gradient."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from drrkhs._core.features import inverse_factor
from drrkhs._util.arrays import matmul
from drrkhs._util.pytree import Pytree
from drrkhs.solvers._objective import Risk

JITTER = 1e-4


class Likelihood(Pytree):
    """Minus the log-likelihood of scores f is `risk(offset + f)`."""

    risk: Risk
    offset: Array


class Laplace(NamedTuple):
    """The posterior after one Newton step."""

    evidence: Array  # the log Bayes factor against the score 0
    scores: Array
    gradient: Array  # of the evidence in the Gram matrix, with the curvatures held fixed


def laplace(gram: Array, centers: Array, likelihood: Likelihood, scores: Array) -> Laplace:
    """One Newton step from `scores`, for the prior whose Nyström approximation is given.

    Args:
        gram: The kernel between all rows and the centres.
        centers: The centres, as indices of rows.
        likelihood: That of the rows' scores.
        scores: A guess at the mode. At the mode itself the evidence is Laplace's.
    """
    risk, offset = likelihood.risk, likelihood.offset
    identity = jnp.eye(len(centers), dtype=gram.dtype)
    whitening, jitter = inverse_factor(gram[centers], jnp.asarray(JITTER, gram.dtype))
    curvatures = risk.signed_curvatures(offset + scores)
    targets = curvatures * scores - risk.slopes(offset + scores)
    features = matmul(gram, whitening.T)
    weighted = curvatures[:, None] * features
    root = inverse_factor(identity + matmul(features.T, weighted), jnp.finfo(gram.dtype).eps)[0]
    covariance = matmul(root.T, root)
    mode = matmul(covariance, matmul(targets, features))
    scores = matmul(features, mode)
    fit = risk(offset + 0 * scores) - risk(offset + scores) - jnp.sum(mode**2) / 2

    residuals = targets - curvatures * scores
    on_rows = jnp.outer(residuals, matmul(mode, whitening))
    on_rows -= matmul(weighted, matmul(covariance, whitening))
    surprise = identity - covariance - jnp.outer(mode, mode)
    on_centers = matmul(whitening.T, matmul(surprise, whitening)) * (1 + jitter * identity) / 2
    evidence = fit + jnp.sum(jnp.log(jnp.diag(root)))
    return Laplace(evidence, scores, on_rows.at[centers].add(on_centers))
