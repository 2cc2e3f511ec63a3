import numpy as np
import pytest
from scipy import stats

import drrkhs as dr

TABLE = np.random.default_rng(0).normal(size=(30_000, 4))
PAIRS = {
    "variance among noise": dr.datasets.gaussians(0.0, cov_p=[0.3, 1, 1, 1]),
    "skew": dr.datasets.from_distributions(
        [stats.lognorm(1.2, scale=2)] * 4, [stats.lognorm(1.5)] * 4
    ),
    "fine waves": dr.datasets.split(TABLE, lambda x: 1.5 * np.sin(7 * x[:, 2])),
    "interaction": dr.datasets.split(TABLE, lambda x: 2 * np.tanh(x[:, 0] * x[:, 3])),
}


@pytest.mark.parametrize("pair", PAIRS.values(), ids=PAIRS)
def test_the_learnt_kernel_halves_the_error_of_a_fixed_one(pair):
    x_p, x_q = pair.sample(1000)
    learnt, fixed = (dr.estimate(x_p, x_q, learn_kernel=flag) for flag in (True, False))
    assert pair.error(learnt.log_ratio) < 0.5 * pair.error(fixed.log_ratio)


def test_the_centres_grow_with_the_detail_of_the_ratio():
    rough = dr.datasets.split(
        TABLE, lambda x: 3 * np.sin(2.5 * x[:, 0] + x[:, 2]) * np.cos(2 * x[:, 1])
    )
    plain = PAIRS["variance among noise"]
    many, few = (len(dr.estimate(*pair.sample(4000)).model.centers) for pair in (rough, plain))
    assert many > few
