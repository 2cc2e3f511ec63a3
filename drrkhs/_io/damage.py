"""Notice a well-formed file whose contents no fit could have given."""

from typing import Any

import jax
import numpy as np

# These hold NaN for a failed fit or a figure that does not exist; a column may be named NaN.
MAY_BE_NAN = {"residual", "distances", "thresholds", "criterion", "tail_index", "name"}
MUST_BE_FINITE = "centers", "coefficients", "offset", "lams"


def refuse_damage(contents: dict[str, Any], version: int) -> None:
    """Raise a `ValueError` that names the damaged part."""
    # Format 1 was written whether or not its band could be computed.
    excused = MAY_BE_NAN | ({"root"} if version == 1 else set())
    for path, leaf in jax.tree.leaves_with_path(contents):
        names = [str(step.key) for step in path if isinstance(step, jax.tree_util.DictKey)]
        if (values := np.asarray(leaf)).dtype.kind == "f" and excused.isdisjoint(names):
            is_bad = ~np.isfinite(values) if names[0] in MUST_BE_FINITE else np.isnan(values)
            if is_bad.any():
                raise ValueError(f"NaN or infinity in its {' '.join(names)}")
    lams, centers = len(contents["lams"]), len(contents["centers"])
    if contents["coefficients"].shape != (lams, centers):
        raise ValueError("its coefficients do not match its centres and its grid")
    if len(contents["band"]["root"]) != centers:
        raise ValueError("its band does not match its centres")
    if not all(0 < field["scale"] < np.inf for field in contents["fields"]):
        raise ValueError("a column's scale is not positive")
