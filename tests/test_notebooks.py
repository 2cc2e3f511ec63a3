import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
LONG_RUNNING = "differentiating", "embeddings", "generator", "theory", "weighting"

pytestmark = pytest.mark.slow


def figures(notebook):
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return sum("image/png" in output.get("data", {}) for output in outputs)


@pytest.mark.timeout(600)
@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_a_notebook_runs_and_draws_the_figures_that_it_shows(file, monkeypatch):
    if file.stem in LONG_RUNNING:  # these are worth some of the compiler's optimisation
        monkeypatch.setenv("XLA_FLAGS", os.getenv("XLA_FLAGS", "").replace("level=0", "level=1"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(file, as_version=4)
    shown = figures(notebook)
    assert figures(NotebookClient(notebook).execute()) == shown > 0
