"""Paragraphs and tables, as text and as HTML. Users' text is escaped."""

import textwrap
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple, Self

WIDTH = 98


class Section(NamedTuple):
    """A title or a note, and then any rows.

    Attributes:
        rows: The first names the columns; or, if `are_facts`, each is a name and its statement.
        are_numbers: Whether the columns after the first are set to the right.
        pictures: Markup to follow each row, in HTML only.
    """

    text: str
    rows: Sequence[Sequence[str]] = ()
    are_facts: bool = False
    are_numbers: bool = False
    pictures: Sequence[str] = ()


class Display(str):
    """Text that a notebook shows as HTML."""

    html: str

    @classmethod
    def of(cls, *sections: Section) -> Self:
        display = cls("\n\n".join("\n".join(_lines(section)) for section in sections))
        markup = "".join(_markup(each, each is sections[0]) for each in sections)
        # These classes keep MathJax away from a dollar sign in a name.
        display.html = f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'
        return display

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def _lines(section: Section) -> Iterator[str]:
    yield from textwrap.wrap(section.text, WIDTH)
    widths = [max(map(len, column)) for column in zip(*section.rows, strict=True)]
    justify = str.rjust if section.are_numbers else str.ljust
    for name, *cells in section.rows:
        head = f"  {name:<{widths[0]}}  "
        if section.are_facts:
            indent = " " * len(head)
            yield textwrap.fill(cells[0], WIDTH, initial_indent=head, subsequent_indent=indent)
        else:
            yield (head + "  ".join(map(justify, cells, widths[1:]))).rstrip()


def _markup(section: Section, is_first: bool) -> str:
    title = f"<strong>{escape(section.text)}</strong>" if is_first else escape(section.text)
    rows = []
    for index, row in enumerate(section.rows):
        tag = "td" if index or section.are_facts else "th"
        cells = [*map(escape, row), *section.pictures[index : index + 1]]
        sides = ["left"] + ["right" if section.are_numbers else "left"] * len(cells)
        cell = f'<{tag} style="text-align:{{}};padding:2px 10px">{{}}</{tag}>'
        rows.append(f"<tr>{''.join(map(cell.format, sides, cells))}</tr>")
    return f"<p>{title}</p>" + (f"<table>{''.join(rows)}</table>" if rows else "")
