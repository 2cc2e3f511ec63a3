"""From the containers that users hold to encoded rows. It knows nothing of fitting."""

from drrkhs._data.cells import Column, parsed, read_cell
from drrkhs._data.copies import Repeats, row_keys
from drrkhs._data.encoding import Encoding, blank_rows, check_finite, encoding_of, paired_columns
from drrkhs._data.fields import Apart, Field, common_kind
from drrkhs._data.preparation import Both, prepare
from drrkhs._data.samples import Fingerprint, RowValues, Sample, Samples, column_moments, digest
from drrkhs._data.spelling import CURES, case_twins, looks_like, text_notes
from drrkhs._data.tables import Data, Table, as_table, listed, read
from drrkhs._data.view import FieldView
