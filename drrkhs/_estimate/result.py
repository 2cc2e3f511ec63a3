"""What `estimate` returns."""

import textwrap
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy.special import ndtri

from drrkhs._core.bands import covariance_root, log_ratio_limits
from drrkhs._core.model import Model
from drrkhs._core.results import Path
from drrkhs._data.encoding import Encoding
from drrkhs._data.samples import Fingerprint, Samples
from drrkhs._estimate.diagnostics import Diagnostics, diagnose
from drrkhs._estimate.options import Options
from drrkhs._estimate.summary import Summary, summarize
from drrkhs._util import checks
from drrkhs._util.arrays import padded
from drrkhs.losses import Relinked
from drrkhs.rules._select import Selection


class Estimate:
    """A tuned estimate of dP/dQ. Its methods take the kind of input that it was fitted on.

    Attributes:
        path: The fits on the whole λ grid.
        selection: The rule's choice from the path, with its reasons.
    """

    def __init__(
        self,
        path: Path,
        selection: Selection,
        rule: str,
        encoding: Encoding,
        inputs: tuple[Samples, Options] | None,
    ) -> None:
        self.path, self.selection = path, selection
        self._rule, self._encoding, self._kept_inputs = rule, encoding, inputs

    @property
    def model(self) -> Model:
        """The chosen model, a pytree that acts on points from `transform`."""
        return self.selection.model

    @property
    def lam(self) -> float:
        """The chosen λ."""
        return float(self.selection.lam)

    def transform(self, x: Any) -> np.ndarray:
        """`x` as the model takes it: encoded, centred and scaled in float64, and then cast."""
        return self._encoding("x", x)

    def __call__(self, x: Any) -> np.ndarray:
        """The ratio at each row of `x`."""
        return np.array(self.model(self.transform(x)))

    def log_ratio(self, x: Any) -> np.ndarray:
        """The logarithm of the ratio at each row of `x`."""
        return np.array(self.model.log_ratio(self.transform(x)))

    def band(self, x: Any, *, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise lower and upper limits for the log-ratio, given the kernel and λ."""
        z = ndtri((1 + checks.probability("confidence", confidence)) / 2)
        return self._encoded_band(self.transform(x), z)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """The figures of `summary()`, as numbers."""
        return diagnose(self._inputs[0], self._encoded_log_ratio)

    def summary(self) -> Summary:
        """What was fitted and how far to trust it. A notebook shows it as HTML."""
        is_time = [f.kind == "time" and not s for f in self._encoding.fields for s in f.suffixes]
        return summarize(self._settings(), self.diagnostics, is_time)

    def relevance(self) -> Any:
        """A table of each `column` and its `share` of the shift, the largest first.

        A share is how much the log-ratio changes when that column is shuffled, over the total for
        all columns. They sum to 1, or to less if the ratio is nearly flat. The table is a DataFrame
        of the kind that was fitted, or else a dict of columns.
        """
        encoding = self._encoding
        shares = np.array([self.diagnostics.drivers.get(name, 0.0) for name in encoding.names])
        order = np.argsort(-shares, kind="stable")
        table = {"column": [encoding.fields[i].name for i in order], "share": shares[order]}
        if encoding.library is None:
            return table
        backend: Any = nw.Implementation(encoding.library)
        return nw.from_dict(table, backend=backend).to_native()

    def __repr__(self) -> str:
        return f"<Estimate of dP/dQ: λ = {self.lam:.3g}, {len(self.model.centers)} centres>"

    @property
    def _inputs(self) -> tuple[Samples, Options]:
        if self._kept_inputs is None:
            raise ValueError(
                "This needs the fitted samples, and a loaded estimate has none. "
                "Call drrkhs.estimate on them again."
            )
        return self._kept_inputs

    @cached_property
    def _fingerprint_q(self) -> Fingerprint:
        return Fingerprint.of(self._inputs[0].q)

    @cached_property
    def _covariance_root(self) -> Any:
        return covariance_root(self.selection.fit)

    def _encoded_log_ratio(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.log_ratio(x), float)

    def _encoded_scores(self, x: np.ndarray) -> np.ndarray:
        return np.asarray(self.model.score(x), float)

    def _encoded_band(self, x: np.ndarray, z: float) -> tuple[np.ndarray, np.ndarray]:
        limits = log_ratio_limits(self.model, self._covariance_root, padded(x), z)
        low, high = np.array(limits)[:, : len(x)]
        return low, high

    def _settings(self) -> dict[str, str]:
        loss, kernel, path = self.model.loss, self.model.kernel, self.path
        name = type(loss.loss if isinstance(loss, Relinked) else loss).__name__
        iterations = path._problem.iterations
        lams, index = np.asarray(path.lams)[np.asarray(path.valid)], int(self.selection.index)
        grid = f"{len(lams)} values in [{lams[0]:.2g}, {lams[-1]:.2g}]"
        why = f"{self.lam:.3g}, by {self._rule} from {grid}"
        if self.selection.at_boundary and len(lams) > 1:
            is_top = self.lam == lams[-1]
            why += "; at the grid's " + (
                "upper edge: no sign of a shift" if is_top else "lower edge"
            )
        elif self.selection.distances is not None and len(lams) > 1:
            ratios = np.asarray(self.selection.distances) / np.asarray(self.selection.thresholds)
            following = index + 1 + np.argmax(np.asarray(path.valid)[index + 1 :])
            why += (
                "; the largest whose fit agrees with all less penalised ones (the next is "
                f"{np.nanmax(ratios[following]):.2f} times its threshold away)"
            )
        elif self.selection.criterion is not None:
            why += "; it has the lowest criterion"
        return {
            "loss": f"{name}, link {type(loss.link).__name__}, {iterations} iteration"
            + "s" * (iterations > 1),
            "kernel": f"{textwrap.shorten(repr(kernel), 240)}; {len(self.model.centers):,} centres",
            "λ": why,
        }
