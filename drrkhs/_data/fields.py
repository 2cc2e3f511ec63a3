"""How one column becomes numbers, on the host and in float64."""

import math
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from drrkhs._data.cells import Column, Kind, blank_column, cleaned, parsed
from drrkhs._data.spelling import merged_texts, not_numbers, text_notes
from drrkhs._data.tables import listed

Warn = Callable[[str], object]

MAX_FLAGS = 500  # of one column. Its other values share one
FEW_VALUES = 32  # up to here, even a rare value has its own flag
FEWEST_ROWS = 4  # of any other value with its own flag
MAX_FLAG_CELLS = 2**27  # rows × flags of one column
MAX_CODES = 200_000  # of one column. float32 holds them exactly
SUMMARY_ROWS = 20_000  # of each sample, for the centre and the scale
LARGEST = 1e15  # so that a stray value's square is finite in float32


class Apart(str):
    """A warning that the samples do not overlap. Where drift is sought, it is just a `finding`."""

    finding: str

    @classmethod
    def of(cls, finding: str, consequence: str) -> "Apart":
        warning = cls(f"{finding} {consequence}")
        warning.finding = finding
        return warning


@dataclass(frozen=True)
class Field:
    """One column as (value − center)/scale or as a flag for each category; then its other flags.

    Attributes:
        has_rare: Whether all other categories share one flag.
        rare: Those that the fit saw, which only spares them a warning. A saved file keeps none.
        verbatim: Whether labels are matched with their spaces, as files before format 3 hold them.
        has_blanks: Whether blank cells have a flag, which comes last.
        fill: The number that stands in a blank cell.
        single: Whether numbers are rounded to float32 first, so that both types give equal values.
        zoned: Whether times have a zone; None if that is not known.
        is_binary: Whether the fitted numbers had two values at most.
        shape: That of a vector, whose coordinates share one centre and one scale.
        codes: The categories that a network looks up, if they are many. The first has the code 1,
            and a rare or blank one has 0.
    """

    name: Hashable
    kind: Kind
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()
    has_rare: bool = False
    rare: tuple[str, ...] = ()
    verbatim: bool = False
    has_blanks: bool = False
    fill: float = 0.0
    single: bool = False
    zoned: bool | None = None
    is_binary: bool = False
    shape: tuple[int, ...] = ()
    codes: tuple[str, ...] = ()

    @property
    def suffixes(self) -> list[str]:
        """What follows the name in the label of each encoded column."""
        own = [f" = {value}" for value in self.categories] if self.kind == "category" else [""]
        if self.kind == "vector":
            own = [str(list(index)) for index in np.ndindex(self.shape)]
        return own + [" is rare"] * self.has_rare + [" is blank"] * self.has_blanks

    @property
    def size(self) -> int:
        """How many of its encoded columns hold values. They come before its flags."""
        return 0 if self.kind == "category" else math.prod(self.shape)

    @property
    def width(self) -> int:
        return self.size + len(self.categories) + self.has_rare + self.has_blanks

    def conformed(self, column: Column, argument: str, other: str) -> Column:
        """`column` as this field's kind, if it can be read as that."""
        if self.kind != "category":
            column = parsed(column)
        elif not self.verbatim:
            column = cleaned(column)
        if column.missing.all():
            is_same = (column.kind, column.values.shape[1:]) == (self.kind, self.shape)
            return column if is_same else blank_column(self.kind, len(column.values), self.shape)
        if column.kind != self.kind:
            odd = not_numbers(column.present) if column.kind == "category" else []
            raise TypeError(
                f"Column {self.name!r} is a {column.kind} in {argument} but a {self.kind} in "
                f"{other}{f', and holds {odd[0]!r}' if odd else ''}. Convert it to the same type "
                "in both."
            )
        if column.values.shape[1:] != self.shape:
            raise ValueError(
                f"Column {self.name!r} has vectors of shape {column.values.shape[1:]} in "
                f"{argument} but {self.shape} in {other}. Make both with the same encoder."
            )
        if self.zoned not in (None, column.zoned):
            zoned, naive = (argument, other) if column.zoned else (other, argument)
            raise TypeError(
                f"Column {self.name!r} has a time zone in {zoned} but none in {naive}, so its "
                "times cannot be compared. Give both a zone, as with .dt.tz_localize(...)."
            )
        return column

    def encode(self, column: Column, argument: str, out: np.ndarray, warn: Warn) -> None:
        """Write a conformed column into `out`, which holds zeros."""
        missing = column.missing
        if self.kind == "category":
            missing = self._flag(column, argument, out, warn)
        else:
            values = column.values.astype(float)  # the one copy, since a column may be long
            values[missing] = self.fill
            reach = LARGEST * self.scale
            values.clip(self.center - reach, self.center + reach, out=values)
            if self.single:
                values[:] = values.astype(np.float32)
            values -= self.center
            np.divide(values.reshape(len(out), self.size), self.scale, out=out[:, : self.size])
        if self.has_blanks:
            out[:, -1] = missing
        elif missing.any():
            reading = "none of the known categories" if self.kind == "category" else "the median"
            warn(
                f"Column {self.name!r} of {argument} has {missing.sum():,} missing cells, and the "
                f"fit has seen none. They count as {reading}."
            )

    def coded(self, column: Column) -> np.ndarray:
        index = {category: code for code, category in enumerate(self.codes, 1)}
        return np.fromiter(map(index.get, column.values, repeat(0)), int)

    def _flag(self, column: Column, argument: str, out: np.ndarray, warn: Warn) -> np.ndarray:
        """Set each row's flag, and return the rows that are blank."""
        index = dict.fromkeys(self.rare, len(self.categories))
        index |= {category: place for place, category in enumerate(self.categories)}
        codes = np.fromiter(map(index.get, column.values, repeat(-1)), int)
        missing = column.missing & (codes < 0)
        unseen = (codes < 0) & ~missing
        if unseen.any() and self.has_rare == bool(self.rare):  # or else they may have been seen
            warn(
                f"Column {self.name!r} of {argument} has categories that the fit has not seen: "
                f"{listed(set(column.values[unseen]))}. They count as "
                + ("rare ones." if self.rare else "none of the known ones.")
            )
        codes[unseen] = len(self.categories) if self.has_rare else -1
        out[codes >= 0, codes[codes >= 0]] = 1
        return missing


