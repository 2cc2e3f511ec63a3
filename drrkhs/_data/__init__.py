"""From the containers that users hold to encoded rows. It knows nothing of fitting."""

from drrkhs._data.cells import Column, parsed, read_cell
from drrkhs._data.encoding import Encoding, check_finite, fit_encoding, paired_columns
from drrkhs._data.fields import Apart, Field
from drrkhs._data.preparation import Both, prepare
from drrkhs._data.samples import Fingerprint, Sample, Samples, digest
from drrkhs._data.subsample import Subsample
from drrkhs._data.tables import Data, Table, as_table, listed, read
from drrkhs._data.units import Units
from drrkhs._data.view import FieldView
