"""Checks of arguments. Shapes are always checked; values whenever they are not being traced."""

import numbers
import sys
import textwrap
import traceback
import warnings
from itertools import takewhile
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from drrkhs._util.arrays import Numbers, float_dtype, namespace, nan_unless

T = TypeVar("T")
CANCELLED = 1e-6  # of the signed weights' sizes: a total that may be rounding
NOT_SIGNED = (
    ", and here not negative. Signed ones are for drrkhs.estimate, two_sample_test and "
    "divergences.estimate, and for weights.importance, risk and balance."
)


class FitWarning(RuntimeWarning):
    """A solve failed, or the data give a reason to distrust the estimate."""


def is_traced(tree: object) -> bool:
    """Whether any value is unknown, because a transformation is tracing it."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def real_array(name: str, value: Any) -> Numbers:
    """`value` as an array of real numbers. It stays on its device, if it is on one."""
    if is_traced(value):
        value = jnp.asarray(value)
    elif not isinstance(value, jax.Array):
        value = _host_array(name, value)
    if np.issubdtype(value.dtype, np.complexfloating):
        raise TypeError(
            f"{name} holds complex numbers. Pass the real and imaginary parts as separate columns."
        )
    return value


def _host_array(name: str, value: Any) -> np.ndarray:
    if value is None:
        raise TypeError(f"{name} is None. Pass an array of numbers.")
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} is a sparse matrix. Pass {name}.toarray().")
    try:
        # A new object, since JAX keeps serving the float32 copy of one that a program closed over.
        array = np.asarray(value).view()
        if array.dtype.kind in "USMm":
            raise TypeError(f"its dtype is {array.dtype}")
        if array.dtype.kind == "O":
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} is not a rectangular array of numbers ({error}). Convert it to one."
        ) from error
    return np.where(value.mask, np.nan, array) if np.ma.is_masked(value) else array


def matrix(name: str, value: object) -> Numbers:
    """Points as an array of shape (rows, columns). A flat array is one column."""
    array = real_array(name, value)
    if array.ndim not in (1, 2) or array.shape[1:] == (0,):
        raise ValueError(
            f"{name} has shape {array.shape}, but must have shape (rows,) or (rows, columns). "
            "Reshape it so that each row is one point."
        )
    return array[:, None] if array.ndim == 1 else array


def points(name: str, value: object, columns: int) -> Numbers:
    """Points at which to evaluate something that was fitted on `columns` columns."""
    array = real_array(name, value)
    if array.shape == (0,):
        return array.reshape(0, columns)
    if array.ndim == 0 or matrix(name, array).shape[1] != columns:
        raise ValueError(
            f"{name} has shape {array.shape}, but the fit has shape (rows, {columns}). "
            f"Pass the same columns; a single point has shape (1, {columns})."
        )
    return matrix(name, array)


def finite(name: str, x: Numbers, weights: Numbers | None = None) -> None:
    """Refuse NaN and infinity, except in rows that a weight of 0 removes."""
    if is_traced((x, weights)):
        return
    with jax.ensure_compile_time_eval():
        bad = ~namespace(x).isfinite(x).reshape(x.shape[0], -1)
        if weights is not None:
            bad = bad & (weights != 0)[:, None]
        if not bad.any():
            return
        row = int(bad.any(axis=1).argmax())
        column = int(bad[row].argmax())
        count = int(bad[:, column].sum())
    raise ValueError(
        f"{name} has {count} missing or infinite value{'s' * (count > 1)} in column {column} "
        f"(first at row {row}). Drop or impute them."
    )


def weights(name: str, value: object, rows: int, *, signed: bool = False) -> Numbers | None:
    """Sample weights: one for each row, with a positive total. None stays None.

    Unless they may be `signed`, a negative one is an error, or NaN if it is traced.
    """
    if value is None:
        return None
    array = real_array(name, value)
    if array.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"{name} has shape {array.shape}, but its sample has {rows} rows. "
            "Pass one weight for each row."
        )
    if is_traced(array):
        array = array.reshape(rows).astype(float_dtype(array))
        return array if signed else nan_unless(array >= 0, array)
    with jax.ensure_compile_time_eval():
        array = array.reshape(rows)
        bad = ~(((array >= 0) | signed) & namespace(array).isfinite(array))
        if bad.any():
            row = int(bad.argmax())
            raise ValueError(
                f"{name} is {array[row]} at row {row}. Weights must be finite"
                + (NOT_SIGNED if -np.inf < array[row] < 0 else "; a weight of 0 removes a row.")
            )
        if not array.any():
            raise ValueError(f"{name} is 0 everywhere. Give some rows a positive weight.")
        array = rescaled(array)
        if signed and array.sum() <= CANCELLED * namespace(array).abs(array).sum():
            raise ValueError(
                f"{name} has a total that is not positive, so it describes no distribution. "
                "Check the signs, and the size of what is subtracted."
            )
    return array


def rescaled(values: Numbers) -> Numbers:
    """Values whose scale does not matter, on one that float32 can hold."""
    return values if scale_of(values) == 1 else values / scale_of(values)


def scale_of(values: object) -> float:
    """What to divide values on the host by, if their own scale would be lost in float32; or 1."""
    if not isinstance(values, np.ndarray):
        return 1.0
    largest = float(np.max(values, initial=0, where=np.isfinite(values)))
    return 1.0 if largest == 0 or 1e-9 < largest < 1e15 else largest


def positive(name: str, value: object, *, max_ndim: int = 0, or_zero: bool = False) -> Any:
    """A finite positive number, or with `max_ndim=1` several, as floats."""
    array = real_array(name, value)
    if array.ndim > max_ndim or array.size == 0:
        wanted = "a number or a flat, non-empty array" if max_ndim else "one number"
        raise ValueError(f"{name} has shape {array.shape}. Pass {wanted}.")
    if is_traced(array):
        return array * 1.0
    known = np.asarray(array, dtype=float)
    if not np.all(np.isfinite(known) & ((known >= 0) if or_zero else (known > 0))):
        wanted = "not negative" if or_zero else "greater than 0"
        raise ValueError(f"{name} is {known}, but must be finite and {wanted}.")
    return known if known.ndim else float(known)


def parameter(name: str, value: object, *, max_ndim: int = 0, or_zero: bool = False) -> ArrayLike:
    """`positive`, for a pytree's leaf: an array stays an array, and cannot be written to."""
    checked = positive(name, value, max_ndim=max_ndim, or_zero=or_zero)
    if isinstance(value, jax.Array):
        return value if jnp.issubdtype(value.dtype, jnp.floating) else value * 1.0
    if isinstance(value, np.ndarray) or isinstance(checked, np.ndarray):
        checked = np.array(checked)
        checked.flags.writeable = False
    return checked


