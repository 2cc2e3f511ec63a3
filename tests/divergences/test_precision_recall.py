import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import integrate, stats

import drrkhs as dr

pytestmark = pytest.mark.slow


def modes(centres, seed):
    rng = np.random.default_rng(seed)
    return 10.0 * np.resize(centres, 600) + rng.normal(size=600)


@pytest.mark.parametrize(
    ("generated", "truth"),
    [([0, 1, 2, 3], (1, 1)), ([0, 1], (1, 0.5)), ([1, 2, 3, 4, 5], (0.6, 0.75)), ([5], (0, 0))],
)
def test_dropped_modes_cost_recall_and_foreign_ones_precision(generated, truth):
    judged = dr.divergences.precision_recall(modes([0, 1, 2, 3], 0), modes(generated, 1))
    for measured, true in zip((judged.precision, judged.recall), truth, strict=True):
        assert measured.value == pytest.approx(true, abs=0.04)
        assert measured.interval[0] <= true <= measured.interval[1]


def test_the_curve_of_two_gaussians_is_that_of_quadrature():
    judged = dr.divergences.precision_recall(*dr.datasets.gaussians(2.0).sample(600))
    slopes, precision, recall = judged.curve
    x = np.linspace(-8, 10, 2001)
    truth = integrate.trapezoid(
        np.minimum(stats.norm.pdf(x), np.outer(slopes, stats.norm.pdf(x, 2))), x
    )
    middle = abs(np.log2(slopes)) <= 3
    np.testing.assert_allclose(precision[middle], truth[middle], atol=0.09)
    np.testing.assert_allclose(recall[middle], (truth / slopes)[middle], atol=0.09)
    assert judged.precision.value == pytest.approx(np.interp(8, slopes, precision))
    assert judged.recall.value == pytest.approx(np.interp(1 / 8, slopes, recall))

    ax = dr.plot.precision_recall(judged, label="$5 or $6")
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), np.c_[recall, precision])
    assert not ax.get_legend().get_texts()[0].get_parse_math()
    plt.close("all")


def test_weights_count():
    real = modes([0, 1], 0)
    judged = dr.divergences.precision_recall(real, modes([0], 1), weights_p=1 + 3 * (real > 5))
    assert judged.recall.value == pytest.approx(0.2, abs=0.04)
