"""A fresh process that runs a model once, as a user's would, and prints what that cost."""

import re
import time
from pathlib import Path

import nnapi_shim


def main(model: str, threads: str, side: str, *options: str) -> None:
    """`side` is "ours" or "theirs", and each option is KEY=VALUE."""
    start = time.perf_counter()
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    settings = dict(option.split("=", 1) for option in options)
    delegates = [nnapi_shim.load_delegate(**settings)] if side == "ours" else []
    interpreter = Interpreter(model, num_threads=int(threads), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    seconds = time.perf_counter() - start

    # getrusage would count the parent's memory too.
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(seconds, 1024 * int(kibibytes))
