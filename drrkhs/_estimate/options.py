"""The options of `estimate`, checked before any work is done."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from drrkhs._learn.prior import Prior
from drrkhs._util import checks
from drrkhs.kernels import Kernel, as_kernel
from drrkhs.losses import Loss, as_loss
from drrkhs.rules._select import as_rule

ITERATIONS = 1  # benchmarks/rules.py finds no gain from more, once the kernel is learnt


@dataclass(frozen=True)
class Options:
    loss: Loss
    kernel: Kernel | None
    lams: np.ndarray | None
    rule: Any
    iterations: int
    centers: Any
    learn_kernel: bool
    memory: int | None
    seed: int
    progress: bool | None
    prior: Prior = field(default_factory=Prior)

    @property
    def key(self) -> np.ndarray:
        return np.array([0, self.seed % 2**32], np.uint32)


def checked_options(
    *,
    loss: Any = None,
    link: Any = None,
    kernel: Any = None,
    lams: Any = None,
    rule: Any = None,
    iterations: Any = None,
    centers: Any = None,
    learn_kernel: Any = None,
    memory: Any = None,
    seed: Any = 0,
    progress: Any = None,
    **unknown: Any,
) -> Options:
    if unknown:
        raise TypeError(f"There is no option {next(iter(unknown))!r}. See help(drrkhs.estimate).")
    for name, flag in (("learn_kernel", learn_kernel), ("progress", progress)):
        if flag is not None and not isinstance(flag, bool | np.bool_):
            raise TypeError(f"{name} is {flag!r}. Pass True, False, or None for automatic.")
    return Options(
        loss=as_loss(loss, link),
        kernel=None if kernel is None else as_kernel(kernel),
        lams=None if lams is None else np.unique(checks.positive("lams", lams, max_ndim=1)),
        rule=as_rule(rule),
        iterations=ITERATIONS if iterations is None else checks.count("iterations", iterations),
        centers=centers,
        learn_kernel=kernel is None if learn_kernel is None else bool(learn_kernel),
        memory=None if memory is None else checks.count("memory", memory),
        seed=checks.count("seed", seed, minimum=0),
        progress=progress,
    )
