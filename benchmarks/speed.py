"""All speed benchmarks in one run, with a plot. Run it on a quiet machine."""

import jax
import matplotlib.pyplot as plt

from benchmarks import calls, path, scale
from benchmarks.report import COLORS, publish


def main():
    scale.at_scale()  # first, while this process holds no device memory
    calls.main()
    scale.beside_peers()
    plot(path.main())


def plot(speedups):
    figure, ax = plt.subplots(figsize=(8, 4), layout="constrained")
    bars = ax.barh(list(speedups), list(speedups.values()), color=COLORS[0])
    ax.bar_label(bars, fmt="%.1f×", padding=3)
    ax.axvline(1, color="black", linestyle=":")
    ax.margins(x=0.12)
    ax.invert_yaxis()
    ax.set_xlabel("times as fast as scikit-learn's fastest solver", loc="right")
    publish(figure, f"speed_{jax.default_backend()}")


if __name__ == "__main__":
    main()
