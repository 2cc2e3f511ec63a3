import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import drrkhs as dr
from tests import reference
from tests.reference import CENTERS, GRID, KERNEL, LOSSES, assert_close, name, samples, tolerance


@pytest.mark.parametrize("loss", LOSSES, ids=name)
def test_each_path_entry_matches_a_separate_fit(loss, dtype):
    x_p, x_q = samples(dtype)
    options = {"kernel": KERNEL, "centers": CENTERS, "loss": loss}
    path = dr.fit_path(x_p, x_q, lams=GRID[::-1], **options)
    assert_close(path.lams, GRID, 1e-6)
    for entry, lam in zip(path, GRID, strict=True):
        alone = dr.fit(x_p, x_q, lam=lam, **options)
        assert_close(entry.model.score(x_q), alone.model.score(x_q), tolerance(dtype))


@pytest.mark.slow
def test_batches_give_the_same_path():
    x_p, x_q = samples()
    options = {"lams": GRID, "kernel": KERNEL, "centers": CENTERS}
    whole, batched = (dr.fit_path(x_p, x_q, batch_size=size, **options) for size in (None, 3))
    for ours, theirs in zip(batched, whole, strict=True):
        assert_close(ours.model.score(x_q), theirs.model.score(x_q), 1e-3)


def test_path_converges_where_the_samples_barely_overlap(dtype):
    x_p, x_q = samples(dtype)
    x_p, x_q = x_p + 1.3, x_q - 1.0
    x, labels, weights = reference.pooled(x_p, x_q)
    lams, phi = np.geomspace(1e-8, 1, 8), reference.features(x)
    path = dr.fit_path(x_p, x_q, lams=lams, kernel=KERNEL, centers=CENTERS)
    assert path.valid.all()
    for fit, lam in zip(path, lams, strict=True):
        peer = LogisticRegression(
            C=1 / lam, fit_intercept=False, solver="newton-cholesky", tol=1e-14
        )
        expected = peer.fit(phi, labels, weights).decision_function(phi)
        assert_close(fit.model.score(x), expected, 5 * tolerance(dtype))


@pytest.mark.slow
@pytest.mark.parametrize("amplitude", [1e-3, 1e4])
def test_automatic_grid_reaches_from_overfitted_to_flat(amplitude):
    x_p, x_q = samples()
    path = dr.fit_path(x_p, x_q, kernel=amplitude * KERNEL)
    held_out = [dr.risk(fit.model, *samples(seed=1, m=2000, n=2000)) for fit in path]
    assert held_out[0] > min(held_out) + 0.1
    assert np.abs(path[-1].model.log_ratio(x_q)).max() < 0.01


def test_an_index_past_the_grid_is_an_error():
    path = dr.fit_path(*samples(), lams=GRID, kernel=KERNEL, centers=CENTERS)
    with pytest.raises(IndexError, match="has 8 fits"):
        path[8]


def test_repeated_centres_give_the_same_fit_or_a_failure():
    x_p, x_q = samples()
    options = {"lams": np.geomspace(1e-12, 1e-5, 8), "kernel": KERNEL}
    plain = dr.fit_path(x_p, x_q, centers=CENTERS[:4], **options)
    with pytest.warns(dr.FitWarning, match="repeated centres"):
        repeated = dr.fit_path(x_p, x_q, centers=np.tile(CENTERS[:4], (3, 1)), **options)
    assert plain.valid.all()
    assert repeated.valid[-3:].all()
    for ours, theirs in zip(repeated, plain, strict=True):
        if ours.info.converged:
            np.testing.assert_allclose(ours.model.score(x_q), theirs.model.score(x_q), atol=0.1)


def test_a_warm_start_changes_neither_the_choice_nor_its_reasons():
    x_p, x_q = samples()
    options = {"kernel": KERNEL, "centers": CENTERS}
    start = dr.fit(0.3 * x_p, 2 * x_q, lam=1e-4, **options)
    cold, warm = (
        dr.select(dr.fit_path(x_p, x_q, lams=GRID, init=init, **options)) for init in (None, start)
    )
    assert cold.index == warm.index
    np.testing.assert_allclose(warm.thresholds, cold.thresholds, rtol=2e-3)
