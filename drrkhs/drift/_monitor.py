"""`monitor`: an alarm on a stream of rows, which may be looked at any time."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from drrkhs._data import Column, Data, Encoding, Table, listed, read
from drrkhs._stats import shuffled_ranks
from drrkhs._util import check_order, checks, group_keys, one_blas_thread
from drrkhs.drift._kept import PIECE, Kept
from drrkhs.drift._report import Report, report
from drrkhs.drift._units import Groups, by_first_row
from drrkhs.drift._watched import Watched, open_encoding
from drrkhs.drift._windows import Clock, Scan, Window

FEWEST_UNITS = 10
ASIDE = 0.2  # of the reference's units fix the features
MOST_ASIDE = 1000
MOST_COLUMNS = 5000
KEPT_ROWS = 5000  # of the reference, and of the stream
KEPT_GROUPS = 50  # at least, among those of the stream
KEPT_CELLS = 2**21
STRIDES = 8, 2  # the least between two looks: of rows, and of groups
PATIENCE = 2000, 100  # the rows, or groups, by which 29 % of the level is spent
TRACE = 500  # points


@dataclass(frozen=True, repr=False, eq=False)
class Monitor:
    """What `monitor` returns. `update` gives a new one, and `drrkhs.save` writes it to a file.

    Attributes:
        level: The chance that it ever alarms, at most, on a stream that does not change.
        rows: How many the stream has had.
        left_out: How many of those belonged to a group that had been counted before.
        alarmed_at: How many it had had when the alarm was raised; or None.
        since: The estimated first row of the change, counted from 0; None before an alarm.
    """

    level: float
    rows: int
    left_out: int
    alarmed_at: int | None
    since: int | None
    _trace: np.ndarray  # rows, and the log evidence after them
    _encoding: Encoding
    _watched: Watched
    _scans: tuple[Scan, ...]
    _groups: Groups | None
    _reference: Kept
    _recent: Kept

    @property
    def alarmed(self) -> bool:
        """Whether `evidence` has reached 1/`level`. It then stays so."""
        return self.alarmed_at is not None

    @property
    def evidence(self) -> float:
        """An e-value, which starts at 0 and never falls. Without a change its mean is at most 1."""
        return math.exp(min(self._trace[1, -1], 700))

    def update(self, rows: Data, *, groups: npt.ArrayLike | None = None) -> Self:
        """The monitor after these rows, of any number. This one is left as it is.

        Args:
            rows: In the order in which they came, with the reference's columns. Blanks and new
                categories count as drift.
            groups: A label for each, if the reference had them. A group counts once, as the mean of
                its rows, when a new label follows it.

        Warns:
            FitWarning: If rows belong to a group that was counted before. They are left out.
        """
        table = self._encoding.read("rows", rows)
        if len(table) == 0:
            return self
        if (groups is None) != (self._groups is None):
            raise ValueError(
                f"groups is {'missing' if groups is None else 'given'}, but the reference had "
                f"{'them' if groups is None else 'none'}. Pass groups to both monitor and update, "
                "or to neither."
            )
        keys = _keys(table, groups, self.rows)
        new = Kept.of(table, self._encoding, self.rows + np.arange(len(table)), keys)
        if groups is not None:
            together = np.argsort(by_first_row(keys)[0], kind="stable")
            new = replace(new.take(together), places=new.places)
        monitor = self
        with one_blas_thread():
            for piece in new.pieces():
                monitor = monitor._after(piece)
        if count := monitor.left_out - self.left_out:
            checks.warn(
                f"{count:,} of these rows belong to groups that were counted before, and are left "
                "out. Pass a group's rows together, and give each new group or visit a new label."
            )
        return monitor

    def report(self, **options: Any) -> Report:
        """`drift.report` of the rows from `since` on against the reference; or of the latest rows.

        It has up to 5000 of each. The alarm chose these rows, so its p-values are too small.
        """
        current = self._recent.take(self._recent.places >= (self.since or 0))
        if len(current.places) == 0:
            raise ValueError("The monitor has had no rows. Use the value that update returns.")
        if self._groups is not None:
            options |= {"groups_p": current.keys, "groups_q": self._reference.keys}
        tables = current.table("x_p", self._encoding), self._reference.table("x_q", self._encoding)
        return report(*tables, **options)

    def __repr__(self) -> str:
        state = "no alarm"
        if self.alarmed:
            state = f"ALARM after {self.alarmed_at:,}, for a change since row {self.since:,}"
        evidence = f"evidence {self.evidence:.3g}, and an alarm takes {1 / self.level:.3g}"
        lost = f", {self.left_out:,} left out" * bool(self.left_out)
        return f"<Monitor of {self.rows:,} rows{lost}: {state}; {evidence}>"

    def _after(self, new: Kept) -> Self:
        x = new.encoded(self._encoding)
        most = _most_rows(new)
        recent = self._recent.then(new)
        groups = self._groups
        used = np.ones(len(x), bool)
        if groups is not None:
            recent = recent.few_of_each_group(most // KEPT_GROUPS)
            used = groups.is_new(new.keys)
        left_out = self.left_out + int(np.sum(~used))
        monitor = replace(self, rows=self.rows + len(x), left_out=left_out, _recent=recent)
        if used.any():
            features = [family.features for family in self._watched(x[used])]
            clock = Clock(new.places + 1, np.ones(len(x)))
            if groups is not None:
                groups, features, clock = groups.closed(features, new.keys[used], new.places[used])
            monitor = replace(monitor, _groups=groups)._scanned(features, clock)
        # After an alarm, the rows that raised it stay for the report.
        kept = np.flatnonzero(recent.places >= (monitor.since or 0))
        return replace(
            monitor, _recent=recent.take(kept[:most] if monitor.alarmed else kept[-most:])
        )

    def _scanned(self, features: list[np.ndarray], clock: Clock) -> Self:
        patience = PATIENCE[self._groups is not None]
        scans, added, windows = zip(
            *(
                scan.update(own, clock, patience)
                for scan, own in zip(self._scans, features, strict=True)
            ),
            strict=True,
        )
        totals = np.logaddexp.accumulate(np.r_[self._trace[1, -1], np.logaddexp.reduce(added)])[1:]
        monitor = replace(
            self, _scans=scans, _trace=_thinned(np.c_[self._trace, [clock.rows, totals]])
        )
        is_past = totals >= -math.log(self.level)
        if self.alarmed or not is_past.any():
            return monitor
        family = int(np.argmax([w.log_evidence if w else -np.inf for w in windows]))
        since = self._start(family, windows[family])
        alarmed_at = int(clock.rows[is_past.argmax()])
        return replace(monitor, alarmed_at=alarmed_at, since=min(since, alarmed_at - 1))

    def _start(self, family: int, window: Window) -> int:
        """Near the window's start, the row from which its block has moved the most."""
        places = self._recent.places
        if window.start < places[0]:
            return window.start
        rows = self._recent.take(
            (places >= 3 * window.start - 2 * window.stop) & (places < window.stop)
        )
        features = self._watched(rows.encoded(self._encoding))[family].features[:, window.block]
        sums = np.cumsum((features - window.mean_before)[::-1], axis=0)[::-1]
        spans = window.stop - rows.places
        before = self._reference.places[-1] + 1 + window.start
        gains = np.sum(sums * np.linalg.solve(window.metric, sums.T).T, axis=1)
        gains /= np.arange(len(spans), 0, -1) * (1 + spans / before)
        starts = by_first_row(rows.keys)[1]
        starts = starts[spans[starts] >= (window.stop - window.start) / 4]
        return int(rows.places[starts[gains[starts].argmax()]])


