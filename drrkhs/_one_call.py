"""`estimate`. It stands above the tests, since the summary of a flat fit consults one."""

import numpy.typing as npt

from drrkhs._data import Data
from drrkhs._estimate import Estimate, Given, Options, Tuned
from drrkhs._util import checks
from drrkhs.hypothesis._two_sample import summary_pvalue
from drrkhs.kernels import Kernel
from drrkhs.links import Link
from drrkhs.losses import Loss, Relative
from drrkhs.rules import Rule
from drrkhs.solvers._directions import Solver


def estimate(
    x_p: Data,
    x_q: Data,
    *,
    loss: Loss | None = None,
    link: Link | None = None,
    relative: float = 0.0,
    kernel: Kernel | None = None,
    lams: npt.ArrayLike | None = None,
    rule: Rule | None = None,
    iterations: int | None = None,
    centers: int | Data | None = None,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
    groups_p: npt.ArrayLike | None = None,
    groups_q: npt.ArrayLike | None = None,
    learn_kernel: bool | None = None,
    solver: Solver | None = None,
    bridges: int | None = None,
    memory: int | None = None,
    seed: int = 0,
    progress: bool | None = None,
) -> Estimate:
    """Estimate the density ratio dP/dQ from two samples. Whatever is None is tuned.

    Args:
        x_p: The numerator's sample: an array, a list, a Series, a DataFrame or a dict of columns.
            It may hold text, dates and blank cells.
        x_q: The denominator's sample. Named columns are matched by name. Either sample may be a
            part of the other, as responders are of everyone.
        loss: By default `losses.Logistic()`.
        link: Recomposes the loss's generator with this link.
        relative: An a from 0 to below 1. The estimate is then of β/(aβ + 1 − a), the ratio of P to
            the mixture aP + (1 − a)Q, and the loss measures the error of that. It is at most 1/a.
        kernel: A kernel in the columns' own units, used as given. By default one is learnt:
            on a long table from networks, if they help.
        lams: The λ grid, or one λ.
        rule: How to choose λ, by default `rules.Lepskii()`.
        iterations: The t of iterated regularization, by default 1.
        centers: How many rows to draw as centres, or the centres themselves. By default their
            number grows with what the data can support.
        weights_p: Weights of the rows of `x_p`, on any scale. A weight of 0 removes a row. Some
            may be negative, as where a background is subtracted, so long as no density is.
        weights_q: The same for `x_q`.
        counts_p: How many observations each row of `x_p` stands for.
        counts_q: The same for `x_q`.
        groups_p: A label for each row of `x_p`, such as its clinic or its week. Rows with one label
            may depend on each other, and count for less.
        groups_q: The same for `x_q`. A label that is found in both samples is one group.
        learn_kernel: True also learns the parameters of your `kernel`. False, with no `kernel`,
            takes a constant plus a Gaussian at the median distance, on scaled columns.
        solver: By default `solvers.LBFGS()`.
        bridges: The number of ratios to fit, in a chain of distributions from P to Q. By default 1,
            which fits the ratio directly. More extrapolate across a gap between the samples, and
            assume that their tails are Gaussian.
        memory: The bytes that the features may take before they are streamed, as in `fit`.
        seed: Seeds the subsample, the centres and the networks. The same call gives the same
            answer.
        progress: Whether to show a progress bar. By default it is shown from 200,000 rows.

    Raises:
        ValueError: If signed weights make a density negative, by more than chance explains.

    Warns:
        FitWarning: If the samples overlap too little, hold copies of rows, rest on a few heavy
            weights, or have a category on one side only.

    Examples:
        >>> estimate = dr.estimate(*dr.datasets.gaussians(1.0).sample(200))
        >>> ratios = estimate([0.0, 1.0])
    """
    options = Options(Given(
        loss=loss, link=link, kernel=kernel, lams=lams, rule=rule, iterations=iterations,
        centers=centers, learn_kernel=learn_kernel, solver=solver, bridges=bridges, memory=memory,
        seed=seed, progress=progress,
    ))  # fmt: skip
    if checks.fraction("relative", relative):
        if relative == 1 or options.bridges > 1:
            raise ValueError(f"relative is {relative}. Pass a share below 1, and no bridges.")
        options.loss = Relative(options.loss, float(relative))
    samples = options.prepare(
        x_p, x_q, (weights_p, weights_q), (counts_p, counts_q), (groups_p, groups_q), fewest=2,
        signed=True,
    )  # fmt: skip
    tuned = Tuned.of(samples, options)
    checks.warn(*tuned.overlap(0).warnings)
    return Estimate(tuned, summary_pvalue)
