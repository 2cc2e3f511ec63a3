import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import drrkhs as dr
from tests.reference import LOSSES, name

pytestmark = pytest.mark.slow

PAIR = dr.datasets.gaussians(0.7, cov_p=0.5)
P, Q = PAIR.sample(500)
FLAT_ERROR = PAIR.error(lambda x: np.zeros(len(x)))
OPTIONS = {
    **{name(loss): {"loss": loss} for loss in LOSSES},
    "softplus": {"link": dr.links.Softplus()},
    "KLIEP": {"loss": dr.losses.Bregman(lambda h: h * jnp.log(h) - h, dr.links.Exp())},
    "iterated": {"iterations": 3},
    "evidence": {"rule": dr.rules.Evidence()},
    "median kernel": {"learn_kernel": False},
    "given centres": {"centers": np.linspace(-3, 3, 20)},
}


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
def test_every_option_gives_a_good_fit(options):
    estimate = dr.estimate(P, Q, **options)
    assert PAIR.error(estimate.log_ratio) < 0.12 * FLAT_ERROR
    assert "P (x_p) is the numerator" in estimate.summary()


def test_float64_is_followed(float64):
    estimate = dr.estimate(P, Q)
    assert estimate(Q).dtype == np.float64
    assert PAIR.error(estimate.log_ratio) < 0.05 * FLAT_ERROR


@pytest.mark.parametrize(
    "kernel", [dr.kernels.Gaussian(30.0), dr.kernels.Polynomial(2, 30.0)], ids=name
)
def test_a_users_kernel_is_used_as_given_in_the_columns_units(kernel):
    x_p, x_q, centers = 30 * P + 20, 30 * Q + 20, np.linspace(-60, 100, 6)
    estimate = dr.estimate(x_p, x_q, kernel=kernel, lams=0.01, centers=centers)
    fit = dr.fit(x_p, x_q, kernel=kernel, lam=0.01, centers=centers)
    np.testing.assert_allclose(estimate.log_ratio(x_q), fit.model.log_ratio(x_q), atol=5e-3)


def test_a_users_kernel_can_be_learnt():
    pair = dr.datasets.gaussians(0.0, cov_p=[0.2, 1])
    x_p, x_q = pair.sample(500)
    kernel = 1.0 + dr.kernels.Gaussian(np.full(2, 200.0))
    given, learnt = (
        dr.estimate(x_p, x_q, kernel=kernel, learn_kernel=flag) for flag in (False, True)
    )
    relevant, idle = learnt.model.kernel.right.scale
    assert idle > 3 * relevant
    assert pair.error(learnt.log_ratio) < 0.2 * pair.error(given.log_ratio)


def test_similar_row_counts_do_not_compile_again():
    def run(rows):
        estimate = dr.estimate(*PAIR.sample(rows, rows + 7, seed=rows))
        estimate(Q[: rows - 50])
        estimate.summary()

    compiled = []

    def listen(event, duration, **_):
        compiled.extend([event] * event.endswith("backend_compile_duration"))

    run(500)
    jax.monitoring.register_event_duration_secs_listener(listen)
    run(483)
    quiet = len(compiled)
    jax.jit(lambda x: x + 1)(1.0)
    jax.monitoring.unregister_event_duration_listener(listen)
    assert quiet == 0 < len(compiled)


def test_a_new_process_gives_the_same_result():
    script = (
        "import drrkhs as dr; p, q = dr.datasets.gaussians(0.7, cov_p=0.5).sample(500); "
        "print(dr.estimate(p, q)(q[:5]).tolist())"
    )
    output = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert output.stdout.strip() == str(dr.estimate(P, Q)(Q[:5]).tolist())


def test_every_local_device_takes_its_share_of_the_rows():
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "3"}
    subprocess.run(
        [sys.executable, "-m", "tests._estimate.on_devices"], env=environment, check=True
    )


def test_only_long_calls_show_progress(capsys):
    dr.estimate(P, Q)
    assert capsys.readouterr() == ("", "")
    estimate = dr.estimate(*PAIR.sample(100_000))
    assert "fitting the path" in capsys.readouterr().err
    assert PAIR.error(estimate.log_ratio) < 1e-3 * FLAT_ERROR
