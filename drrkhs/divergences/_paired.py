"""Two tables whose rows belong together, checked and encoded."""

from dataclasses import dataclass, replace
from typing import Self

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from drrkhs._data import Data, Encoding, Repeats, Table, blank_rows, encoding_of, read
from drrkhs._estimate import Given, Options
from drrkhs._features import normal_scores
from drrkhs._util import checks, group_codes, same_order

FEWEST_CLUSTERS = 20
MOST_COLUMNS = 1000


@dataclass(frozen=True)
class Paired:
    """`clusters` is one code for the rows of a group."""

    sides: tuple[np.ndarray, ...]
    encodings: tuple[Encoding, ...]
    clusters: np.ndarray
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, named: dict[str, Data], groups: npt.ArrayLike | None, *, ranked: bool) -> Self:
        """If `ranked`, each number is replaced by its normal score."""
        first, second = tables = aligned({name: read(name, data) for name, data in named.items()})
        rows = np.arange(len(first))
        same_order(**{first.argument: first, second.argument: second}, groups=groups)
        (codes,) = group_codes(("groups", groups, len(rows), None))
        count = len(rows) if codes is None else codes.max() + 1
        if count < FEWEST_CLUSTERS:
            raise ValueError(
                f"{first.argument} and {second.argument} have {count} "
                f"{'rows' if codes is None else 'groups'}. Pass at least {FEWEST_CLUSTERS}."
            )
        dtype = jnp.result_type(float)
        encodings, said = zip(*(encoding_of(table, dtype) for table in tables), strict=True)
        both = f"{first.argument} with {second.argument}"
        columns = [*first.columns.values(), *second.columns.values()]
        notes = [*said[0], *said[1], *blank_rows(both, columns, rows)]
        sides = []
        cells = []
        for table, encoding in zip(tables, encodings, strict=True):
            if len(encoding.labels) > MOST_COLUMNS:
                raise ValueError(
                    f"{table.argument} has {len(encoding.labels):,} encoded columns, and the limit "
                    f"is {MOST_COLUMNS:,}. Reduce its dimension first."
                )
            x = (encoding.unrounded() if ranked else encoding).encode(table, rows >= 0)
            cells.append(encoding.cells(x).copy())
            numbers = encoding.numbers if ranked else []
            x[:, numbers] = normal_scores(x[:, numbers])
            sides.append(x.astype(dtype))
        if codes is None:
            found = Repeats.of(both, "groups", np.hstack(cells))
            notes += found.notes
            codes = found.clusters()
        checks.warn(*notes)
        return cls(tuple(sides), encodings, rows if codes is None else codes, tuple(notes))

    def __len__(self) -> int:
        return len(self.clusters)

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self, sides=tuple(side[rows] for side in self.sides), clusters=self.clusters[rows]
        )


def aligned(tables: dict[str, Table]) -> tuple[Table, Table]:
    """Two tables, if their rows can be paired by position."""
    first, second = tables.values()
    if len(first) != len(second):
        raise ValueError(
            f"{first.argument} has {len(first):,} rows and {second.argument} has {len(second):,}. "
            "Pass them in pairs, one in each row."
        )
    same_order(**tables)
    return first, second


def pair_options(given: Given) -> Options:
    """The fit is on derived columns, so points in the user's own mean nothing to it."""
    options = Options(given)
    if not isinstance(options.centers, int | np.integer | None):
        raise TypeError("centers holds points, but this fit is on derived columns. Pass a count.")
    return options
