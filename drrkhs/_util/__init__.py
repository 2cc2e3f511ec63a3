"""What has nothing to do with density ratios: pytrees, arrays and checks of arguments."""

from drrkhs._util.arrays import (
    bucket,
    eigh,
    elementwise_grad,
    float_dtype,
    interpolate,
    matmul,
    nan_unless,
    on_device,
    one_by_one_on_a_cpu,
    padded,
    safe_sqrt,
)
from drrkhs._util.blocks import Blocks, map_rows
from drrkhs._util.compilation import compiled, standard_rules
from drrkhs._util.contrast import Contrast
from drrkhs._util.devices import device_count, feature_budget, mesh_of, spread, varying
from drrkhs._util.distances import by_products, squared_distances
from drrkhs._util.groups import group_codes
from drrkhs._util.keys import as_key
from drrkhs._util.labels import clean_label
from drrkhs._util.measurement import Measurement, Sampled, sum_of_means
from drrkhs._util.order import check_order, index_of, same_order
from drrkhs._util.pytree import Function, Pytree, cast, replace, same_structure, static
from drrkhs._util.rows import Rows
from drrkhs._util.standardizing import inverse_root, normal_scores
from drrkhs._util.threads import one_blas_thread, with_serial_lapack
from drrkhs._util.triangles import lower_square, lower_times
from drrkhs._util.weights import kish_size, normalized
