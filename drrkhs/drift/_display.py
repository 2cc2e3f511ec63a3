"""A report as text, and as HTML with pictures. Users' text is escaped."""

import textwrap
from dataclasses import dataclass, field
from html import escape

from drrkhs.drift._margins import Margin

COLORS = "#D55E00", "#0072B2"  # of P and of Q, as in the plots
WIDTH, HEIGHT, TEXT = 260, 44, 10


@dataclass(frozen=True)
class Section:
    """A table whose first row names its columns, with a picture for each other row or for none."""

    title: str
    rows: list[list[str]]
    pictures: list[Margin] = field(default_factory=list)


def as_text(paragraphs: list[str], sections: list[Section]) -> str:
    lines = [textwrap.fill(paragraph, 98) for paragraph in paragraphs]
    for section in sections:
        widths = [max(map(len, column)) for column in zip(*section.rows, strict=True)]
        lines += ["", textwrap.fill(section.title, 98)]
        lines += ["  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in section.rows]
    return "\n".join(lines)


def as_html(paragraphs: list[str], sections: list[Section]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        style = "text-align:left;padding:2px 10px"
        return "<tr>" + "".join(f'<{tag} style="{style}">{c}</{tag}>' for c in cells) + "</tr>"

    # These classes keep MathJax away from a dollar sign in a name.
    parts = ['<div class="tex2jax_ignore mathjax_ignore">']
    parts.append(f"<p><strong>{escape(paragraphs[0])}</strong></p>")
    parts += [f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs[1:]]
    for section in sections:
        head, *body = ([escape(cell) for cell in cells] for cells in section.rows)
        if section.pictures:
            head.append(
                " ".join(
                    f'<span style="color:{c}">■ {s}</span>'
                    for c, s in zip(COLORS, "PQ", strict=True)
                )
            )
            body = [[*cells, _picture(m)] for cells, m in zip(body, section.pictures, strict=True)]
        parts += [f"<p>{escape(section.title)}</p><table>", row("th", head)]
        parts += [*(row("td", cells) for cells in body), "</table>"]
    return "".join(parts) + "</div>"


def _picture(margin: Margin) -> str:
    """Both samples' bars side by side. A number's blanks stand apart, at the right."""
    count, has_gap = len(margin.labels), not margin.is_discrete and margin.labels[-1] == "blank"
    step, parts = (WIDTH - 30 * has_gap) / count, []
    for at, (label, shares) in enumerate(zip(margin.labels, margin.shares.T, strict=True)):
        left = at * step + 30 * (has_gap and at == count - 1)
        for side, share in enumerate(shares):
            height = HEIGHT * share / margin.shares.max()
            parts.append(
                f'<rect x="{left + (0.1 + 0.4 * side) * step:.1f}" y="{HEIGHT - height:.1f}" '
                f'width="{0.4 * step:.1f}" height="{height:.1f}" fill="{COLORS[side]}">'
                f"<title>{escape(label)} {share:.1%}</title></rect>"
            )
        if margin.is_discrete:
            letters = int(step / (0.55 * TEXT))
            shown = label if len(label) <= letters else label[: letters - 1] + "…" * (letters > 2)
            x, anchor = left + step / 2, "middle"
        else:
            shown, (x, anchor) = label, (left + step, "end") if at else (left, "start")
        parts.append(
            f'<text x="{x:.1f}" y="{HEIGHT + TEXT + 2}" text-anchor="{anchor}">'
            f"{escape(shown)}</text>"
        )
    return (
        f'<svg width="{WIDTH}" height="{HEIGHT + TEXT + 6}" font-size="{TEXT}" '
        f'fill="currentColor" role="img">{"".join(parts)}</svg>'
    )
