"""What a GPU needs, read from the program itself, so that it is checked on any machine."""

import re
import warnings
from functools import partial
from itertools import product
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import drrkhs as dr
from benchmarks import accelerator
from drrkhs._core import training_of
from drrkhs._learn.terms import Term
from drrkhs._util import Budget, eager, transforms
from tests.reference import name, samples

SOLVERS = [dr.solvers.ConjugateGradient(), dr.solvers.Newton(), dr.solvers.LBFGS()]
RULES = [dr.rules.Lepskii(), dr.rules.Evidence(), dr.rules.LeaveOneOut()]


@pytest.mark.parametrize(("solver", "rule"), [*zip(SOLVERS, RULES, strict=True)], ids=name)
def test_no_product_allows_tf32_and_nothing_calls_the_host(solver, rule):
    def tuned(x_p, x_q):
        chosen = dr.select(dr.fit_path(x_p, x_q, centers=10, solver=solver), rule=rule)
        return dr.risk(chosen.model, x_p, x_q) + dr.effective_dimension(chosen.fit)

    program = jax.jit(jax.grad(tuned)).lower(*samples()).as_text()
    products = re.findall(r"stablehlo.dot_general .*", program)
    assert len(products) > 10
    assert [line for line in products if "[HIGHEST, HIGHEST]" not in line] == []
    assert "callback" not in program


@pytest.fixture
def card(monkeypatch):
    """The memory of a default device that is not there."""
    stats = {"bytes_limit": 60 * 10**9, "bytes_in_use": 0}
    device = SimpleNamespace(memory_stats=lambda: stats)
    monkeypatch.setattr(jax, "local_devices", lambda backend: [device])
    return stats


def layout(rows=500_000, **options):
    """The bytes of a block, of the stored blocks and of all."""
    x = jax.ShapeDtypeStruct((rows, 10), "float32")
    fit = jax.eval_shape(lambda x: dr.fit(x, x, lam=1e-3, centers=2048, **options), x)
    problem = training_of(fit).problem
    block = problem.blocks.size * 2048 * 4
    return block, problem.stored_blocks * block, problem.blocks.count * block


def test_a_large_card_stores_a_large_sweep_in_a_few_blocks(card):
    block, stored, whole = layout()
    assert stored == whole <= 10 * block


def test_a_card_that_is_nearly_full_stores_only_what_fits(card):
    card["bytes_in_use"] = 52 * 10**9
    block, stored, whole = layout()
    assert whole / 3 < stored < 8 * 10**9 - 10 * block


