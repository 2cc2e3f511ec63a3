"""What has nothing to do with density ratios: pytrees, arrays and checks of arguments."""

from drrkhs._util.arrays import (
    eigh,
    elementwise_grad,
    float_dtype,
    matmul,
    nan_unless,
    padded,
    safe_sqrt,
)
from drrkhs._util.blocks import Blocks, map_rows
from drrkhs._util.contrast import Contrast
from drrkhs._util.devices import compiled, device_count, mesh_of, spread
from drrkhs._util.distances import by_products, squared_distances
from drrkhs._util.groups import group_codes
from drrkhs._util.measurement import Measurement, Sampled, sum_of_means
from drrkhs._util.pytree import Function, Pytree, cast, replace, same_structure, static
from drrkhs._util.rows import Rows, check_order, index_of
from drrkhs._util.weights import kish_size, normalized
