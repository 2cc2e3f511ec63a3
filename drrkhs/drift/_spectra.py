"""Explain each column of a series by steps, a line and stationary noise, whichever is likeliest.

    y = Σₖ heightₖ · [row ≥ stepₖ] + slope · row + noise,   S(ω) = 1 + R/(1 + (2τ sin(ω/2))²)^p

With p = 1 that spectrum is an autoregression of time constant τ under white noise, and with p = 2
it is smoother. In a cosine basis the noise is nearly independent, with variances S(ω), which gives
Whittle's likelihood. All columns share the steps' places, and each part has a price in nats.
"""

from functools import cache
from itertools import pairwise, product, starmap
from typing import NamedTuple

import numpy as np
from scipy import fft, special

WHITE = 0, 0, 1  # as (τ, R, p)
MOST_STEPS = 40
BANDS = 64  # of frequencies, in each of which a spectrum counts as flat
# Set on the calibration series of benchmarks/change_points.py, and on other stationary ones.
PLACE_PRICE = 0.8  # times log(rows)
HEIGHT_PRICE = 1.25
MEMORY_PRICE = 2.0  # and more among many columns, as for a line
LONG_PRICE = 4.0  # more for a τ of that share of the rows, which can mimic steps
LONG_TAU = 0.02
SHARED_TAU = 0.005  # of the rows: the longest memory that the columns can pay for together
HELD_NOISE = 0.4  # of a held column's squared moves, which no steps can explain


class Explanation(NamedTuple):
    """The steps' places. For each column: its noise's (τ, R, p), and whether it has a line.

    `spells` is how many independent stretches or moves a column's spectrum was seen on.
    """

    steps: np.ndarray
    spectra: np.ndarray
    has_line: np.ndarray
    spells: np.ndarray


