"""What has nothing to do with density ratios: pytrees, arrays, devices, checks and display."""

from drrkhs._util.arrays import (
    CheckedSamples,
    Gram,
    Matrix,
    Numbers,
    PerCenter,
    PerLam,
    PerRow,
    PerRowLike,
    Points,
    PointsLike,
    RandomKey,
    Scalar,
    ScalarLike,
    as_key,
    eigh,
    elementwise_grad,
    float_dtype,
    matmul,
    namespace,
    nan_unless,
    one_by_one_on_a_cpu,
    orthonormal,
    safe_sqrt,
    segment_sum,
    summing,
)
from drrkhs._util.devices import Blocks, Budget, device_count, map_rows, mesh_of, spread, varying
from drrkhs._util.display import Display, Section
from drrkhs._util.eager import (
    bucket,
    eagerly,
    in_numpy,
    on_device,
    on_host,
    on_rows,
    on_samples,
    one_blas_thread,
    padded,
)
from drrkhs._util.either import (
    add_to_columns,
    each_row,
    largest,
    noise_like,
    quantile_among,
    repeated,
    running_max,
    special_for,
)
from drrkhs._util.module import Function, Module, PlainModule, cast, replace, same_structure
from drrkhs._util.products import by_products, lower_square, lower_times, squared_distances
from drrkhs._util.rows import (
    Rows,
    Weighted,
    check_order,
    clean_label,
    group_codes,
    group_keys,
    index_of,
    same_order,
    two_samples,
    weighted,
    weighted_samples,
)
from drrkhs._util.transforms import jit, numpy_or_jit, standard_rules
