"""The options of `estimate`, checked before any work is done."""

from collections.abc import Callable
from typing import TypedDict

import numpy as np
import numpy.typing as npt

from drrkhs._data import Both, Data, Samples, prepare
from drrkhs._learn import HeadStart, Prior
from drrkhs._util import checks
from drrkhs.kernels import Kernel, as_kernel, is_stationary
from drrkhs.links import Link
from drrkhs.losses import Loss, as_loss
from drrkhs.rules import Rule
from drrkhs.rules._rules import as_rule
from drrkhs.solvers._directions import Solver, as_solver

ITERATIONS = 1  # benchmarks/rules.py finds no gain from more, once the kernel is learnt
SHAPING = "loss kernel lams rule iterations centers learn_kernel solver bridges"
LONG_ROWS = 8000  # evenly split and independent, from which networks are tried
FEWEST_ROWS = 4  # of a sample that is to be split, so that both parts have two


class Given(TypedDict, total=False):
    """The options of `drrkhs.estimate`, as the calls that are built on it take them."""

    loss: Loss | None
    link: Link | None
    kernel: Kernel | None
    lams: npt.ArrayLike | None
    rule: Rule | None
    iterations: int | None
    centers: int | Data | None
    learn_kernel: bool | None
    solver: Solver | None
    bridges: int | None
    memory: int | None
    seed: int
    progress: bool | None


def _none() -> None:
    return None


class Options:
    """The same, checked and filled in."""

    def __init__(self, given: Given, prior: Prior | None = None) -> None:
        for name in sorted(given.keys() - Given.__optional_keys__):
            raise TypeError(f"There is no option {name!r}. See help(drrkhs.estimate).")
        for name in ("learn_kernel", "progress"):
            if not isinstance(given.get(name), bool | np.bool_ | None):
                raise TypeError(
                    f"{name} is {given.get(name)!r}. Pass True, False, or None for automatic."
                )
        kernel, lams, learn_kernel = map(given.get, ("kernel", "lams", "learn_kernel"))
        self.loss = as_loss(given.get("loss"), given.get("link"))
        self.kernel = None if kernel is None else as_kernel(kernel)
        self.lams = None if lams is None else np.unique(checks.positive("lams", lams, max_ndim=1))
        self.rule = as_rule(given.get("rule"))
        self.prior = prior or Prior()
        self.head_start: Callable[[], HeadStart | None] = _none  # made only if it is needed
        self.iterations = checks.optional_count("iterations", given.get("iterations")) or ITERATIONS
        self.centers = given.get("centers")
        self.progress = given.get("progress")
        self.learn_kernel = kernel is None if learn_kernel is None else bool(learn_kernel)
        self.solver = as_solver(given.get("solver"))
        self.bridges = checks.optional_count("bridges", given.get("bridges")) or 1
        self.memory = checks.optional_count("memory", given.get("memory"))
        self.seed = checks.count("seed", given.get("seed", 0), minimum=0)
        self.key = np.array([0, self.seed % 2**32], np.uint32)

    @property
    def shaping(self) -> list[str]:
        """The names of those that shape the fit, and differ from their defaults."""
        default = Options({})
        return [
            name for name in SHAPING.split() if repr(vars(self)[name]) != repr(vars(default)[name])
        ]

    @property
    def is_automatic(self) -> bool:
        """Whether the kernel and its centres are ours to choose."""
        return self.kernel is None and self.learn_kernel and self.centers is None

    def prepare(
        self,
        x_p: Data,
        x_q: Data,
        weights: Both,
        counts: Both,
        groups: Both,
        fewest: int = FEWEST_ROWS,
        warn: bool = True,
        y_q: np.ndarray | None = None,
        coded: bool = True,
        signed: bool = False,
    ) -> Samples:
        """A user's kernel keeps the columns' units, and their origin unless it is stationary."""
        scale = self.kernel is None
        center = self.kernel is None or is_stationary(self.kernel)
        coded &= self.is_automatic and self.bridges == 1  # a bridge's steps halve each contrast
        samples = prepare(
            x_p, x_q, weights, counts, groups, center=center, scale=scale, fewest=fewest,
            coded_from=LONG_ROWS if coded else np.inf, y_q=y_q, signed=signed,
        )  # fmt: skip
        checks.warn(*samples.notes if warn else ())
        return samples
