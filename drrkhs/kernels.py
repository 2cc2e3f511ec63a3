"""Positive-definite kernels. Compose them as `k1 + k2`, `k1 * k2` and `2.0 * k`."""

import math
from collections.abc import Callable
from typing import TypeAlias

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float
from scipy.special import bernoulli

from drrkhs._util import (
    Function,
    Gram,
    Module,
    Points,
    PointsLike,
    Scalar,
    ScalarLike,
    checks,
    matmul,
    nan_unless,
    squared_distances,
    standard_rules,
)

__all__ = [
    "Constant",
    "Gaussian",
    "Kernel",
    "Linear",
    "Matern",
    "PeriodicSpline",
    "Polynomial",
    "Warped",
]


Operand: TypeAlias = "Kernel | Callable[[Points, Points], Gram] | ScalarLike"


class Kernel(Module):
    """Base class of kernels. A subclass defines `pair` or, if that is faster, `gram`."""

    __array_ufunc__ = None  # so that a NumPy number times a kernel reaches __rmul__

    def pair(self, x: Float[Array, " columns"], y: Float[Array, " columns"]) -> Scalar:
        """k(x, y) for two points of shape (columns,)."""
        raise NotImplementedError(f"{type(self).__name__} must define pair(x, y) or gram(xs, ys).")

    def gram(self, xs: Points, ys: Points) -> Gram:
        """The Gram matrix of two float arrays of shape (rows, columns)."""
        return jax.vmap(lambda x: jax.vmap(lambda y: self.pair(x, y))(ys))(xs)

    def _diagonal(self, xs: Points) -> Array:
        return jax.vmap(lambda row: self(row, row)[0, 0])(xs[:, None])

    @standard_rules()
    def __call__(self, xs: PointsLike, ys: PointsLike) -> Gram:
        """The Gram matrix, of shape (len(xs), len(ys)). A flat array is one column."""
        left, right = map(checks.matrix, ("xs", "ys"), (xs, ys))
        if left.shape[1] != right.shape[1]:
            raise ValueError(
                f"xs has shape {left.shape} and ys has shape {right.shape}. "
                "Pass the same columns in both."
            )
        dtype = jnp.result_type(left, right, float)
        return self.gram(jnp.asarray(left, dtype), jnp.asarray(right, dtype))

    def __repr__(self) -> str:
        def shown(value: object) -> str:
            if not isinstance(value, float | np.ndarray | Array) or checks.is_traced(value):
                return repr(value)
            return np.array2string(
                np.asarray(value), separator=", ", formatter={"all": "{:.3g}".format}
            )

        fields = ", ".join(f"{name}={shown(value)}" for name, value in sorted(vars(self).items()))
        return f"{type(self).__name__}({fields})"

    def __add__(self, other: Operand) -> "Kernel":
        return Sum(self, _operand(other))

    def __mul__(self, other: Operand) -> "Kernel":
        return Product(self, _operand(other))

    def __radd__(self, other: Operand) -> "Kernel":
        return Sum(_operand(other), self)

    def __rmul__(self, other: Operand) -> "Kernel":
        return Product(_operand(other), self)


class Constant(Kernel):
    """k = value. Adding it lets a fit shift its score as a whole."""

    value: ScalarLike

    def __init__(self, value: ScalarLike = 1.0) -> None:
        self.value = checks.parameter("a kernel's constant", value, or_zero=True)

    def gram(self, xs: Points, ys: Points) -> Gram:
        value = jnp.asarray(self.value, xs.dtype)
        return jnp.full((xs.shape[0], ys.shape[0]), nan_unless(value >= 0, value))


class Linear(Kernel):
    """k = ⟨x/scale, y/scale⟩. The scale is a number, or one for each column."""

    scale: Float[ArrayLike, "*columns"]

    def __init__(self, scale: Float[ArrayLike, "*columns"] = 1.0) -> None:
        self.scale = checks.parameter("scale", scale, max_ndim=1)

    def gram(self, xs: Points, ys: Points) -> Gram:
        return matmul(_scaled(xs, self.scale), _scaled(ys, self.scale).T)


