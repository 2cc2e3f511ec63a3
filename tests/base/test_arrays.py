import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drrkhs.base.arrays import bucket, map_blocks, sum_blocks


@pytest.mark.parametrize("block", [None, 1, 4, 5, 12, 50])
def test_blocks_cover_each_row_once(block):
    x = np.arange(24.0).reshape(12, 2)
    np.testing.assert_array_equal(
        map_blocks(lambda a: a.sum(1), jnp.array(x), block=block), x.sum(1)
    )
    np.testing.assert_array_equal(
        sum_blocks(lambda a: a.sum(0), jnp.array(x), block=block), x.sum(0)
    )


@given(rows=st.integers(0, 10**8))
def test_padding_is_bounded(rows):
    assert rows <= bucket(rows) <= 1.25 * rows + 1200
    assert bucket(bucket(rows)) == bucket(rows)