def test_processes_of_a_cluster_agree_on_a_budget_whatever_each_holds(card, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    idle = Budget.of(())
    card["bytes_in_use"] = 52 * 10**9
    assert Budget.of(()) == idle


def test_on_a_card_a_block_is_a_small_part_of_the_memory_allowed(card):
    block, stored, _ = layout(memory=2**30)
    assert 10 * block < stored <= 2**30


def test_rows_on_a_cpu_get_its_budget_beside_a_card(card):
    on_cpu = jax.device_put(np.zeros(3), jax.devices("cpu")[0])
    assert Budget.of(on_cpu) == Budget() != Budget.of(np.zeros(3))


def test_no_loop_of_a_permutation_test_has_a_traced_bound():
    """A GPU would ask the host after each round whether to go on."""
    for test in dr.hypothesis.permutation_pvalue, dr.hypothesis.bootstrap_pvalue:
        program = str(jax.make_jaxpr(test)(np.arange(50.0), np.arange(60.0)))
        assert "scan[" in program
        assert "while[" not in program


def test_the_learner_lowers_for_cuda_without_the_host():
    program = lowered(dr.learn_kernel, "cuda", *samples())
    products = re.findall(r"stablehlo.dot_general .*", program)
    assert len(products) > 30
    assert [line for line in products if "[HIGHEST, HIGHEST]" not in line] == []
    assert "callback" not in program
    assert "lapack" not in program


@pytest.mark.slow
def test_on_a_card_the_eager_calls_compile_their_learner_with_deterministic_sums(monkeypatch):
    pair = dr.datasets.gaussians(np.r_[0.8, 0.0])
    x_p, x_q = pair.sample(250)

    def results():
        weights = np.exp(dr.estimate(x_p, x_q).log_ratio(x_q))
        return weights, dr.divergences.estimate(x_p, x_q, folds=4).value

    on_host = results()
    asked = []

    def jit(function, compiler_options):
        asked.append(compiler_options)
        return transforms.jit(function, compiler_options=compiler_options)

    monkeypatch.setattr(eager, "device_of", lambda _: SimpleNamespace(platform="gpu"))
    monkeypatch.setattr(eager, "jit", jit)
    monkeypatch.setattr(Term, "thinned", None)  # which only NumPy reaches
    on_card = results()
    assert len(asked) > 5
    assert all(options["xla_gpu_exclude_nondeterministic_ops"] for options in asked)
    assert np.std(np.log(on_card[0] / on_host[0])) < 0.03
    assert on_card[1] == pytest.approx(on_host[1], rel=0.05)


def lowered(function, platform, *arrays):
    return jax.jit(function).trace(*arrays).lower(lowering_platforms=(platform,)).as_text()


def test_only_a_cpu_factors_a_batch_one_matrix_at_a_time():
    x_p, x_q = samples()

    def lams(x_p):
        return dr.fit_path(x_p, x_q, centers=12).lams

    batches = {
        platform: re.findall(r"(?:syevd|potrf|cholesky).*tensor<3x12x12xf32>", text)
        for platform in ("cpu", "cuda")
        for text in [lowered(jax.vmap(lams), platform, np.stack([x_p] * 3))]
    }
    assert len(batches["cuda"]) >= 2
    assert batches["cpu"] == []


@pytest.mark.parametrize(
    ("setting", "is_split"),
    [("TF32_TF32_F32_X3", True), ("BF16_BF16_F32_X6", True), ("bfloat16", False)],
)
def test_only_a_precision_that_keeps_all_digits_is_followed(setting, is_split, dtype):
    with jax.default_matmul_precision(setting):
        program = lowered(lambda *x: dr.fit(*x, lam=0.01, centers=10).info, "cuda", *samples(dtype))
    products = re.findall(r"stablehlo.dot_general .*", program)
    asked = "num_primitive_operations" if is_split and dtype == np.float32 else "[HIGHEST, HIGHEST]"
    assert len(products) > 10
    assert [line for line in products if asked not in line] == []


def in_pieces(bits, count):
    """A tensor core's product: of `count` pieces of so many bits each, less the smallest terms."""

    def pieces(x):
        for _ in range(count):
            piece = jax.lax.reduce_precision(x, 8, bits)
            x = x - piece
            yield piece

    def matmul(left, right, precision):
        pairs = product(enumerate(pieces(left)), enumerate(pieces(right)))
        return sum(jnp.dot(a, b, precision=precision) for (i, a), (j, b) in pairs if i + j < count)

    return matmul


@pytest.mark.slow
def test_products_in_pieces_keep_a_path_and_plain_tf32_spoils_it(monkeypatch):
    x_p, x_q = dr.datasets.gaussians(np.full(4, 0.4)).sample(1000)
    options = {"kernel": dr.kernels.Gaussian(3.0), "lams": [1e-6, 1e-4, 1e-2]}

    def scores(centers=x_q[:200]):
        with warnings.catch_warnings(action="ignore"):
            path = dr.fit_path(x_p, x_q, centers=centers, **options)
        return np.array([fit.model.score(x_q) for fit in path])

    exact = scores()
    rounding = np.std(scores(x_q[199::-1]) - exact)  # the order of the centres changes nothing else
    errors = {}
    for label, bits, count in ("BF16_X6", 7, 3), ("TF32_X3", 10, 2), ("TF32", 10, 1):
        monkeypatch.setattr(jnp, "matmul", in_pieces(bits, count))
        jax.clear_caches()
        errors[label] = np.std(scores() - exact) / rounding
    jax.clear_caches()
    assert 0 < errors["BF16_X6"] < 3
    assert 0 < errors["TF32_X3"] < 3
    assert not errors["TF32"] < 100


def test_a_failure_in_the_benchmark_costs_no_other_row(capsys):
    def job(fails_at=None):
        for stage, figures in enumerate([(3.0, 2.0, 1e9), (8.0, "they agree")]):
            if stage == fails_at:
                raise MemoryError
            yield figures

    jobs = {"ours": partial(job, 0), "theirs": partial(job, 1), "neither": job}
    assert accelerator.compare(jobs, 1e9, with_peer=True) == ["ours"]
    rows = capsys.readouterr().out.splitlines()
    assert "| theirs | 3 | 2 | 50% |" in rows
    assert rows[-1] == "| neither | 8 | 4 | they agree |"
