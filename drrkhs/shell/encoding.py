"""Turn columns into centred, scaled numbers, on the host and in float64."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from drrkhs.base import checks
from drrkhs.shell.tables import Column, Kind, Table, read

MAX_CATEGORIES = 500
MAX_COLUMNS = 20_000
SUMMARY_ROWS = 20_000  # of each sample, for the centre and the scale
LARGEST = 1e15  # so that a stray value's square is finite in float32


@dataclass(frozen=True)
class Field:
    """How one column is encoded: as (value − center)/scale, or as one flag for each category."""

    name: Any
    kind: Kind
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def encode(self, column: Column, argument: str) -> np.ndarray:
        if column.kind != self.kind and len(column.values):
            raise _mixed_kinds(self.name, argument, column.kind, "the fitted samples", self.kind)
        if self.kind != "category":
            scaled = (column.values.astype(float) - self.center) / self.scale
            return np.clip(scaled, -LARGEST, LARGEST)[:, None]
        index = {category: i for i, category in enumerate(self.categories)}
        codes = np.array([index.get(value, -1) for value in column.values], int)
        if np.any(codes < 0):
            checks.warn(
                f"Column {self.name!r} of {argument} has categories that the fit has not seen: "
                f"{_listed(set(column.values[codes < 0]))}. They count as none of the known ones."
            )
        return codes[:, None] == np.arange(self.width)


@dataclass(frozen=True)
class Encoding:
    """The fields of a fit, in the order of the numerator's columns."""

    fields: tuple[Field, ...]
    named: bool
    dtype: str

    @property
    def labels(self) -> list[str]:
        """A name for each encoded column."""
        return [
            name + suffix
            for field, name in zip(self.fields, self.names, strict=True)
            for suffix in [f" = {category}" for category in field.categories] or [""]
        ]

    @property
    def names(self) -> list[str]:
        """A name for each field."""
        return [str(f.name) if self.named else f"column {f.name}" for f in self.fields]

    @property
    def slices(self) -> list[slice]:
        """The encoded columns of each field."""
        ends = np.cumsum([field.width for field in self.fields])
        return [slice(end - field.width, end) for field, end in zip(self.fields, ends, strict=True)]

    def read(self, argument: str, data: Any) -> Table:
        return read(argument, data, [field.name for field in self.fields] if self.named else None)

    def __call__(self, argument: str, data: Any) -> np.ndarray:
        """Read, check and encode new points."""
        table = self.read(argument, data)
        if len(table) == 0 and not table.named:
            return np.zeros((0, self.slices[-1].stop), self.dtype)
        table.refuse_missing()
        return self.encode(table)

    def encode(self, table: Table, rows: Any = slice(None)) -> np.ndarray:
        columns = matched(table, [field.name for field in self.fields], self.named, "the fit")
        encoded = np.empty((len(columns[0].values[rows]), self.slices[-1].stop), self.dtype)
        for field, column, place in zip(self.fields, columns, self.slices, strict=True):
            part = Column(column.kind, column.values[rows], column.missing[rows])
            encoded[:, place] = field.encode(part, table.argument)
        return encoded

    def restore(self, encoded: np.ndarray) -> np.ndarray:
        """Encoded values in the columns' own units; a category's flag stays a flag."""
        widths = [field.width for field in self.fields]
        centers, scales = np.repeat([(f.center, f.scale) for f in self.fields], widths, axis=0).T
        return np.asarray(encoded, float) * scales + centers


def matched(table: Table, names: list[Any], named: bool, other: str) -> list[Column]:
    """The table's columns in the order of `names`: by name if both have names, else by position."""
    if named and table.named:
        if absent := [name for name in names if name not in table.columns]:
            raise ValueError(
                f"{table.argument} lacks the column{'s' * (len(absent) > 1)} {_listed(absent)} of "
                f"{other}. Give both the same columns."
            )
        return [table.columns[name] for name in names]
    if len(table.columns) != len(names):
        raise ValueError(
            f"{table.argument} has shape {table.shape}, but {other} has shape "
            f"(rows, {len(names)}). Pass the same {len(names)} columns; a single point has shape "
            f"(1, {len(names)})."
        )
    return list(table.columns.values())


def fit_encoding(
    p: Table, q: Table, used: list[np.ndarray], *, center: bool, scale: bool, dtype: Any
) -> tuple[Encoding, list[str]]:
    """The encoding of two samples, from their `used` rows, and warnings about it."""
    names = list(p.columns)
    columns_q = matched(q, names, p.named, "x_p")
    matched(p, list(q.columns), q.named, "x_q")
    fields, notes = [], []
    for name, column_p, column_q in zip(names, p.columns.values(), columns_q, strict=True):
        if column_p.kind != column_q.kind:
            raise _mixed_kinds(name, "x_q", column_q.kind, "x_p", column_p.kind)
        sides = column_p.values[used[0]], column_q.values[used[1]]
        if column_p.kind == "category":
            fields.append(Field(name, "category", categories=_categories(name, *sides)))
            for argument, own, other in (("x_p", *sides), ("x_q", *sides[::-1])):
                if alone := set(own) - set(other):
                    notes.append(
                        f"Column {name!r} has categories in {argument} only: {_listed(alone)}. "
                        "The samples do not overlap there, so the ratio is an extrapolation."
                    )
            continue
        middle, spread = _middle_and_spread(sides)
        fields.append(
            Field(name, column_p.kind, middle if center else 0.0, spread if scale else 1.0)
        )
        if not center and abs(middle) * np.finfo(dtype).eps > 1e-3 * spread:
            notes.append(
                f"Column {name!r} lies near {middle:.3g}, where {np.dtype(dtype)} loses its "
                "detail, and this kernel does not allow centring. Centre the column yourself."
            )
    width = sum(field.width for field in fields)
    if width > MAX_COLUMNS:
        raise ValueError(
            f"The samples have {width:,} columns, and the limit is {MAX_COLUMNS:,}. If each "
            "point is a column, transpose them; otherwise reduce the dimension first."
        )
    return Encoding(tuple(fields), p.named, np.dtype(dtype).name), notes


def _middle_and_spread(sides: tuple[np.ndarray, np.ndarray]) -> tuple[float, float]:
    """The median, and the median distance from it of the values that differ from it."""
    values = np.concatenate([side[:: 1 + len(side) // SUMMARY_ROWS] for side in sides], dtype=float)
    middle = np.median(values)
    gaps = np.abs(values - middle)
    gaps = gaps[gaps > 8 * np.spacing(abs(middle))]  # smaller ones are rounding
    return float(middle), float(np.median(gaps)) if len(gaps) else max(abs(float(middle)), 1.0)


def _categories(name: Any, *sides: np.ndarray) -> tuple[str, ...]:
    categories = set().union(*sides)
    all_differ = all(len(set(side)) > max(0.9 * len(side), 8) for side in sides)
    if all_differ or len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"Column {name!r} is text with {len(categories):,} different values in "
            f"{sum(map(len, sides)):,} rows, like an identifier. Drop it, convert it to numbers or "
            f"times, or merge its values into at most {MAX_CATEGORIES} categories."
        )
    return tuple(sorted(categories))


def _mixed_kinds(name: Any, argument: str, kind: str, other: str, other_kind: str) -> TypeError:
    return TypeError(
        f"Column {name!r} is a {kind} in {argument} but a {other_kind} in {other}. "
        "Convert it to the same type in both."
    )


def _listed(items: Any) -> str:
    shown = sorted(map(repr, items))
    return ", ".join(shown[:5]) + (f" and {len(shown) - 5} more" if len(shown) > 5 else "")
