"""`python -m drrkhs`: estimate a density ratio on the Youth Risk Behavior Survey."""

import argparse
import io
import sys

import numpy as np

import drrkhs as dr


def main() -> None:
    argparse.ArgumentParser(prog="python -m drrkhs", description=__doc__).parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no λ
        sys.stdout.reconfigure(errors="backslashreplace")
    table = dr.datasets.yrbss()
    days = table.pop("strength_training_7d")
    del table["physically_active_7d"]  # nearly the same question
    trains = days >= 3
    does_not = days < 3
    fitted = np.arange(len(days)) % 3 == 0

    def rows(mask: np.ndarray) -> dict[str, np.ndarray]:
        return {name: column[mask] for name, column in table.items()}

    print(f"Youth Risk Behavior Survey (public domain), {len(days):,} students, blanks and all.")
    print("P does strength training on three days a week or more, and Q on fewer.")
    print("Every third row is fitted, and the others are held out.\n")
    estimate = dr.estimate(rows(trains & fitted), rows(does_not & fitted))
    print(estimate.summary())
    test_p, test_q = (estimate.log_ratio(rows(side & ~fitted)) for side in (trains, does_not))
    loss = (np.logaddexp(0, -test_p).mean() + np.logaddexp(0, test_q).mean()) / 2
    print(f"\nChosen λ (lambda): {estimate.lam:.3g}")
    print(f"Held-out logistic loss: {loss:.4f} (a constant ratio: {np.log(2):.4f})")


if __name__ == "__main__":
    main()
