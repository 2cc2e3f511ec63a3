"""From the containers that users hold to encoded rows. It knows nothing of fitting."""

from drrkhs._data.encoding import Encoding
from drrkhs._data.fields import Field
from drrkhs._data.samples import Both, Fingerprint, Sample, Samples, digest, prepare
from drrkhs._data.subsample import Subsample
from drrkhs._data.tables import Data, read