def monitor(
    x_q: Data, *, level: float = 0.05, groups: npt.ArrayLike | None = None, seed: int = 0
) -> Monitor:
    """Start to watch a stream for any change from the reference `x_q`.

    If the rows of both are independent draws from one law, the chance that it ever alarms is at
    most `level`: for any law, any size of the reference, and however often one looks. Its memory
    and its time for a row are bounded.

    Args:
        x_q: The reference, of at least 10 rows or groups: an array, a table or embeddings. Leave
            out times and counters, which always move on.
        level: The chance of a false alarm, over the whole life of the monitor.
        groups: A label for each row, such as its day. Rows with one label may be dependent.
        seed: Picks the fifth of the reference on which the features are fixed.

    Examples:
        >>> changed, usual = dr.datasets.gaussians(1.0).sample(600)
        >>> monitor = dr.drift.monitor(usual[:400]).update(usual[400:])
        >>> monitor.alarmed, monitor.update(changed).alarmed
        (False, True)
    """
    level = float(checks.probability("level", level))
    seed = checks.count("seed", seed, minimum=0)
    table = read("x_q", x_q)
    if (width := _width(table.columns.values())) > MOST_COLUMNS:
        raise ValueError(
            f"x_q has {width:,} values in a row, and the limit is {MOST_COLUMNS:,}. Reduce the "
            "dimension first."
        )
    keys = _keys(table, groups, 0)
    units, firsts = by_first_row(keys)
    if len(firsts) < FEWEST_UNITS:
        kind = "rows" if groups is None else "groups"
        raise ValueError(f"x_q has {len(firsts)} {kind}. Pass at least {FEWEST_UNITS}.")
    is_aside = shuffled_ranks(units, seed) < min(ASIDE * len(firsts), MOST_ASIDE)
    shuffled = np.random.default_rng(seed + 1).permutation(len(table))
    aside = shuffled[is_aside[shuffled]][:MOST_ASIDE]
    together = np.argsort(units, kind="stable")

    encoding, notes = open_encoding(table, aside)
    reference = Kept.of(table, encoding, np.arange(len(table)), keys)
    checks.warn(*notes, *_counters(reference, encoding))
    with one_blas_thread():
        watched = Watched.of(reference.take(aside).encoded(encoding), encoding)
        compared = reference.take(together[~is_aside[together]])
        scans, grouping = _started(watched, encoding, compared, groups is not None)
    if grouping is not None:
        grouping = grouping.as_reference(keys[firsts])
    kept = reference.take(np.sort(shuffled[: _most_rows(reference)]))
    trace = np.array([[0], [-np.inf]])
    return Monitor(
        level,
        0,
        0,
        None,
        None,
        trace,
        encoding,
        watched,
        scans,
        grouping,
        kept,
        kept.take(aside[:0]),
    )


