"""Figures that say whether an estimate can be trusted, and its summary in words."""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from drrkhs import links
from drrkhs._data import Samples, column_moments
from drrkhs._estimate.bridges import Bridged
from drrkhs._estimate.overlap import Overlap
from drrkhs._estimate.tuned import Tuned
from drrkhs._features import SHORTEST
from drrkhs._stats import kish_size, reliable_index, standardized_difference, tail_index
from drrkhs._util import Display, Section
from drrkhs.links import Nested, Unmixed
from drrkhs.losses import Relative, Relinked

FLAT_LOG_RATIO = 0.05  # as a root mean square
FLOORED_LIMIT = 0.01
TEST_ROWS = 10_000  # past these, a summary would wait for its test
TEST_COLUMNS = 500
IMBALANCE_LIMIT = 0.1
DRIVER_ROWS = 256
DRIVER_FIELDS = 100
DRIVER_COORDINATES = 12  # of more numbers than that, the fit takes few by themselves
BALANCE_ROWS = 20
TEST_LEVEL = 0.05
BLANK_COLUMNS = 6
TITLE = "Density ratio {}: P (x_p) is the numerator and Q (x_q) the denominator"
SMD = (
    "SMD: the mean in P less that in Q, over the root of the mean of their variances before "
    "weighting. Unseen: each row is weighted by a fit that left it out."
)


@dataclass(frozen=True)
class Diagnostics:
    """The figures behind `summary()`. The weights are those of the rows of Q.

    Attributes:
        rows_p, rows_q: The rows that were fitted.
        effective_size: (Σw)²/Σw².
        mean_ratio: The mean of the ratio over Q, which is 1 for the true ratio if Q covers P.
        largest_share: The largest weight, as a share of their total.
        tail_index: The Pareto index k̂ of the weights, with their survey weights, as in Pareto-
            smoothed importance sampling. Past 0.5 they seem to have no variance. NaN if there are
            too few different weights.
        uncovered: The share of P with a higher ratio than any row of Q, each row's ratio coming
            from a fit that has not seen it.
        columns: The names of the encoded columns, for the five arrays that follow.
        mean_p, mean_q, mean_weighted: Their means in P, in Q, and in Q after weighting, without
            the blank cells.
        imbalance_before, imbalance_after: Their standardised mean differences: P minus Q, over the
            root of the mean of both samples' variances before weighting. A column that is constant
            within each sample takes its spread over both, and so has ±2 or 0.
        drivers: For each column, its share of the log-ratio's change when columns are shuffled.
        warnings: What to beware of, in plain words.
        blanks: For each column that has any, its blank cells in P and in Q.
        head_counts: The totals of `counts_p` and `counts_q`, where they were given.
        imbalance_unseen: `imbalance_after`, with each row's ratio from a fit that has not seen it.
        floored: The share of the rows of Q whose ratio is `links.FLOOR`.
        pvalue: That of `two_sample_test`, if the fit is nearly flat and all rows can be pooled.
        groups: The numbers of groups in P and in Q, if any were given.
        design_effect: By how much dependence within them, or signed weights, multiply the noise.
        is_nested: Whether the rows of the smaller sample are rows of the other too.
    """

    rows_p: int
    rows_q: int
    effective_size: float
    mean_ratio: float
    largest_share: float
    tail_index: float
    uncovered: float
    columns: list[str]
    mean_p: np.ndarray
    mean_q: np.ndarray
    mean_weighted: np.ndarray
    imbalance_before: np.ndarray
    imbalance_after: np.ndarray
    drivers: dict[str, float]
    warnings: list[str]
    blanks: dict[str, tuple[int, int]]
    head_counts: tuple[float | None, float | None]
    imbalance_unseen: np.ndarray | None
    floored: float
    pvalue: float | None
    groups: tuple[int, int] | None
    design_effect: float
    is_nested: bool


