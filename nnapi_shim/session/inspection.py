"""What our tools ask of a Session beyond its public methods."""

from collections.abc import Sequence

from nnapi_shim._frontend import TensorInfo
from nnapi_shim.session.bundle import Bundle
from nnapi_shim.session.engine import Engine
from nnapi_shim.session.session import Session
from nnapi_shim.tflite.library.target import Target


class InspectedSession(Session):
    """It recalls no stored compilation, since that would tell nothing of its nodes."""

    def __init__(self, bundle: Bundle, target: Target) -> None:
        """Compiles nothing yet."""
        self._open(bundle, target, {}, recalls=False)

    @property
    def engines(self) -> Sequence[Engine]:
        return self._engines

    def is_default(self, signature: str) -> bool:
        return self._calls[signature] is self._calls[None]

    def inputs(self, signature: str | None) -> Sequence[TensorInfo]:
        return self._calls[signature].signature.inputs

    def outputs(self, signature: str | None) -> Sequence[TensorInfo]:
        """Those that `run` returns."""
        call = self._calls[signature]
        return [call.signature.outputs[position] for _, position in call.returned]
