"""Names for the shapes that recur."""

import numpy as np
from jax import Array
from jax.typing import ArrayLike
from jaxtyping import Float, Key, UInt32

Scalar = Float[Array, ""]
Points = Float[Array, "rows columns"]
PerRow = Float[Array, " rows"]
PerCenter = Float[Array, " centers"]
PerLam = Float[Array, " lams"]
Gram = Float[Array, "rows centers"]
Matrix = Float[Array, "centers centers"]
RandomKey = Key[ArrayLike, ""] | UInt32[ArrayLike, "2"]

# What users may pass for these, and what the checks make of it.
ScalarLike = Float[ArrayLike, ""]
PointsLike = Float[ArrayLike, "rows *columns"]
PerRowLike = Float[ArrayLike, " rows"]
Numbers = Array | np.ndarray
CheckedSamples = tuple[Numbers, Numbers, Numbers | None, Numbers | None]  # x_p, x_q, their weights