def diagnose(tuned: Tuned, test: Callable[[Samples], float]) -> Diagnostics:
    """`test` gives the p-value of P = Q."""
    samples = tuned.inputs.samples
    p, q = samples.sides
    encoding = samples.encoding
    apart = samples.apart()
    log_ratios = tuned.own_log_ratios()
    ratios, unseen_ratios = np.exp(tuned.reported(np.array([log_ratios, tuned.out_of_fold])))[
        :, len(p) :
    ]
    weights = q.weights * ratios
    given = samples.as_given

    of_p = column_moments(p, encoding)
    of_q, weighted, unseen = (column_moments(q, encoding, f) for f in (1, ratios, unseen_ratios))
    smds = [standardized_difference(of_p[0] - m[0], of_p, of_q) for m in (of_q, weighted, unseen)]
    is_flat = np.mean(log_ratios**2) < FLAT_LOG_RATIO**2
    is_tested = is_flat and len(p) + len(q) <= TEST_ROWS and p.x.shape[1] <= TEST_COLUMNS
    overlap = Overlap.of_both(samples, tuned.out_of_fold)[0]
    figures = Diagnostics(
        rows_p=len(p),
        rows_q=len(q),
        effective_size=float(kish_size(given.q.weights * ratios)),
        mean_ratio=float(np.average(ratios, weights=q.weights)),
        largest_share=float(weights.max() / weights.sum()),
        tail_index=tail_index(weights),
        uncovered=overlap.uncovered,
        columns=encoding.labels,
        mean_p=encoding.restore(tuned.mean_p),
        mean_q=encoding.restore(of_q[0]),
        mean_weighted=encoding.restore(weighted[0]),
        imbalance_before=smds[0],
        imbalance_after=smds[1],
        drivers=drivers(tuned),
        warnings=[*samples.notes, *overlap.warnings],
        blanks=samples.blanks,
        head_counts=(p.head_count, q.head_count),
        imbalance_unseen=smds[2],
        floored=float(np.mean(ratios <= 1.001 * links.FLOOR)),
        pvalue=test(given) if is_tested else None,
        groups=None if apart.p.groups is None else tuple(apart.clusters.counts.tolist()),
        design_effect=apart.design_effect,
        is_nested=apart is not samples,
    )
    # A relative ratio is not meant to balance the samples.
    figures.warnings.extend(
        _concerns(figures, smds[2] * (not tuned.relative), float(kish_size(p.weights)))
    )
    return figures


def _concerns(figures: Diagnostics, imbalance: np.ndarray, size_p: float) -> Iterator[str]:
    size = figures.effective_size
    rows = figures.rows_q
    if size < 0.1 * rows:
        yield (
            f"The weights are uneven: the {rows:,} rows of x_q are worth about {size:,.0f}. "
            "Clipping or flattening them trades that noise for bias."
        )
    if figures.tail_index > reliable_index(rows) and size < 0.5 * rows:
        yield (
            f"The weights have a heavy tail (index {figures.tail_index:.2f}), so weighted means "
            "converge slowly and their intervals may be too narrow."
        )
    noise = np.sqrt(figures.design_effect * (1 / size_p + 1 / size))
    worst = np.argmax(np.abs(imbalance))
    if abs(imbalance[worst]) > max(IMBALANCE_LIMIT, -ndtri(0.005 / len(imbalance)) * noise):
        yield (
            f"After weighting, {figures.columns[worst]} still differs by {imbalance[worst]:+.2f} "
            "standard deviations, on rows that the fit has not seen."
        )
    if figures.floored > FLOORED_LIMIT:
        yield (
            f"{figures.floored:.0%} of the rows of x_q have a ratio at the floor of "
            f"{links.FLOOR:g}, and so no weight: the fit puts it at 0 or below. If P has mass "
            "there, use a larger λ, or the default loss and link."
        )


