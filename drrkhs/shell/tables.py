"""Read arrays, lists, dicts, Series and DataFrames as named columns."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import narwhals as nw
import numpy as np

from drrkhs.base import checks

Kind = Literal["number", "time", "duration", "category"]


@dataclass(frozen=True)
class Column:
    """Floats (seconds, for times and durations), or strings for a category."""

    kind: Kind
    values: np.ndarray
    missing: np.ndarray


@dataclass(frozen=True)
class Table:
    """An argument's columns. Those of an array are named by their position."""

    argument: str
    columns: dict[Any, Column]
    named: bool
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def refuse_missing(self, used: np.ndarray | bool = True) -> None:
        """Raise at the first missing or infinite cell in the rows that are `used`."""
        for name, column in self.columns.items():
            rows = np.flatnonzero(column.missing & used)
            if len(rows):
                raise checks.missing_values(self.argument, name, len(rows), rows[0])


def read(argument: str, data: Any, wanted: list[Any] | None = None) -> Table:
    """`data` as a table. Of named columns, only the `wanted` ones are read."""
    if checks.is_traced(data):
        raise TypeError(
            f"{argument} is traced, but this call runs on the host. Under jit, vmap or grad use "
            "drrkhs.fit, or an estimate's .model on points from its .transform."
        )
    native = nw.from_native(data, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(native, nw.Series):
        return Table(argument, {0: _from_series(argument, native)}, False, (len(native),))
    if isinstance(native, nw.DataFrame):
        data = {name: native.get_column(name) for name in native.columns}
    if isinstance(data, Mapping):
        return _from_mapping(argument, data, wanted)
    if hasattr(data, "collect"):
        raise TypeError(f"{argument} is a lazy table. Pass {argument}.collect().")
    if _is_flat_and_not_numeric(data):
        return Table(argument, {0: _from_array(argument, np.asarray(data))}, False, (len(data),))
    array = np.asarray(checks.real_array(argument, data))
    columns = checks.matrix(argument, array).T
    return Table(argument, dict(enumerate(map(_numbers, columns))), False, array.shape)


def _is_flat_and_not_numeric(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return data.ndim == 1 and data.dtype.kind in "UOMm"
    return (
        isinstance(data, list | tuple) and len(data) > 0 and all(isinstance(v, str) for v in data)
    )


def _from_mapping(argument: str, data: Mapping[Any, Any], wanted: list[Any] | None) -> Table:
    columns = {}
    for name, values in data.items():
        if wanted is not None and name not in wanted and not set(wanted).isdisjoint(data):
            continue
        label = f"column {name!r} of {argument}"
        if isinstance(values, nw.Series):
            columns[name] = _from_series(label, values)
        else:
            (columns[name], *others) = read(label, values).columns.values()
            if others:
                raise ValueError(f"{label} has several columns. Give each its own name.")
    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) != 1:
        raise ValueError(
            f"{argument} has {len(columns)} columns, of lengths {sorted(lengths)}. "
            "Pass at least one column, and make all equally long."
        )
    return Table(argument, columns, True, (lengths.pop(), len(columns)))


def _from_series(label: str, series: nw.Series) -> Column:
    missing, dtype = series.is_null().to_numpy().astype(bool), series.dtype
    if dtype.is_nested() or dtype in (nw.Binary, nw.Time):
        raise TypeError(f"{label} has dtype {dtype}. Convert it to numbers or text, or drop it.")
    present = series.drop_nulls()
    if dtype == nw.Datetime and dtype.time_zone is not None:  # type: ignore[attr-defined]
        present = present.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (nw.Categorical, nw.Enum, nw.String):
        column = _categories(present.to_list())
    else:
        column = _from_array(label, present.to_numpy())
    values, invalid = np.zeros(len(series), column.values.dtype), missing.copy()
    values[~missing], invalid[~missing] = column.values, column.missing
    return Column(column.kind, values, invalid)


def _from_array(label: str, values: np.ndarray) -> Column:
    if values.dtype.kind == "O" and len(values):
        if all(hasattr(value, "toordinal") for value in values):  # Python's dates
            values = values.astype("datetime64[us]")
        elif any(isinstance(value, str) for value in values):
            if any(isinstance(value, numbers.Real) and value == value for value in values):
                raise TypeError(f"{label} mixes text and numbers. Convert it to one or the other.")
            return _categories(list(values))
    if values.dtype.kind == "U":
        return _categories(values.tolist())
    if values.dtype.kind == "M":
        since_epoch = values.astype("datetime64[us]") - np.datetime64(0, "us")
        return _numbers(since_epoch / np.timedelta64(1, "s"), "time")
    if values.dtype.kind == "m":
        return _numbers(values / np.timedelta64(1, "s"), "duration")
    return _numbers(checks.real_array(label, values))


def _numbers(values: np.ndarray, kind: Kind = "number") -> Column:
    return Column(kind, values, ~np.isfinite(values))


def _categories(values: list[Any]) -> Column:
    labels = [str(int(v) if isinstance(v, float) and v.is_integer() else v) for v in values]
    missing = [value is None or value != value for value in values]
    return Column("category", np.array(labels, object), np.array(missing, bool))