def common_kind(name: Hashable, p: Column, q: Column) -> tuple[Column, Column]:
    """Both samples' columns as one kind.

    Text counts as numbers or dates if all of it is, and no two different texts would be one value.
    """
    known = [side for side in (p, q) if not side.missing.all()] or [p]
    spelt = [parsed(side) if side.is_text else side for side in known]
    spelt = [side for side in spelt if not side.missing.all()]
    if all(side.kind == "category" for side in known):
        first = spelt[0] if len({side.kind for side in spelt}) == 1 else known[0]
    else:
        first = next(side for side in known if side.kind != "category")
    if first.kind != "category" and (merged := merged_texts(known)):
        if any(side.kind != "category" for side in known):
            raise TypeError(
                f"Column {name!r} is a {first.kind} in one sample, and text in the other, where "
                f"{merged[0]!r} and {merged[1]!r} would be one value. Convert it to the same type "
                "in both."
            )
        first = known[0]
    field = Field(name, first.kind, zoned=first.zoned, shape=first.values.shape[1:])
    return field.conformed(p, "x_p", "x_q"), field.conformed(q, "x_q", "x_p")


def number_field(
    name: Hashable, sides: list[Column], *, center: bool, scale: bool, dtype: np.dtype
) -> tuple[Field, list[str]]:
    """The field of numbers, times, durations or vectors, and warnings about it."""
    middle, spread = _middle_and_spread([side.present for side in sides])
    shape = sides[0].values.shape[1:]
    ends = None if shape else _two_values([side.present for side in sides])
    is_binary = ends is not None
    if ends is not None and scale:
        spread = float(np.ptp(ends)) or spread
    is_lossless = abs(middle) < 1e3 * spread and 1e-20 < spread < 1e20
    is_single = [side.values.dtype == np.float32 for side in sides]
    field = Field(
        name,
        sides[0].kind,
        center=middle if center else 0.0,
        scale=spread if scale else 1.0,
        has_blanks=any(side.missing.any() for side in sides),
        fill=middle,
        single=any(is_single) or bool(is_lossless and dtype == np.float32),
        zoned=any(side.zoned for side in sides),
        is_binary=is_binary,
        shape=shape,
    )
    if center or abs(middle) * np.finfo(dtype).eps <= 1e-3 * spread:
        return field, []
    return field, [
        f"Column {name!r} lies near {middle:.3g}, where {np.dtype(dtype)} loses its "
        "detail, and this kernel does not allow centring. Centre the column yourself."
    ]


