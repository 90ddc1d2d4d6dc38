"""What has been released stays. Lines are added to surface.txt, and never changed or removed."""

from tests.released.surface import RECORDED, surface


def test_nothing_that_was_released_is_gone():
    assert sorted(RECORDED - surface()) == []


def test_nothing_is_public_by_accident():
    assert sorted(surface() - RECORDED) == []
