"""For users an error in a mapping only leaves the node to the host. In tests it is raised."""

from contextlib import contextmanager

from nnapi_shim.tflite.model.refusals import fault_listeners


@contextmanager
def raising_faults():
    faults = []
    fault_listeners.append(faults.append)
    try:
        yield faults
    finally:
        fault_listeners.pop()
    if faults:
        raise AssertionError("a fault of the delegate's became a refusal") from faults[0]
