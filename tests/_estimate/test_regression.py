import numpy as np
import pytest

from drrkhs._data import Sample, encoding_of, read
from drrkhs._estimate import Options, regress

pytestmark = pytest.mark.slow

ROWS = 1000
OUTCOMES = {
    "curved": lambda x: np.sin(2 * x[:, 0]) + x[:, 0] * x[:, 1],
    "with a far cluster": lambda x: np.where(x[:, 0] > 5, x[:, 0] - 9, x[:, 0]),
}


@pytest.mark.parametrize("name", OUTCOMES)
def test_an_outcome_with_no_noise_is_fitted_closely_by_a_kernel_of_its_own_size(name):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-2, 2, (2 * ROWS, 2)).astype("f4")
        x[:, 0] += 9 * (rng.random(len(x)) < 0.04) * (name == "with a far cluster")
        y, options = OUTCOMES[name](x), Options({"seed": seed})
        model = regress(
            Sample.of(x[:ROWS]), y[:ROWS], encoding_of(read("x", x), x.dtype)[0], options
        ).model
        assert np.mean(np.abs(model.score(x[ROWS:]) - y[ROWS:])) < 0.01 * y.std()
        assert sum(model.kernel.terms().values()) < 30  # in units of the outcome's variance
