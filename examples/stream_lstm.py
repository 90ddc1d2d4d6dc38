"""Streams a signal through a recurrent model, a frame at a time, with the delegate.

The model's state stays in the interpreter's variable tensors, exactly as without the delegate: it
carries over from one `invoke` to the next until `reset_all_variables`.
"""

import argparse

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import nnapi_shim


def open_model(path, delegates):
    interpreter = Interpreter(path, experimental_delegates=delegates)
    interpreter.allocate_tensors()
    return interpreter


def stream(interpreter, frames):
    """Yields an output for each frame, as soon as that frame has arrived."""
    [source], [sink] = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.reset_all_variables()
    for frame in frames:
        interpreter.set_tensor(source["index"], frame)
        interpreter.invoke()
        yield interpreter.get_tensor(sink["index"])


def noise(interpreter, count):
    """Stands in for a microphone."""
    [source] = interpreter.get_input_details()
    frames = np.random.default_rng(0).uniform(-1, 1, (count, *source["shape"]))
    return (frames if source["dtype"] == np.float32 else frames * 127).astype(source["dtype"])


def distance(first, second):
    return np.abs(np.subtract(list(first), list(second), dtype=np.float32)).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a float32 or int8 LSTM with one input and one output")
    path = parser.parse_args().model

    delegated = open_model(path, [nnapi_shim.load_delegate()])
    frames = noise(delegated, 50)
    outputs = list(stream(delegated, frames))

    print("largest difference from this stream")
    print(f"  after a reset: {distance(outputs, stream(delegated, frames)):g}")
    print(f"  without the delegate: {distance(outputs, stream(open_model(path, []), frames)):g}")
    forgetful = (next(stream(delegated, [frame])) for frame in frames)
    print(f"  with a reset before each frame: {distance(outputs, forgetful):g}")


if __name__ == "__main__":
    main()
