"""What benchmarks/gpu/modern.py runs in a fresh process: a prompt, and then one token.

It prints when the imports, the opening, the prompt and the token were done, on the monotonic clock.
"""

import sys
import time

import numpy as np

import nnapi_shim

PROMPT = 128
PAIRS = {name: name for kind in "kv" for name in (f"kv_cache_{kind}_{n}" for n in range(30))}


def main(model: str, cache_dir: str) -> None:
    times = [time.monotonic()]
    session = nnapi_shim.Session(model, device="shim-cuda", cache_dir=cache_dir, pairs=PAIRS)
    times.append(time.monotonic())
    positions = np.arange(PROMPT)
    session.run({"tokens": positions[None], "input_pos": positions}, f"prefill_{PROMPT}")
    times.append(time.monotonic())
    session.run({"tokens": [[1]], "input_pos": [PROMPT]}, "decode")["logits"].argmax()
    print(*times, time.monotonic())


if __name__ == "__main__":
    main(*sys.argv[1:])
