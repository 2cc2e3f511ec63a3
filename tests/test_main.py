import re

from drrkhs.__main__ import main


def test_the_main_job_beats_a_constant_ratio_on_held_out_rows(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["drrkhs"])
    main()
    output = capsys.readouterr().out
    ours, constant = re.search(r"loss: (\S+) \(a constant ratio: (\S+)\)", output).groups()
    assert float(ours) < 0.97 * float(constant)
    assert "13,583" in output
    assert "blank cells" in output
    assert "Warning" not in output
    assert "weighted Q" in output
