"""Train an ensemble on minibatches, a round at a time, and judge it on held-out rows.

The rows may be spread over a mesh. Each device then draws from its own, and the compiler sums the
gradients.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float

from drrkhs._learn.deep import Ensemble
from drrkhs._learn.network import Network
from drrkhs._util import PerRow, Points, Scalar, device_count, mesh_of, replace, spread
from drrkhs.losses import Loss

# Set with benchmarks/long_tables.py, on its calibration tables.
RATE = 6e-3
GATE_RATE = 6e-2
BLOCK_RATE = 2e-2
WARM_UP = 30  # steps
SPARSITY = 30.0  # the price of an open gate, in log-likelihood
ENTRY_PRECISION = 100.0  # of their normal prior, without which they memorise and end the training
MEMORY = 0.1  # the share of the steps so far that the running mean of the weights spans
NEWTON_STEPS = 12
GOLDEN = np.uint32(0x9E3779B9)  # 2³²/φ, whose multiples spread most evenly


class Labelled(NamedTuple):
    """Rows whose weights sum to 1. `beside` has their folds in training, or else pilot scores."""

    x: Points
    labels: PerRow
    weights: PerRow
    beside: PerRow


class Lesson(NamedTuple):
    """All that stays the same during training."""

    rows: Labelled
    held: Labelled
    loss: Loss
    noise: Scalar  # the risk that one unit of log-likelihood is worth
    held_noise: Scalar


class Progress(NamedTuple):
    """`ensemble` holds the running mean of the `networks`, and `risks` its held-out risks."""

    ensemble: Ensemble
    networks: Network
    moments: Any
    step: Array
    risks: Float[Array, "2"]  # together, and alone

    @classmethod
    def start(cls, ensemble: Ensemble) -> Self:
        moments = _optimizer().init(ensemble.networks)
        risks = jnp.zeros(2, ensemble.alone.dtype)
        return cls(ensemble, ensemble.networks, moments, jnp.zeros((), jnp.int32), risks)


def _optimizer() -> optax.GradientTransformation:
    """Adam; but for the blocks, Muon (Jordan and others, 2024), which needs fewer steps."""
    axes = optax.contrib.MuonDimensionNumbers(-1, -2)
    muon = optax.contrib.scale_by_muon(
        ns_steps=3, beta=0.9, weight_dimension_numbers=lambda a: jax.tree.map(lambda _: axes, a)
    )
    own = {
        "blocks": optax.chain(muon, optax.scale(-BLOCK_RATE)),
        "log_gates": optax.adam(GATE_RATE, b2=0.99),
        "others": optax.adam(RATE, b2=0.99),
    }

    def labels(networks: Network) -> Network:
        return replace(
            networks, **{name: name if name in own else "others" for name in vars(networks)}
        )

    warm_up = optax.scale_by_schedule(optax.linear_schedule(1 / WARM_UP, 1, WARM_UP))
    return optax.chain(optax.partition(own, labels), warm_up)


def advance(progress: Progress, lesson: Lesson, steps: Array, *, batch: int) -> Progress:
    """So many more steps, in one loop; and then the mixtures that suit the held-out rows."""
    ensemble = progress.ensemble
    draw = _sampler(lesson.rows, batch)

    def objective(networks: Network, step: Array) -> Scalar:
        x, labels, weights, folds = draw(step)
        scores = replace(ensemble, networks=networks).of_batch(x)
        is_taught = folds != jnp.arange(len(scores))[:, None]
        risks = weights * is_taught * lesson.loss(jnp.broadcast_to(labels, scores.shape), scores)
        penalty = SPARSITY * jnp.sum(jnp.exp(networks.log_gates))
        penalty += ENTRY_PRECISION * jnp.sum(networks.entries**2) / 2
        return jnp.sum(risks) + lesson.noise * penalty

    def one_step(step: Array, state: tuple) -> tuple:
        networks, mean, moments = state
        moves, moments = _optimizer().update(jax.grad(objective)(networks, step), moments)
        networks = optax.apply_updates(networks, moves)
        share = 1 / (1 + MEMORY * step.astype(lesson.noise.dtype))
        return networks, optax.incremental_update(networks, mean, share), moments

    end = progress.step + steps
    state = progress.networks, ensemble.networks, progress.moments
    networks, mean, moments = lax.fori_loop(progress.step, end, one_step, state)
    ensemble = replace(ensemble, networks=mean)
    scores = ensemble.members(lesson.held.x).T
    together, joint_risk = _mixture(jnp.mean(scores, axis=0, keepdims=True), lesson)
    alone, single_risk = _mixture(scores, lesson)
    ensemble = replace(ensemble, together=together, alone=alone)
    return Progress(ensemble, networks, moments, end, jnp.stack([joint_risk, single_risk]))


def _sampler(rows: Labelled, batch: int) -> Callable[[Array], Labelled]:
    """A function from a step to its rows, which are drawn in proportion to their weights.

    Each row owns an arc of a circle, and the draws go round it by the golden angle. So each comes
    up about as often as it should, with no shuffling and in whatever order the rows stand.
    """
    devices = device_count(rows.x)
    own = jax.tree.map(lambda each: each.reshape(devices, -1, *each.shape[1:]), rows)
    totals = jnp.sum(own.weights, axis=1, keepdims=True)
    arcs = own.weights / jnp.maximum(totals, 1e-30) * 2.0**31
    ends = jnp.cumsum(arcs.astype(jnp.uint32), axis=1, dtype=jnp.uint32)
    turns = jnp.arange(-(-batch // devices), dtype=jnp.uint32)

    def draw(step: Array) -> Labelled:
        angles = (step.astype(jnp.uint32) * len(turns) + turns) * GOLDEN >> 1

        def on_device(rows: Labelled, ends: Array, total: Array) -> Labelled:
            at = jnp.minimum(jnp.searchsorted(ends, angles, "right"), len(ends) - 1)
            weights = (angles < ends[-1]) * total / len(turns)  # rounding leaves a gap at the end
            return Labelled(rows.x[at], rows.labels[at], weights, rows.beside[at])

        drawn = jax.vmap(on_device)(own, ends, totals)
        return jax.tree.map(lambda a: spread(a.reshape(-1, *a.shape[2:]), mesh_of(rows.x)), drawn)

    return draw


def _mixture(scores: Float[Array, "members rows"], lesson: Lesson) -> tuple[Array, Scalar]:
    """The best a + b · score + c · pilot on the held-out rows, for N(0, 1) priors; and its risk."""
    labels, weights, pilot = (jnp.broadcast_to(each, scores.shape) for each in lesson.held[1:])
    design = jnp.stack([jnp.ones_like(pilot), scores, pilot])
    shares = weights / len(scores)

    def newton(_: Array, mixture: Array) -> Array:
        fitted = jnp.tensordot(mixture, design, 1, precision="highest")
        slopes = design * shares * lesson.loss.slope(labels, fitted)
        curvatures = design * design[:, None] * shares * lesson.loss.curvature(labels, fitted)
        gradient = jnp.sum(slopes, axis=(1, 2)) + lesson.held_noise * mixture
        hessian = jnp.sum(curvatures, axis=(2, 3)) + lesson.held_noise * jnp.eye(
            3, dtype=pilot.dtype
        )
        return mixture - jnp.linalg.solve(hessian, gradient)

    mixture = lax.fori_loop(0, NEWTON_STEPS, newton, jnp.zeros(3, pilot.dtype))
    fitted = jnp.tensordot(mixture, design, 1, precision="highest")
    return mixture, jnp.sum(shares * lesson.loss(labels, fitted))
