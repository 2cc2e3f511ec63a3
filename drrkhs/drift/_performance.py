"""`performance`: a model's metric on rows whose labels have not come, and why it changed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import equinox as eqx
import numpy as np
import numpy.typing as npt

from drrkhs._data import Apart, Data, Sample, Samples, read
from drrkhs._estimate import Given, Options, Overlap, Tuned, predictions, with_columns
from drrkhs._features import normal_scores
from drrkhs._stats import (
    Measurement,
    Sampled,
    aipw,
    design_effect,
    kish_size,
    sum_of_means,
    truncated,
)
from drrkhs._util import Weighted, checks, same_order
from drrkhs.drift._metrics import (
    Metric,
    Tangent,
    checked_labels,
    checked_names,
    checked_scores,
    metric_of,
    odd_threshold,
)

RATIO_ROWS = 3000  # of each sample. The ratio only weighs residuals, so its error counts little
ASSUMPTION = "It assumes that y given x is as in the reference."
OPENED = "The estimate allows any labels in the {:.1%} of x_p that lies where x_q has no rows."
UNDEFINED = "{} is undefined, since no row is flagged or a class has no rows. Pass more rows."


class Performance(Measurement):
    """A `Measurement` of a metric on the current rows.

    Attributes:
        metric: Its name.
        reference: The metric on the reference rows.
        expected: Its estimate without `y_p`. Until those labels come, that is the value too.
        causes: With `y_p`, the two parts of the change from `reference`, each a `Measurement`:
            that of the `"rows"`, and that of `"y_given_x"`. Otherwise None.
    """

    metric: str = eqx.field(static=True, kw_only=True)
    reference: Measurement = eqx.field(kw_only=True)
    expected: Measurement = eqx.field(kw_only=True)
    causes: dict[str, Measurement] | None = eqx.field(kw_only=True)

    def __repr__(self) -> str:
        lines = {self.metric: super().__repr__(), "  in the reference": self.reference}
        if self.causes:
            lines["  change from the rows"] = self.causes["rows"]
            lines["  change from y given x"] = self.causes["y_given_x"]
        return "\n".join(f"{name}: {value}" for name, value in lines.items())


def performance(
    x_p: Data,
    x_q: Data,
    y_q: npt.ArrayLike,
    scores_p: npt.ArrayLike,
    scores_q: npt.ArrayLike,
    *,
    metric: str | Sequence[str] = "accuracy",
    threshold: float = 0.5,
    y_p: npt.ArrayLike | None = None,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    confidence: float = 0.95,
    **options: Unpack[Given],
) -> Any:
    """A model's metric on current rows without their labels, if y given x is unchanged.

    A regression recalibrates the model's scores on x, which predicts the current labels, and
    importance weights correct the metric with its residuals on the reference.

    Args:
        x_p: The current rows.
        x_q: The reference rows. The model must not have been trained on them.
        y_q: Their labels: 0 or 1, a class's column in the scores, or a regression's target.
        scores_p, scores_q: The model's answers: scores, the output of `predict_proba`, or a
            regression's predictions.
        metric: "accuracy", "precision", "recall", "f1", "auc", "log_loss", "absolute_error" or
            "squared_error"; or a list, which shares the fits. Three classes or more have
            "accuracy" and "log_loss".
        threshold: The score from which a row is flagged as 1.
        y_p: The current labels, once they have come.
        weights_p, weights_q, groups_p, groups_q: As in `drrkhs.estimate`.
        confidence: The intervals' level.
        **options: Those of `drrkhs.estimate`.

    Returns:
        A `Performance`, or a dict of them for a list of metrics. The interval holds for the figure
        that these rows' labels will give, and for that of their population. If the samples overlap
        too little, it allows any labels where `x_q` has no rows.

    Warns:
        FitWarning: If the samples overlap too little, or a metric is undefined and so NaN.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(0.5).sample(200)
        >>> y_q = x_q[:, 0] > 0.3
        >>> found = dr.drift.performance(x_p, x_q, y_q, x_p[:, 0], x_q[:, 0], threshold=0)
        >>> low, high = found.interval
    """
    settings = Options(options)
    confidence = checks.probability("confidence", confidence)
    names = checked_names(metric)
    if y_q is None:
        raise TypeError("y_q is None. Pass the labels of x_q.")
    threshold = float(checks.vector("threshold", [threshold], 1)[0])
    checks.finite("threshold", np.array([threshold]))
    p, q = read("x_p", x_p), read("x_q", x_q)
    same_order(x_p=p, scores_p=scores_p, y_p=y_p)
    same_order(x_q=q, scores_q=scores_q, y_q=y_q)
    both = (weights_p, weights_q), (None, None), (groups_p, groups_q)
    samples = settings.prepare(p, q, *both, warn=False)
    # What only the reference has does no harm, and what only P has opens the interval.
    samples = replace(samples, notes=tuple(n for n in samples.notes if not isinstance(n, Apart)))
    checks.warn(*samples.notes)
    on_p, labels_p = _answers(samples.p, "p", scores_p, y_p, names)
    on_q, labels_q = _answers(samples.q, "q", scores_q, y_q, names)
    if on_p.shape[1:] != on_q.shape[1:]:
        raise ValueError(
            f"scores_p and scores_q have shapes {np.shape(scores_p)} and {np.shape(scores_q)}. "
            "Pass the same model's answers, with the same classes."
        )
    y = np.r_[labels_p, labels_q]
    scores = np.r_[on_p, on_q]
    checks.warn(*odd_threshold(names, scores, threshold))
    metrics = {name: metric_of(name, y, scores, threshold) for name in names}

    shift = Shift.of(samples, metrics[names[0]].scores, settings)
    checks.warn(*shift.overlap.warnings)
    fitted: dict[bytes, np.ndarray] = {}  # most metrics have the same unknowns
    found = {}
    for name, each in metrics.items():
        if (key := each.unknowns.tobytes()) not in fitted:
            fitted[key] = shift.predicted(each, settings)
        predicted = each.predicted(fitted[key], shift.masses[1])
        found[name] = Transfer(shift, each, predicted, confidence).performance(name)
    return found[metric] if isinstance(metric, str) else found


def _answers(
    sample: Sample, side: str, scores: object, y: object, names: list[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and the labels at a sample's rows. Labels that have not come are NaN."""
    weights = sample.given_weights
    scores = checked_scores(f"scores_{side}", scores, weights, names)
    labels = np.full(len(weights), np.nan)
    if y is not None:
        classes = scores.shape[1] if scores.ndim == 2 else 2
        labels = checked_labels(f"y_{side}", y, weights, names, classes)
    return sample.per_row(scores), sample.per_row(labels)


