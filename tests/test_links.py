import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drrkhs import links
from tests.reference import name

LINKS = [links.Identity(), links.Exp(), links.Exp(2.0), links.Softplus(), links.Odds()]


@pytest.mark.parametrize("link", LINKS, ids=name)
@given(ratio=st.floats(1e-2, 1e2))
def test_inverse_undoes_the_link(link, ratio):
    assert link(link.inverse(jnp.float32(ratio))) == pytest.approx(ratio, rel=1e-4)


@pytest.mark.parametrize("link", LINKS, ids=name)
def test_reported_ratios_increase_and_have_finite_logarithms(link):
    scores = jnp.array([-1e30, -50, -1, 0, 0.999, 1, 2, 200, 1e30])
    assert np.isfinite(link.log_ratio(scores)).all()
    assert np.all(np.diff(link.ratio(scores)) >= 0)
    np.testing.assert_allclose(np.log(link.ratio(scores)), link.log_ratio(scores), atol=1e-5)
