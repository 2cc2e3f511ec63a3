import numpy as np
import pytest
from scipy import stats

from drrkhs import datasets

TABLE = np.random.default_rng(0).gamma(2, size=(200_000, 2))
PAIRS = {
    "gaussians": datasets.gaussians([0.5, 0], cov_p=[[0.7, 0.2], [0.2, 0.8]]),
    "columns": datasets.from_distributions(
        [stats.gamma(3), stats.norm(0.3)], [stats.expon(0, 3), stats.t(4)]
    ),
    "mixtures": datasets.mixtures([stats.norm(-1, 0.5), stats.norm(2, 0.5)], [stats.norm(0, 2)]),
    "split": datasets.split(TABLE, lambda x: np.tanh(x[:, 0] - x[:, 1]) - 0.5),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_true_ratio_turns_q_into_p(pair):
    x_p, x_q = pair.sample(40_000, 50_000)
    ratio = pair.ratio(x_q)
    assert ratio.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(
        ratio @ np.tanh(x_q) / len(x_q), np.tanh(x_p).mean(axis=0), atol=0.02
    )


def test_error_of_a_constant_is_the_jensen_shannon_divergence():
    pair, x = datasets.gaussians(1.0), np.linspace(-9, 9, 2001)
    p, q = stats.norm(1).pdf(x), stats.norm.pdf(x)
    expected = (stats.entropy(p, p + q) + stats.entropy(q, p + q)) / 2
    assert pair.error(lambda x: np.zeros(len(x)), rows=50_000) == pytest.approx(expected, rel=0.02)
    assert pair.error(pair.log_ratio) == 0


def test_rand_table_is_whole():
    table = datasets.rand_hie()
    assert {len(column) for column in table.values()} == {20_190}
    assert table["mdvis"].mean() == pytest.approx(2.860, abs=1e-3)  # Cameron and Trivedi's figure


def test_the_youth_survey_keeps_its_blanks_and_text():
    table = datasets.yrbss()
    assert np.isnan(table["height"]).sum() == 1004
    assert set(table["gender"]) == {"female", "male", None}
