"""Samples of 250 rows with one layout share their programs, so the tests keep to those."""

import io
import warnings

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import drrkhs as dr
from tests.embeddings import COLUMNS, embedded, log_ratio

pytestmark = pytest.mark.slow

P, Q, NEW = embedded(250, 1.0, 1), embedded(250, 0.0, 2), embedded(250, 0.5, 3)
ALIKE = embedded(250, 0.0, 4)


@pytest.fixture(scope="module")
def estimate():
    return dr.estimate(P, Q)


def unexplained(found, truth):
    return np.mean((found - truth) ** 2) / np.var(truth)


def test_a_shift_that_no_column_holds_is_found(estimate):
    assert unexplained(estimate.log_ratio(NEW), log_ratio(NEW, 1.0)) < 0.25
    assert "linear(all numbers)" in repr(estimate.model.kernel)
    assert max(estimate.relevance()["share"]) < 0.15


def test_rounding_away_a_dead_unit_moves_no_ratio(estimate):
    np.testing.assert_allclose(
        estimate.log_ratio(np.float16(NEW)), estimate.log_ratio(NEW), atol=0.01
    )


def test_the_function_has_the_gradient_of_the_true_ratio(estimate):
    function = estimate.function()
    np.testing.assert_allclose(function(NEW), estimate.log_ratio(NEW), atol=0.02)
    slope = jax.grad(lambda x: function(x).sum())(NEW).mean(axis=0)
    assert np.corrcoef(slope, log_ratio(np.eye(COLUMNS), 1.0))[0, 1] > 0.85


def test_a_few_columns_among_many_are_found():
    x_p, x_q, new = np.random.default_rng(0).normal(size=(3, 250, COLUMNS))
    x_p[:, 17] *= 0.35
    found = dr.estimate(x_p, x_q)
    assert found.relevance()["column"][0] == 17
    assert (
        np.corrcoef(found.log_ratio(new).clip(-3), (1 - 3.6 * new[:, 17] ** 2).clip(-3))[0, 1]
        > 0.85
    )


def test_no_shift_gives_a_flat_ratio_and_no_warning():
    flat = dr.estimate(ALIKE, Q)
    assert np.abs(flat.log_ratio(NEW)).max() < 0.05
    assert flat.diagnostics.warnings == []


def test_a_few_rows_of_p_are_not_memorised():
    few = dr.estimate(P[:30], np.r_[Q, ALIKE[:220]])
    assert unexplained(few.log_ratio(NEW), log_ratio(NEW, 1.0)) < 0.7


def test_the_learner_is_pure_on_long_vectors():
    def learnt(x_p):
        kernel = dr.learn_kernel(x_p, Q[:100])
        return kernel(NEW[:40], NEW[:40]), kernel.scales.diagonal(kernel.features(NEW[:40]))

    grams, diagonals = jax.jit(jax.vmap(learnt))(np.stack([P[:100], ALIKE[:100]]))
    np.testing.assert_allclose(np.diag(grams[0]), diagonals[0], rtol=1e-3)
    assert np.linalg.eigvalsh(grams[0])[0] > -1e-4
    assert grams[1].max() < 0.05 * grams[0].max()


def table(x, seed):
    age = np.random.default_rng(seed).normal(40, 9, len(x))
    return pd.DataFrame({"age": age, "text": [None, *x[1:]]})


def test_a_column_of_vectors_is_one_variable():
    x_p, x_q = table(P, 0), table(Q, 1)
    fitted = dr.estimate(x_p, x_q)
    shares = fitted.relevance().set_index("column")["share"]
    assert len(shares) == 2
    assert shares["text"] > 0.9
    flattened = np.c_[x_q.age, np.r_[np.nan * Q[:1], Q[1:]]]
    np.testing.assert_allclose(fitted.function()(flattened), fitted.log_ratio(x_q), atol=0.02)
    dr.save(fitted, stream := io.BytesIO())
    np.testing.assert_array_equal(dr.load(stream.getvalue())(x_q), fitted(x_q))
    assert dr.plot.ratio(fitted).get_xlabel() == "age"
    with pytest.raises(ValueError, match="a vector has no axis"):
        dr.plot.ratio(fitted, columns="text")
    plt.close("all")


def test_a_report_shows_rows_and_no_coordinates():
    x_p = np.r_[embedded(440, 0, 5), embedded(60, 5.0, 6)]
    report = dr.drift.report(x_p, embedded(500, 0, 7))
    assert report.drifted
    assert len(report.examples.p) == 10
    assert report.examples.p.min() >= 440
    assert str(report.examples.p[0]) in repr(report)
    assert "column" not in repr(report)
    assert report.pairs == report.subgroups == []


def test_the_test_sees_a_faint_shift_and_one_column_of_thousands():
    assert dr.two_sample_test(embedded(250, 0.45, 8), Q).pvalue < 0.01
    x_p, x_q = np.random.default_rng(0).normal(size=(2, 100, 4096))
    x_p[:, 4000] += 1.2
    assert dr.two_sample_test(x_p, x_q, resamples=199).pvalue <= 0.01


def test_the_test_holds_its_level():
    pvalues = [
        dr.two_sample_test(*np.split(embedded(120, 0, seed), 2), resamples=39).pvalue
        for seed in range(40)
    ]
    assert np.sum(np.array(pvalues) <= 0.1) <= 9
    assert 0.35 < np.mean(pvalues) < 0.65


@pytest.mark.parametrize("name", ["text", "all numbers"])
def test_a_change_in_long_vectors_is_placed(name):
    x = np.r_[Q, embedded(250, 2.5, 9)]
    frame = table(x, 0).iloc[np.r_[1:100, 0, 100:500]]  # a blank in the very first row is a sign
    with warnings.catch_warnings(action="error"):
        changes = dr.drift.change_points(frame if name == "text" else np.tile(x, 26))
    assert changes.columns == [name]
    assert abs(changes.locations[0] - 250) < 6
    assert dr.plot.change_points(changes).get_yticklabels()[0].get_text().startswith(name)
    plt.close("all")
