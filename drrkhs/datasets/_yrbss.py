"""The Youth Risk Behavior Survey."""

import csv
import gzip
from importlib import resources

import numpy as np

NUMBERS = "age", "height", "weight", "physically_active_7d", "strength_training_7d"


def yrbss() -> dict[str, np.ndarray]:
    """The Youth Risk Behavior Survey: 13,583 US high-school students, as a dict of columns.

    Unanswered questions are left blank: NaN in a number, and None in text. The data are in the
    public domain. They were collected by the US Centers for Disease Control and Prevention; this
    is the extract that OpenIntro distributes.

    Columns:
        age, gender, grade, hispanic, race: As the student gave them.
        height, weight: In metres and kilograms.
        helmet_12m: How often they wore a bicycle helmet in the last year.
        text_while_driving_30d: On how many of the last 30 days they texted while driving.
        physically_active_7d: On how many of the last 7 days they were active for an hour.
        hours_tv_per_school_day: Hours of television.
        strength_training_7d: On how many of the last 7 days they did strength training.
        school_night_hours_sleep: Hours of sleep.

    Examples:
        >>> len(dr.datasets.yrbss()["age"])
        13583
    """
    text = gzip.decompress((resources.files(__package__) / "yrbss.csv.gz").read_bytes()).decode()
    return {
        name: np.array([cell or None for cell in cells], float if name in NUMBERS else object)
        for name, *cells in zip(*csv.reader(text.splitlines()), strict=True)
    }