class Polynomial(Kernel):
    """k = (1 + ⟨x/scale, y/scale⟩)^degree."""

    degree: int = eqx.field(static=True)
    scale: Float[ArrayLike, "*columns"]

    def __init__(self, degree: int = 2, scale: Float[ArrayLike, "*columns"] = 1.0) -> None:
        self.degree = checks.count("degree", degree)
        self.scale = checks.parameter("scale", scale, max_ndim=1)

    def gram(self, xs: Points, ys: Points) -> Gram:
        return (1 + matmul(_scaled(xs, self.scale), _scaled(ys, self.scale).T)) ** self.degree


class Gaussian(Kernel):
    """k = exp(−‖(x − y)/scale‖²/2). The scale is a number, or one for each column."""

    scale: Float[ArrayLike, "*columns"]

    def __init__(self, scale: Float[ArrayLike, "*columns"] = 1.0) -> None:
        self.scale = checks.parameter("scale", scale, max_ndim=1)

    def gram(self, xs: Points, ys: Points) -> Gram:
        return jnp.exp(-_scaled_squared_distances(xs, ys, self.scale) / 2)


class Matern(Kernel):
    """The Matérn kernel of smoothness `nu`, which is 0.5, 1.5 or 2.5.

    With r = √(2 nu) ‖(x − y)/scale‖, it is exp(−r) times 1, 1 + r or 1 + r + r²/3.
    """

    scale: Float[ArrayLike, "*columns"]
    nu: float = eqx.field(static=True)

    def __init__(self, scale: Float[ArrayLike, "*columns"] = 1.0, nu: float = 2.5) -> None:
        if nu not in _MATERN:
            raise ValueError(f"nu is {nu!r}. Pass 0.5, 1.5 or 2.5, or use Gaussian for the limit.")
        self.scale = checks.parameter("scale", scale, max_ndim=1)
        self.nu = float(nu)

    def gram(self, xs: Points, ys: Points) -> Gram:
        factor, series = (jnp.array(part, xs.dtype) for part in _MATERN[self.nu])
        square = 2 * self.nu * _scaled_squared_distances(xs, ys, self.scale)
        # The root has no derivative at 0; the series in r² gives the kernel's own.
        coincide = square <= jnp.finfo(xs.dtype).eps ** (2 if self.nu == 0.5 else 1)
        r = jnp.sqrt(jnp.where(coincide, 1, jnp.minimum(square, 1e6)))
        near = jnp.polyval(series, jnp.where(coincide, square, 0))
        return jnp.where(coincide, near, jnp.polyval(factor, r) * jnp.exp(-r))


# For each nu: the polynomial in r, and the kernel's series in r², highest power first.
_MATERN = {
    0.5: ([1], [1]),
    1.5: ([1, 1], [-1 / 2, 1]),
    2.5: ([1 / 3, 1, 1], [1 / 24, -1 / 6, 1]),
}


class PeriodicSpline(Kernel):
    """k = 1 + 2 Σ_j cos(2πj(x − y))/j^(2 order), of period 1; a product over the columns.

    Its eigenvalues are known, and its capacity exponent is α = 2 · order.
    """

    order: int = eqx.field(static=True)

    def __init__(self, order: int = 1) -> None:
        self.order = checks.count("order", order)

    def pair(self, x: Float[Array, " columns"], y: Float[Array, " columns"]) -> Scalar:
        degree = 2 * self.order  # the series sums to the Bernoulli polynomial of this degree
        polynomial = bernoulli(degree) * [math.comb(degree, k) for k in range(degree + 1)]
        factor = (-1) ** (self.order + 1) * (2 * np.pi) ** degree / math.factorial(degree)
        gap = (x - y) % 1
        # The mean of both sides of the kink keeps the gradient symmetric at x = y.
        sides = jnp.polyval(
            jnp.asarray(factor * polynomial, x.dtype), jnp.stack([gap, (y - x) % 1])
        )
        return jnp.prod(1 + sides.mean(axis=0))


