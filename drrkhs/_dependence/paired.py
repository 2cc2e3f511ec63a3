"""Two tables whose rows belong together, checked and encoded."""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Encoding, Table, fit_encoding, read
from drrkhs._estimate import Given, Options, layout_of
from drrkhs._util import check_order, group_codes, normal_scores

FEWEST_UNITS = 20
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Paired:
    """`units` is one code for the rows of a group."""

    sides: tuple[np.ndarray, ...]
    encodings: tuple[Encoding, ...]
    units: np.ndarray

    @classmethod
    def of(cls, named: dict[str, Data], groups: npt.ArrayLike | None, *, ranked: bool) -> Self:
        """If `ranked`, each number is replaced by its normal score."""
        first, second = tables = aligned({name: read(name, data) for name, data in named.items()})
        rows = np.arange(len(first))
        check_order("groups", groups, first.argument, first.index)
        (codes,) = group_codes(("groups", groups, len(rows), None))
        if (count := len(rows) if codes is None else codes.max() + 1) < FEWEST_UNITS:
            raise ValueError(
                f"{first.argument} and {second.argument} have {count} "
                f"{'rows' if codes is None else 'groups'}. Pass at least {FEWEST_UNITS}."
            )
        dtype = jnp.result_type(float)
        encodings = tuple(
            fit_encoding(t, t, [rows, rows], center=True, scale=True, dtype=dtype)[0]
            for t in tables
        )
        for table, encoding in zip(tables, encodings, strict=True):
            if (width := len(encoding.labels)) > MOST_COLUMNS:
                raise ValueError(
                    f"{table.argument} has {width:,} encoded columns, and the limit is "
                    f"{MOST_COLUMNS:,}. Reduce its dimension first."
                )
        sides = []
        for table, encoding in zip(tables, encodings, strict=True):
            x = (encoding.unrounded() if ranked else encoding).encode(table, rows >= 0)
            for j in layout_of(encoding).numbers if ranked else ():
                x[:, j] = normal_scores(x[:, j])
            sides.append(x.astype(dtype))
        return cls(tuple(sides), encodings, rows if codes is None else codes)

    def __len__(self) -> int:
        return len(self.units)

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, sides=tuple(side[rows] for side in self.sides), units=self.units[rows])

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A fold for each row. A group stays together."""
        codes = np.unique(self.units, return_inverse=True)[1]
        return np.random.default_rng(seed).permutation(codes.max() + 1)[codes] % count


def aligned(tables: dict[str, Table]) -> tuple[Table, Table]:
    """Two tables, if their rows can be paired by position."""
    first, second = tables.values()
    if len(first) != len(second):
        raise ValueError(
            f"{first.argument} has {len(first):,} rows and {second.argument} has {len(second):,}. "
            "Pass them in pairs, one in each row."
        )
    if second.index is not None:
        check_order(second.argument, second.index.to_series(), first.argument, first.index)
    return first, second


def pair_options(given: Given) -> Options:
    """The fit is on derived columns, so points in the user's own mean nothing to it."""
    options = Options(given)
    if not isinstance(options.centers, int | np.integer | None):
        raise TypeError("centers holds points, but this fit is on derived columns. Pass a count.")
    return options
