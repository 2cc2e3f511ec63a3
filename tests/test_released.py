"""What a release made public stays. `python -m tests.surface` prints the lines of released.txt."""

from pathlib import Path

from tests.surface import surface

PINNED = (Path(__file__).parent / "released.txt").read_text().splitlines()


def test_every_public_name_is_pinned():
    assert {name for name, _ in surface()} == {line.split()[0] for line in PINNED}


def test_released_names_and_signatures_are_kept():
    today = dict(surface())
    for line in PINNED:
        name, *released = line.split()
        by_position = [each for each in released if each[0] != "*"]
        assert today[name][: len(by_position)] == by_position, name
        assert set(released) <= set(today[name]), name
        assert not released or all("=" in new for new in set(today[name]) - set(released)), name
