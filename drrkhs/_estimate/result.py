"""What `estimate` returns."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from drrkhs._core import Model, Path
from drrkhs._data import Data, Encoding, Samples, as_table
from drrkhs._estimate.bridged import Bridged
from drrkhs._estimate.diagnostics import Diagnostics
from drrkhs._estimate.encoded import Encoded, EncodedChain
from drrkhs._estimate.function import RawFunction
from drrkhs._estimate.options import Options
from drrkhs._estimate.summary import Summary, fit_facts, summarize
from drrkhs._util import checks
from drrkhs.rules._select import Selection


class Estimate:
    """A tuned estimate of dP/dQ. Its methods take the kind of input that it was fitted on.

    Attributes:
        path: The fits on the whole λ grid.
        selection: The rule's choice from the path, with its reasons. With `bridges`, these two and
            `lam` are those of the first step.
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
        self._encoded = Encoded(selection.fit, len(path), rule, encoding, inputs)

    @property
    def model(self) -> Model:
        """The chosen model, a pytree. It takes points from `transform`, and not raw rows."""
        return self._encoded.model

    def function(self) -> RawFunction:
        """The log-ratio as a pure pytree function of numeric rows, in the columns' own units.

        It takes shape (rows, columns), in the fitted order, and works under `jit`, `vmap` and
        `grad`. It is not clipped. Well beyond the fitted rows, where `log_ratio` levels off, it
        goes on in a straight line, so that its gradient does not vanish.
        """
        return RawFunction.of(self.model, self._encoded.encoding)

    @property
    def lam(self) -> float:
        """The chosen λ."""
        return float(self.selection.lam)

    def transform(self, x: Data) -> np.ndarray:
        """`x` as the model takes it: encoded, centred and scaled in float64, and then cast."""
        return self._encoded.encoding("x", x)

    def __call__(self, x: Data) -> np.ndarray:
        """The ratio at each row of `x`."""
        return np.array(self.model(self.transform(x)))

    def log_ratio(self, x: Data) -> np.ndarray:
        """The logarithm of the ratio at each row of `x`."""
        return np.array(self.model.log_ratio(self.transform(x)))

    def band(self, x: Data, *, confidence: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise lower and upper limits for the log-ratio.

        They count the noise, the penalty's pull toward the ratio 1, and shifts too faint for the
        tuning to keep. A `kernel` of your own, with one λ, is taken to be right. Where the
        samples overlap too little, a limit that no rows can set is infinite: the upper one where Q
        has no rows, and the lower one where P has none.
        """
        z = ndtri((1 + checks.probability("confidence", confidence)) / 2)
        return self._encoded.limits(self.transform(x), z)

    @property
    def diagnostics(self) -> Diagnostics:
        """The figures of `summary()`, as numbers."""
        return self._encoded.diagnostics

    def summary(self) -> Summary:
        """What was fitted and how far to trust it. A notebook shows it as HTML."""
        inside = self._encoded
        is_time = [f.kind == "time" and not s for f in inside.encoding.fields for s in f.suffixes]
        facts = fit_facts(self.path, self.selection, inside.rule)
        if isinstance(self.model, Bridged):
            facts["bridges"] = (
                f"{len(self.model.steps)} fitted steps, of which the first is described above. "
                "Where only one sample has rows, the other is taken to have Gaussian tails"
            )
        return summarize(facts, self.diagnostics, is_time)

    def relevance(self) -> Any:
        """A table of each `column` and its `share` of the shift, the largest first.

        A share is how much the log-ratio changes when that column is shuffled, over the total for
        all columns. They sum to 1, or to less if the ratio is nearly flat. The table is a DataFrame
        of the kind that was fitted, or else a dict of columns.
        """
        encoding = self._encoded.encoding
        shares = np.array([self.diagnostics.drivers.get(name, 0.0) for name in encoding.names])
        order = np.argsort(-shares, kind="stable")
        names = [encoding.fields[i].name for i in order]
        return as_table({"column": names, "share": shares[order]}, encoding.library)

    def __repr__(self) -> str:
        return f"<Estimate of dP/dQ: λ = {self.lam:.3g}, {len(self.model.centers)} centres>"


def encoded(estimate: Estimate) -> Encoded:
    """The inside of the argument `estimate`."""
    return checks.instance("estimate", estimate, Estimate, "estimate(x_p, x_q)")._encoded


def bridge(
    first: Estimate, model: Bridged, steps: list[Encoded], inputs: tuple[Samples, Options] | None
) -> Estimate:
    """Make the estimate of a chain's first step into that of the whole chain."""
    own = first._encoded
    first._encoded = EncodedChain(
        own.fit, own.grid_size, own.rule, own.encoding, inputs, steps, model
    )
    return first
