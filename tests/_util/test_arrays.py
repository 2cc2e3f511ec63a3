from hypothesis import given
from hypothesis import strategies as st

from drrkhs._util import bucket


@given(rows=st.integers(0, 10**8))
def test_padding_is_bounded(rows):
    assert rows <= bucket(rows) <= 1.25 * rows + 1200
    assert bucket(bucket(rows)) == bucket(rows)
