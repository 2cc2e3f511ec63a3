"""The kinds of column, and how to read each from an array of any dtype."""

import datetime
import math
import numbers
import re
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import narwhals as nw
import numpy as np

from drrkhs._util import Numbers, checks, clean_label

Kind = Literal["number", "time", "duration", "category", "vector"]

MISSING_WORDS = {"", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null"}  # which all say the same
BLANK_WORDS = MISSING_WORDS | {"none", "?", "-", "."}  # each of these may have its own meaning
NUMBER = re.compile(r"[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|[+-]?inf(inity)?", re.I)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d.*)?")


@dataclass(frozen=True)
class Column:
    """Numbers (seconds, for times and durations), or strings for a category.

    Attributes:
        values: One for each row, or an array of any shape for each if they are vectors.
        missing: The blank cells, whose values mean nothing.
        is_text: Whether the strings came as plain text, and so may spell numbers or dates.
        zoned: Whether times came with a zone. They are then in UTC.
    """

    kind: Kind
    values: np.ndarray
    missing: np.ndarray
    is_text: bool = False
    zoned: bool = False

    def take(self, rows: np.ndarray) -> Self:
        if rows.dtype == bool and rows.all():
            return self
        return replace(self, values=self.values[rows], missing=self.missing[rows])

    @property
    def present(self) -> np.ndarray:
        return self.values[~self.missing] if self.missing.any() else self.values

    def spread(self, missing: np.ndarray) -> Self:
        """With blank cells put in where `missing` is true."""
        if not missing.any():
            return self
        shape = len(missing), *self.values.shape[1:]
        values = np.full(shape, "" if self.kind == "category" else 0, self.values.dtype)
        blank = missing.copy()
        values[~missing] = self.values
        blank[~missing] = self.missing
        return replace(self, values=values, missing=blank)


def blank_column(kind: Kind, rows: int, shape: tuple[int, ...] = ()) -> Column:
    values = np.full(rows, "", object) if kind == "category" else np.zeros((rows, *shape))
    return Column(kind, values, np.ones(rows, bool))


def from_series(label: str, series: nw.Series) -> Column:
    dtype = series.dtype
    if dtype == nw.Struct:
        raise TypeError(f"{label} has dtype {dtype}. Give each of its parts a column, or drop it.")
    missing = series.is_null().to_numpy().astype(bool)
    if dtype in (nw.String, nw.Categorical, nw.Enum, nw.Int128, nw.UInt128):  # NumPy has none
        cells = np.fromiter(series.to_list(), object, len(series))[~missing]
        is_labelled = dtype in (nw.Categorical, nw.Enum)
        column = _categories(cells.tolist()) if is_labelled else from_array(label, cells)
        return column.spread(missing)
    present = series.drop_nulls() if missing.any() else series
    if dtype == nw.Datetime and dtype.time_zone is not None:  # type: ignore[attr-defined]
        in_utc = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        column = replace(from_array(label, in_utc.to_numpy()), zoned=True)
    else:
        column = from_array(label, present.to_numpy())
    return column.spread(missing)


def from_array(label: str, values: np.ndarray) -> Column:
    """An array as a column. If it is not flat, each row is a vector."""
    if values.ndim > 1:
        return _vectors(label, values)
    if np.ma.isMaskedArray(values):
        missing = np.ma.getmaskarray(values)
        return from_array(label, np.asarray(values)[~missing]).spread(missing)
    match values.dtype.kind:
        case "O" | "U" | "S" | "T":
            cells = values.tolist()
            if set(map(type, cells)) == {str}:  # the quick way
                return replace(_categories(cells), is_text=True)
            missing = np.array([_is_blank(cell) for cell in cells], bool)
            present = [cell for cell, blank in zip(cells, missing, strict=True) if not blank]
            return _from_objects(label, present).spread(missing)
        case "M":
            since_epoch = values.astype("datetime64[us]") - np.datetime64(0, "us")
            return _numbers(since_epoch / np.timedelta64(1, "s"), "time")
        case "m":
            return _numbers(values / np.timedelta64(1, "s"), "duration")
    return _exact_numbers(label, values)


def read_cell(label: str, cell: object, kind: Kind | None = None) -> Column:
    """One value, with which a user names cells of a column of this kind."""
    if kind == "category" and not _is_blank(cell):
        return cleaned(_categories([cell]))
    return parsed(from_array(label, np.fromiter([cell], object)))


def cleaned(column: Column) -> Column:
    """Categories under their clean labels. Any other column is returned as it is."""
    if column.kind != "category":
        return column
    labels = {text: clean_label(text) for text in set(column.values)}
    if all(text == label for text, label in labels.items()):
        return column
    return replace(column, values=np.array([labels[text] for text in column.values], object))


def parsed(column: Column) -> Column:
    """Text that spells numbers or ISO dates, as those. Any other column is returned as it is.

    A leading zero marks a code, such as a postcode, which stays a category.
    """
    if column.kind != "category":
        return column
    words = {text: text.strip() for text in set(column.present)}
    words = {text: word for text, word in words.items() if word.lower() not in BLANK_WORDS}
    if all(map(NUMBER.fullmatch, words.values())):
        distinct = _numbers(np.array(list(words.values()), float))
    elif all(map(ISO_DATE.fullmatch, words.values())):
        try:
            distinct = _times(list(map(datetime.datetime.fromisoformat, words.values())))
        except ValueError:  # such as a 13th month
            return column
    else:
        return column
    value_of = dict(zip(words, distinct.values, strict=True))
    values = np.array([value_of.get(text, np.nan) for text in column.values], float)
    return replace(distinct, values=values, missing=np.isnan(values))


