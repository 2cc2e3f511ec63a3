"""What a release made public stays. Add to released.txt at a release, and never take from it."""

from pathlib import Path

from tests.surface import surface


def test_released_names_and_signatures_are_kept():
    today = dict(surface())
    for line in (Path(__file__).parent / "released.txt").read_text().splitlines():
        name, *released = line.split()
        by_position = [each for each in released if each[0] != "*"]
        assert today[name][: len(by_position)] == by_position, name
        assert set(released) <= set(today[name]), name
        assert not released or all("=" in new for new in set(today[name]) - set(released)), name