def _started(
    watched: Watched, encoding: Encoding, reference: Kept, is_grouped: bool
) -> tuple[tuple[Scan, ...], Groups | None]:
    """The sums over the reference, in which each group's rows are together."""
    families = watched(reference.take(np.arange(1)).encoded(encoding))
    total = sum(family.priors.sum() for family in families)
    scans = []
    for features, priors, is_whitened in families:
        size = features.shape[2]
        # Many features need as many units to show anything, so they are looked at less often.
        stride = max(STRIDES[is_grouped], 2 ** int(math.log2(size)))
        scans.append(Scan.of(np.log(priors / total), size, is_whitened, stride))
    groups = Groups.like([family.features for family in families]) if is_grouped else None
    for rows in reference.pieces():
        units = [family.features for family in watched(rows.encoded(encoding))]
        if groups is not None:
            groups, units, _ = groups.closed(units, rows.keys, 0 * rows.places)
        if len(units[0]):
            scans = list(map(Scan.with_reference, scans, units))
    return tuple(scans), groups


def _keys(table: Table, groups: npt.ArrayLike | None, first: int) -> np.ndarray:
    """Of each row's group. Without groups, each row has its own."""
    if groups is None:
        return np.arange(first, first + len(table), dtype=np.uint64)
    check_order("groups", groups, table.argument, table.index)
    return group_keys("groups", groups, len(table))


def _counters(reference: Kept, encoding: Encoding) -> list[str]:
    """A warning if a column only ever rises or falls, which new rows will surely continue."""
    names = []
    for field, column in zip(encoding.fields, reference.columns, strict=True):
        if field.kind not in ("category", "vector"):
            moves = np.sign(np.diff(column.present.astype(float)))
            is_sorted = abs(moves.sum()) == np.count_nonzero(moves) >= FEWEST_UNITS - 1
            names += [field.name] * bool(is_sorted)
    warning = (
        f"x_q is in the order of column {listed(names)}. If that is a time or a counter, new rows "
        "go beyond it and soon raise the alarm, so drop it."
    )
    return [warning] * bool(names)


def _width(columns: Iterable[Column]) -> int:
    return sum(math.prod(column.values.shape[1:]) for column in columns)


def _most_rows(rows: Kept) -> int:
    return min(KEPT_ROWS, max(KEPT_CELLS // _width(rows.columns), PIECE))


def _thinned(trace: np.ndarray) -> np.ndarray:
    """The last point in each of up to `TRACE` equal spans of rows."""
    spans = -(-trace[0] // 2 ** np.ceil(np.log2(1 + trace[0, -1] / TRACE)))
    return trace[:, np.diff(spans, append=np.inf) > 0]
