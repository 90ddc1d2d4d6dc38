import itertools

import numpy as np

from nnapi_shim._enums import Space
from nnapi_shim.plan.buffers import Buffer
from nnapi_shim.plan.gpu_encoding import allocate


def test_a_chain_takes_two_allocations():
    chain = [Buffer(Space.ARENA, size) for size in (10, 80, 40, 20, 5)]
    assert allocate(list(itertools.pairwise(chain)))[1] == [80, 40]


def test_buffers_fit_and_share_only_if_their_lives_are_apart():
    rng = np.random.default_rng(0)
    buffers = [Buffer(Space.ARENA, size) for size in rng.integers(1, 1000, 60).tolist()]
    moments = [[buffers[i + j] for j in rng.integers(0, 10, 3)] for i in range(50)]
    indices, sizes = allocate(moments)
    lives = {b: [t for t, used in enumerate(moments) if b in used] for b in indices}
    assert all(buffer.size <= sizes[index] for buffer, index in indices.items())
    assert len(sizes) < 15
    for a, b in itertools.combinations(indices, 2):
        if indices[a] == indices[b]:
            assert lives[a][-1] < lives[b][0] or lives[b][-1] < lives[a][0]
