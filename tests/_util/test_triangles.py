import jax
import numpy as np
import pytest

from drrkhs._util import lower_square, lower_times
from tests.reference import assert_close


@pytest.mark.parametrize("size", [1, 241, 503])
def test_panels_give_numpys_products(size):
    rng = np.random.default_rng(0)
    lower, rows = np.tril(rng.normal(size=(size, size))), rng.normal(size=(size, 7))
    assert_close(jax.jit(lower_times)(lower, rows.T), lower @ rows, 1e-5)
    assert_close(np.tril(jax.jit(lower_square)(rows)), np.tril(rows @ rows.T), 1e-5)
