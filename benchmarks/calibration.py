"""Coverage and width in the situations on which the intervals' constants are set.

They are other sizes, shifts, clusters, weights, tables and tasks than those of `coverage`, whose
figures are published. The constants are in `_estimate/band.py` and `_stats/means.py`. The aim is
the least mean width at which the real tables' bands cover 0.92, and means and divergences 0.97.
"""

from functools import partial

import numpy as np

from benchmarks.coverage import bands_on_the_family, in_situations
from benchmarks.report import repetitions
from benchmarks.situations import COLUMNS, Normal, Real, clinics, plain

SIZES = (8, 8), (15, 15), (50, 50), (20, 200), (150, 150), (400, 400)


def uneven_weights(rng):
    return plain(rng, 400)[0], {"weights": rng.lognormal(0, 1.3, 400)}


def biased_survey(rng):
    x = plain(rng, 400)[0] - 0.7 * np.eye(COLUMNS)[1]
    return x, {"weights": np.exp(0.7 * x[:, 1])}


DESIGNS = {
    "20 + 20 clinics": [partial(clinics, count=20)] * 2,
    "60 uneven clinics": [partial(clinics, count=60, uneven=True), plain],
    "uneven weights": [uneven_weights] * 2,
    "a biased survey": [plain, biased_survey],
}
SITUATIONS = {
    **{
        f"{m} + {n} rows, shift {shift}": Normal(
            partial(plain, rows=m), partial(plain, rows=n), shift
        )
        for shift in (0.25, 0.45, 1.0, 1.6)
        for m, n in SIZES
    },
    **{
        f"{name}, shift {shift}": Normal(*sides, shift)
        for shift in (0.4, 1.0)
        for name, sides in DESIGNS.items()
    },
    "wages": Real("AER/CPS1988", "wage education experience wage experience"),
    "movies": Real("ggplot2movies/movies", "rating r1 length votes year"),
    "housing": Real("ggplot2/txhousing", "median inventory sales volume listings"),
    "storms": Real("dplyr/storms", "wind lat long pressure year"),
}


def main():
    draws = repetitions(__doc__, 18)
    in_situations(SITUATIONS, draws)
    for variant, rows in (1, 60), (2, 250), (1, 1000):
        bands_on_the_family(draws // 3, rows, variant)


if __name__ == "__main__":
    main()
