from itertools import permutations

import numpy as np
import pytest

from nnapi_shim._native import digest


def assert_all_differ(contents):
    """In each half by itself."""
    digests = [digest(bytes(each)) for each in contents]
    assert len({d[:8] for d in digests}) == len({d[8:] for d in digests}) == len(digests)


@pytest.mark.parametrize("fill", [0, 255])
def test_every_bit_and_the_length_count(fill):
    flips = np.packbits(np.eye(8 * 150, dtype=np.uint8), axis=1) ^ fill
    assert_all_differ([*flips, *(bytes([fill]) * length for length in range(200))])


@pytest.mark.parametrize("size", [8, 16, 64])
def test_the_order_of_pieces_counts(size):
    pieces = [bytes([n]) * size for n in range(5)]
    assert_all_differ(map(b"".join, permutations(pieces)))


def test_changes_of_sign_do_not_cancel():
    signs = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    assert_all_differ(np.repeat(1.0 - 2 * signs, 4, axis=1))
