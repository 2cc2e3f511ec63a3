"""Timing and tables, for all benchmarks."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import drrkhs as dr

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
LOSSES = [dr.losses.KuLSIF(), dr.losses.Logistic(), dr.losses.Exponential(), dr.losses.Square()]
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7"]


def name(value: Any) -> str:
    return type(value).__name__


def publish(figure: Any, stem: str) -> None:
    """Write a figure into the docs."""
    figure.savefig(FIGURES / f"{stem}.png", dpi=110)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = jax.block_until_ready(work())
    return time.perf_counter() - start, result


def best_time(work: Callable[[], Any], repeats: int = 5) -> float:
    """The fastest of several calls, which leaves out compilation and other processes."""
    return min(timed(work)[0] for _ in range(repeats))


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.mean(np.log(values))))


def repetitions(description: str | None, default: int, *flags: str) -> int:
    """The benchmark's one number. It looks for any `flags` in `sys.argv` itself."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repetitions", type=int, default=default)
    for flag in flags:
        parser.add_argument(flag, action="store_true")
    warnings.simplefilter("ignore")  # hard cases are the point here, and peers warn freely
    return parser.parse_args().repetitions


def table(*headings: str) -> Callable[..., None]:
    """Start a Markdown table, and return the function that prints a row."""

    def line(cells: Iterable[Any]) -> None:
        texts = (f"{c:.3g}" if isinstance(c, float | np.floating) else str(c) for c in cells)
        print("| " + " | ".join(texts) + " |", flush=True)

    print()
    line(headings)
    line(["---"] * len(headings))
    return lambda *cells: line(cells)
