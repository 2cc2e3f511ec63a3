"""Read any container of rows as named columns."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import narwhals as nw
import numpy as np
import numpy.typing as npt
from narwhals.typing import IntoDataFrame
from scipy import sparse

from drrkhs._data.cells import Column, from_array, from_series
from drrkhs._util import Rows, check_order, checks, index_of

# An array, a list of rows, a Series, a DataFrame or a dict of columns.
Data: TypeAlias = npt.ArrayLike | IntoDataFrame | Mapping[Any, npt.ArrayLike] | Rows

CACHED_CELLS = 2**15
MAX_DENSE_CELLS = 2**30  # of a sparse matrix, once its zeros are written out


@dataclass(frozen=True)
class Table(Rows):
    """An argument's columns. Those of an array are named by their position."""

    columns: dict[Hashable, Column]
    named: bool
    library: str | None = None  # the package whose DataFrame or Series this was

    def take(self, argument: str, rows: np.ndarray) -> Self:
        """Some of the rows, as an argument of their own."""
        columns = {name: column.take(rows) for name, column in self.columns.items()}
        shape = len(rows), *self.shape[1:]
        return replace(self, argument=argument, columns=columns, shape=shape, index=None)

    def matched(self, names: list[Hashable], named: bool, other: str) -> list[Column]:
        """The columns in the order of `names`: by name if both have names, else by position."""
        if named and self.named:
            absent = [name for name in names if name not in self.columns]
            if absent:
                raise ValueError(
                    f"{self.argument} lacks the column{'s' * (len(absent) > 1)} {listed(absent)} "
                    f"of {other}. Give both the same columns."
                )
            return [self.columns[name] for name in names]
        if len(self.columns) != len(names):
            raise ValueError(
                f"{self.argument} has shape {self.shape}, but {other} has shape "
                f"(rows, {len(names)}). Pass the same {len(names)} columns; a single point has "
                f"shape (1, {len(names)})."
            )
        return list(self.columns.values())

    def as_column(self) -> Column:
        """Its only column, or else its rows as vectors."""
        first, *others = columns = list(self.columns.values())
        if not others:
            return first
        if self.named or any(column.kind != "number" for column in columns):
            raise ValueError(f"{self.argument} has several columns. Give each its own name.")
        values = np.array([np.where(c.missing, np.nan, c.values) for c in columns])
        return from_array(self.argument, values.T.reshape(self.shape))

    @property
    def image(self) -> tuple[int, ...]:
        """The shape of a row that has several axes."""
        return self.shape[1:] if len(self.shape) > 2 else ()

    def check_image(self, image: tuple[int, ...], other: str) -> None:
        """Pixels are matched by their place, which means nothing between two shapes."""
        shapes = {tuple(size for size in shape if size > 1) for shape in (image, self.image)}
        if image and self.image and len(shapes) > 1:
            raise ValueError(
                f"{self.argument} has rows of shape {self.image}, but {other} has rows of shape "
                f"{image}. Give both the same size, and their axes the same order."
            )

    def _from(self, native: nw.DataFrame | nw.Series) -> Self:
        library = str(native.implementation.value)
        return replace(self, index=nw.maybe_get_index(native), library=library)


