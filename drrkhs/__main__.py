"""`python -m drrkhs`: estimate a density ratio on the RAND Health Insurance Experiment."""

import argparse

import numpy as np

import drrkhs as dr

COLUMNS = "mdvis", "disea", "hlthg", "hlthf", "hlthp", "idp"  # visits, health and insurance


def main() -> None:
    argparse.ArgumentParser(prog="python -m drrkhs", description=__doc__).parse_args()
    table = dr.datasets.rand_hie()
    limited = table["physlm"] > 0.5  # imputed fractions are rounded
    # A person's years stand together, so whole runs of rows are held out.
    held_out = np.arange(len(limited)) // 100 % 5 == 0

    def rows(mask: np.ndarray) -> dict[str, np.ndarray]:
        return {name: table[name][mask] for name in COLUMNS}

    print(f"RAND Health Insurance Experiment (public domain), {len(limited):,} person-years.")
    print("P has a physical limitation and Q has none. A fifth of the rows are held out.\n")
    estimate = dr.estimate(rows(limited & ~held_out), rows(~limited & ~held_out))
    print(estimate.summary())
    test_p, test_q = (estimate.transform(rows(side & held_out)) for side in (limited, ~limited))
    loss = dr.risk(estimate.model, test_p, test_q)
    print(f"\nChosen λ (lambda): {estimate.lam:.3g}")
    print(f"Held-out logistic loss: {loss:.4f} (a constant ratio: {np.log(2):.4f})")


if __name__ == "__main__":
    main()