def category_field(
    name: Hashable, sides: list[Column], *, pooled: bool, coded: bool
) -> tuple[Field, list[str]]:
    """The field of categories, and warnings about it. If `pooled`, rare values share a flag.

    If `coded`, many values get codes; and where flags could not hold them all, few get flags.
    """
    tallies = [Counter(side.present) for side in sides]
    rows = [len(side.values) for side in sides]
    total = tallies[0] + tallies[1]
    notes = text_notes(name, sides, tallies)
    own = common = set(total)
    codes = set()
    is_many = len(total) > (FEW_VALUES if pooled else MAX_FLAGS)
    if is_many:
        most = np.clip(MAX_FLAG_CELLS // sum(rows), FEW_VALUES, MAX_FLAGS)
        codes = _frequent(total, MAX_CODES) if coded else set()
        common = _frequent(total, most)
        own = _frequent(total, FEW_VALUES) if len(codes) > most else common

    for argument, here, there in (("x_p", 0, 1), ("x_q", 1, 0)):
        # A value with fewer rows may well be on one side by chance.
        chance = np.log(20 * (len(total) if is_many else 2)) / np.log(sum(rows) / rows[here])
        alone = [v for v in common if tallies[here][v] > chance and not tallies[there][v]]
        if alone:
            notes.append(
                Apart.of(
                    f"Column {name!r} has categories in {argument} only: {listed(alone)}.",
                    "The samples do not overlap there, so the ratio is an extrapolation.",
                )
            )
    field = Field(
        name,
        "category",
        categories=tuple(sorted(own)),
        has_rare=len(own) < len(total),
        rare=tuple(sorted(set(total) - own)),
        has_blanks=any(side.missing.any() for side in sides),
        codes=tuple(sorted(codes)),
    )
    return field, notes


def _frequent(tally: Counter, most: int) -> set[str]:
    """At most so many values. Equally frequent ones are all kept, or all left out."""
    counts = [count for _, count in tally.most_common(most + 1)]
    fewest = max(FEWEST_ROWS, counts[most] + 1 if len(counts) > most else 0)
    return {value for value, count in tally.items() if count >= fewest}


def _two_values(sides: list[np.ndarray]) -> np.ndarray | None:
    """The least and the largest, if there are no others. The first rows mostly show a third."""
    for rows in slice(100), slice(None):
        values = np.hstack([side[rows] for side in sides], dtype=float)
        ends = np.array([values.min(), values.max()]) if len(values) else np.zeros(2)
        if not np.isin(values, ends).all():
            return None
    return ends


def _middle_and_spread(sides: list[np.ndarray]) -> tuple[float, float]:
    """The median, and the median distance from it of the values that differ from it."""
    few = [side[:: 1 + side.size // SUMMARY_ROWS].ravel() for side in sides]
    values = np.concatenate(few, dtype=float)
    middle = np.median(values) if len(values) else 0.0
    gaps = np.abs(values - middle)
    coarsest = np.float32 if any(side.dtype == np.float32 for side in sides) else np.float64
    gaps = gaps[gaps > 4 * np.finfo(coarsest).eps * abs(middle)]  # smaller ones are rounding
    return float(middle), float(np.median(gaps)) if len(gaps) else max(abs(float(middle)), 1.0)
