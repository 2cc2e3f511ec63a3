"""One kernel whose fit imitates the average of the fits of all plausible structures.

Committing to the best structure is noisy. At a fit's mode, a term's weights are its variances
times the gradient of the likelihood. So the amplitude that reproduces the average weights is their
regression on the average gradient, which for a doubtful term is far below its average amplitude.
"""

import numpy as np
from scipy.special import softmax

from drrkhs.learning.laplace import best_amplitude
from drrkhs.learning.radial import RadialFeatures
from drrkhs.learning.search import Quadratic, Search, Structure
from drrkhs.learning.terms import Term

# Set with benchmarks/accuracy.py.
END_TEMPER = 0.7  # each end stands for many nearby structures, so their merits overstate the odds
VACANCY_BONUS = 0.7  # nats, for the many ways in which one more term could enter
RIVALS = 8
CLEAR_SHIFT = 2.5  # nats over no shift; chance alone reaches it in about 2 % of draws
RESTRAINED_SIZE = 0.5  # until then, a fit's squared size in units of one parameter's variance
RESTRAINED_INFORMATION = 500  # that of 1000 + 1000 rows. In fewer, doubtful shifts are often large


def averaged(
    search: Search, ends: list[Structure], restrained: bool
) -> tuple[np.ndarray, RadialFeatures | None, float]:
    """The variances of the dictionary's features, the radial kernel, and its amplitude."""
    unique = {(frozenset(end.amplitudes), end.radial is None): end for end in reversed(ends)}
    ends = [
        end for end in ends if end.merit > ends[0].merit - 6 and id(end) in map(id, unique.values())
    ]
    chances = softmax([END_TEMPER * end.merit for end in ends])
    slopes = np.array([end.fit.slopes for end in ends], np.float32)
    gradients = slopes @ search.features.T
    mean = chances @ gradients

    variances = search.variances({})
    for end, chance, gradient in zip(ends, chances, gradients, strict=True):
        amplitudes = _with_rivals(search, end) if chance > 0.15 else end.amplitudes
        for term, amplitude in amplitudes.items():
            share = chance * (_agreement(term, gradient, mean) if term in end.amplitudes else 1)
            variances[term.features] += share * amplitude * term.shape

    radial, amplitude = next((end.radial for end in ends if end.radial), None), 0.0
    if radial is not None:
        gradients = slopes @ radial.features.T
        mean = chances @ gradients
        shares = chances * np.clip(gradients @ mean / (mean @ mean + 1e-12), 0, 1)
        amplitude = shares @ [end.radial_amplitude for end in ends]
    if not restrained:
        return variances, radial, amplitude
    factor = _restraint(search, ends[0], search.design(variances, radial, amplitude)[1:])
    return factor * variances, radial, factor * amplitude


def _restraint(search: Search, best: Structure, design: np.ndarray) -> float:
    """A factor on the variances that keeps a fit within the noise, unless the shift is clear."""
    flat = search.empty.fit
    surplus = best.merit - search.empty.merit - CLEAR_SHIFT
    if surplus > 5 or len(design) == 0:
        return 1.0
    rows_per_column = len(flat.scores) / len(search.varying)
    smallness = max(RESTRAINED_INFORMATION / np.sum(flat.curvatures), 1)
    leeway = smallness**1.5 if rows_per_column > 1 else rows_per_column**2
    allowed = RESTRAINED_SIZE * leeway * np.exp(2 * max(surplus, 0))
    spectrum, axes = np.linalg.eigh(design * flat.curvatures @ design.T)
    factors = 2.0 ** -np.arange(0, 20, 0.25)[:, None]
    weights = factors * (design @ flat.slopes @ axes) / (1 + factors * np.abs(spectrum))
    return factors[np.argmax(weights**2 @ spectrum <= allowed), 0]


def _agreement(term: Term, gradient: np.ndarray, mean: np.ndarray) -> float:
    weighted = term.shape * mean[term.features]
    return np.clip(
        weighted @ gradient[term.features] / (weighted @ mean[term.features] + 1e-12), 0, 1
    )


def _with_rivals(search: Search, end: Structure) -> dict[Term, float]:
    """The amplitudes after each term, and one empty place, is shared with its rivals."""
    quadratic = Quadratic(search, end)
    total: dict[Term, float] = {}
    for holder in [*end.amplitudes, None]:
        others = {term: a for term, a in end.amplitudes.items() if term is not holder}
        for term, amplitude in _share_place(quadratic, others, holder).items():
            total[term] = total.get(term, 0.0) + amplitude
    return total


def _share_place(
    quadratic: Quadratic, others: dict[Term, float], holder: Term | None
) -> dict[Term, float]:
    search = quadratic.search
    indices = np.array([i for i, term in enumerate(search.terms) if term not in others], int)
    terms = [search.terms[index] for index in indices]
    gram, gradient = quadratic.unexplained(
        others, quadratic.around.radial_amplitude, quadratic.explicit
    )
    gains = quadratic.screen(indices, gram, gradient, quadratic.explicit)
    costs = quadratic.costs(indices, others)
    order = np.argsort(costs - gains)[:RIVALS]
    rivals = list({*order, *([terms.index(holder)] if holder else [])})
    amplitudes, gradients = [], []
    for i in rivals:
        at, roots = terms[i].features, np.sqrt(terms[i].shape)
        own = gram[at][:, at] * roots * roots[:, None]
        gains[i], amplitude = best_amplitude(own, gradient[at] * roots, search.largest[terms[i]])
        weights = roots * np.linalg.solve(own + np.eye(len(at)) / amplitude, gradient[at] * roots)
        amplitudes.append(amplitude)
        gradients.append(gradient - weights @ gram[at])
    chances = softmax(
        np.append(gains[rivals] - costs[rivals] + VACANCY_BONUS * (holder is None), 0)
    )
    mean = chances @ np.array([*gradients, gradient])
    return {
        terms[i]: chance * amplitude * _agreement(terms[i], own, mean)
        for i, chance, amplitude, own in zip(rivals, chances, amplitudes, gradients, strict=False)
    }
