"""Profiles of delegated models."""

import numpy as np

from nnapi_shim.toolkit.interpreters import open_claimed, run
from nnapi_shim.toolkit.profiling import profile_claims
from nnapi_shim.toolkit.random_inputs import RandomInputs


def profile_model(content, threads, seconds, **options):
    """Runs the model on random inputs for about so long."""
    interpreter, claims = open_claimed(content, threads, **options)
    run(interpreter, RandomInputs(content).draw(np.random.default_rng(0)))
    return profile_claims(interpreter, claims, threads, seconds)