def spectrum(spectra: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """S(ω), with a row for each (τ, R, p)."""
    tau, ratio, power = spectra.T[..., None]
    return 1 + ratio / (1 + (2 * tau * np.sin(frequencies / 2)) ** 2) ** power


def explain(y: np.ndarray, known: np.ndarray, line_price: float) -> Explanation:
    """The places of the `known` steps are paid for already."""
    rows, columns = y.shape
    if not columns:
        return Explanation(known, np.zeros((0, 3)), np.zeros(0, bool), np.zeros(0))
    evidence = _evidence(y)
    steps = _likely_steps(y, evidence, known)
    spectra = _grid(rows)
    position = np.arange(rows)[:, None]
    bands = _Bands(y, evidence, np.hstack([position / rows, position >= steps]))
    line_price += 1.5 * np.log(columns)
    # Axes: without and with a line, the spectrum, the number of steps, the column.
    costs = np.array([bands.costs(spectra, None), bands.costs(spectra, line_price)])
    best = costs.min(axis=0)
    reach = spectra[:, 0] / rows
    counts = np.arange(len(steps) + 1)
    step_prices = PLACE_PRICE * np.log(rows) * np.maximum(counts - len(known), 0)
    step_prices += _chance_gain(evidence, HEIGHT_PRICE) * counts
    shareable = int(np.sum(reach <= max(SHARED_TAU, 1 / rows)))
    long_price = LONG_PRICE * np.minimum(reach / LONG_TAU, 1).astype(best.dtype)[:, None, None]
    _, chosen = _cheapest(best + long_price, step_prices, shareable)
    # That price decides whether a column has memory. It must not shorten the memory that it has.
    count, chosen = _cheapest(best + long_price * (chosen == 0), step_prices, shareable)
    has_line = costs[:, chosen, count, np.arange(columns)].argmin(axis=0) == 1
    tau, _, power = spectra[chosen].T
    spells = rows * np.minimum(evidence / 3, 1 / (1 + 2 * power * tau))
    return Explanation(steps[:count], spectra[chosen], has_line, spells)


def _cheapest(costs: np.ndarray, step_prices: np.ndarray, shareable: int) -> tuple[int, np.ndarray]:
    """The number of steps, and each column's spectrum.

    The columns can pay once for one of the first `shareable`, which is too faint to show in each.
    """
    columns = costs.shape[2]
    memory_price = MEMORY_PRICE + np.log(columns)
    own = costs.min(axis=0) + memory_price
    totals = np.minimum(costs[:shareable], own).sum(axis=2, dtype=float) + step_prices
    totals[1:] += memory_price
    shared, count = np.unravel_index(totals.argmin(), totals.shape)
    is_own = own[count] < costs[shared, count]
    return int(count), np.where(is_own, costs[:, count].argmin(axis=0), shared)


def _evidence(y: np.ndarray) -> np.ndarray:
    """The share of its rows that each column is worth: 1 if normal, and less if it seldom moves."""
    moves = np.diff(y, axis=0) ** 2
    return np.minimum(3 * moves.mean(axis=0) ** 2 / np.mean(moves**2, axis=0), 1)


def _chance_gain(evidence: np.ndarray, price: float) -> float:
    """Σ E max(evidence · χ²/2 − price, 0): what the columns gain from a step that is not there."""
    least = 2 * price / evidence
    return np.sum(evidence / 2 * special.chdtrc(3, least) - price * special.chdtrc(1, least))


def _grid(rows: int) -> np.ndarray:
    """By rising τ, from white noise. R goes up until the white part is lost at every frequency."""
    taus = 0.3 * 1.5 ** np.arange(np.log(rows) / np.log(1.5))
    ratios = 0.25 * 2.5 ** np.arange(24)
    triples = np.array([WHITE, *product(taus, ratios, (1, 2))])
    return triples[spectrum(triples, np.array([np.pi]))[:, 0] < 30]


def _likely_steps(y: np.ndarray, evidence: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Split again and again where the means before and after differ most, for their noise."""
    rows = len(y)
    totals = np.cumsum(np.pad(y, ((1, 0), (0, 0))), axis=0)
    widths = 2 ** np.arange(1, int(np.log2(rows)) + 2)
    # Windows wider than these see the steps themselves, so they keep the last one's noise.
    narrow = np.minimum(widths, max(rows // 32, 2))
    white = np.sqrt(np.mean(np.diff(y, axis=0) ** 2, axis=0) / 2)
    noises = [np.maximum(1.25 * np.abs(_rises(totals, w)).mean(axis=0), white) for w in narrow]
    # Many columns may move a little, or one a lot.
    prices = HEIGHT_PRICE, HEIGHT_PRICE + np.log(len(evidence))
    chances = [_chance_gain(evidence, price) for price in prices]

    @cache
    def best(start: int, stop: int) -> tuple[float, int]:
        scores = np.full(stop - start, -np.inf)
        for width, noise in zip(widths[widths < 2 * (stop - start)], noises, strict=False):
            gains = evidence * (_rises(totals[start : stop + 1], width) / noise) ** 2 / 2
            dense, sparse = (np.maximum(gains - price, 0).sum(axis=1) for price in prices)
            score = np.maximum((dense - chances[0]) / 2, sparse - chances[1])
            scores[1:] = np.maximum(scores[1:], score + np.log(width))  # narrow ones get more tries
        return scores.max(), start + int(scores.argmax())

    steps = known.tolist()
    while len(steps) < min(MOST_STEPS, rows // 10):
        steps.append(max(starmap(best, pairwise([0, *sorted(steps), rows])))[1])
    return np.array(steps, int)


def _rises(totals: np.ndarray, width: int) -> np.ndarray:
    """At each place, the mean of up to `width` rows after it less that before it, standardised."""
    rows = len(totals) - 1
    places = np.arange(1, rows)
    before = np.minimum(places, width)
    after = np.minimum(rows - places, width)
    later = (totals[places + after] - totals[places]) / after[:, None]
    earlier = (totals[places] - totals[places - before]) / before[:, None]
    return (later - earlier) / np.sqrt(1 / before + 1 / after)[:, None]


class _Bands:
    """The sums of squares and products in each band. The design is a line, and then the steps."""

    def __init__(self, y: np.ndarray, evidence: np.ndarray, design: np.ndarray) -> None:
        self.rows = len(y)
        moves = np.diff(y, axis=0) ** 2
        self.evidence = evidence
        self.floor = HELD_NOISE * moves.mean(axis=0) * np.mean(moves == 0, axis=0) + 1e-12
        y, design = (fft.dct(each, axis=0, norm="ortho") for each in (y, design))
        edges = np.unique(np.geomspace(1, len(y), BANDS).round().astype(int))
        bands = [slice(*ends) for ends in pairwise(edges)]
        self.sizes = np.diff(edges)
        self.frequencies = np.pi * (edges[:-1] + edges[1:] - 1) / 2 / len(y)
        self.squares = np.array([np.sum(y[band] ** 2, axis=0) for band in bands])
        self.products = np.array([design[band].T @ y[band] for band in bands])
        self.grams = np.array([design[band].T @ design[band] for band in bands])

    def costs(self, spectra: np.ndarray, line_price: float | None) -> np.ndarray:
        """−log likelihood plus the heights' prices, by spectrum, count of steps and column."""
        terms = slice(1 if line_price is None else 0, None)
        grams = self.grams[:, terms, terms]
        products = self.products[:, terms]
        logs = np.log(spectrum(spectra, self.frequencies))
        # With a geometric mean of 1, a spectrum's determinant drops out of the likelihood.
        weights = np.exp(np.average(logs, axis=1, weights=self.sizes)[:, None] - logs)
        parts = np.array_split(weights, 1 + len(weights) * products[0].size // 2**20)
        costs = np.concatenate([self._nested(part, grams, products, line_price) for part in parts])
        return costs if line_price is None else costs[:, 1:]

    def _nested(
        self, weights: np.ndarray, grams: np.ndarray, products: np.ndarray, line_price: float | None
    ) -> np.ndarray:
        """By generalised least squares on the first 0, 1, 2, … terms."""
        roots = np.linalg.cholesky(np.tensordot(weights, grams, 1) + 1e-9 * np.eye(grams.shape[1]))
        explained = (np.linalg.inv(roots) @ np.tensordot(weights, products, 1)) ** 2
        squares = (weights @ self.squares)[:, None]
        variance = np.maximum((squares - explained.sum(axis=1)[:, None]) / self.rows, self.floor)
        prices = np.full((len(products[0]), 1), HEIGHT_PRICE)
        is_kept = explained / variance * self.evidence > 2 * HEIGHT_PRICE
        if line_price is not None:
            prices[0] = line_price
            is_kept[:, 0] = True
        left = np.maximum((squares - _running(explained * is_kept)) / self.rows, self.floor)
        gain = np.log(left * self.rows / self.squares.sum(axis=0)) * self.evidence * self.rows / 2
        return (gain + _running(prices * is_kept)).astype(np.float32)


def _running(terms: np.ndarray) -> np.ndarray:
    return np.cumsum(np.pad(terms, ((0, 0), (1, 0), (0, 0))), axis=1)
