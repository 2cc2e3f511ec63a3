import chex
import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from drrkhs import kernels, rules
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


class OwnInit(kernels.Gaussian):
    height: float
    label: str = eqx.field(static=True)

    def __init__(self, scale, height):
        super().__init__(scale)
        self.height = height
        self.label = "mine"

    def gram(self, xs, ys):
        return self.height * super().gram(xs, ys)


@pytest.mark.parametrize("kernel", [kernels.Gaussian(), OwnInit(1.0, 2.0)])
def test_values_are_immutable(kernel):
    for each in kernel, jax.tree.map(lambda leaf: leaf, kernel):
        for name in *vars(each), "new":
            with pytest.raises(AttributeError, match="cannot assign"):
                setattr(each, name, 2.0)


def test_the_fields_of_a_subclass_are_differentiated():
    slopes = jax.grad(lambda kernel: kernel([0.0], [1.0])[0, 0])(OwnInit(1.0, 2.0))
    chex.assert_trees_all_close((slopes.height, slopes.scale), (np.exp(-0.5), 2 * np.exp(-0.5)))
    assert slopes.label == "mine"


@pytest.mark.parametrize("make", [kernels.Gaussian, kernels.Constant, rules.Lepskii])
@pytest.mark.parametrize("value", [jnp.array(2.0), np.array(2.0), 2.0])
def test_an_array_stays_an_array(make, value):
    assert type(jax.tree.leaves(make(value))[0]) is type(value)


def test_a_kernel_does_not_follow_the_array_that_it_was_given():
    kernel = kernels.Gaussian(scale := np.ones(2))
    scale[0] = 5
    assert kernel.scale.tolist() == [1, 1]
    with pytest.raises(ValueError, match="read-only"):
        kernel.scale[0] = 5


def test_a_module_with_arrays_is_itself_a_function_for_jit():
    kernel = kernels.Gaussian(jnp.array([1.0, 2.0]))
    assert isinstance(kernel, eqx.Module)
    for function in kernel, kernel.gram:
        assert jax.jit(function)(jnp.zeros((1, 2)), jnp.ones((1, 2))) == pytest.approx(
            np.exp(-5 / 8)
        )
