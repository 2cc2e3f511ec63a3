import numpy as np
import pytest
from scipy.special import expit

import drrkhs as dr
from drrkhs._core import training_of
from drrkhs._stats import traced_folds
from tests import reference
from tests.reference import CENTERS, GRID, KERNEL, assert_close, samples


@pytest.mark.parametrize("t", [1, 3])
def test_leave_one_out_is_exact_for_a_quadratic_loss(t, float64):
    x_p, x_q = samples(np.float64)
    x, labels, weights = reference.pooled(x_p, x_q)
    phi = reference.features(x)

    def left_out_loss(lam, row):
        kept, theta = 2 * weights * (np.arange(len(x)) != row), np.zeros(len(CENTERS))
        for _ in range(t):
            hessian = phi.T * kept @ phi + lam * np.eye(len(CENTERS))
            theta = np.linalg.solve(hessian, phi.T * kept @ labels + lam * theta)
        return (1 - labels[row] * phi[row] @ theta) ** 2

    expected = [weights @ [left_out_loss(lam, row) for row in range(len(x))] for lam in GRID]
    path = dr.fit_path(
        x_p, x_q, lams=GRID, kernel=KERNEL, centers=CENTERS, loss=dr.losses.Square(), iterations=t
    )
    chosen = dr.select(path, rule=dr.rules.LeaveOneOut())
    assert_close(chosen.criterion, expected, 1e-7)
    assert chosen.index == np.argmin(expected)


def test_evidence_is_laplaces_for_the_logistic_loss(float64):
    x_p, x_q = samples(np.float64, m=90)
    x, labels, _ = reference.pooled(x_p, x_q)
    path, phi = (
        dr.fit_path(x_p, x_q, lams=GRID, kernel=KERNEL, centers=CENTERS),
        reference.features(x),
    )

    def minus_log_evidence(fit):
        theta, precision = reference.coordinates(fit.model), len(x) * float(fit.lam)
        hessian = phi.T * expit(phi @ theta) * expit(-phi @ theta) @ phi
        volume = np.linalg.slogdet(np.eye(len(theta)) + hessian / precision)[1]
        return (
            np.logaddexp(0, -labels * (phi @ theta)).sum()
            + (precision * theta @ theta + volume) / 2
        )

    criterion = dr.select(path, rule=dr.rules.Evidence()).criterion
    assert_close(len(x) * criterion, [minus_log_evidence(fit) for fit in path], 1e-7)


def test_cross_validation_matches_refitting_without_each_fold():
    x_p, x_q = samples()
    options = {"lams": GRID, "kernel": KERNEL, "centers": CENTERS}
    path = dr.fit_path(x_p, x_q, **options)
    risk = training_of(path).problem.risk
    folds_p, folds_q = np.split(np.asarray(traced_folds(risk.labels, risk.weights, 3)), [len(x_p)])
    risks = [
        [
            dr.risk(fit.model, x_p[folds_p == k], x_q[folds_q == k])
            for fit in dr.fit_path(x_p[folds_p != k], x_q[folds_q != k], **options)
        ]
        for k in range(3)
    ]
    chosen = dr.select(path, rule=dr.rules.CrossValidation(3))
    assert_close(chosen.criterion, np.mean(risks, axis=0), 1e-3)