def drivers(tuned: Tuned) -> dict[str, float]:
    """Each column's permutation importance (Breiman, 2001), as a share; the largest first."""
    rng = np.random.default_rng(0)
    sides = tuned.inputs.samples.sides
    rows = DRIVER_ROWS if len(tuned.encoding.fields) < SHORTEST else DRIVER_ROWS // 2
    x = np.vstack([rng.choice(s.x, rows, p=s.weights / s.weights.sum()) for s in sides])
    donors = rng.permutation(x)
    reference = np.clip(tuned.log_ratio(x), -7, 7)

    def change(shuffled: np.ndarray) -> float:
        return float(np.mean((np.clip(tuned.log_ratio(shuffled), -7, 7) - reference) ** 2))

    # Of very many columns, those whose mean or variance differs most are tried.
    encoding = tuned.encoding
    of_p, of_q = (column_moments(side, encoding) for side in sides)
    gaps = abs(standardized_difference(of_p[0] - of_q[0], of_p, of_q))
    gaps += 2 * abs(of_p[1] - of_q[1]) / (of_p[1] + of_q[1] + 1e-30)
    fields = sorted(range(len(encoding.fields)), key=lambda f: -gaps[encoding.slices[f]].max())
    most = DRIVER_FIELDS if len(encoding.vectors[0]) <= DRIVER_FIELDS else DRIVER_COORDINATES
    changes = {}
    names = encoding.names
    owners = np.r_[encoding.owners, list(encoding.coded)]
    for field in fields[:most]:
        changes[names[field]] = change(np.where(owners == field, donors, x))
    total = max(sum(changes.values()), 1e-2)  # a nearly flat ratio has no drivers
    if len(fields) > most:  # the others have their share too
        total = max(total, change(donors))
    return {n: changes[n] / total for n in sorted(changes, key=lambda n: -changes[n])}


def summarize(tuned: Tuned, figures: Diagnostics) -> Display:
    facts = _sample_facts(figures) | _fit_facts(tuned) | _weight_facts(figures)
    is_time = [f.kind == "time" and not s for f in tuned.encoding.fields for s in f.suffixes]
    hidden = len(figures.columns) - BALANCE_ROWS
    note = SMD + (f" {hidden} more balanced columns are not shown." if hidden > 0 else "")
    return Display.of(
        Section(TITLE.format(tuned.name), list(facts.items()), are_facts=True),
        Section(note, _balance(figures, is_time), are_numbers=True),
        *(Section(f"Warning: {warning}") for warning in figures.warnings),
    )


def _fit_facts(tuned: Tuned) -> dict[str, str]:
    path = tuned.path
    chosen = tuned.selection
    loss = chosen.model.loss
    lam = float(chosen.lam)
    link = loss.link
    while isinstance(link, Nested | Unmixed):
        link = link.link
    while isinstance(loss, Relinked | Relative):
        loss = loss.loss
    valid = np.flatnonzero(np.asarray(path.valid))
    lams = np.asarray(path.lams)[valid]
    why = f"{lam:.3g}, by {tuned.rule} from {len(lams)} values in [{lams[0]:.2g}, {lams[-1]:.2g}]"
    if chosen.at_boundary and len(lams) > 1:
        why += f"; at the grid's {'upper' if lam == lams[-1] else 'lower'} edge"
    elif chosen.distances is not None and len(lams) > 1:
        ratios = np.asarray(chosen.distances) / np.asarray(chosen.thresholds)
        following = valid[valid > int(chosen.index)][0]
        why += (
            "; the largest whose fit agrees with all less penalised ones (the next is "
            f"{np.nanmax(ratios[following]):.2f} times its threshold away)"
        )
    elif chosen.criterion is not None:
        why += "; it has the lowest criterion"
    facts = {
        "loss": f"{type(loss).__name__}, link {type(link).__name__}, {path.iterations} iteration"
        + "s" * (path.iterations > 1),
        "kernel": textwrap.shorten(repr(chosen.model.kernel), 240)
        + f"; {len(chosen.model.centers):,} centres",
        "λ": why,
    }
    if tuned.relative:
        facts["relative"] = (
            f"the ratio is at most {1 / tuned.relative:.3g}, and leaves some imbalance"
        )
    if isinstance(tuned.model, Bridged):
        facts["bridges"] = (
            f"{len(tuned.model.steps)} fitted steps, of which the first is described above. "
            "Where only one sample has rows, the other is taken to have Gaussian tails"
        )
    return facts


