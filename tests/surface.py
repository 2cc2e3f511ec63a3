"""The public names and signatures. `python -m tests.surface` prints them, to pin a release."""

import dataclasses
import inspect
import re

import drrkhs as dr
from drrkhs._core import Info
from drrkhs._estimate import Diagnostics

# The manual reaches these through attributes.
RETURNED = {"drrkhs.Fit.info": Info, "drrkhs.Estimate.diagnostics": Diagnostics}
SOLVER_OPTIONS = {"tolerance", "max_steps"}  # the manual shows nothing else of a solver


def parameters(function):
    """Each as `name=default`, with a `*` before the name if it cannot be passed by position."""
    return [
        "*" * (each.kind >= each.KEYWORD_ONLY)
        + each.name
        + ("" if each.default is each.empty else f"={each.default!r}")
        for each in inspect.signature(function).parameters.values()
    ]


def surface(holder=dr, prefix="drrkhs"):
    """Yield each public name, with its parameters if it takes any."""
    for name in holder.__all__ + ["plot", "sklearn"] * (holder is dr):
        value, full = getattr(holder, name), f"{prefix}.{name}"
        if inspect.ismodule(value):
            yield from surface(value, full)
        elif inspect.isclass(value):
            yield from _members(value, full)
        else:
            yield full, parameters(value) if callable(value) else []
    for full, kind in RETURNED.items() if holder is dr else ():
        yield from ((f"{full}.{field.name}", []) for field in dataclasses.fields(kind))


def _members(kind, prefix):
    own = [base for base in kind.__mro__ if base.__module__.startswith("drrkhs")]
    names = {name for base in own for name in vars(base)}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)}
    names |= set(re.findall(r"self\.([a-z]\w*)(?:, [\w.]+)* = ", inspect.getsource(kind)))
    if prefix.startswith("drrkhs.solvers."):
        names &= SOLVER_OPTIONS
    built = parameters(kind) if inspect.isfunction(kind.__init__) and own else []
    yield prefix, [] if any(each.startswith("_") for each in built) else built  # not by users
    for name in sorted(names):
        if name in ("__call__", "__getitem__", "__iter__", "__len__") or name[0] != "_":
            member = getattr(kind, name, None)
            yield (
                f"{prefix}.{name}",
                parameters(member) if inspect.isroutine(member) and callable(member) else [],
            )


if __name__ == "__main__":
    for name, taken in surface():
        print(name, *taken)
