"""Turn a table into the array on which a model acts."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from drrkhs._data.cells import Column
from drrkhs._data.fields import Apart, Field, Warn, category_field, common_kind, number_field
from drrkhs._data.tables import Data, Table, read
from drrkhs._util import checks

MAX_COLUMNS = 20_000
BLANK_CHANCE = 0.02


@dataclass(frozen=True)
class Encoding:
    """The fields of a fit, in the order of the numerator's columns.

    An encoded row holds their values and flags, and then the code of each field that has codes.
    Codes are no quantities, so whatever has a value "for each encoded column" leaves them out.
    """

    fields: tuple[Field, ...]
    named: bool
    dtype: str
    library: str | None = None  # of the user's DataFrames
    image: tuple[int, ...] = ()  # the shape of an array's rows, if they have several axes

    @property
    def labels(self) -> list[str]:
        """A name for each encoded column."""
        pairs = zip(self.fields, self.names, strict=True)
        return [name + suffix for field, name in pairs for suffix in field.suffixes]

    @property
    def names(self) -> list[str]:
        """A name for each field."""
        return [str(f.name) if self.named else f"column {f.name}" for f in self.fields]

    @cached_property
    def slices(self) -> list[slice]:
        """The encoded columns of each field."""
        ends = np.cumsum([field.width for field in self.fields]).tolist()
        return [slice(end - field.width, end) for field, end in zip(self.fields, ends, strict=True)]

    @cached_property
    def owners(self) -> np.ndarray:
        """The field of each encoded column."""
        return np.repeat(np.arange(len(self.fields)), [field.width for field in self.fields])

    @property
    def coded(self) -> dict[int, int]:
        """The column of each field that has codes."""
        fields = [index for index, field in enumerate(self.fields) if field.codes]
        return {field: column for column, field in enumerate(fields, len(self.owners))}

    @property
    def width(self) -> int:
        return len(self.owners) + len(self.coded)

    def without_codes(self, encoded: np.ndarray) -> np.ndarray:
        return encoded[:, : len(self.owners)]

    @cached_property
    def is_value(self) -> np.ndarray:
        """For each encoded column, whether it is no flag."""
        return np.concatenate([np.arange(field.width) < field.size for field in self.fields])

    @property
    def numbers(self) -> list[int]:
        """The columns of values, but for those with two, which are as good as flags."""
        is_binary = np.array([field.is_binary for field in self.fields])[self.owners]
        return np.flatnonzero(self.is_value & ~is_binary).tolist()

    @cached_property
    def vectors(self) -> list[tuple[int, ...]]:
        """The columns of all plain numbers together, and then those of each vector."""
        kinds = np.array([field.kind for field in self.fields])[self.owners]
        own = (self.owners == j for j, field in enumerate(self.fields) if field.kind == "vector")
        masks = kinds == "number", *own
        return [tuple(np.flatnonzero(mask & self.is_value).tolist()) for mask in masks]

    @property
    def centers(self) -> np.ndarray:
        """What was subtracted from each encoded column."""
        return np.array([field.center for field in self.fields])[self.owners] * self.is_value

    @property
    def units(self) -> np.ndarray:
        """What each was then divided by."""
        return np.where(self.is_value, np.array([f.scale for f in self.fields])[self.owners], 1)

    def read(self, argument: str, data: Data) -> Table:
        return read(argument, data, [field.name for field in self.fields] if self.named else None)

    def __call__(self, argument: str, data: Data) -> np.ndarray:
        """Read, check and encode new points."""
        table = self.read(argument, data)
        if len(table) == 0 and not table.named:
            return np.zeros((0, self.width), self.dtype)
        return self.encode(table, np.ones(len(table), bool))

    def columns(self, table: Table, used: np.ndarray, other: str = "the fit") -> Iterator[Column]:
        """Each field's checked cells in the rows that are `used`. The others may hold anything."""
        table.check_image(self.image, other)
        columns = table.matched([field.name for field in self.fields], self.named, other)
        for field, column in zip(self.fields, columns, strict=True):
            column = field.conformed(column.take(used), table.argument, other)
            check_finite(table.argument, field.name, column, used)
            yield column

    def encode(self, table: Table, used: np.ndarray, warn: Warn = checks.warn) -> np.ndarray:
        """The rows that are `used`."""
        encoded = np.zeros((np.count_nonzero(used), self.width), self.dtype)
        columns = self.columns(table, used)
        for index, (field, column) in enumerate(zip(self.fields, columns, strict=True)):
            field.encode(column, table.argument, encoded[:, self.slices[index]], warn)
            if field.codes:
                encoded[:, self.coded[index]] = field.coded(column)
        return encoded

    def cells(self, encoded: np.ndarray) -> np.ndarray:
        """A category's place, and each other value; infinity if it is blank."""
        if self.is_value.all():
            return encoded
        cells = []
        for field, place in zip(self.fields, self.slices, strict=True):
            own = encoded[:, place]
            if field.kind == "category":
                cells.append(own.argmax(axis=1)[:, None].astype(own.dtype))
            else:
                cells.append(
                    np.where(own[:, -1:] * field.has_blanks > 0, np.inf, own[:, : field.size])
                )
        return np.hstack([*cells, encoded[:, len(self.owners) :]])

    def unrounded(self) -> "Encoding":
        """The same, in float64."""
        fields = tuple(replace(field, single=False) for field in self.fields)
        return replace(self, fields=fields, dtype="float64")

    def means(self, table: Table, sample_x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each encoded column, before any rounding, and without a number's blank cells.

        `weights` are those of the table's rows, and `sample_x` encodes those that are not 0.
        """
        used = weights != 0
        kept = weights[used]
        means = np.einsum("i,ij->j", kept, self.without_codes(sample_x))  # with no copy in float64
        means /= kept.sum()
        columns = table.matched([field.name for field in self.fields], self.named, "the fit")
        for field, column, place in zip(self.fields, columns, self.slices, strict=True):
            if field.kind != "category":
                column = field.conformed(column.take(used), table.argument, "the fit")
                if len(present := np.subtract(column.present, field.center, dtype=float)):
                    own = kept[~column.missing] if column.missing.any() else kept
                    mean = np.einsum("i,i...->...", own, present) / own.sum()
                    means[place][: field.size] = np.ravel(mean) / field.scale
        return means

    def restore(self, encoded: np.ndarray) -> np.ndarray:
        """Encoded values in the columns' own units; a flag stays a flag."""
        return encoded * self.units + self.centers

    def standardize(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `restore`."""
        return (values - self.centers) / self.units

    def is_filled(self, encoded: np.ndarray) -> np.ndarray:
        """For each encoded cell, whether it is more than the stand-in for a blank number."""
        filled = np.ones((len(encoded), len(self.owners)), bool)
        for field, place in zip(self.fields, self.slices, strict=True):
            if field.has_blanks and field.kind != "category":
                filled[:, place][:, :-1] = encoded[:, place][:, -1:] == 0
        return filled


def fit_encoding(
    p: Table, q: Table, rows: list[np.ndarray], *, center: bool, scale: bool, dtype: np.dtype,
    coded: bool = False,
) -> tuple[Encoding, list[str]]:  # fmt: skip
    """The encoding of two samples, and warnings about it. `rows` indexes their observations."""
    fields = []
    notes = []
    for name, sides in paired_columns(p, q, rows):
        if sides[0].kind == "category":
            field, said = category_field(name, sides, pooled=scale, coded=coded)
        else:
            field, said = number_field(name, sides, center=center, scale=scale, dtype=dtype)
        fields.append(field)
        notes += said + _one_sided_blanks(name, sides)
    _refuse_width(sum(field.width for field in fields))
    library = p.library or q.library
    return Encoding(
        tuple(fields), p.named, np.dtype(dtype).name, library, p.image or q.image
    ), notes


def encoding_of(table: Table, dtype: np.dtype) -> tuple[Encoding, list[str]]:
    """The same for one table."""
    rows = np.arange(len(table))
    return fit_encoding(table, table, [rows, rows], center=True, scale=True, dtype=dtype)


def paired_columns(
    p: Table, q: Table, rows: list[np.ndarray]
) -> Iterator[tuple[Hashable, list[Column]]]:
    """Each column's name, and its cells in these rows of both tables, as one kind."""
    names = list(p.columns)
    q.check_image(p.image, "x_p")
    columns_q = q.matched(names, p.named, "x_p")
    p.matched(list(q.columns), q.named, "x_q")
    _refuse_width(len(names))
    # A mask of all rows copies nothing.
    rows = [
        np.ones(len(own), bool) if np.array_equal(own, np.arange(len(table))) else own
        for own, table in zip(rows, (p, q), strict=True)
    ]
    for name, column_p, column_q in zip(names, p.columns.values(), columns_q, strict=True):
        sides = list(common_kind(name, column_p.take(rows[0]), column_q.take(rows[1])))
        for table, side, taken in zip((p, q), sides, rows, strict=True):
            check_finite(table.argument, name, side, taken)
        yield name, sides


def blank_rows(argument: str, columns: Iterable[Column], rows: np.ndarray) -> list[str]:
    """A warning if more of these `rows` are wholly blank than their columns' blanks explain."""
    is_blank = np.ones(len(rows), bool)
    expected = float(len(rows))
    for column in columns:
        missing = column.missing[rows]
        is_blank &= missing
        expected *= missing.mean()
        if not is_blank.any():
            return []
    count = int(np.count_nonzero(is_blank))
    if special.pdtrc(count - 1, expected) > BLANK_CHANCE:
        return []
    return [
        f"{argument} has {count:,} row{'s' * (count > 1)} in which every cell is blank (first at "
        f"row {rows[is_blank.argmax()]}), as a file's lines of bare separators give. Each counts "
        'as an observation. If it is none, drop it, as with .dropna(how="all").'
    ]


def _refuse_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise ValueError(
            f"The samples have {columns:,} columns, and the limit is {MAX_COLUMNS:,}. If each "
            "point is a column, transpose them; otherwise reduce the dimension first."
        )


def check_finite(argument: str, name: Hashable, column: Column, rows: np.ndarray) -> None:
    """`rows` picked the column's cells from the user's, as a mask or as indices."""
    if column.kind != "category" and (bad := np.isinf(column.values)).any():
        bad = bad.reshape(len(bad), -1).any(axis=1)
        places = np.unique((np.flatnonzero(rows) if rows.dtype == bool else rows)[bad])
        raise ValueError(
            f"{argument} has {len(places)} infinite value{'s' * (len(places) > 1)} in column "
            f"{name!r} (first at row {places[0]}). Replace them, or make them NaN to count them "
            "as missing."
        )


def _one_sided_blanks(name: Hashable, sides: list[Column]) -> list[str]:
    blank = [side.missing.all() for side in sides]
    if blank[0] == blank[1]:
        return []
    return [
        Apart.of(
            f"Column {name!r} is blank in every row of {'x_p' if blank[0] else 'x_q'}.",
            "The samples do not overlap where it is filled in. Drop it.",
        )
    ]
