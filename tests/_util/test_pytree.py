import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drrkhs import kernels
from tests.reference import LOSSES


def test_classes_with_equal_fields_do_not_share_a_compiled_program():
    x = jnp.array([0.3, 2.0])
    gram = jax.jit(lambda kernel: kernel(x, x))
    value = jax.jit(lambda loss: loss(-1, x))
    for _ in range(10):
        for kernel in (kernels.Gaussian(2.0), kernels.Linear(2.0)):
            np.testing.assert_allclose(gram(kernel), kernel(x, x), rtol=1e-6)
        for loss in LOSSES:
            np.testing.assert_allclose(value(loss), loss(-1, x), rtol=1e-6)


def test_values_are_immutable():
    with pytest.raises(AttributeError, match="immutable"):
        kernels.Gaussian().scale = 2.0
