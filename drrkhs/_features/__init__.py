"""Features of rows. Each function takes NumPy or JAX arrays, and answers in kind."""

from drrkhs._features.blocks import (
    SURFACE_ORDERS,
    SURFACE_WAVES,
    bumps,
    contrast_axes,
    cosines,
    flat,
    inverse_root,
    octave,
    powers,
    products,
    radial_profile,
    ramps,
)
from drrkhs._features.landmarks import (
    FEWEST_CENTERS,
    draw_by_odds,
    draw_evenly,
    pivoted_cholesky,
    spread_out,
)
from drrkhs._features.marginal import (
    MASSES,
    Columns,
    Marginal,
    interpolate,
    mid_ranks,
    normal_scores,
    winsorized,
)
from drrkhs._features.nystroem import (
    COARSE_JITTER,
    RadialFeatures,
    inverse_factor,
    jittered,
    nystroem_whitening,
    rounding_jitter,
)
from drrkhs._features.vectors import (
    COLUMN_ORDERS,
    LEADING,
    SHORTEST,
    SUMMARIES,
    Rotated,
    Vector,
    rough_ranks,
)
