"""What the columns of a table are, and where each kind of feature stands among the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from drrkhs._features import LEADING, MASSES, SHORTEST, SUMMARIES

RAMPS = 20
BUMPS = {"curve": np.linspace(-2.4, 2.4, 5), "wave": np.linspace(-2.6, 2.6, 14)}  # normal scores
HARMONICS = 1.0, 0.4  # the sizes of a cycle's
WINDOWS = 3  # of each column
LONG = 64  # columns. Of a longer vector, only the summaries and a few picked ones have features
PICKED = 12
STAND_INS = LEADING + len(SUMMARIES) + PICKED


@dataclass(frozen=True)
class Layout:
    """Which columns are numbers, indicators (flags) or parts of a vector; and each one's field.

    A field is a category's one-hot columns, or a number and the indicator of its missing values.
    A short vector's columns are among the `numbers` too. A long one has `STAND_INS` instead, which
    follow the numbers, and each of which is a further field.
    """

    numbers: tuple[int, ...]
    flags: tuple[int, ...]
    fields: tuple[int, ...]
    vectors: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(
        cls,
        numbers: Sequence[int],
        fields: Sequence[int],
        vectors: Sequence[tuple[int, ...]] = (),
        codes: Sequence[int] = (),
    ) -> Self:
        """The columns that are neither numbers, codes nor in a long vector are flags."""
        vectors = tuple(vector for vector in vectors if len(vector) >= SHORTEST)
        hidden = set(chain(*(vector for vector in vectors if len(vector) > LONG)))
        flags = set(range(len(fields))) - hidden - {*numbers, *codes}
        kept = tuple(column for column in numbers if column not in hidden)
        return cls(kept, tuple(sorted(flags)), tuple(fields), vectors)

    @classmethod
    def numeric(cls, columns: int) -> Self:
        every = tuple(range(columns))
        return cls.of(every, every, [every])

    @cached_property
    def own_fields(self) -> np.ndarray:
        """Those that have features, in order. The stand-ins' come after them."""
        return np.unique(np.array(self.fields)[[*self.numbers, *self.flags]])

    @property
    def stand_ins(self) -> int:
        return STAND_INS * sum(len(vector) > LONG for vector in self.vectors)

    @property
    def field_count(self) -> int:
        return len(self.own_fields) + self.stand_ins

    @cached_property
    def blocks(self) -> dict[str, np.ndarray]:
        """For each kind of feature, in order, the field of each feature; −1 for several fields."""
        numbers, flags = (
            np.searchsorted(self.own_fields, np.array(self.fields)[list(part)])
            for part in (self.numbers, self.flags)
        )
        numbers = np.r_[numbers, np.arange(len(self.own_fields), self.field_count)]
        several = np.full(int(len(numbers) > 1), -1)
        return {
            "slope": numbers,
            "rank slope": numbers,
            "flag": flags,
            "point mass": numbers.repeat(MASSES),
            "step": numbers.repeat(RAMPS),
            "square": numbers,
            "rank square": numbers,
            **{kind: numbers.repeat(len(at)) for kind, at in BUMPS.items()},
            "common slope": several.repeat(2),
            "common square": several.repeat(2),
            "common curve": several.repeat(len(BUMPS["curve"])),
            "contrast": several.repeat(len(numbers)),
            "window": numbers.repeat(WINDOWS),
            "cycle": numbers.repeat(2 * len(HARMONICS)),
        }

    @cached_property
    def kinds(self) -> np.ndarray:
        """Each feature's kind, as an index into `blocks`."""
        return np.repeat(np.arange(len(self.blocks)), list(map(len, self.blocks.values())))

    @cached_property
    def owners(self) -> np.ndarray:
        """Each feature's field."""
        return np.concatenate(list(self.blocks.values()))

    @property
    def width(self) -> int:
        """About how many values the features of one row take."""
        return len(self.kinds) + sum(map(len, self.vectors))

    def rests_on_summaries(self, fields: np.ndarray) -> np.ndarray:
        """Whether each is a long vector's summary, or stands for several that include those."""
        place = fields - len(self.own_fields)
        is_summary = (place >= 0) & (place % STAND_INS < STAND_INS - PICKED)
        return is_summary | ((fields < 0) & (self.stand_ins > 0))

    def span(self, first: str, last: str) -> slice:
        """The features from one kind to another, both included."""
        start, stop = (list(self.blocks).index(kind) for kind in (first, last))
        return slice(*np.searchsorted(self.kinds, [start, stop + 1]).tolist())

    @cached_property
    def smooth(self) -> slice:
        return self.span("slope", "flag")

    @cached_property
    def plain(self) -> slice:
        return self.span("slope", "slope")

    @cached_property
    def rough(self) -> slice:
        return self.span("flag", "step")
