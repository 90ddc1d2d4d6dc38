"""What benchmarks/start.py runs in a fresh process. It uses only what every release has.

It prints seconds on the given clock: the moment of the first result, or how long a resize takes.
"""

import sys
import time


def main(job: str, clock: str, model: str, threads: str, *options: str) -> None:
    """`job` is "stock", "ours" or "resize", and each option is KEY=VALUE."""
    import numpy as np
    from ai_edge_litert.interpreter import Interpreter

    now, delegates = getattr(time, clock), []
    if job != "stock":
        import nnapi_shim

        delegates = [nnapi_shim.load_delegate(**dict(option.split("=", 1) for option in options))]
    interpreter = Interpreter(model, num_threads=int(threads), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    for detail in interpreter.get_input_details():
        interpreter.set_tensor(detail["index"], np.ones(detail["shape"], detail["dtype"]))
    interpreter.invoke()
    if job != "resize":
        print(now())
        return

    [picture] = interpreter.get_input_details()
    times = []
    for more in range(32, 192, 32):
        interpreter.resize_tensor_input(picture["index"], picture["shape"] + (0, more, more, 0))
        start = now()
        interpreter.allocate_tensors()
        times.append(now() - start)
    print(np.median(times))


if __name__ == "__main__":
    main(*sys.argv[1:])
