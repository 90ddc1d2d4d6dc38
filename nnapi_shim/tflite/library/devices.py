"""The devices of our library, and what a schedule says of a node."""

from collections.abc import Mapping

from nnapi_shim._record import NamedTuple

CPU = "shim-cpu"
GPU = "shim-cuda"
REFERENCE = "nnapi-reference"


class Choice(NamedTuple):
    device: str
    algorithms: Mapping[str, str] = {}  # By decision. The device settles the rest.


ON_CPU = Choice(CPU)