def read(argument: str, data: Any, wanted: list[Hashable] | None = None) -> Table:
    """`data` as a table. Of named columns, only the `wanted` ones are read."""
    if isinstance(data, Table):
        return data
    if checks.is_traced(list(data.values()) if isinstance(data, Mapping) else data):
        raise TypeError(
            f"{argument} is traced, but this call runs on the host. Under jit, vmap or grad use "
            "drrkhs.fit, or an estimate's .function()."
        )
    try:
        data = nw.from_native(_plain(argument, data), allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{argument} has columns of the same name. Rename them. {error}") from None
    if isinstance(data, nw.Series):
        return _from_column(argument, from_series(argument, data))._from(data)
    if isinstance(data, nw.DataFrame):
        columns = {name: data.get_column(name) for name in data.columns}
        return _from_mapping(argument, columns, wanted)._from(data)
    if isinstance(data, Mapping):
        return _from_mapping(argument, data, wanted)
    if hasattr(data, "collect"):
        raise TypeError(f"{argument} is a lazy table. Pass {argument}.collect().")
    return _from_array(argument, data)


def as_table(columns: dict[str, Any], library: str | None) -> Any:
    """A result as a DataFrame of the user's kind, or as it is if there is none."""
    if library is None:
        return columns
    backend: Any = nw.Implementation(library)
    return nw.from_dict(columns, backend=backend).to_native()


def listed(items: Iterable[object]) -> str:
    shown = sorted(map(repr, items))
    return ", ".join(shown[:5]) + (f" and {len(shown) - 5} more" if len(shown) > 5 else "")


def _plain(argument: str, data: Any) -> Any:
    """A rarer container as an array, a dict of columns, a Series or a DataFrame."""
    pandas = nw.dependencies.get_pandas()
    arrow = nw.dependencies.get_pyarrow()
    if sparse.issparse(data):
        if np.prod(data.shape, dtype=float) > MAX_DENSE_CELLS:
            raise ValueError(
                f"{argument} is a sparse matrix of shape {data.shape}, and the limit is "
                f"{MAX_DENSE_CELLS:,} cells. Reduce its dimension first, as with a truncated SVD."
            )
        return data.toarray()
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if isinstance(data, list | tuple) and data and all(isinstance(row, Mapping) for row in data):
        names = dict.fromkeys(name for row in data for name in row)
        return {name: [row.get(name) for row in data] for name in names}
    if pandas and isinstance(data, pandas.MultiIndex):
        return data.to_frame(index=False)
    if pandas and isinstance(data, pandas.Index | pandas.api.extensions.ExtensionArray):
        return pandas.Series(data)
    if arrow and isinstance(data, arrow.RecordBatch):
        return arrow.table(data)
    if arrow and isinstance(data, arrow.Array):
        return arrow.chunked_array([data])
    return data


def _from_array(argument: str, data: Any) -> Table:
    if data is None or isinstance(data, str) or hasattr(data, "__fspath__"):
        raise TypeError(
            f"{argument} is {data!r}. Pass the rows themselves, as an array or a table."
        )
    if isinstance(data, list | tuple):
        # As objects first, or NumPy would turn a row's numbers into text beside its strings.
        data = np.array(data, object)
        if all(type(cell) in (int, float, bool) for cell in data.flat):
            data = data.astype(float)
    array = data if np.ma.isMaskedArray(data) else np.asarray(data)
    if array.ndim == 1:
        return _from_column(argument, from_array(argument, array))
    rows = array.reshape(len(array), math.prod(array.shape[1:])) if array.ndim else array
    checks.matrix(argument, np.broadcast_to(0.0, rows.shape))
    # Each column is read several times. It is copied in blocks, which stay in the cache.
    columns = np.empty_like(rows, order="F").T
    step = max(CACHED_CELLS // rows.shape[1], 64)
    for start in range(0, len(rows), step):
        columns.T[start : start + step] = rows[start : start + step]
    read_columns: dict[Hashable, Column] = {
        j: from_array(argument, column) for j, column in enumerate(columns)
    }
    return Table(argument, array.shape, None, read_columns, False)


def _from_column(argument: str, column: Column) -> Table:
    """Vectors without a name are the rows of an array."""
    if column.kind != "vector":
        return Table(argument, column.values.shape, None, {0: column}, False)
    values = column.values
    if column.missing.any():
        values = values.astype(float)
        values[column.missing] = np.nan
    return _from_array(argument, values)


def _from_mapping(argument: str, data: Mapping[Any, Any], wanted: list[Hashable] | None) -> Table:
    columns = {}
    index = None
    for name, values in data.items():
        if wanted is not None and name not in wanted and not set(wanted).isdisjoint(data):
            continue
        label = f"column {name!r} of {argument}"
        if isinstance(values, nw.Series):
            columns[name] = from_series(label, values)
            continue
        check_order(f"{argument}[{name!r}]", values, "the other columns", index)
        index = index_of(values) if index is None else index
        columns[name] = read(label, values).as_column()
    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) != 1:
        raise ValueError(
            f"{argument} has {len(columns)} columns, of lengths {sorted(lengths)}. "
            "Pass at least one column, and make all equally long."
        )
    return Table(argument, (lengths.pop(), len(columns)), index, columns, True)
