"""LiteRT's own GPU accelerator, which needs a Vulkan loader."""

from collections.abc import Callable, Sequence

import numpy as np
from ai_edge_litert.compiled_model import CompiledModel, GpuOptions, HardwareAccelerator, Options

from nnapi_shim.tflite.model.graph import Array


def runner(content: bytes, inputs: Sequence[Array], half: bool) -> Callable[[], object]:
    """Runs from host memory to host memory. Raises RuntimeError for a model that it cannot load."""
    options = Options(HardwareAccelerator.GPU, gpu_options=GpuOptions(enforce_f32=not half))
    model = CompiledModel.from_buffer(content, options=options)
    sources, targets = model.create_input_buffers(0), model.create_output_buffers(0)
    details = [target.get_tensor_details() for target in targets]
    layouts = [(int(np.prod(each["shape"])), np.dtype(each["dtype"])) for each in details]

    def run() -> object:
        for source, value in zip(sources, inputs, strict=True):
            source.write(value)
        model.run_by_index(0, sources, targets)
        return [target.read(*layout) for target, layout in zip(targets, layouts, strict=True)]

    run()
    return run
