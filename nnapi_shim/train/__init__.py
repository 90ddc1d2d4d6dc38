"""Fine-tunes a .tflite or circle model where it runs, and writes it back."""

from nnapi_shim.train.history import Epoch, Metrics
from nnapi_shim.train.optimizers import SGD, Adam
from nnapi_shim.train.trainer import Trainer

__all__ = ["SGD", "Adam", "Epoch", "Metrics", "Trainer"]
