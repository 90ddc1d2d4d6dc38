"""Each way in which converters spell an LLM's attention and cache reaches the quick path."""

import numpy as np
import pytest

from nnapi_shim._enums import AttentionSize
from nnapi_shim.plan import buffer_assignment
from nnapi_shim.toolkit.interpreters import Kernels, open_claimed, open_plain, run
from nnapi_shim.toolkit.profiling import profile_claims
from nnapi_shim.toolkit.random_inputs import RandomInputs
from nnapi_shim.toolkit.signatures import put_first, read_signatures
from tests.support.llm import LAYOUTS, WIDTH, language_model
from tests.support.tflite import assert_close

LENGTH = 4 * AttentionSize.BLOCK


@pytest.fixture
def ties(monkeypatch):
    """Of each plan that is made: the inputs and outputs that one buffer may serve."""
    found, find = [], buffer_assignment._find_ties

    def spy(*arguments):
        found.append(find(*arguments))
        return found[-1]

    monkeypatch.setattr(buffer_assignment, "_find_ties", spy)
    return found


@pytest.mark.parametrize("signature", [0, 1], ids=["prefill", "decode"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_cache_stays_in_place_and_its_empty_part_is_not_read(layout, signature, ties):
    content = language_model(length=LENGTH, layout=layout)
    content = put_first(content, read_signatures(content)[signature])
    made_up = RandomInputs(content)
    inputs = made_up.draw(np.random.default_rng(0))
    named = {end.name: value for end, value in zip(made_up.ends, inputs, strict=True)}
    assert named["input_pos"][0] == LENGTH // 2
    wanted = run(open_plain(content, Kernels.REFERENCE), inputs)

    for name, cache in named.items():
        if name.startswith("kv_cache"):
            np.moveaxis(cache, cache.shape.index(LENGTH), 0)[-AttentionSize.BLOCK :] = np.nan
    interpreter, claims = open_claimed(content, 1)
    assert [(len(c.partitions), c.reasons) for c in claims if c.subgraph.nodes] == [(1, {})] * 2
    for got, want in zip(run(interpreter, inputs), wanted, strict=True):
        is_kept = np.isfinite(got)
        assert is_kept.mean() == (0.75 if LENGTH in got.shape else 1)
        assert_close(got[is_kept], want[is_kept])

    assert ties and all(len(each) == 4 for each in ties)
    # Prefill drops the last layer's attention. Only a look-up in the causal mask is as large.
    steps = profile_claims(interpreter, claims, 1, 0).steps.values()
    large = [step.kernels[0] for step in steps if step.bytes >= 4 * LENGTH * WIDTH]
    kinds = [kernel.split("_")[0] for kernel in large if kernel != "gather"]
    assert kinds == (["copy", "copy", "attention"] * 2)[: 5 + signature]
