"""Search some rows for the subgroups that changed most, and measure those on the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from drrkhs._data import FieldView, Samples
from drrkhs._stats import frequency_weights, kish_size, sum_of_means
from drrkhs._util import Weighted

MOST_SUBGROUPS = 5
MOST_CONDITIONS = 4
CANDIDATES = 1000
SEARCHED_ROWS = 15_000
BEAM = 30
COST = 0.7  # of a condition in log-likelihood, over the logarithm of the number of candidates


QUANTILES = [0.01, 0.025, 0.05, *np.arange(1, 10) / 10, 0.95, 0.975, 0.99]
MOST_LEVELS = 30  # of a column: the most frequent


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


@dataclass(frozen=True)
class Condition:
    """An encoded column is above a threshold, or is not. A blank number is neither."""

    text: str
    column: int
    threshold: float
    is_above: bool
    blanks: int | None = None  # the column of their flag

    def __call__(self, x: np.ndarray) -> np.ndarray:
        holds = (x[:, self.column] > self.threshold) == self.is_above
        return holds if self.blanks is None else holds & (x[:, self.blanks] == 0)


def conditions_on(view: FieldView, x: np.ndarray) -> Iterator[Condition]:
    field = view.field
    place = view.place
    name = view.name
    flags = np.arange(place.start + field.size, place.stop)
    for column in flags[np.argsort(-x[:, flags].sum(axis=0), kind="stable")[:MOST_LEVELS]]:
        suffix = field.suffixes[column - place.start]
        yield Condition(name + suffix, column, 0.5, True)
        if field.width > 2 or field.kind != "category":
            denial = " ≠" + suffix[2:] if suffix[1] == "=" else " is not" + suffix[3:]
            yield Condition(name + denial, column, 0.5, False)
    values = view.of(x)[~view.is_blank(x)]
    if field.kind in ("category", "vector") or len(values) == 0 or np.ptp(values) == 0:
        return
    blanks = place.stop - 1 if field.has_blanks else None
    if field.is_binary:
        ends = float(values.min()), float(values.max())
        for is_above, end in zip((False, True), ends, strict=True):
            text = f"{name} = {view.written(view.rounded(end, (ends[1] - ends[0]) / 1e4))}"
            yield Condition(text, place.start, sum(ends) / 2, is_above, blanks)
        return
    for value in _round_thresholds(view, values):
        # As a cell with this value is encoded, so that a tie falls on the side that the text says.
        cell = float(np.float32(value)) if field.single else value
        threshold = float(x.dtype.type((cell - field.center) / field.scale))
        for is_above, sign in ((False, "≤"), (True, ">")):
            text = f"{name} {sign} {view.written(value)}"
            yield Condition(text, place.start, threshold, is_above, blanks)


def _round_thresholds(view: FieldView, values: np.ndarray) -> list[float]:
    """Near the quantiles, with no more digits than it takes to tell them apart."""
    marks = np.unique(np.quantile(values, [*QUANTILES, 1], method="lower")).astype(float)
    marks = marks if len(marks) > 1 else np.array([values.min(), values.max()], float)
    gaps = np.diff(marks)
    steps = np.minimum(gaps, np.r_[gaps[0], gaps[:-1]]) / 2
    return sorted(set(map(view.rounded, marks[:-1], steps)))


def subgroups(seen: Samples, held: Samples, fields: np.ndarray, level: float) -> list[Subgroup]:
    """`fields` are in the order of their promise."""
    rng = np.random.default_rng(0)
    few = seen.take(*(rng.permutation(len(side))[:SEARCHED_ROWS] for side in (seen.p, seen.q)))
    x = few.x
    candidates: list[Condition] = []
    for field in fields:
        if len(candidates) < CANDIDATES:
            candidates += conditions_on(FieldView(seen.encoding, field), x)
    if not candidates:
        return []
    holds = np.array([condition(x) for condition in candidates], np.float32)
    counts = [frequency_weights(side.weights).astype(np.float32) for side in few.sides]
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
    candidates = len(sides[0])
    totals = np.array([each.sum() for each in counts])
    shares = totals / totals.sum()
    cost = COST * np.log(candidates + 1)
    best = []
    best_score = 0.0
    beam = np.zeros((1, 0), int)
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
        score = np.max(gains) - depth * cost
        if score > best_score:
            best = beam[0].tolist()
            best_score = score
    return best


def _measured(rule: list[Condition], held: Samples, level: float) -> Subgroup:
    """Clopper and Pearson's interval for the split of the subgroup's rows between the samples."""
    inside = held.weighted(np.all([condition(held.x) for condition in rule], axis=0))
    shares, sizes = np.transpose(list(map(_share, inside, held.clusters.sizes)))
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


def _share(inside: Weighted, clusters: float) -> tuple[float, float]:
    """The weighted share, and how many independent rows would measure it as well."""
    share = np.average(inside.values, weights=inside.weights)
    if inside.values.all() or not inside.values.any():
        return share, clusters
    return share, min(
        share * (1 - share) / sum_of_means(inside).variance, kish_size(inside.weights)
    )
