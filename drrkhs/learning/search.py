"""Choose the terms of a kernel and their amplitudes, by the evidence less the terms' costs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from drrkhs.learning.laplace import Likelihood, Posterior, best_amplitude, inverse_root, posterior
from drrkhs.learning.radial import RadialFeatures, spread_out
from drrkhs.learning.terms import Term, Tier

CONSTANT_VARIANCE = 25.0
MAX_VARIANCE = 1024.0  # of one term's values
MAX_TERMS = 40
RADIAL_COST = 3.0
SCALE_COST = 1.0


@dataclass(frozen=True)
class Structure:
    """A kernel, and the fit that it gives."""

    amplitudes: dict[Term, float]
    radial: RadialFeatures | None
    radial_amplitude: float
    fit: Posterior
    merit: float


class Search:
    """Greedy additions, exchanges and removals of terms, from several starts."""

    def __init__(
        self,
        features: np.ndarray,
        terms: list[Term],
        views: np.ndarray,
        bent: np.ndarray,
        likelihood: Likelihood,
    ) -> None:
        """`features` has shape (features, rows); the first is constant and the rest are centred."""
        self.features, self.terms, self.likelihood = features, terms, likelihood
        self.views, self.bent = views, bent
        self.shapes = sparse.csr_array(
            (
                np.concatenate([[], *(term.shape for term in terms)]),
                np.concatenate([np.zeros(0, int), *(term.features for term in terms)]),
                np.cumsum([0, *(len(term.features) for term in terms)]),
            ),
            shape=(len(terms), len(features)),
        )
        variances = self.shapes @ np.mean(features**2, axis=1)
        self.largest = dict(zip(terms, MAX_VARIANCE / (variances + 1e-6), strict=True))
        self.varying = np.ptp(views[:, : len(bent)], axis=0) > 0
        taken = np.arange(np.sum(self.varying))
        steps = np.maximum(np.log((len(taken) - taken) / (taken + 1)), 0)
        self.column_costs = np.cumsum([0, *steps, 0, 0])  # log of the ways to choose k columns
        self.siblings: dict[frozenset[int], list[int]] = {}
        for index, term in enumerate(terms):
            self.siblings.setdefault(term.columns, []).append(index)
        self.empty = self.evaluate({}, None, 0.0, np.zeros(features.shape[1]))

    def run(self) -> list[Structure]:
        """The structures at which the starts end, the best first."""
        empty, flat = self.empty, Quadratic(self, self.empty)
        tiers = np.array([term.tier for term in self.terms])
        warped = np.array([term.warped for term in self.terms], bool)
        openings = [(tiers == tier) & ~warped for tier in (Tier.SPARSE, Tier.DENSE)]
        if self.bent.any():
            openings.append(tiers != Tier.SMOOTH)
        starts = [self.improve(empty, allowed, flat) for allowed in openings]
        ends: list[Structure] = []
        seen: list[set[Term]] = []
        for start in sorted(starts, key=lambda s: -s.merit):
            is_new = start.amplitudes and set(start.amplitudes) not in seen
            if not ends or (is_new and start.merit > ends[0].merit - 15):
                ends.append(self.improve(start))
                seen.append(set(start.amplitudes))
        best = max(ends, key=lambda s: s.merit)
        if any(term.tier == Tier.SMOOTH for term in best.amplitudes):
            ends.append(self.improve(self.improve(empty, tiers == Tier.SMOOTH, flat)))
            best = max(ends, key=lambda s: s.merit)
        if np.sum(self.varying) > 1:
            used = self.columns(best.amplitudes, None)
            lines = {t: a for t, a in best.amplitudes.items() if t.name == "linear"}
            bases = [best]
            if sum(len(t.features) for t in best.amplitudes if t not in lines) > 4:
                bases.append(self.evaluate(lines, None, 0.0, best.fit.scores))
            trials = [t for base in bases if (t := self.with_radial(base, used, best.merit))]
            ends += [self.improve(t) for t in trials if t.merit > best.merit - 10]
        return sorted(ends, key=lambda s: -s.merit)

    def variances(self, amplitudes: dict[Term, float]) -> np.ndarray:
        variances = np.zeros(len(self.features))
        variances[0] = CONSTANT_VARIANCE
        for term, amplitude in amplitudes.items():
            variances[term.features] += amplitude * term.shape
        return variances

    def broad_prior(self) -> np.ndarray:
        """Variances that favour no column and no kind of term."""
        broad = [len(self.varying) == 1 or not term.columns for term in self.terms]
        return np.array(broad, float) @ self.shapes

    def columns(self, terms: Iterable[Term], radial: RadialFeatures | None) -> set[int]:
        """The columns that are singled out."""
        used = set().union(*(term.columns for term in terms))
        if radial is not None and np.count_nonzero(radial.inverse_scales) < np.sum(self.varying):
            used |= set(np.flatnonzero(radial.inverse_scales) % len(self.varying))
        return used

    def design(
        self, variances: np.ndarray, radial: RadialFeatures | None, amplitude: float
    ) -> np.ndarray:
        """The features in use, scaled to a standard normal prior."""
        roots = np.sqrt(variances, dtype=np.float32)
        design = self.features[roots > 0] * roots[roots > 0, None]
        if radial is None:
            return design
        return np.vstack([design, np.float32(np.sqrt(amplitude)) * radial.features])

    def evaluate(
        self,
        amplitudes: dict[Term, float],
        radial: RadialFeatures | None,
        amplitude: float,
        scores: np.ndarray,
    ) -> Structure:
        fit = posterior(
            self.design(self.variances(amplitudes), radial, amplitude), self.likelihood, scores
        )
        cost = sum(term.cost for term in amplitudes)
        cost += self.column_costs[len(self.columns(amplitudes, radial))]
        if radial is not None:
            scales = radial.inverse_scales[radial.inverse_scales > 0]
            cost += RADIAL_COST + SCALE_COST * (len(scales) - 1) * (np.ptp(scales) > 0)
        return Structure(amplitudes, radial, amplitude, fit, fit.evidence - cost)

    def improve(
        self,
        best: Structure,
        allowed: np.ndarray | None = None,
        quadratic: "Quadratic | None" = None,
    ) -> Structure:
        """Change terms on a quadratic model of the likelihood, while the real one agrees."""
        allowed = np.ones(len(self.terms), bool) if allowed is None else allowed
        for _ in range(8):
            quadratic = quadratic or Quadratic(self, best)
            amplitudes, amplitude = quadratic.revised(allowed)
            radial = best.radial if amplitude else None
            trial = self.evaluate(amplitudes, radial, amplitude, best.fit.scores)
            gain, quadratic = trial.merit - best.merit, None
            best = trial if gain > 0 else best
            if gain < 1:
                break
        return best

    def with_radial(self, base: Structure, used: set[int], to_beat: float) -> Structure | None:
        """`base` plus a radial kernel, on all columns or on `used`, if one is promising."""
        rows, width = len(self.views), len(self.varying)
        count = min(rows // 2 + 1, 80 + rows // 128, 160)
        subsets = [self.varying]
        if 1 < len(used) < np.sum(self.varying):
            subsets.append(np.isin(np.arange(width), list(used)))
        subsets = [
            np.r_[columns & ~bent, columns & bent]
            for columns in subsets
            for bent in (self.bent, self.bent & False)
        ]
        design = self.design(self.variances(base.amplitudes), None, 0.0)
        roots = np.sqrt(base.fit.curvatures, dtype=np.float32)
        explained = base.fit.root.astype(np.float32) @ design * roots
        options = []
        for subset in np.unique(subsets, axis=0):
            centers = spread_out(self.views[:, subset], count, np.random.default_rng(0))
            size = np.sum(subset)
            for sharpness in (0.7, 1.4, 2.8) if size <= 4 else (1.0, 2.0):
                radial = RadialFeatures.of(self.views, centers, subset * sharpness / size**0.5)
                weighted = radial.features * roots
                overlap = weighted @ explained.T
                gram = (weighted @ weighted.T - overlap @ overlap.T).astype(float)
                gradient = radial.features @ base.fit.slopes.astype(np.float32)
                options.append((*best_amplitude(gram, gradient, MAX_VARIANCE), radial))
        gain, amplitude, radial = max(options, key=lambda option: option[0])
        if gain < 1.5 or base.merit + 2.5 * gain < to_beat:
            return None
        return self.tune_scales(self.evaluate(base.amplitudes, radial, amplitude, base.fit.scores))

    def tune_scales(self, best: Structure) -> Structure:
        """Sign steps on the radial kernel's log-parameters, each with its own stride (Rprop)."""
        current, strides = best, np.full(self.views.shape[1] + 1, 0.3)
        last = np.zeros_like(strides)
        for _ in range(10):
            radial, amplitude = current.radial, current.radial_amplitude
            assert radial is not None
            design = self.design(self.variances(current.amplitudes), radial, amplitude)
            gradient = np.append(*radial.evidence_gradient(design, current.fit))
            strides = np.minimum(
                strides * np.select([gradient * last > 0, gradient * last < 0], [1.3, 0.5], 1), 1
            )
            if np.abs(gradient) @ strides < 0.5:
                break
            factors, last = np.exp(np.sign(gradient) * strides), gradient
            scales = radial.inverse_scales * factors[:-1]
            scales[scales < 0.12 * scales.max()] = 0
            radial = RadialFeatures.of(self.views, radial.centers, scales)
            amplitude = min(amplitude * factors[-1] ** 2, MAX_VARIANCE)
            current = self.evaluate(current.amplitudes, radial, amplitude, current.fit.scores)
            best = max(best, current, key=lambda s: s.merit)
        return best


