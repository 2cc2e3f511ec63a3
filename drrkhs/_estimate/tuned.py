"""An estimate as the package itself uses it: on rows that are already encoded."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from drrkhs import links
from drrkhs._core import (
    Fit,
    Model,
    Path,
    evaluate,
    in_problem,
    log_ratios_of,
    tabulated,
    training_of,
)
from drrkhs._data import Encoding, Fingerprint, RowValues, Samples, column_moments
from drrkhs._estimate.band import Band
from drrkhs._estimate.bridges import Bridged, Gaussians, Strays, chain
from drrkhs._estimate.learning import head_start_on
from drrkhs._estimate.options import Options
from drrkhs._estimate.overlap import Overlap, Reach
from drrkhs._estimate.signs import unsigned
from drrkhs._estimate.tuning import Trial, Tuning, fit_and_choose, tune
from drrkhs._features import SHORTEST
from drrkhs._learn import HeadStart
from drrkhs._stats import cross_fit
from drrkhs._util import PerRow, Points, checks, on_rows, replace
from drrkhs.links import Exp, Link, Nested
from drrkhs.losses import Relative, Relinked
from drrkhs.rules import Lepskii, Rule
from drrkhs.rules._rules import Selection

FOLDS = 5
COSTLY_FOLDS = 3  # for a table with a vector, where five would take as long as the fit
MOST_UNSHARED = 0.45  # of the rows, that a head start may lack; or it would miss interactions
OVERLAP_ROWS = 20_000
ROWS_PER_CENTER = 100  # with so many in each sample, a fit cannot tell its own rows from new ones


class Inputs(NamedTuple):
    """What was fitted. `steps` has each fit with its own samples: one, unless it is bridged."""

    samples: Samples
    options: Options
    steps: list[tuple[Fit, Samples, Trial | None]]

    @property
    def folds(self) -> np.ndarray | None:
        """For a direct fit with the deep kernel: the member that left out each row; −1 for all."""
        trial = self.steps[0][2]
        return trial.folds if trial and len(self.steps) == 1 else None


@dataclass
class Tuned:
    """`path` and `selection` are those of the first step, and `model` is the whole.

    All of them give dP/dQ, also after a relative fit: `reported` is what its user sees.
    A loaded one has no `given`, and its file holds the cached properties that users reach.
    """

    path: Path
    selection: Selection
    model: Model
    rule: str
    encoding: Encoding
    given: Inputs | None = None

    @classmethod
    def of(cls, samples: Samples, options: Options) -> Self:
        samples = unsigned(samples, options, cls.of)
        pairs, gaussians = chain(samples, options.bridges, options.seed)
        paths, choices, trials = zip(*(_step(pair, options) for pair in pairs), strict=True)
        model = choices[0].model
        if gaussians is not None:
            model = Bridged.of([choice.model for choice in choices], gaussians)
            model = replace(model, strays=Strays.of(samples, evaluate(model, samples.x)))
        rule = type(options.rule).__name__ if isinstance(options.rule, Rule) else repr(options.rule)
        steps = list(zip((choice.fit for choice in choices), pairs, trials, strict=True))
        inputs = Inputs(samples, options, steps)
        return cls(paths[0], choices[0], model, rule, samples.encoding, inputs)

    @property
    def inputs(self) -> Inputs:
        if self.given is None:
            raise ValueError(
                "This needs the fitted samples, and a loaded estimate has none. "
                "Call drrkhs.estimate on them again."
            )
        return self.given

    def log_ratio(self, x: np.ndarray) -> np.ndarray:
        return log_ratios_of(self.model, x)

    @property
    def relative(self) -> float:
        """The a of a fit of β/(aβ + 1 − a); 0 for β itself."""
        loss = self.model.loss
        loss = loss.loss if isinstance(loss, Relinked) else loss
        return loss.share if isinstance(loss, Relative) else 0.0

    @property
    def name(self) -> str:
        return f"dP/d({self.relative:g} P + {1 - self.relative:g} Q)" if self.relative else "dP/dQ"

    def reported(self, log_ratios: Any) -> Any:
        """Values of log β, as those of the relative ratio if that was asked for."""
        if not self.relative:
            return log_ratios
        return -np.logaddexp(math.log(self.relative), math.log1p(-self.relative) - log_ratios)

    def reporting(self, model: Model) -> Model:
        """The same for one of its models."""
        if not self.relative:
            return model
        link = Nested(model.link, self.relative, is_numerator=True)
        return replace(model, loss=Relinked(loss=model.loss, link=link))

    @cached_property
    def mean_p(self) -> np.ndarray:
        """Of each encoded column."""
        samples = self.inputs.samples
        given = samples.mean_p
        return column_moments(samples.p, self.encoding)[0] if given is None else given

    @cached_property
    def fingerprint_q(self) -> Fingerprint:
        return Fingerprint.of(self.inputs.samples.q)

    @cached_property
    def unseen_q(self) -> RowValues | None:
        """Under the deep kernel, `out_of_fold` at the user's rows of Q.

        Networks fit their own rows so closely that the ratio there is too low to weight them by.
        """
        samples = self.inputs.samples
        if self.inputs.folds is None:
            return None
        on_q = samples.q.at_given_rows(samples.split(self.out_of_fold)[1])
        return RowValues.of(samples.q.given_rows, on_q.astype(np.float32))

    def own_log_ratios(self) -> np.ndarray:
        """At the fitted rows. Networks fit those too closely, so theirs are out of fold."""
        is_deep = self.inputs.folds is not None
        return self.out_of_fold if is_deep else self.log_ratio(self.inputs.samples.x)

    def log_weights(self, x: np.ndarray) -> np.ndarray:
        """The log-ratios by which to weight these rows of Q."""
        unseen = None if self.unseen_q is None else self.unseen_q.at(x)
        return self.log_ratio(x) if unseen is None else unseen.astype(float)

    @cached_property
    def out_of_fold(self) -> np.ndarray:
        """Each fitted row's log-ratio from a fit without it, at the same kernel, centres and λ."""
        samples, options, ((fit, *_), *_) = self.inputs
        folds = self.inputs.folds
        problem = training_of(fit).problem
        is_bridged = isinstance(self.model, Bridged)
        x = samples.x
        if folds is not None:
            return on_rows(_unseen, (self.model, options.loss.link), x, folds).astype(float)
        if not is_bridged and min(problem.risk.sizes.tolist()) >= ROWS_PER_CENTER * len(
            problem.centers
        ):
            return self.log_ratio(x)

        table = problem if is_bridged else tabulated(problem)

        def refitted(is_held: np.ndarray) -> np.ndarray:
            if is_bridged:  # its Gaussians carry what separates the samples
                gaussians = Gaussians.of(samples.where(~is_held))
                return log_ratios_of(replace(self.model, gaussians=gaussians), x[is_held])
            masks = (
                a[rows] for a, rows in zip(samples.split(is_held), samples.rows_apart, strict=True)
            )
            lams = np.full(len(self.path), fit.lam)
            refit = fit_and_choose(table, lams, Lepskii(), in_problem(problem, *masks))[1].fit
            # If it failed, these rows are judged as seen, which is stricter.
            coefficients = (refit if refit.info.converged else fit).model.coefficients
            return log_ratios_of(replace(self.model, coefficients=coefficients), x[is_held])

        is_costly = max(map(len, self.encoding.vectors)) >= SHORTEST
        return cross_fit(samples.clusters.folds(COSTLY_FOLDS if is_costly else FOLDS, 0), refitted)

    @cached_property
    def _first_overlaps(self) -> tuple[Overlap, Overlap]:
        samples = self.inputs.samples
        if (folds := self.inputs.folds) is not None:  # networks separate their own rows in any case
            samples = samples.where(folds < 0)
        few = samples.take(*(slice(0, None, 1 + len(s) // OVERLAP_ROWS) for s in samples.sides))
        return Overlap.of_both(few, self.log_ratio(few.x))

    def overlap(self, side: int) -> Overlap:
        """How far the other sample covers P (side 0) or Q (side 1)."""
        # A fit separates its own rows better than new ones, so only a bad sign needs the refits.
        if not self._first_overlaps[side].is_poor:
            return self._first_overlaps[side]
        return Overlap.of_both(self.inputs.samples, self.out_of_fold)[side]

    @cached_property
    def reach(self) -> Reach:
        samples = self.inputs.samples
        top, bottom = (o.end if o.is_poor else np.inf for o in map(self.overlap, (0, 1)))
        fits_p, fits_q = (
            isinstance(self.model, Bridged) and self.model.gaussians.fits_the_tails(samples, side)
            for side in (0, 1)
        )
        log_m, log_n = np.log(samples.clusters.sizes).tolist()
        return Reach((-bottom, top), (log_m, log_n), (fits_p, fits_q))

    @cached_property
    def bands(self) -> list[Band]:
        is_tuned = self.inputs.options.learn_kernel or len(self.path) > 1
        return [Band.of(fit, samples, is_tuned, trial) for fit, samples, trial in self.inputs.steps]

    def limits(self, x: np.ndarray, z: float) -> np.ndarray:
        """The log-ratio's at `z` standard errors, as if the samples overlapped everywhere."""
        if not isinstance(self.model, Bridged):
            return self.log_ratio(x) + self.bands[0].margins(self.model, x, z)
        steps = zip(self.bands, self.model.steps, strict=True)
        return self.model.limits(x, [band.margins(step, x, z) for band, step in steps], z)

    def band(self, x: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        """The same, but open where the rows set no limit."""
        return self.reach.opened(self.log_ratio(x), *self.limits(x, z).astype(x.dtype))


def _unseen(fitted: tuple[Any, Link], x: Points, folds: Array) -> PerRow:
    """The model's link may be a nested form of the other."""
    model, link = fitted
    limits = math.log(links.FLOOR), link._reach(math.log(links.CAP))
    apart = model.kernel.ensemble.unseen(x, folds).clip(*limits)
    return model.link.log_ratio(link.inverse(jnp.exp(apart)))


def _step(samples: Samples, options: Options) -> Tuning:
    """A sample that is a part of the other is compared with the rest, and the link undoes that."""
    path, selection, trial = tuning = tune(samples.apart(), options)
    shares = samples.shared_shares
    if not shares.any():
        return tuning
    link = Nested(options.loss.link, float(shares.min()), bool(shares[0] > shares[1]))
    loss = Relinked(loss=selection.model.loss, link=link)
    fit = replace(selection.fit, model=replace(selection.model, loss=loss))
    path = replace(path, _models=replace(path._models, loss=loss))
    if trial is not None:
        pilot = replace(
            trial.pilot, loss=Relinked(loss=trial.pilot.loss, link=replace(link, link=Exp()))
        )
        trial = Trial(
            pilot, trial.share, None if trial.folds is None else _with_twins(samples, trial.folds)
        )
    return Tuning(path, replace(selection, fit=fit), trial)


def _with_twins(samples: Samples, folds: np.ndarray) -> np.ndarray:
    """From those of the rows that `apart` keeps. Each other row has the fold of its twin."""
    clusters = samples.clusters.of_row
    kept = [
        own[rows] for own, rows in zip(samples.split(clusters), samples.rows_apart, strict=True)
    ]
    of_cluster = np.zeros(clusters.max() + 1, folds.dtype)
    of_cluster[np.concatenate(kept)] = folds
    return of_cluster[clusters]


def hold_out(
    samples: Samples, options: Options, shares: tuple[float, float] = (0.5, 0.5)
) -> tuple[Tuned, Samples]:
    """An estimate, and these shares of the samples, which it has not seen."""
    is_held = samples.clusters.held_out(shares, options.seed)
    return Tuned.of(samples.where(~is_held), options), samples.where(is_held)


def cross_fitted(
    samples: Samples,
    options: Options,
    folds: int,
    values: Callable[[Tuned, np.ndarray], np.ndarray] = Tuned.log_ratio,
) -> np.ndarray:
    """The `values` at each row, from an estimate that has learnt everything without its fold."""
    counts = samples.clusters.counts
    if checks.count("folds", folds, minimum=2) > counts.min():
        raise ValueError(
            f"folds is {folds}, but the samples have {counts[0]} and {counts[1]} "
            f"{'rows' if samples.p.groups is None else 'groups'}. Pass fewer folds."
        )
    return by_folds(
        samples.clusters.folds(int(folds), options.seed),
        lambda is_held: samples.where(~is_held),
        options,
        lambda fit, is_held: values(fit, samples.x[is_held]),
    )


def by_folds(
    folds: np.ndarray,
    without: Callable[[np.ndarray], Samples],
    options: Options,
    values: Callable[[Tuned, np.ndarray], np.ndarray],
) -> np.ndarray:
    """`values(an estimate on without(is_held), is_held)` for each fold, in the order of the rows.

    Two folds share the first steps of learning, which are made on the rows of neither.
    """

    @cache
    def head_start(pair: int) -> HeadStart | None:
        is_held = folds // 2 == pair
        is_shared = np.ptp(folds[is_held]) and np.mean(is_held) <= MOST_UNSHARED
        return head_start_on(without(is_held), options) if is_shared else None

    def of_fold(is_held: np.ndarray) -> np.ndarray:
        own = replace(options, head_start=partial(head_start, folds[is_held][0] // 2))
        samples = without(is_held)
        return values(Tuned.of(samples, options if samples.is_signed else own), is_held)

    return cross_fit(folds, of_fold)