def fraction(name: str, value: object) -> Any:
    """A number from 0 to 1."""
    number = positive(name, value, or_zero=True)
    if not is_traced(number) and number > 1:
        raise ValueError(f"{name} is {number}, but must be from 0 to 1.")
    return number


def vector(name: str, value: object, rows: int | None = None, *, max_ndim: int = 1) -> Numbers:
    """One number for each row, or with `max_ndim=2` several."""
    array = real_array(name, value)
    if max_ndim == 1 and array.shape[1:] == (1,):
        array = array[:, 0]
    if not 1 <= array.ndim <= max_ndim or len(array) != (rows or max(len(array), 1)):
        raise ValueError(
            f"{name} has shape {array.shape}. Pass one value for each "
            + (f"of the {rows} rows." if rows else "row, as a non-empty array.")
        )
    return array


def ratios(name: str, values: Numbers, weights: Numbers | None) -> None:
    """Refuse negative values of a density ratio, except in rows that a weight of 0 removes."""
    if not is_traced((values, weights)):
        with jax.ensure_compile_time_eval():
            if ((values < 0) & (True if weights is None else weights != 0)).any():
                raise ValueError(f"{name} has negative values. Pass ratios, not their logarithms.")


def probability(name: str, value: object) -> Any:
    """A number strictly between 0 and 1."""
    number = positive(name, value)
    if not is_traced(number) and number >= 1:
        raise ValueError(f"{name} is {number}, but must lie between 0 and 1, such as 0.05.")
    return number


def count(name: str, value: Any, *, minimum: int = 1) -> int:
    """A whole number that sets a shape, and so cannot be traced."""
    if is_traced(value):
        raise TypeError(
            f"{name} is traced, but it sets the shape of the computation. "
            "Fix it with functools.partial or static_argnames."
        )
    if getattr(value, "shape", None) == ():
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value % 1:
        raise TypeError(f"{name} is {value!r}, but must be a whole number.")
    if value < minimum:
        raise ValueError(f"{name} is {value}, but must be at least {minimum}.")
    return int(float(value))


def optional_count(name: str, value: Any) -> int | None:
    return None if value is None else count(name, value)


def warn(*messages: str) -> None:
    """Issue each as a `FitWarning` that points at the user's own line."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = takewhile(
        lambda frame: frame.f_globals.get("__name__", "").startswith("drrkhs."), frames
    )
    depth = 1 + len(list(inside))
    for message in messages:
        warnings.warn(message, FitWarning, stacklevel=depth)


def instance(name: str, value: object, kind: type[T], example: str) -> T:
    """An object of the given kind, and not its class or its name."""
    if not isinstance(value, kind):
        raise TypeError(
            f"{name} is {textwrap.shorten(repr(value), 80)}, and not an object of type "
            f"{kind.__name__}. "
            f"Pass one such as drrkhs.{example}."
        )
    return value
