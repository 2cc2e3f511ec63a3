"""The examples of the README and the manual run."""

import doctest
import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import drrkhs as dr

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.stem: code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if (code := "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_of_a_page_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": page})
    plt.close("all")


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: drrkhs\.(\w+)$", (ROOT / "docs/reference.md").read_text(), re.M)
    assert sorted(listed) == sorted([*dr.__all__, "plot", "sklearn"])


PUBLIC_FUNCTIONS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (
        dr,
        dr.effects,
        dr.drift,
        dr.weights,
        dr.divergences,
        dr.hypothesis,
        dr.datasets,
        dr.theory,
        dr.plot,
    )
    for name in module.__all__
    if inspect.isfunction(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC_FUNCTIONS)
def test_a_public_function_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder().find(PUBLIC_FUNCTIONS[name], globs={"dr": dr})
    assert example.examples
    doctest.DebugRunner().run(example)
    plt.close("all")
