"""Effects and means whose truth is known, beside the usual estimators."""

import numpy as np
from causallib.datasets import load_acic16

import drrkhs as dr
from benchmarks import studies
from benchmarks.report import repetitions, table
from drrkhs._estimate import Options
from drrkhs.effects._analysis import Analysis
from drrkhs.effects._estimate import SCALES, effect_of
from drrkhs.effects._study import Study

PEERS = "logistic weights", "entropy balancing", "boosted, doubly robust"


def root_mean_square(errors):
    return np.sqrt(np.mean(np.square(errors), axis=0))


def is_open(result):
    return np.isinf(result.interval).any()


def peers_means(x, is_p, y, is_target):
    """The mean of y over the target, which is P or everyone, from its values outside P."""
    is_q, everyone = ~is_p, is_target.all()
    odds, predicted = studies.boosted_fits(x, is_p, y)
    correction = np.average((y - predicted)[is_q], weights=everyone + odds[is_q])
    return np.array([
        np.average(y[is_q], weights=everyone + studies.logistic_odds(x, is_p)),
        studies.entropy_weights(x, is_target, is_q) @ y[is_q],
        predicted[is_target].mean() + correction,
    ])  # fmt: skip


def acic_2016():
    row, errors = table("ACIC 2016: error ÷ s.d. of y", "drrkhs", *PEERS, "covers", "open"), []
    for instance in range(1, 11):
        data = load_acic16(instance)
        y, treated = data.y.to_numpy(), data.a.to_numpy() == 1
        true = (data.po["1"] - data.po["0"])[treated].mean()
        effect = dr.effects.estimate(data.X, treated, y, target="treated")
        peers = y[treated].mean() - peers_means(data.X.to_numpy(float), treated, y, treated)
        errors.append((np.r_[effect.value, peers] - true) / y.std())
        covers = effect.interval[0] <= true <= effect.interval[1]
        row(instance, *(f"{error:+.3f}" for error in errors[-1]), covers, is_open(effect))
    row("**root mean square**", *root_mean_square(errors), "", "")


def kang_schafer(draws):
    errors, covered, opened = [], [], []
    for seed in range(draws):
        x, y, responded = studies.kang_schafer(np.random.default_rng([1, seed]))
        x_q, y_q, estimate = x[responded], y[responded], dr.estimate(x, x[responded])
        mean = dr.weights.mean(x, x_q, y_q)
        weights = (dr.weights.importance(estimate, x_q, exact=exact) for exact in (False, True))
        ours = mean.value, *(np.average(y_q, weights=each) for each in weights)
        errors.append(np.r_[ours, peers_means(x, ~responded, y, np.ones(len(y), bool))] - 210)
        covered.append(mean.interval[0] <= 210 <= mean.interval[1])
        opened.append(is_open(mean))
    row = table("Kang and Schafer", "`weights.mean`", "`importance`", "with `exact`", *PEERS)
    row("root mean square error", *root_mean_square(errors))
    row("largest error", *np.max(np.abs(errors), axis=0))
    print(
        f"\n`weights.mean` covers in {np.mean(covered):.3f} and is open in {np.mean(opened):.3f}."
    )


def all_targets(x, arms, y, options, targets):
    """`effects.estimate` for each target, on the same fits."""
    settings = Options({})
    study = Study.of(x, arms, y, None, options.get("weights"), options.get("groups"), settings)
    analysis = Analysis(study, settings, folds=5)
    return [
        effect_of(analysis, arms.max(), target, SCALES["difference"], 0.95) for target in targets
    ]


def coverage(designs, draws):
    print("\nEach cell: coverage; mean width over 3.92 standard deviations of the estimates.")
    row, figures = table("design", "all", "treated", "controls", "overlap", "open"), []

    def show(name, covered, widths, opened):
        cells = (f"{c:.3f}; {w:.2f}" for c, w in zip(covered, widths, strict=True))
        row(name, *cells, opened.mean())

    for name, design in designs.items():
        rng = np.random.default_rng(list(name.encode()))
        truths = design.effects(rng)
        results = [all_targets(*design.draw(rng), truths) for _ in range(draws)]
        values, lows, highs, opened = np.moveaxis(
            [[(e.value, *e.interval, is_open(e)) for e in draw] for draw in results], 2, 0
        )
        true = np.array(list(truths.values()))
        covered = np.mean((lows <= true) & (true <= highs), axis=0)
        figures.append(
            [
                covered,
                np.mean(highs - lows, axis=0, where=opened == 0) / 3.92 / values.std(axis=0),
                opened.mean(axis=0),
            ]
        )
        show(name, *figures[-1])
    show("**mean**", *np.mean(figures, axis=0))


def main():
    draws = repetitions(__doc__, 200)
    kang_schafer(draws)
    coverage(studies.DESIGNS, draws // 8)
    acic_2016()


if __name__ == "__main__":
    main()
