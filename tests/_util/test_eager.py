import jax
import jax.extend
import numpy as np

from drrkhs._util.eager import KEPT_PROGRAMS, eagerly


def test_only_the_latest_programs_are_kept():
    traced, programs = [], jax.extend.backend.get_backend().live_executables
    double, before = lambda x: traced.append(len(x)) or 2 * x, len(programs())
    sizes = range(1, KEPT_PROGRAMS + 10)
    for size in [*sizes, *sizes[-KEPT_PROGRAMS:]]:
        np.testing.assert_array_equal(eagerly(double, np.ones(size)), np.full(size, 2))
    assert traced == list(sizes)
    assert len(programs()) <= before + KEPT_PROGRAMS