class Quadratic:
    """The likelihood, expanded around one fit. On it, a change of terms needs no pass over rows."""

    def __init__(self, search: Search, around: Structure) -> None:
        self.search, self.around = search, around
        fit, features = around.fit, search.features
        if around.radial is not None:
            features = np.vstack([features, around.radial.features])
        weighted = features * np.sqrt(fit.curvatures, dtype=np.float32)
        self.gram = (weighted @ weighted.T).astype(float)
        self.target = (
            features @ (fit.slopes + fit.curvatures * fit.scores).astype(np.float32)
        ).astype(float)
        self.explicit = np.arange(len(search.features))
        self.radial = np.arange(len(search.features), len(features))

    def unexplained(
        self, amplitudes: dict[Term, float], amplitude: float, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix and the gradient of `features`, after what a structure explains."""
        variances = np.r_[self.search.variances(amplitudes), np.full(len(self.radial), amplitude)]
        used = np.flatnonzero(variances)
        roots = np.sqrt(variances[used])
        rows = self.gram[used] * roots[:, None]
        root, _ = inverse_root(rows[:, used] * roots)
        overlap = root @ rows[:, features]
        gram = self.gram[features][:, features] - overlap.T @ overlap
        return gram, self.target[features] - root @ (roots * self.target[used]) @ overlap

    def screen(
        self, indices: np.ndarray, gram: np.ndarray, gradient: np.ndarray, features: np.ndarray
    ) -> np.ndarray:
        """Rough gains of terms, as if each had equal eigenvalues (after Satterthwaite)."""
        shapes = self.search.shapes[indices][:, features]
        noise = np.maximum(shapes @ np.diag(gram), 0) + 1e-3
        eigenvalue = shapes.multiply(shapes @ gram**2).sum(axis=1) / noise + 1e-3
        excess = np.maximum(shapes @ gradient**2 / noise, 1)
        return noise / eigenvalue * (excess - 1 - np.log(excess)) / 2

    def costs(self, indices: np.ndarray, others: dict[Term, float]) -> np.ndarray:
        used, costs = self.search.columns(others, self.around.radial), self.search.column_costs
        terms = [self.search.terms[index] for index in indices]
        totals = [term.cost + costs[len(used) + len(term.columns - used)] for term in terms]
        return np.array(totals) - costs[len(used)]

    def best_term(
        self,
        indices: np.ndarray,
        others: dict[Term, float],
        amplitude: float,
        keep: Term | None = None,
    ) -> dict[Term, float]:
        """The term among `indices` that adds most to `others`, if any pays for itself."""
        terms = self.search.terms
        indices = np.array([index for index in indices if terms[index] not in others], int)
        if len(indices) == 0:
            return {}
        features = np.unique(np.concatenate([terms[index].features for index in indices]))
        gram, gradient = self.unexplained(others, amplitude, features)
        costs = self.costs(indices, others)
        rough = self.screen(indices, gram, gradient, features)
        finalists = [i for i in np.argsort(costs - rough)[:4] if rough[i] > costs[i] / 3]
        finalists += [
            i for i, index in enumerate(indices) if terms[index] is keep and i not in finalists
        ]
        best, choice = 0.0, {}
        for finalist in finalists:
            term = terms[indices[finalist]]
            at, roots = np.searchsorted(features, term.features), np.sqrt(term.shape)
            own = gram[at][:, at] * roots * roots[:, None]
            gain, found = best_amplitude(own, gradient[at] * roots, self.search.largest[term])
            if gain - costs[finalist] > best + 1e-3:
                best, choice = gain - costs[finalist], {term: found}
        return choice

    def revised(self, allowed: np.ndarray) -> tuple[dict[Term, float], float]:
        """Add terms while any helps; then offer each term's place to its siblings, or drop it."""
        amplitudes, amplitude = dict(self.around.amplitudes), self.around.radial_amplitude
        room = min(MAX_TERMS - len(amplitudes), 12)
        for _ in range(room):
            if not (addition := self.best_term(np.flatnonzero(allowed), amplitudes, amplitude)):
                break
            amplitudes |= addition
        for term in list(amplitudes):
            del amplitudes[term]
            siblings = np.array(self.search.siblings[term.columns])
            amplitudes |= self.best_term(siblings[allowed[siblings]], amplitudes, amplitude, term)
        if amplitude:
            gain, amplitude = best_amplitude(
                *self.unexplained(amplitudes, 0, self.radial), MAX_VARIANCE
            )
            amplitude *= gain > RADIAL_COST
        return amplitudes, amplitude
