"""Lay the chain of samples between P and Q."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from drrkhs._data import Samples
from drrkhs._estimate.gaussians import Gaussians
from drrkhs._estimate.tuning import layout_of

MOST_STEPS = 32
MOST_COLUMNS = 1000


def chain(samples: Samples, steps: int, seed: int) -> tuple[list[Samples], Gaussians]:
    """The pair of samples of each step, from P's end to Q's."""
    if steps > MOST_STEPS:
        raise ValueError(f"bridges is {steps}. Pass at most {MOST_STEPS}; 2 is usually best.")
    if not 0 < len(layout_of(samples.encoding).numbers) <= MOST_COLUMNS:
        raise ValueError(
            f"bridges is {steps}, which needs from 1 to {MOST_COLUMNS} numeric columns with more "
            "than two values. Leave it out."
        )
    if samples.p.shared is not None:
        raise ValueError(f"bridges is {steps}, but one sample is part of the other. Leave it out.")
    gaussians = Gaussians.of(samples)
    ends = []
    for side, count in enumerate([(steps + 1) // 2, steps // 2]):
        # Noise hides fine detail quickly, so the first steps add the least.
        shares = (np.arange(1, count + 1) / count) ** 2
        blurred = [gaussians.blurred(samples, side, share, seed) for share in shares]
        ends.append([(samples.p, samples.q)[side], *blurred])
    pairs = [*pairwise(ends[0]), *pairwise(ends[1][::-1])]
    return [replace(samples, p=p, q=q, notes=(), mean_p=None) for p, q in pairs], gaussians