class Warped(Kernel):
    """k(fn(x), fn(y)), where `fn` maps an array of shape (rows, columns) to (rows, features).

    For a network, pass `jax.tree_util.Partial(apply, parameters)`, `equinox.filter_vmap(module)` or
    any other callable pytree: its arrays are then parameters of the kernel, and new values do not
    compile again.
    """

    kernel: Kernel
    fn: Function

    def __init__(self, kernel: Kernel, fn: Callable[[Array], Array]) -> None:
        if not callable(fn):
            raise TypeError(f"fn is {fn!r}. Pass a function from rows to their features.")
        self.kernel = as_kernel(kernel)
        self.fn = Function.wrap(fn)

    def gram(self, xs: Points, ys: Points) -> Gram:
        return self.kernel(self._features(xs), self._features(ys))

    def _features(self, xs: Points) -> Points:
        try:
            features = jnp.asarray(self.fn(xs), xs.dtype)
        except (TypeError, ValueError) as error:
            cure = (
                "Wrap a function of one point in jax.vmap, or an Equinox module in "
                "equinox.filter_vmap, and write it with jax.numpy"
            )
            raise _failed("fn", error, xs, cure) from error
        if features.shape[:1] != xs.shape[:1]:
            raise ValueError(
                f"fn maps shape {xs.shape} to {features.shape}, but must keep the rows. "
                "Wrap a function of one point in jax.vmap."
            )
        return features


class Sum(Kernel):
    """`left + right`."""

    left: Kernel
    right: Kernel

    def gram(self, xs: Points, ys: Points) -> Gram:
        return self.left(xs, ys) + self.right(xs, ys)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


class Product(Kernel):
    """`left * right`."""

    left: Kernel
    right: Kernel

    def gram(self, xs: Points, ys: Points) -> Gram:
        return self.left(xs, ys) * self.right(xs, ys)

    def __repr__(self) -> str:
        factors = self.left, self.right
        return " * ".join(f"({k!r})" if isinstance(k, Sum) else repr(k) for k in factors)


class FunctionKernel(Kernel):
    """A kernel that a user gave as a function from two sets of rows to their Gram matrix."""

    function: Function

    def gram(self, xs: Points, ys: Points) -> Gram:
        try:
            gram = jnp.asarray(self.function(xs, ys), xs.dtype)
        except jax.errors.TracerArrayConversionError as error:
            cure = "Write it with jax.numpy, or use one of drrkhs.kernels"
            raise _failed("kernel", error, xs, cure) from error
        if gram.shape != (xs.shape[0], ys.shape[0]):
            raise ValueError(
                f"kernel gave shape {gram.shape} for {len(xs)} and {len(ys)} rows, not their Gram "
                "matrix. For a formula on two points, subclass Kernel and define pair(x, y)."
            )
        return gram


def as_kernel(kernel: object) -> Kernel:
    """A `Kernel`, from one or from a function that returns Gram matrices."""
    if callable(kernel) and not isinstance(kernel, Kernel | type):
        return FunctionKernel(Function.wrap(kernel))
    return checks.instance("kernel", kernel, Kernel, "kernels.Gaussian(1.0)")


def is_stationary(kernel: Kernel) -> bool:
    """Whether the kernel is known to depend on x − y alone."""
    if isinstance(kernel, Sum | Product):
        return is_stationary(kernel.left) and is_stationary(kernel.right)
    return type(kernel) in (Constant, Gaussian, Matern, PeriodicSpline)


def _failed(name: str, error: Exception, xs: Points, cure: str) -> Exception:
    kind = TypeError if isinstance(error, TypeError) else ValueError
    cause = str(error).partition("\n")[0]
    return kind(f"{name} failed on traced rows of shape {xs.shape}. {cure}. It said: {cause}")


def _operand(other: Operand) -> Kernel:
    return as_kernel(other) if callable(other) else Constant(other)


def _scaled(xs: Points, scale: Float[ArrayLike, "*columns"]) -> Points:
    scale = jnp.asarray(scale, xs.dtype)
    if scale.shape not in ((), (1,), xs.shape[1:]):
        raise ValueError(
            f"scale has {scale.size} entries, but the points have {xs.shape[1]} columns. "
            "Pass one number, or one for each column."
        )
    return xs / nan_unless(scale > 0, scale)


def _scaled_squared_distances(xs: Points, ys: Points, scale: Float[ArrayLike, "*columns"]) -> Gram:
    return squared_distances(_scaled(xs, scale), _scaled(ys, scale))