def _sample_facts(figures: Diagnostics) -> dict[str, str]:
    facts = {"samples": f"{figures.rows_p:,} rows from P, {figures.rows_q:,} from Q"}
    counts = zip("PQ", figures.head_counts, strict=True)
    counted = [f"{count:,.0f} in {side}" for side, count in counts if count is not None]
    if counted:
        facts["samples"] += f", repeated to stand for head counts of {' and '.join(counted)}"
    if figures.is_nested:
        facts["samples"] += "; the smaller is a part of the other, and is compared with the rest"
    if figures.groups:
        facts["groups"] = (
            f"{figures.groups[0]:,} in P and {figures.groups[1]:,} in Q; their dependence "
            f"multiplies the noise by {figures.design_effect:.1f}"
        )
    elif figures.design_effect > 1:
        facts["signed weights"] = f"they multiply the noise by {figures.design_effect:.1f}"
    if figures.blanks:
        most = sorted(figures.blanks.items(), key=lambda item: -sum(item[1]))
        shown = [f"{name} {p:,} in P and {q:,} in Q" for name, (p, q) in most[:BLANK_COLUMNS]]
        others = len(most) - len(shown)
        facts["blank cells"] = "; ".join(shown + [f"some in {others} more"] * (others > 0))
    return facts


def _weight_facts(figures: Diagnostics) -> dict[str, str]:
    tail = "" if np.isnan(figures.tail_index) else f"; tail index {figures.tail_index:.2f}"
    return {
        "effective size": f"{figures.effective_size:,.0f} of the {figures.rows_q:,} rows of Q",
        "weights": f"mean {figures.mean_ratio:.2f}; the largest is {figures.largest_share:.2%} of "
        f"the total{tail}",
        "overlap": f"{figures.uncovered:.1%} of P lies where Q has no rows",
        "shift driven by": _drivers(figures),
    }


def _drivers(figures: Diagnostics) -> str:
    """A flat fit may only be cautious, so it is for a test to say that there is no shift."""
    if figures.pvalue is None:
        main = [f"{name} {share:.0%}" for name, share in figures.drivers.items() if share >= 0.03]
        return (
            ", ".join(main[:8])
            or "no single column; drrkhs.two_sample_test tells whether the samples differ"
        )
    if figures.pvalue > TEST_LEVEL:
        return f"nothing: no sign of a shift, in the fit or in a test (p = {figures.pvalue:.2f})"
    return (
        f"nothing in the fit, which is nearly flat; but a test finds a shift (p = "
        f"{figures.pvalue:.3f}), which these weights do not correct"
    )


def _balance(figures: Diagnostics, is_time: list[bool]) -> list[list[str]]:
    smds = {"SMD before": figures.imbalance_before, "SMD after": figures.imbalance_after}
    if figures.imbalance_unseen is not None:
        smds["unseen"] = figures.imbalance_unseen
    table = [["column", "mean in P", "mean in Q", "weighted Q", *smds]]
    worst = np.maximum(np.abs(figures.imbalance_before), np.abs(figures.imbalance_after))
    for i in np.sort(np.argsort(-worst)[:BALANCE_ROWS]):
        means = [figures.mean_p[i], figures.mean_q[i], figures.mean_weighted[i]]
        gaps = (f"{column[i]:+.3f}" for column in smds.values())
        table.append([figures.columns[i], *(_times if is_time[i] else _numbers)(means), *gaps])
    return table


def _numbers(means: list[float]) -> list[str]:
    """With enough digits to tell them apart, also far from the origin."""
    digits = np.clip(2 + np.log10(1 + max(map(abs, means)) / (np.ptp(means) + 1e-12)), 4, 10)
    return [f"{mean:.{int(digits)}g}" for mean in means]


def _times(means: list[float]) -> list[str]:
    unit = "D" if np.ptp(means) > 10 * 86_400 else "s"
    return [str(np.datetime64(int(mean), "s").astype(f"datetime64[{unit}]")) for mean in means]
