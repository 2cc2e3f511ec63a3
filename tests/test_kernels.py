import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as sk

from drrkhs import kernels
from tests.reference import assert_close, name

XS, YS = np.random.default_rng(0).normal(size=(2, 7, 3))
SCALES = np.array([0.5, 1.0, 3.0])
PAIRS = [
    (kernels.Gaussian(SCALES), sk.RBF(SCALES)),
    *[(kernels.Matern(SCALES, nu), sk.Matern(SCALES, nu=nu)) for nu in (0.5, 1.5, 2.5)],
    (kernels.Linear(), sk.DotProduct(0)),
    (kernels.Polynomial(3), sk.DotProduct(1) ** 3),
    (
        np.float64(2) * kernels.Gaussian(1.5) * kernels.Linear() + kernels.Constant(0.3),
        2 * sk.RBF(1.5) * sk.DotProduct(0) + 0.3,
    ),
    (kernels.Warped(kernels.Gaussian(1.0), lambda x: x / 2), sk.RBF(2.0)),
]


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=name)
def test_gram_matrix_matches_scikit_learn(ours, theirs, dtype):
    gram = ours(XS.astype(dtype), YS.astype(dtype))
    assert gram.dtype == dtype
    assert_close(gram, theirs(XS, YS), 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("order", [1, 2])
def test_periodic_spline_matches_its_series(order, float64):
    x, j = np.linspace(-1, 2, 11), np.arange(1.0, 200_000)
    series = 1 + 2 * np.cos(2 * np.pi * np.outer(x - 0.2, j)) @ j ** (-2 * order)
    assert_close(kernels.PeriodicSpline(order)(x, [0.2])[:, 0], series, 1e-5)


@pytest.mark.parametrize("columns", [3, 40])
def test_gaussian_is_accurate_far_from_the_origin(columns):
    x = np.random.default_rng(0).normal(1000, 1, (20, columns)).astype(np.float32)
    assert_close(kernels.Gaussian(4.0)(x, x), sk.RBF(4.0)(x.astype(float)), 1e-5)


@pytest.mark.parametrize(
    ("kernel", "second_derivative"),
    [(kernels.Gaussian(), -1), (kernels.Matern(nu=1.5), -3), (kernels.Matern(nu=2.5), -5 / 3)],
)
def test_derivatives_at_zero_distance_are_exact(kernel, second_derivative):
    def at(x):
        return kernel(x[None], jnp.zeros(1))[0, 0]

    assert jax.grad(at)(0.0) == 0
    assert jax.hessian(at)(0.0) == pytest.approx(second_derivative)


def test_a_kernel_needs_only_its_formula():
    class Laplace(kernels.Kernel):
        scale: float

        def pair(self, x, y):
            return jnp.exp(-jnp.linalg.norm(x - y) / self.scale)

    assert_close(jax.jit(lambda k: k(XS, YS))(Laplace(2.0)), sk.Matern(2.0, nu=0.5)(XS, YS), 1e-6)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: kernels.Gaussian(0.0), "scale is 0.0"),
        (lambda: kernels.Gaussian([1.0, 2.0])(XS, YS), "2 entries, but the points have 3"),
        (lambda: kernels.Matern(1.0, 2.0), "nu is 2.0"),
        (lambda: -1.0 * kernels.Linear(), "not negative"),
        (lambda: kernels.Warped(kernels.Linear(), lambda x: x[0])(XS, YS), "must keep the rows"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
