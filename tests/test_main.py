import io
import re

import pytest

from drrkhs.__main__ import main

pytestmark = pytest.mark.slow


def test_the_main_job_beats_a_constant_ratio_on_held_out_rows(monkeypatch):
    monkeypatch.setattr("sys.argv", ["drrkhs"])
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)  # as on Windows
    monkeypatch.setattr("sys.stdout", pipe)
    main()
    output = pipe.buffer.getvalue().decode("cp1252")
    ours, constant = re.search(r"loss: (\S+) \(a constant ratio: (\S+)\)", output).groups()
    assert float(ours) < 0.97 * float(constant)
    assert "13,583" in output
    assert "blank cells" in output
    assert "Warning" not in output
    assert "weighted Q" in output
