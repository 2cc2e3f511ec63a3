"""Rows of a stream as they came, which can be taken apart and joined."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from drrkhs._data import Column, Encoding, Table
from drrkhs.drift._units import by_first_row

GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1
PIECE = 1024  # rows that get their features at a time


@dataclass(frozen=True)
class Kept:
    """Rows in the columns of an encoding, with their places in the stream and their groups."""

    columns: tuple[Column, ...]
    places: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, table: Table, encoding: Encoding, places: np.ndarray, keys: np.ndarray) -> Self:
        columns = encoding.columns(table, np.ones(len(table), bool), "the reference")
        return cls(tuple(columns), places, keys)

    def take(self, rows: np.ndarray) -> Self:
        columns = tuple(column.take(rows) for column in self.columns)
        return type(self)(columns, self.places[rows], self.keys[rows])

    def few_of_each_group(self, most: int) -> Self:
        """Its first row, and others from all over it. Their lots do not depend on the batches."""
        codes, firsts = by_first_row(self.keys)
        lots = self.places * GOLDEN % 1
        lots[firsts] = -1
        order = np.lexsort((lots, codes))
        ranks = np.arange(len(order)) - np.searchsorted(codes[order], codes[order])
        return self.take(np.sort(order[ranks < most]))

    def pieces(self) -> Iterator[Self]:
        rows = np.arange(len(self.places))
        return map(self.take, np.split(rows, rows[PIECE::PIECE]))

    def then(self, later: Self) -> Self:
        columns = tuple(
            replace(
                first,
                values=np.concatenate([first.values, second.values]),
                missing=np.concatenate([first.missing, second.missing]),
            )
            for first, second in zip(self.columns, later.columns, strict=True)
        )
        return type(self)(columns, np.r_[self.places, later.places], np.r_[self.keys, later.keys])

    def table(self, argument: str, encoding: Encoding) -> Table:
        columns = dict(zip((field.name for field in encoding.fields), self.columns, strict=True))
        shape = len(self.places), *(encoding.image or [len(columns)])
        return Table(argument, shape, None, columns, encoding.named, encoding.library)

    def encoded(self, encoding: Encoding) -> np.ndarray:
        return encoding("rows", self.table("rows", encoding))
