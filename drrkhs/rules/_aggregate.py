"""The best linear combination of several log-ratios.

See Dinu and others, "Addressing parameter choice issues in unsupervised domain adaptation by
aggregation", ICLR 2023.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import numpy.typing as npt
from scipy import optimize
from scipy.special import expit

from drrkhs import links
from drrkhs._core import Fit, Model, Path, evaluate
from drrkhs._stats import kish_size
from drrkhs._util import Rows, index_of, replace, same_order
from drrkhs.rules._rules import Selection

LogRatio = Callable[[Any], Any]
LOG_CAP = np.log(links.CAP)


@runtime_checkable
class HasPath(Protocol):
    """An `Estimate`, as far as it matters here."""

    path: Path

    @property
    def model(self) -> Model: ...

    def transform(self, x: object) -> np.ndarray: ...


class Aggregate:
    """The log-ratio Σ_i weights_i · f_i(x). It takes whatever its candidates take.

    Attributes:
        weights: One for each candidate. None is negative, and they need not sum to 1.
        risk: Its logistic risk on the rows that chose the weights.
        candidate_risks: That of each candidate alone; NaN for a fit that failed.
    """

    def __init__(
        self, _candidates: list[LogRatio | None], weights: np.ndarray, risks: np.ndarray
    ) -> None:
        self._candidates = _candidates
        self.weights = weights
        self.risk = float(risks[0])
        self.candidate_risks = risks[1:]

    def log_ratio(self, x: object) -> np.ndarray:
        """The logarithm of the ratio at each row of `x`."""
        used = [
            f if weight else None for f, weight in zip(self._candidates, self.weights, strict=True)
        ]
        return self.weights @ _evaluated(used, "x", x, _rows(x))

    def __call__(self, x: object) -> np.ndarray:
        """The ratio at each row of `x`."""
        return np.exp(np.clip(self.log_ratio(x), -LOG_CAP, LOG_CAP))

    def __repr__(self) -> str:
        weights = np.array2string(self.weights, precision=2, suppress_small=True, separator=", ")
        return f"<Aggregate of log-ratios with weights {weights}>"


def aggregate(
    candidates: Path | HasPath | Iterable[object],
    x_p: object,
    x_q: object,
    *,
    weights_p: npt.ArrayLike | None = None,
    weights_q: npt.ArrayLike | None = None,
    counts_p: npt.ArrayLike | None = None,
    counts_q: npt.ArrayLike | None = None,
) -> Aggregate:
    """Combine log-ratios, with the weights that minimise the logistic risk on held-out rows.

    The weights are kept from going below 0, since nearly equal candidates would otherwise get huge
    weights of opposite signs. Their total pays half its squared excess over 1 in log-likelihood, or
    rows that a candidate separates would drive it to infinity. On these rows the result is no worse
    than any one candidate.

    Args:
        candidates: A path; an estimate, for the fits of its path; or a list of estimates, fits,
            models and functions from rows to log-ratios. A classifier's log-odds become a
            log-ratio when log(rows of P/rows of Q) is subtracted.
        x_p: Rows of P that no candidate was fitted on, as the candidates take them.
        x_q: The same of Q.
        weights_p, weights_q, counts_p, counts_q: As in `drrkhs.estimate`.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(1.0).sample(200)
        >>> best = dr.aggregate([lambda x: x[:, 0] - 0.5, lambda x: x[:, 0] ** 2], x_p, x_q)
    """
    functions = _functions(candidates)
    margins = []
    shares = []
    sides = ("p", 1, x_p, weights_p, counts_p), ("q", -1, x_q, weights_q, counts_q)
    for side, label, x, weights, counts in sides:
        table = Rows(f"x_{side}", (_rows(x),), index_of(x))
        if len(table) == 0:
            raise ValueError(f"x_{side} is empty. Pass held-out rows of each sample.")
        same_order(**{f"weights_{side}": weights, f"counts_{side}": counts})
        totals = table.weights(f"weights_{side}", weights)
        totals = totals * table.counts(f"counts_{side}", counts)
        values = _evaluated(functions, f"x_{side}", x, len(table), totals > 0)
        margins.append(label * values[:, totals > 0])
        shares.append(totals[totals > 0] / totals.sum() / 2)
    margin, share = map(np.hstack, (margins, shares))
    rows = kish_size(share)

    def risk(weights: np.ndarray) -> float:
        return share @ np.logaddexp(0, -weights @ margin)

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        excess = max(weights.sum() - 1, 0)
        slopes = -margin @ (share * expit(-weights @ margin)) + excess / rows
        return risk(weights) + excess**2 / (2 * rows), slopes

    risks = np.where([f is None for f in functions], np.nan, np.logaddexp(0, -margin) @ share)
    best = optimize.minimize(
        objective,
        np.eye(len(risks))[np.nanargmin(risks)],
        method="L-BFGS-B",
        jac=True,
        bounds=[(0, None)] * len(risks),
        options={"ftol": 1e-12, "gtol": 1e-8},
    )
    return Aggregate(functions, best.x, np.r_[risk(best.x), risks])


def _functions(candidates: object) -> list[LogRatio | None]:
    """Each candidate as a function; None for a failed fit of a path."""
    functions: list[Any]
    if isinstance(candidates, HasPath):
        return [
            partial(_on_raw_rows, candidates, fit) if fit.info.converged else None
            for fit in candidates.path
        ]
    if isinstance(candidates, Path):
        functions = [fit.model.log_ratio if fit.info.converged else None for fit in candidates]
    elif isinstance(candidates, Iterable) and not isinstance(candidates, str | dict):
        functions = list(map(_function, candidates))
    else:
        raise TypeError(
            f"candidates is a {type(candidates).__name__}. Pass a path, an estimate, or a list of "
            "functions from rows to log-ratios."
        )
    if all(f is None for f in functions):
        raise ValueError("candidates is empty, or holds only failed fits. Pass at least one.")
    return functions


def _function(candidate: object) -> LogRatio:
    # Our own objects give the ratio when they are called, and not its logarithm.
    holder = candidate.model if isinstance(candidate, Fit | Selection) else candidate
    function = getattr(holder, "log_ratio", holder)
    if not callable(function):
        raise TypeError(
            f"candidates holds a {type(candidate).__name__}, which gives no log-ratio. For a "
            "classifier, pass lambda x: model.decision_function(x) - np.log(rows_p / rows_q)."
        )
    return function


def _rows(x: Any) -> int:
    """How many rows `x` has. It is not read, since a candidate may take images or documents."""
    x = next(iter(x.values()), ()) if isinstance(x, Mapping) else x
    return x.shape[0] if hasattr(x, "shape") else len(x)


def _on_raw_rows(estimate: HasPath, fit: Fit, x: object) -> Any:
    """The estimate's whole model, with its bridges if it has any, at another λ of its path."""
    model = replace(estimate.model, coefficients=fit.model.coefficients)
    return evaluate(model, estimate.transform(x))


def _evaluated(
    functions: list[LogRatio | None],
    argument: str,
    x: object,
    rows: int,
    used: np.ndarray | bool = True,
) -> np.ndarray:
    values = np.zeros((len(functions), rows))
    for index, function in enumerate(functions):
        if function is None:
            continue
        result = np.asarray(function(x), float)
        if result.shape not in ((rows,), (rows, 1)):
            raise ValueError(
                f"candidates[{index}] gave shape {result.shape} for the {rows} rows of {argument}. "
                "It must give one log-ratio for each row."
            )
        values[index] = np.nan_to_num(result.ravel(), nan=np.nan, posinf=LOG_CAP, neginf=-LOG_CAP)
        bad = np.flatnonzero(np.isnan(values[index]) & used)
        if bad.size:
            raise ValueError(
                f"candidates[{index}] gave NaN at row {bad[0]} of {argument}. Drop the row or the "
                "candidate."
            )
    return values
