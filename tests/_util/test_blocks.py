import jax.numpy as jnp
import numpy as np
import pytest

from drrkhs._util import Blocks, map_rows


@pytest.mark.parametrize("blocks", [Blocks(1, 1, 12), Blocks(1, 12, 1), Blocks(2, 3, 2)], ids=str)
def test_blocks_cover_each_row_once(blocks):
    x = jnp.arange(24.0).reshape(12, 2)
    np.testing.assert_array_equal(blocks.map(lambda _, a: a.sum(1), x), x.sum(1))
    np.testing.assert_array_equal(blocks.sum(lambda _, a: a.sum(0), x), x.sum(0))


def test_rows_that_do_not_fill_the_last_block_keep_their_order():
    x = jnp.arange(10_001.0)[:, None]
    np.testing.assert_array_equal(map_rows(lambda a: 2 * a[:, 0], x, 1000), 2 * x[:, 0])
