"""A plan has calls for each image, so it repeats those of a few for a very large batch."""

from collections.abc import Iterator
from typing import NamedTuple

from nnapi_shim.devices.cpu.emitter import Emitter
from nnapi_shim.devices.cpu.gemm.images import Image
from nnapi_shim.plan.buffers import Ref

LAP = 2048  # Images. Enough to keep any number of threads busy.


class Images(NamedTuple):
    """`size` images of a batch from `first`, and `step` further on in each iteration."""

    first: int
    size: int
    step: int = 0

    def place(self, ref: Ref, image_stride: int) -> Ref:
        return ref.plus(self.first * image_stride, self.step * image_stride)

    def of(self, whole: Image) -> Image:
        return whole._replace(ref=self.place(whole.ref, whole.image_stride), batch=self.size)


def in_laps(emit: Emitter, batch: int) -> Iterator[Images]:
    """The steps that the caller emits for each part come to cover the batch."""
    laps = batch // LAP if batch >= 2 * LAP else 0
    if laps:
        with emit.repeat(laps):
            yield Images(0, LAP, step=LAP)
    if rest := batch - laps * LAP:
        yield Images(laps * LAP, rest)
