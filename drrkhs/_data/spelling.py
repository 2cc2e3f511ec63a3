"""When text is numbers, and what to say of text whose meaning is in doubt."""

import re
import textwrap
from collections import Counter
from collections.abc import Hashable, Iterable

import numpy as np

from drrkhs._data.cells import BLANK_WORDS, MISSING_WORDS, NUMBER, Column

FEW_VALUES = 32  # more are measurements, whose format may differ between two files
SPELLINGS = {
    "dates": re.compile(
        r"\d{1,4}([/.-])\d\d?\1\d{1,4}\b.*|\d{4}[/-]\d\d?|\d\d?:\d\d.*"
        r"|(?=.*\d).*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\b.*",
        re.I,
    ),
    "numbers": re.compile(r"(?!0\d+$)[$€£¥(<>+−\s-]*\d[\d.,'’\s]*(\s[a-z]{1,3}|[%$€£)-])?", re.I),
}
PROSE_WORDS = 5  # more than a name or a written date has
CURES = {
    "dates": "Convert it, as with pandas.to_datetime(column, format=...)",
    "numbers": "Convert it, as with pandas.to_numeric, or read_csv's decimal= and thousands=",
}


def merged_texts(sides: list[Column]) -> tuple[str, str] | None:
    """Two different texts that would be one value, if these columns were read as numbers."""
    words = [
        {text.strip() for text in set(side.present)} | ({""} if side.missing.any() else set())
        for side in sides
        if side.kind == "category"
    ]
    together = set().union(*words)
    if len(together) <= FEW_VALUES:
        return _merged(together, np.float32)
    return next(filter(None, (_merged(own, np.float64) for own in words)), None)


def _merged(words: set[str], precision: type) -> tuple[str, str] | None:
    blanks = sorted(word for word in words if word.lower() in BLANK_WORDS)
    meanings = {"" if word.lower() in MISSING_WORDS else word.lower(): word for word in blanks}
    if len(meanings) > 1:
        return tuple(meanings.values())[:2]  # type: ignore[return-value]
    numbers = [
        word for word in sorted(words) if NUMBER.fullmatch(word) and np.isfinite(float(word))
    ]
    middle = float(np.median(np.array(numbers, float))) if numbers else 0.0
    seen: dict[float, str] = {}
    for word in numbers:
        if word.isdigit() and f"{float(word):.0f}" != word:
            return word, f"{float(word):.0f}"
        unsigned = word.lstrip("+-")  # −0.0 is what rounding leaves
        twin = seen.setdefault(precision(float(word) - middle), word)
        if twin.lstrip("+-") != unsigned:
            return twin, word
    return None


def looks_like(values: Iterable[str], fewest: int = 11) -> str | None:
    """ "dates" or "numbers", if nearly all of these different texts are spelt like those."""
    texts = list(values)
    for kind, spelling in SPELLINGS.items():
        alike = sum(len(text) < 50 and bool(spelling.fullmatch(text)) for text in texts)
        if alike >= fewest and alike > 0.9 * len(texts):
            return kind
    return None


def not_numbers(texts: Iterable[str]) -> list[str]:
    return sorted(text for text in set(texts) if not NUMBER.fullmatch(text.strip()))


def case_twins(labels: Iterable[str]) -> list[list[str]]:
    """The sets of different labels that differ only in case."""
    twins: dict[str, list[str]] = {}
    for label in sorted(set(labels)):
        twins.setdefault(label.casefold(), []).append(label)
    return [each for each in twins.values() if len(each) > 1]


def _is_prose(values: list[str], rows: int) -> bool:
    """Whether these different texts seldom repeat, and have many words."""
    is_varied = len(values) > max(rows / 3, FEW_VALUES)
    return is_varied and np.median([len(text.split()) for text in values]) >= PROSE_WORDS


def text_notes(name: Hashable, sides: list[Column], tallies: list[Counter]) -> list[str]:
    """Warnings about a column of categories, from each side's tally. It refuses an identifier."""
    values = sorted(set().union(*tallies))
    notes = []
    if any(side.is_text for side in sides) and (kind := looks_like(values)):
        merged = merged_texts(sides) if len(values) > FEW_VALUES else None
        odd = not_numbers(values)
        if merged or odd:
            cause = (
                f"both {merged[0]!r} and {merged[1]!r}" if merged else f"text such as {odd[0]!r}"
            )
            notes.append(
                f"Column {name!r} looks like {kind}, but holds {cause}, so its values would be "
                f"unrelated categories. {CURES[kind]}; or make it categorical."
            )
    rows = [len(side.values) for side in sides]
    if _is_prose(values, sum(rows)):
        raise ValueError(
            f"Column {name!r} holds free text, such as {textwrap.shorten(values[0], 40)!r}. Embed "
            "it first, as with a sentence encoder, and pass the vectors in its place; or drop it. "
            "If it spells vectors, as a CSV file leaves them, save the table as Parquet instead."
        )
    if all(len(tally) > max(0.9 * size, 8) for tally, size in zip(tallies, rows, strict=True)):
        raise ValueError(
            notes[0]
            if notes
            else f"Column {name!r} is text with {len(values):,} different values in {sum(rows):,} "
            "rows, like an identifier. Drop it, convert it to numbers or times, or embed it."
        )
    twins = case_twins(values)
    if twins:
        shown = "; ".join(" and ".join(map(repr, each[:3])) for each in twins[:3])
        notes.append(
            f"Column {name!r} has labels that differ only in case: {shown}. They count as "
            "different categories. If they are one, spell them alike, as with .str.lower()."
        )
    return notes
