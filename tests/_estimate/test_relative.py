import io

import numpy as np
import pytest

import drrkhs as dr
from tests.reference import CENTERS, KERNEL, assert_close, gram, samples

pytestmark = pytest.mark.slow


def test_with_least_squares_it_is_rulsif():
    x_p, x_q = samples()
    kernel = KERNEL + 0.0 * dr.kernels.Linear()  # which is not stationary, so no row is moved
    options = {"kernel": kernel, "centers": CENTERS, "lams": 0.05, "loss": dr.losses.KuLSIF()}
    estimate = dr.estimate(x_p, x_q, relative=0.2, **options)
    p, q = gram(x_p, CENTERS), gram(x_q, CENTERS)
    hessian = 0.2 * p.T @ p / len(p) + 0.8 * q.T @ q / len(q) + 0.1 * gram(CENTERS, CENTERS)
    expected = 1 + p @ np.linalg.solve(hessian, 0.8 * (p.mean(axis=0) - q.mean(axis=0)))
    assert_close(estimate(x_p), expected, 1e-3)


def test_every_answer_is_of_the_relative_ratio():
    pair = dr.datasets.gaussians(1.5)
    x_p, x_q = pair.sample(1000)
    x = np.linspace(-1, 3.5, 19)[:, None]
    true = 1 / (0.25 + 0.75 / pair.ratio(x))
    fitted = dr.estimate(x_p, x_q, relative=0.25)
    dr.save(fitted, stream := io.BytesIO())
    for estimate in fitted, dr.load(stream.getvalue()):
        np.testing.assert_allclose(estimate(x), true, atol=0.35)
        low, high = np.exp(estimate.band(x))
        assert np.mean((low <= true) & (true <= high)) > 0.9
        assert high.max() <= 4 + 1e-5
        assert_close(estimate.function()(x), estimate.log_ratio(x), 1e-4)
        assert_close(estimate.selection.model(estimate.transform(x)), estimate(x), 1e-4)
        weights = dr.weights.importance(estimate, x_q)
        assert_close(weights, estimate(x_q) / estimate(x_q).mean(), 1e-4)
        assert "dP/d(0.25 P + 0.75 Q)" in estimate.summary()
    assert_close(dr.aggregate(fitted)(x), true, 0.1)
    assert dr.plot.ratio(fitted).lines[0].get_ydata().max() <= 4 + 1e-5


@pytest.mark.parametrize("options", [{"relative": 1}, {"relative": 0.1, "bridges": 2}])
def test_what_has_no_meaning_is_refused(options):
    with pytest.raises(ValueError, match="relative is"):
        dr.estimate(*samples(), **options)