def _is_blank(cell: object) -> bool:
    """None, NaN, NaT or pandas's NA, whose comparisons give itself."""
    if cell is None or isinstance(cell, np.ndarray):
        return cell is None
    differs = cell != cell
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is cell


def _from_objects(label: str, cells: list[Any]) -> Column:
    kinds = set(map(type, cells))

    def all_are(kind: Any) -> bool:
        return all(issubclass(each, kind) for each in kinds)

    if all_are(numbers.Number | np.bool_) and not any(issubclass(k, np.timedelta64) for k in kinds):
        return _exact_numbers(label, np.array(cells))
    if all_are(str | bytes):
        return replace(_categories(cells), is_text=True)
    if all_are(datetime.date | np.datetime64):
        try:
            return _times(cells)
        except ValueError as error:
            raise TypeError(f"{label} {error}. Give all of them a zone, or none.") from error
    if all_are(datetime.timedelta | np.timedelta64):
        return from_array(label, np.array(cells, "timedelta64[us]"))
    if all_are(datetime.time):
        seconds = [3600 * t.hour + 60 * t.minute + t.second + t.microsecond / 1e6 for t in cells]
        return _numbers(np.array(seconds), "duration")
    if all(hasattr(kind, "start_time") for kind in kinds):  # pandas's periods
        return _times([cell.start_time for cell in cells])
    if any(issubclass(kind, Sized) and not issubclass(kind, str | bytes) for kind in kinds):
        return _vectors(label, _stacked(label, cells))
    column = _categories(cells)
    if any(issubclass(kind, numbers.Number | datetime.date) for kind in kinds):
        column = parsed(column)
        if column.kind == "category":
            raise TypeError(f"{label} mixes text and numbers or dates. Convert it to one kind.")
    return column


def _stacked(label: str, cells: Any) -> np.ndarray:
    arrays = [
        np.asarray(cell, object if isinstance(cell, list | tuple) else None) for cell in cells
    ]
    # Arrow gives an image as an array of arrays.
    arrays = [_stacked(label, a) if a.ndim == 1 and len(a) and np.ndim(a[0]) else a for a in arrays]
    shapes = {array.shape for array in arrays}
    if len(shapes) > 1 or not arrays[0].ndim:
        raise TypeError(
            f"{label} has cells that hold several values, or rows of unequal length: their shapes "
            f"include {sorted(shapes)[:3]}. Make every cell a vector of the same shape, or give "
            "each value a column of its own."
        )
    return np.stack(arrays)


def _vectors(label: str, values: np.ndarray) -> Column:
    """A vector is blank as a whole, or not at all."""
    if values.dtype == object and set(map(type, values.flat)) <= {float, int}:  # the quick way
        values = values.astype(float)
    cells = from_array(label, values.reshape(-1))
    if cells.kind != "number" or values.shape[1:].count(0):
        raise TypeError(
            f"{label} has cells that hold several values, which are not numbers. Make every cell a "
            "vector of numbers, or give each value a column of its own."
        )
    blanks = cells.missing.reshape(len(values), math.prod(values.shape[1:]))
    missing: Any = blanks.all(axis=1)
    partly = np.flatnonzero(blanks.any(axis=1) & ~missing)
    if len(partly):
        raise ValueError(
            f"{label} has {len(partly):,} vector{'s' * (len(partly) > 1)} with some values "
            "missing. Fill them in, or make the whole cell blank."
        )
    return Column("vector", cells.values.reshape(values.shape), missing)


def _times(cells: list[Any]) -> Column:
    zoned = {getattr(cell, "tzinfo", None) is not None for cell in cells}
    if len(zoned) > 1:
        raise ValueError("mixes times with and without a time zone")
    if True in zoned:
        return replace(_numbers(np.array([cell.timestamp() for cell in cells]), "time"), zoned=True)
    return from_array("", np.array(cells, "datetime64[us]"))


def _exact_numbers(label: str, values: np.ndarray) -> Column:
    real = np.asarray(checks.real_array(label, values))
    is_long = values.dtype.kind in "iuO" and np.abs(real.astype(float)).max(initial=0) > 2**53
    # Times in nanoseconds lose their last digits too, but stay apart.
    if is_long and len(np.unique(real.astype(float))) < 0.9 * len(set(values.tolist())):
        raise ValueError(
            f"{label} holds whole numbers too long for float64 to tell apart. If they are "
            "codes, convert them to text; otherwise subtract their minimum."
        )
    return _numbers(real)


def _numbers(values: Numbers, kind: Kind = "number") -> Column:
    return Column(kind, np.asarray(values), np.isnan(values))


def _categories(cells: list[Any]) -> Column:
    def text(cell: object) -> str:
        if isinstance(cell, bytes):
            return cell.decode(errors="backslashreplace")
        return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)

    labels = cells if set(map(type, cells)) == {str} else list(map(text, cells))
    blanks = {label for label in set(labels) if not label.strip()}
    missing = np.fromiter(map(blanks.__contains__, labels), bool, len(labels))
    return Column("category", np.fromiter(labels, object, len(labels)), missing)
