"""The best linear combination of several log-ratios.

See Dinu and others, "Addressing parameter choice issues in unsupervised domain adaptation by
aggregation", ICLR 2023; and for a path without held-out rows, Gruber and others, ICLR 2026.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Protocol, runtime_checkable

import jax
import numpy as np
import numpy.typing as npt
from jax import Array
from scipy import optimize
from scipy.special import expit

from drrkhs import links
from drrkhs._core import Fit, Model, Path, evaluate, training_of
from drrkhs._features import jittered
from drrkhs._stats import kish_size
from drrkhs._util import Numbers, Rows, eagerly, index_of, replace, same_order
from drrkhs.rules._rules import Selection, lowest
from drrkhs.rules._unseen import left_out_scores, out_of_fold_scores
from drrkhs.solvers._objective import Risk, noise_level

LogRatio = Callable[[Any], Any]
LOG_CAP = np.log(links.CAP)
FOLDS = 5
PRIOR_SPREAD = 0.3  # of a weight, so that the total of a dozen is about 1


@runtime_checkable
class HasPath(Protocol):
    """An `Estimate`, as far as it matters here."""

    path: Path

    @property
    def model(self) -> Model: ...

    def transform(self, x: object) -> np.ndarray: ...


class Aggregate:
    """The log-ratio Σ_i weights_i · f_i(x). It takes whatever its candidates take.

    Without held-out rows the f_i are the fits' scores, which for the default loss is the same.

    Attributes:
        weights: One for each candidate. None is negative, and they need not sum to 1.
        risk: Its logistic risk on the rows that chose the weights; or, without held-out rows, the
            path's own risk with each row left out.
        candidate_risks: That of each candidate alone; NaN for a fit that failed.
    """

    def __init__(self, _log_ratio: LogRatio, weights: np.ndarray, risks: np.ndarray) -> None:
        self._log_ratio = _log_ratio
        self.weights = weights
        self.risk = float(risks[0])
        self.candidate_risks = risks[1:]

    def log_ratio(self, x: object) -> np.ndarray:
        """The logarithm of the ratio at each row of `x`."""
        return np.asarray(self._log_ratio(x), float)

    def __call__(self, x: object) -> np.ndarray:
        """The ratio at each row of `x`."""
        return np.exp(np.clip(self.log_ratio(x), -LOG_CAP, LOG_CAP))

    def __repr__(self) -> str:
        weights = np.array2string(self.weights, precision=2, suppress_small=True, separator=", ")
        return f"<Aggregate of log-ratios with weights {weights}>"


def aggregate(
    candidates: Path | HasPath | Iterable[object],
    x_p: object = None,
    x_q: object = None,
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

    A path or an estimate needs no held-out rows. Each of its own rows is then scored by fits that
    leave it out, or its group, and the weights are a least-squares fit in the Hessian norm.

    Args:
        candidates: A path; an estimate, for the fits of its path; or a list of estimates, fits,
            models and functions from rows to log-ratios. A classifier's log-odds become a
            log-ratio when log(rows of P/rows of Q) is subtracted.
        x_p: Rows of P that no candidate was fitted on, as the candidates take them. By default
            none.
        x_q: The same of Q.
        weights_p, weights_q, counts_p, counts_q: As in `drrkhs.estimate`.

    Examples:
        >>> x_p, x_q = dr.datasets.gaussians(1.0).sample(200)
        >>> best = dr.aggregate([lambda x: x[:, 0] - 0.5, lambda x: x[:, 0] ** 2], x_p, x_q)
    """
    if x_p is None or x_q is None:
        given = x_p, x_q, weights_p, weights_q, counts_p, counts_q
        if not isinstance(candidates, Path | HasPath) or any(each is not None for each in given):
            raise TypeError(
                "x_p or x_q is missing. Pass held-out rows of both samples; or, for a path or an "
                "estimate, none of them and no weights."
            )
        return _of_path(candidates)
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
    return Aggregate(partial(_combined, functions, best.x), best.x, np.r_[risk(best.x), risks])


def _combined(functions: list[LogRatio | None], weights: np.ndarray, x: object) -> np.ndarray:
    used = [f if weight else None for f, weight in zip(functions, weights, strict=True)]
    return weights @ _evaluated(used, "x", x, _rows(x))


def _of_path(holder: Path | HasPath) -> Aggregate:
    """The weights are G⁺r, kept from going below 0. Both come from scores that left their row out.

    G is the fits' Gram matrix in the Hessian norm at the best of them, and r holds their inner
    products with the labels' working response there: one Newton step of the risk.
    """
    path = holder if isinstance(holder, Path) else holder.path
    problem = training_of(path).problem
    moves, risks, curvatures, slopes = (np.array(a, float) for a in eagerly(_unseen, path))
    is_valid = np.asarray(path.valid) & np.isfinite(risks)
    if not is_valid.any():
        raise ValueError("candidates holds only failed fits. Fit the path again with larger lams.")
    risks[~is_valid] = np.nan
    moves[~is_valid] = 0
    gram = moves * curvatures @ moves.T
    products = moves @ (curvatures * moves[np.nanargmin(risks)] - slopes)
    # A fit that is nearly flat would get a huge weight, and fit the noise with it.
    gram += np.eye(len(gram)) * float(noise_level(*problem.risk.sizes)) / PRIOR_SPREAD**2
    root = np.linalg.cholesky(jittered(gram, 1e-12))
    weights = optimize.nnls(root.T, np.linalg.solve(root, products), maxiter=100 * len(gram))[0]

    dtype = problem.x.dtype
    risk = eagerly(
        Risk.__call__, problem.risk, (np.asarray(problem.offset) + weights @ moves).astype(dtype)
    )
    coefficients = (weights @ np.asarray(path._models.coefficients)).astype(dtype)
    if isinstance(holder, Path):
        log_ratio = replace(path._models, coefficients=coefficients).log_ratio
    else:
        log_ratio = partial(_on_raw_rows, holder, coefficients)
    return Aggregate(log_ratio, weights, np.r_[risk, risks])


def _unseen(path: Path) -> tuple[Array, ...]:
    """The scores less the offset, and their risks; the rows' curvatures and slopes at the best."""
    problem = training_of(path).problem
    scores = left_out_scores(path) if problem.places is None else out_of_fold_scores(path, FOLDS)
    risks = jax.vmap(problem.risk)(scores)
    best = scores[lowest(risks, path.valid).index]
    return scores - problem.offset, risks, problem.risk.curvatures(best), problem.risk.slopes(best)


def _functions(candidates: object) -> list[LogRatio | None]:
    """Each candidate as a function; None for a failed fit of a path."""
    functions: list[Any]
    if isinstance(candidates, HasPath):
        return [
            partial(_on_raw_rows, candidates, fit.model.coefficients)
            if fit.info.converged
            else None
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


def _on_raw_rows(estimate: HasPath, coefficients: Numbers, x: object) -> Any:
    """The estimate's whole model, with its bridges if it has any, with other coefficients."""
    model = replace(estimate.model, coefficients=coefficients)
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