@dataclass(frozen=True)
class Shift:
    """The samples with the scores as one more column, and the ratio between them.

    Attributes:
        masses: Three sets for the rows of both samples, each summing to 1: those of P, those of Q,
            and those of Q under importance weights.
    """

    samples: Samples
    log_ratios: np.ndarray
    masses: np.ndarray
    overlap: Overlap

    @classmethod
    def of(cls, samples: Samples, scores: np.ndarray, options: Options) -> "Shift":
        # The model may have seen more than x, and its metrics turn on the scores above all.
        x, encoding = with_columns(samples.x, samples.encoding, normal_scores(scores[:, None]))
        p, q = (
            replace(side, x=own) for side, own in zip(samples.sides, samples.split(x), strict=True)
        )
        samples = replace(samples, p=p, q=q, encoding=encoding, mean_p=None)
        # The ratio sees no label, so one kernel may serve all folds.
        rng = np.random.default_rng(options.seed)
        is_fitted = np.concatenate([rng.permutation(len(side)) < RATIO_ROWS for side in (p, q)])
        tuned = Tuned.of(samples.where(is_fitted), options)
        log_ratios = tuned.log_ratio(x).astype(float)
        log_ratios[is_fitted] = tuned.out_of_fold
        on_p, on_q = samples.weighted(log_ratios)
        weighted = np.r_[np.zeros(len(p)), truncated(on_q, on_p) / len(q)]
        masses = np.array([samples.shares * samples.is_p, samples.shares * ~samples.is_p, weighted])
        return cls(samples, log_ratios, masses, Overlap.of(p.weights, on_p.values, on_q.values))

    def predicted(self, metric: Metric, options: Options) -> np.ndarray:
        """Each row's unknown: the model's guess, plus a regression of that one's errors on Q."""
        samples = self.samples
        errors = samples.split(metric.unknowns - metric.guesses)[1]
        log_ratios = np.concatenate(samples.split(self.log_ratios)[::-1])
        on_q, on_p = predictions(
            samples.encoding, samples.q, samples.p.x, log_ratios, options, errors
        )
        return np.clip(metric.guesses + np.r_[on_p, on_q], 0, metric.most[0])

    def rows(self, values: np.ndarray, masses: np.ndarray) -> Weighted:
        """Those with a mass. Their clusters tie the errors of means over the same rows."""
        used = masses > 0
        return Weighted(values[used], masses[used], self.samples.clusters.of_row[used])

    @property
    def is_uncovered(self) -> np.ndarray:
        is_lacking = self.overlap.is_poor or self.overlap.has_gap
        return self.samples.is_p & (self.log_ratios > self.overlap.end) & is_lacking


