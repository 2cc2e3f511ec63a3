"""Train networks beside a pilot fit, and keep them if held-out rows say that they add to it."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from drrkhs._core import Model, evaluate, off_mesh, on_devices
from drrkhs._data import Encoding
from drrkhs._estimate.options import Options
from drrkhs._learn import (
    MEMBERS,
    Ensemble,
    Inputs,
    Labelled,
    Lesson,
    Lookup,
    Network,
    Progress,
    advance,
    telling_numbers,
)
from drrkhs._util import eagerly, on_rows
from drrkhs.losses import Loss

HELD_SHARE = 0.1
MOST_HELD = 16_000  # rows of each sample
FEWEST_CLUSTERS = 30  # of a sample, so that a tenth of them can judge
PILOT_ROWS = 4000  # on which its kernel is learnt
PILOT_FITTED = 32_000
PILOT_CENTERS = 256
BATCH = 512
LARGE_BATCH_ROWS = 100_000  # from here on a batch is twice that
ROUND_ROWS = 30_000  # at most, at first
ROUND_GROWTH = 0.15  # later, a round is this share of all before it
TRIAL_ROUNDS = 6  # after which networks with under half of the needed gain are given up
PATIENCE = 2
MOST_PASSES = 40
FREE_ROWS = 400_000  # training sees at most so many, and `LONG_PASSES` passes over all rows
LONG_PASSES = 3
# What the networks must gain: in log-likelihood on all held-out rows, and for each of them. The
# second is about what the table's kernel gains from all rows, where the ratio is smooth.
LEAST_EVIDENCE = 4.0
LEAST_GAIN = 1e-3
LEAST_STEP = 0.1  # of that, for a later round to count as better

Report = Callable[[float, str], object]


class Task(NamedTuple):
    """Rows to learn a score from.

    Attributes:
        shares: They sum to 1 over the training rows, and over the held-out ones.
        folds: The member that leaves out each row; −1 for a held-out row.
        in_pilot: A mask of the rows that the pilot was fitted on.
        size, held_size: How many independent rows of equal weight all are worth, and the held-out.
        dispersion: The loss over minus the log-likelihood.
    """

    x: np.ndarray
    labels: np.ndarray
    shares: np.ndarray
    folds: np.ndarray
    in_pilot: np.ndarray
    loss: Loss
    size: float
    held_size: float
    dispersion: float = 1.0


def held_share(rows: int) -> float:
    return min(HELD_SHARE, MOST_HELD / rows)


def folds_of(places: np.ndarray, is_held: np.ndarray) -> np.ndarray:
    """From the random ranks of the rows' clusters."""
    return np.where(is_held, -1, places % MEMBERS).astype(np.int8)


def trained(
    pilot: Model, task: Task, encoding: Encoding, options: Options, report: Report,
    *, alone: bool = False,
) -> Ensemble | None:  # fmt: skip
    """The ensemble at its best round, if that beats the pilot: as a whole, or with one member."""
    lesson, ensemble = _lesson(pilot, task, encoding, options)
    rows = int(np.sum(task.folds >= 0))
    batch = BATCH * (1 + (rows >= LARGE_BATCH_ROWS))
    most = min(MOST_PASSES * rows, FREE_ROWS + LONG_PASSES * rows)
    needed = max(LEAST_EVIDENCE * float(lesson.held_noise), LEAST_GAIN * task.dispersion)

    def after(progress: Progress, steps: int) -> tuple[Progress, float]:
        progress = eagerly(advance, progress, lesson, np.array(steps, np.int32), batch=batch)
        return progress, float(progress.risks[int(alone)])

    progress, of_pilot = after(eagerly(Progress.start, ensemble), 0)
    least = of_pilot
    seen = rounds = stale = 0
    while seen < most:
        steps = int(max(min(rows, ROUND_ROWS), ROUND_GROWTH * seen)) // batch + 1
        progress, risk = after(progress, steps)
        seen += steps * batch
        rounds += 1
        stale += 1
        report(min(seen / most, 1), f"pass {seen / rows:.1f}, held-out loss {risk:.4f}")
        if risk < least - LEAST_STEP * needed:  # longer training fits its own rows too closely
            ensemble = progress.ensemble
            least = risk
            stale = 0
        if rounds >= TRIAL_ROUNDS and (stale >= PATIENCE or of_pilot - least < needed / 2):
            break
    return off_mesh(ensemble) if of_pilot - least > needed else None


def _lesson(
    pilot: Model, task: Task, encoding: Encoding, options: Options
) -> tuple[Lesson, Ensemble]:
    is_held = task.folds < 0
    scores = np.zeros(len(task.x), task.x.dtype)
    is_scored = is_held | task.in_pilot
    scores[is_scored] = evaluate(pilot, task.x[is_scored], Model.score, precision=scores.dtype)
    features = pilot.kernel.features  # type: ignore[attr-defined]
    lookups = _lookups(task, scores, features.layout.numbers, encoding)
    inputs, is_ramp = Inputs.of(features, lookups)
    unset = np.zeros(3, task.x.dtype)
    networks = Network.members(inputs, is_ramp, lookups, options.seed)

    rows = task.x, task.labels, task.shares * ~is_held, task.folds
    held = (each[is_held] for each in (task.x, task.labels, task.shares, scores))
    placed = on_devices([*rows, *held], task.x.dtype)
    levels = (task.dispersion / np.array([task.size, task.held_size])).astype(task.x.dtype)
    parts = Labelled(*placed[:4]), Labelled(*placed[4:])
    lesson = Lesson(*parts, task.loss, levels[0], levels[1])
    return lesson, Ensemble(pilot, inputs, networks, unset, unset)


def _lookups(
    task: Task, scores: np.ndarray, numbers: tuple[int, ...], encoding: Encoding
) -> list[Lookup]:
    """The categories with codes, and the numbers in whose fine bins the pilot errs."""
    x, labels, shares, scores = (
        a[task.in_pilot] for a in (task.x, task.labels, task.shares, scores)
    )
    counts = shares * task.size / task.dispersion
    slopes, curvatures = (counts * a for a in on_rows(_derivatives, task.loss, labels, scores))
    lookups = []
    for field, column in encoding.coded.items():
        edges = np.arange(len(encoding.fields[field].codes)) + 0.5
        lookups.append(Lookup.of(column, edges, x, slopes, curvatures))
    return [*lookups, *telling_numbers(numbers, x, slopes, curvatures)]


def _derivatives(loss: Loss, labels: jax.Array, scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    return loss.slope(labels, scores), loss.curvature(labels, scores)
