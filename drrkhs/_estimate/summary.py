"""An estimate in words, as text and as HTML."""

import textwrap
from html import escape

import numpy as np

from drrkhs._core import Path
from drrkhs._estimate.diagnostics import TEST_LEVEL, Diagnostics
from drrkhs.links import Nested
from drrkhs.losses import Relinked
from drrkhs.rules._select import Selection

BALANCE_ROWS = 20
BLANK_COLUMNS = 6
TITLE = "Density ratio dP/dQ: P (x_p) is the numerator and Q (x_q) the denominator"
SMD = (
    "SMD: the mean in P less that in Q, over the root of the mean of their variances before "
    "weighting. Unseen: each row is weighted by a fit that left it out."
)


class Summary(str):
    """Text that a notebook shows as HTML."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarize(settings: dict[str, str], figures: Diagnostics, is_time: list[bool]) -> Summary:
    """`is_time` says which encoded columns hold dates."""
    facts = _sample_facts(figures) | settings | _weight_facts(figures)
    table = _balance(figures, is_time)
    hidden = len(figures.columns) - BALANCE_ROWS
    footer = SMD + f" {hidden} more balanced columns are not shown." * (hidden > 0)

    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [TITLE, ""]
    for name, value in facts.items():
        lines += textwrap.wrap(
            value, 98, initial_indent=f"  {name:<18}", subsequent_indent=" " * 20
        )
    lines.append("")
    for name, *cells in table:
        lines.append("  ".join(["", name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
    lines += textwrap.wrap(footer, 98, initial_indent="  ", subsequent_indent="  ")
    for warning in figures.warnings:
        lines += ["", textwrap.fill(f"Warning: {warning}", 98)]

    def row(cells: list[str], tag: str = "td", align: str = "right") -> str:
        head = f'<th style="text-align:left">{escape(cells[0])}</th>'
        rest = (f'<{tag} style="text-align:{align}">{escape(cell)}</{tag}>' for cell in cells[1:])
        return f"<tr>{head}{''.join(rest)}</tr>"

    summary = Summary("\n".join(lines))
    summary.html = "".join([
        # These classes keep MathJax away from a dollar sign in a name.
        f'<div class="tex2jax_ignore mathjax_ignore"><p><strong>{TITLE}</strong></p><table>',
        *(row(list(fact), align="left") for fact in facts.items()),
        f"</table><table>{row(table[0], 'th')}",
        *map(row, table[1:]),
        f"</table><p>{footer}</p>",
        *(f"<p><strong>Warning:</strong> {escape(text)}</p>" for text in figures.warnings),
        "</div>",
    ])  # fmt: skip
    return summary


def fit_facts(path: Path, chosen: Selection, rule: str) -> dict[str, str]:
    loss, kernel, lam = chosen.model.loss, chosen.model.kernel, float(chosen.lam)
    link = loss.link.link if isinstance(loss.link, Nested) else loss.link
    while isinstance(loss, Relinked):
        loss = loss.loss
    lams, index = np.asarray(path.lams)[np.asarray(path.valid)], int(chosen.index)
    grid = f"{len(lams)} values in [{lams[0]:.2g}, {lams[-1]:.2g}]"
    why = f"{lam:.3g}, by {rule} from {grid}"
    if chosen.at_boundary and len(lams) > 1:
        why += f"; at the grid's {'upper' if lam == lams[-1] else 'lower'} edge"
    elif chosen.distances is not None and len(lams) > 1:
        ratios = np.asarray(chosen.distances) / np.asarray(chosen.thresholds)
        following = index + 1 + np.argmax(np.asarray(path.valid)[index + 1 :])
        why += (
            "; the largest whose fit agrees with all less penalised ones (the next is "
            f"{np.nanmax(ratios[following]):.2f} times its threshold away)"
        )
    elif chosen.criterion is not None:
        why += "; it has the lowest criterion"
    return {
        "loss": f"{type(loss).__name__}, link {type(link).__name__}, {path.iterations} iteration"
        + "s" * (path.iterations > 1),
        "kernel": f"{textwrap.shorten(repr(kernel), 240)}; {len(chosen.model.centers):,} centres",
        "λ": why,
    }


def _sample_facts(figures: Diagnostics) -> dict[str, str]:
    facts = {"samples": f"{figures.rows_p:,} rows from P, {figures.rows_q:,} from Q"}
    counts = zip("PQ", figures.head_counts, strict=True)
    if counted := [f"{count:,.0f} in {side}" for side, count in counts if count is not None]:
        facts["samples"] += f", repeated to stand for head counts of {' and '.join(counted)}"
    if figures.is_nested:
        facts["samples"] += "; the smaller is a part of the other, and is compared with the rest"
    if figures.groups:
        facts["groups"] = (
            f"{figures.groups[0]:,} in P and {figures.groups[1]:,} in Q; their dependence "
            f"multiplies the noise by {figures.design_effect:.1f}"
        )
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
    for i in np.sort(figures.least_balanced(BALANCE_ROWS)):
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
    return (
        np.array(means, "int64")
        .astype("datetime64[s]")
        .astype(f"datetime64[{unit}]")
        .astype(str)
        .tolist()
    )
