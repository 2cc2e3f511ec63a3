"""Search some rows for the subgroups that changed most, and measure those on the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from drrkhs._data import FieldView, Sample, Samples
from drrkhs._util import kish_size
from drrkhs.drift._conditions import Condition, conditions_on

MOST_SUBGROUPS, MOST_CONDITIONS = 5, 4
CANDIDATES, SEARCHED_ROWS, BEAM = 1000, 15_000, 30
COST = 0.7  # of a condition in log-likelihood, over the logarithm of the number of candidates


@dataclass(frozen=True)
class Subgroup:
    """Rows that are more or less common in P than in Q. Its figures are from held-out rows.

    Attributes:
        condition: Such as "age > 40 and town = Ely".
        share_p: Its share of P.
        share_q: Its share of Q.
        ratio: The first over the second.
        interval: Of the ratio. The intervals of all subgroups that were tried hold together.
    """

    condition: str
    share_p: float
    share_q: float
    ratio: float
    interval: tuple[float, float]


def subgroups(seen: Samples, held: Samples, fields: np.ndarray, level: float) -> list[Subgroup]:
    """`fields` are in the order of their promise."""
    rng = np.random.default_rng(0)
    few = seen.take(*(rng.permutation(len(side))[:SEARCHED_ROWS] for side in (seen.p, seen.q)))
    x = np.concatenate([few.p.x, few.q.x])
    candidates: list[Condition] = []
    for field in fields:
        if len(candidates) < CANDIDATES:
            candidates += conditions_on(FieldView(seen.encoding, field), x)
    if not candidates:
        return []
    holds = np.array([condition(x) for condition in candidates], np.float32)
    counts = [
        (side.weights / side.weights.sum() * kish_size(side.weights)).astype(np.float32)
        for side in (few.p, few.q)
    ]
    rules = [[candidates[i] for i in rule] for rule in _peeled(holds, counts)]
    measured = [_measured(rule, held, level / len(rules)) for rule in rules]
    return [each for each in measured if not each.interval[0] <= 1 <= each.interval[1]]


def _peeled(holds: np.ndarray, counts: list[np.ndarray]) -> Iterator[list[int]]:
    """Each rule is the best for the rows that earlier ones leave, so none is just their reverse."""
    sides = np.split(holds, [len(counts[0])], axis=1)
    for _ in range(MOST_SUBGROUPS):
        if min(each.sum() for each in counts) < 1 or not (rule := _best_rule(sides, counts)):
            return
        yield sorted(rule)
        counts = [
            own * (1 - side[rule].prod(axis=0)) for side, own in zip(sides, counts, strict=True)
        ]


def _best_rule(sides: list[np.ndarray], counts: list[np.ndarray]) -> list[int]:
    """A beam search, which tries all rules of two conditions: neither may show anything alone."""
    candidates, totals = len(sides[0]), np.array([each.sum() for each in counts])
    shares, cost = totals / totals.sum(), COST * np.log(candidates + 1)
    best, best_score, beam = [], 0.0, np.zeros((1, 0), int)
    for depth in range(1, MOST_CONDITIONS + 1):
        inside = [
            (own * side[beam].prod(axis=1)) @ side.T
            for side, own in zip(sides, counts, strict=True)
        ]
        gains = sum(
            special.rel_entr(n, share * sum(inside))
            for n, share in zip(inside, shares, strict=True)
        )
        ranked = np.argsort(-gains, axis=None, kind="stable")[: candidates if depth == 1 else BEAM]
        beam = np.c_[beam[ranked // candidates], ranked % candidates]
        if (score := np.max(gains) - depth * cost) > best_score:
            best, best_score = beam[0].tolist(), score
    return best


def _measured(rule: list[Condition], held: Samples, level: float) -> Subgroup:
    """Clopper and Pearson's interval for the split of the subgroup's rows between the samples."""
    sides = held.p, held.q
    inside = [np.all([condition(side.x) for condition in rule], axis=0) for side in sides]
    shares, sizes = np.transpose([_share(*pair) for pair in zip(inside, sides, strict=True)])
    # The interval is for Poisson counts, and a large share varies less than they do.
    sizes /= 1 - np.minimum(shares, np.average(shares, weights=sizes)).clip(max=0.9)
    a, b = shares * sizes
    low = special.betaincinv(a, b + 1, level / 2) if a else 0.0
    rest = special.betaincinv(b, a + 1, level / 2) if b else 0.0
    with np.errstate(divide="ignore", invalid="ignore"):
        ends = np.array([low, 1 - rest]) / [1 - low, rest] * sizes[1] / sizes[0]
        ratio = shares[0] / shares[1]
    text = " and ".join(condition.text for condition in rule)
    low, high = ends.tolist()
    return Subgroup(text, float(shares[0]), float(shares[1]), float(ratio), (low, high))


def _share(inside: np.ndarray, sample: Sample) -> tuple[float, float]:
    """The weighted share, and how many independent rows would measure it as well."""
    weights = sample.weights / sample.weights.sum()
    units = np.arange(len(sample)) if sample.groups is None else sample.groups
    share, masses = weights @ inside, np.bincount(units, weights)
    if inside.all() or not inside.any():
        return share, kish_size(masses)
    variance = float(np.sum(np.bincount(units, weights * (inside - share)) ** 2))
    variance /= max(1 - 2 / kish_size(masses), 0.1)  # few groups understate it
    return share, min(share * (1 - share) / (variance + 1e-15), kish_size(weights))
