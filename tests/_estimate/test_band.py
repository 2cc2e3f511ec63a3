import numpy as np
import pytest
from scipy.special import expit

import drrkhs as dr


def coverage_and_width(pair, rows):
    x = np.concatenate(pair.sample(250, seed=99))
    bands = [dr.estimate(*pair.sample(rows, seed=seed)).band(x) for seed in range(10)]
    true = pair.log_ratio(x)
    covered = [(low < true) & (true < high) for low, high in bands]
    return np.mean(covered), np.median([high - low for low, high in bands])


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0.15, 0.7], ids=["held back", "plain"])
def test_the_band_covers_the_true_log_ratio_and_is_of_use(shift):
    coverage, width = coverage_and_width(dr.datasets.gaussians(shift), 500)
    assert coverage > 0.92
    assert width < 0.7


def test_the_band_of_a_given_kernel_and_penalty_is_the_gaussian_process_posteriors(float64):
    x_p, x_q = dr.datasets.gaussians(0.7).sample(200)
    x, new, lam = np.r_[x_p, x_q], np.array([[-1.0], [0.5], [2.0], [9.0]]), 0.01
    kernel = dr.kernels.Gaussian(1.0)
    estimate = dr.estimate(x_p, x_q, kernel=kernel, lams=lam, centers=np.linspace(-4, 4, 17))

    def prior(left, right):
        return np.exp(-((left - right.T) ** 2) / 2) / (400 * lam)

    chances = expit(estimate.log_ratio(x))
    noisy = prior(x, x) + np.diag(1 / (chances * (1 - chances)))
    covariance = prior(new, new) - prior(new, x) @ np.linalg.solve(noisy, prior(x, new))
    low, high = estimate.band(new)
    np.testing.assert_allclose(high - low, 2 * 1.96 * np.sqrt(np.diag(covariance)), rtol=0.01)
