"""The RAND Health Insurance Experiment."""

from importlib import resources

import numpy as np


def rand_hie() -> dict[str, np.ndarray]:
    """The RAND Health Insurance Experiment: 20,190 person-years, as a dict of columns.

    The data are in the public domain. They were collected by the RAND Corporation; this is the
    extract of Cameron and Trivedi, *Microeconometrics* (2005), as distributed by statsmodels.

    Columns:
        mdvis: Outpatient visits to a doctor.
        lncoins: log(coinsurance + 1), with the coinsurance from 0 to 100.
        idp: 1 for an individual deductible plan.
        lpi: The log of the annual participation incentive payment.
        fmde: The log of the maximum dollar expenditure over the coinsurance rate, or 0.
        physlm: 1 for a physical limitation and 0 for none. A few rows hold an imputed fraction.
        disea: An index of chronic diseases.
        hlthg, hlthf, hlthp: 1 if self-rated health is good, fair or poor; all 0 if excellent.

    Examples:
        >>> len(dr.datasets.rand_hie()["mdvis"])
        20190
    """
    with resources.as_file(resources.files(__package__) / "rand_hie.csv.gz") as file:
        table = np.genfromtxt(file, delimiter=",", names=True)
    return {name: np.array(table[name]) for name in table.dtype.names or ()}
