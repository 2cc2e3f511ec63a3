import jax
import numpy as np
import pytest
from numpy.polynomial import chebyshev, polynomial
from scipy import special
from sklearn.gaussian_process.kernels import RBF, RationalQuadratic
from sklearn.preprocessing import SplineTransformer

from drrkhs import _features as features

RNG = np.random.default_rng(0)
U = RNG.random((2, 30))
GRID = np.linspace(0, 1, 5)
POINTS = RNG.normal(size=(60, 3))


def test_the_blocks_of_a_column_are_the_known_families(run):
    u = U[0]
    hats = SplineTransformer(knots=GRID[:, None], degree=1).fit_transform(u[:, None])
    for block, expected in (
        (lambda u: features.powers(u, 3), polynomial.polyvander(u, 3)[:, 1:]),
        (lambda u: features.cosines(u, np.arange(4)), chebyshev.chebvander(np.cos(np.pi * u), 3)),
        (lambda u: features.bumps(u, GRID, 2**0.5), RBF(0.25)(u[:, None], GRID[:, None])),
        (lambda u: features.ramps(u, GRID), 1 - hats.cumsum(axis=1)[:, :-1]),
    ):
        np.testing.assert_allclose(
            run(lambda u, f=block: features.flat(f(u)), u), expected, atol=1e-9
        )


def test_products_are_a_tensor_basis(run):
    design = run(lambda u: features.flat(features.products(*features.powers(u, 2))), U)
    np.testing.assert_allclose(design, polynomial.polyvander2d(*U, [2, 2])[:, [4, 5, 7, 8]])


def test_whitening_gives_the_identity_and_contrasts_drop_what_is_collinear(run):
    covariance = np.cov(np.c_[POINTS, POINTS[:, 0]].T)
    root = run(features.inverse_root, covariance, 0.1)
    np.testing.assert_allclose(root.T @ (covariance + np.eye(4) / 10) @ root, np.eye(4), atol=1e-9)
    axes = run(features.contrast_axes, covariance, 1e-9)
    np.testing.assert_allclose(axes.T @ covariance @ axes, np.diag([0, 1, 1, 1]), atol=1e-6)


def test_nystroem_features_give_the_kernel_at_their_centres_even_if_one_repeats(run):
    centers = POINTS[np.r_[:20, 0]]
    kernel = RationalQuadratic(length_scale=1 / 0.7, alpha=2)
    radial = features.RadialFeatures.of(centers, 0.7, np.float64)
    phi = run(features.RadialFeatures.__call__, radial, POINTS)
    np.testing.assert_allclose(phi @ phi[:20].T, kernel(POINTS, POINTS[:20]), atol=2e-3)
    phi = kernel(centers) @ run(features.nystroem_whitening, kernel(centers))
    np.testing.assert_allclose(phi @ phi.T, kernel(centers), atol=1e-6)


def test_a_draw_by_odds_has_those_odds():
    log_odds = np.float32([0, 1, -np.inf, 2])
    keys = jax.random.split(jax.random.key(0), 4000)
    drawn = jax.jit(jax.vmap(lambda key: features.draw_by_odds(log_odds, 3, key)))(keys)
    assert np.bincount(drawn[:, 0]) / 4000 == pytest.approx(special.softmax(log_odds), abs=0.025)
    assert np.all(np.sort(drawn) == [0, 1, 3])


def test_an_even_draw_takes_half_of_each_label_and_no_row_without_weight():
    labels, weights = np.repeat([1, -1], [20, 80]), np.arange(100) % 2
    rows = np.array(
        jax.jit(features.draw_evenly, static_argnums=2)(labels, weights, 16, jax.random.key(0))
    )
    assert (len(set(rows)), labels[rows].sum(), weights[rows].min()) == (16, 0, 1)


def test_landmarks_reach_a_few_rows_that_lie_apart():
    x = np.r_[RNG.normal(size=(997, 2)), [[30, 0], [0, 30], [-30, 0]]]
    assert np.sum(np.abs(features.spread_out(x[-60:], 8)).max(axis=1) == 30) == 3
    gram = RBF(2.0)(x)
    rows = features.pivoted_cholesky(lambda at: gram[:, at], np.ones(1000), np.ones(1000), 128)
    explained = gram[:, rows] @ np.linalg.pinv(gram[rows][:, rows], 1e-9) @ gram[rows]
    np.testing.assert_allclose(explained, gram, atol=1e-3)