@dataclass(frozen=True)
class Transfer:
    """One metric, carried from Q to P. Its errors are those of its rows' influences."""

    shift: Shift
    metric: Metric
    predicted: np.ndarray
    confidence: float

    @property
    def outcomes(self) -> np.ndarray:
        return np.nan_to_num(self.metric.outcomes)

    def tangent(self, on_p: np.ndarray) -> Tangent:
        """Doubly robust: P with these outcomes, plus Q's residuals under importance weights."""
        p, _, weighted = self.shift.masses
        return self.metric.tangent(p, p * on_p + weighted * (self.outcomes - self.predicted))

    def performance(self, name: str) -> Performance:
        p, q, _ = self.shift.masses
        tangent = self.tangent(self.predicted)
        value = self._shrunk(tangent)
        leeway = self._leeway(tangent) + tangent.value - value  # intervals stay doubly robust
        sampled = self._sampled(tangent)
        sampled = sampled._replace(variance=sampled.variance + self._label_noise(tangent))
        expected = self._measured(value, sampled, leeway)
        before, reference = self._observed(q)
        notes = list(self.shift.samples.notes)
        if uncovered := p @ self.shift.is_uncovered:
            notes.append(OPENED.format(uncovered))
        if np.isnan(self.metric.outcomes[0]):
            result, causes = expected, None
            notes.insert(0, ASSUMPTION)
        else:
            after, result = self._observed(p)
            by_rows = self._sampled(tangent, (before, q))
            by_labels = self._sampled(tangent, (after, p))
            causes = {
                "rows": self._measured(value - before.value, by_rows, leeway, is_change=True),
                "y_given_x": self._measured(
                    after.value - value, by_labels, -leeway[::-1], is_change=True
                ),
            }
        if np.isnan(result.value):
            notes.append(UNDEFINED.format(name))
            checks.warn(notes[-1])
        return Performance(
            result.value, result.stderr, result.interval, " ".join(notes),
            metric=name, reference=reference, expected=expected, causes=causes,
        )  # fmt: skip

    def _residuals(self, tangent: Tangent) -> Weighted:
        values = tangent.slope * (self.outcomes - self.predicted)
        return self.shift.rows(values, self.shift.masses[2])

    def _shrunk(self, tangent: Tangent) -> float:
        """The regression's value, plus c · max(1 − σ²/c², 0) of the residuals' correction c.

        Under a strong shift a few heavy rows make c, and it is mostly their noise σ.
        """
        p = self.shift.masses[0]
        correction = tangent.value - self.metric.tangent(p, p * self.predicted).value
        noise = sum_of_means(self._residuals(tangent)).variance
        dropped = correction if correction**2 <= noise else noise / correction
        return float(np.clip(tangent.value - np.nan_to_num(dropped), 0, self.metric.most[1]))

    def _sampled(self, tangent: Tangent, *less: tuple[Tangent, np.ndarray]) -> Sampled:
        """The error of the estimate, less any metric that was observed under some masses."""
        p, _, weighted = self.shift.masses
        rows = self.shift.rows
        guessed = tangent(self.predicted)
        others = [(rows(-other(self.outcomes), masses), 0.0) for other, masses in less]
        seen = rows(tangent(self.outcomes), weighted), guessed[weighted > 0]
        return aipw(rows(guessed, p), seen, *others)

    def _observed(self, masses: np.ndarray) -> tuple[Tangent, Measurement]:
        tangent = self.metric.tangent(masses, masses * self.outcomes)
        sampled = sum_of_means(self.shift.rows(tangent(self.outcomes), masses))
        sampled = sampled._replace(variance=sampled.variance + self._unseen(tangent, masses))
        return tangent, self._measured(tangent.value, sampled, np.zeros(2))

    def _unseen(self, tangent: Tangent, masses: np.ndarray) -> float:
        """Rows without a mistake show no noise, so two mistakes count as one standard error."""
        return float(np.max(2 * masses * abs(tangent.slope)) ** 2) * (self.metric.most[1] == 1)

    def _label_noise(self, tangent: Tangent) -> float:
        """The variance that P's labels will add: σ² (ρ/groups + (1 − ρ)/rows), as seen on Q."""
        p = self.shift.masses[0]
        residuals = self._residuals(tangent)
        size = kish_size(residuals.weights) / kish_size(
            np.bincount(residuals.clusters, residuals.weights)
        )
        rho = np.nan_to_num((design_effect(residuals) - 1) / (size - 1)) if size > 1.01 else 1.0
        groups = self.shift.samples.clusters.sizes[0]
        inverse_size = np.interp(rho, [0, 1], [1 / kish_size(p), 1 / groups])
        return residuals.weights @ residuals.values**2 * inverse_size + self._unseen(tangent, p)

    def _leeway(self, tangent: Tangent) -> np.ndarray:
        """How far down and up any outcomes where Q has no rows could move it (Manski, 1990)."""
        is_uncovered = self.shift.is_uncovered
        is_bounded = np.isfinite(self.metric.most[0])
        ends = [
            self.tangent(np.where(is_uncovered, outcomes, self.predicted)).value
            for outcomes in (tangent.slope < 0, tangent.slope > 0)
        ]
        if not is_bounded and is_uncovered.any():
            ends[1] = np.inf
        return np.subtract(ends, tangent.value)

    def _measured(
        self, value: float, error: Sampled, leeway: np.ndarray, is_change: bool = False
    ) -> Measurement:
        plain = error._replace(value=np.float64(value)).measured(self.confidence)
        limits = np.array([-self.metric.most[1] if is_change else 0, self.metric.most[1]], float)
        ends = np.clip(plain.interval + leeway, *limits)
        low, high = np.where(np.isnan(ends), limits, ends).tolist()
        return Measurement(value, float(plain.stderr), (low, high))
