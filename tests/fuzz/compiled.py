"""Random graphs and shapes on one cache folder, whose files are damaged between interpreters."""

import tempfile
from pathlib import Path

import numpy as np

from nnapi_shim.toolkit.interpreters import open_delegated, run
from tests.fuzz.damage import damage_bytes
from tests.fuzz.operations import pick
from tests.support.caching import open_cached, python_calls
from tests.support.tflite import draw, raising_faults, write_model
from tests.tflite.test_random_graphs import random_graph, reference_outputs


def _outputs(interpreter, feed):
    return [(y.shape, y.tobytes()) for y in run(interpreter, feed)]


def _damage(rng, folder):
    files = sorted(folder.iterdir(), key=lambda file: file.stat().st_size)
    file = files[-1] if rng.random() < 0.8 else pick(rng, files)
    data, other = file.read_bytes(), pick(rng, files).read_bytes()
    cut = 64 * int(rng.integers(len(data) // 64 + 1))  # Where a record may begin.
    whole_records = (other, data + other, data[:cut], data[cut:], data[:cut] + data)
    file.unlink()
    file.write_bytes(damage_bytes(rng, data) if rng.random() < 0.7 else pick(rng, whole_records))


@raising_faults()
def run_case(rng):
    """Each answer has the bytes of a fresh compilation's, and in the end the cache is whole."""
    graph = random_graph(rng)
    content = write_model(graph)
    first = [draw(rng, spec.shape, "float32") for spec in graph.inputs]
    feeds = [[np.concatenate([x] * n) if x.ndim else x for x in first] for n in (1, 2, 3)]
    feeds = [feed for feed in feeds if reference_outputs(graph, feed) is not None]
    expected = [_outputs(open_delegated(content, cache_dir="")[0], feed) for feed in feeds]

    def check(folder, order):
        interpreter = open_cached(content, folder)
        for n in order:
            assert _outputs(interpreter, feeds[n]) == expected[n]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for _ in range(3):
            check(folder, rng.integers(len(feeds), size=2))
            _damage(rng, folder)
        check(folder, range(len(feeds)))
        with python_calls() as calls:
            check(folder, range(len(feeds)))
        assert not calls
    return True
