"""Finding a subgraph's part of the schedules that a delegate was given."""

import os
from collections.abc import Mapping

from nnapi_shim.tflite.library.devices import CPU, GPU, Choice
from nnapi_shim.tflite.library.options import OptionError
from nnapi_shim.tflite.library.target import Target
from nnapi_shim.tflite.model.graph import Subgraph
from nnapi_shim.tflite.plugin.schedule_file import ScheduleError, parse_schedule, read_schedule


class Schedules:
    """The option's file, or else the variable's, which reaches all the models in a process.

    Everything raises OptionError.
    """

    def __init__(self, target: Target, files: Mapping[str, bytes]) -> None:
        """`files` are those that have been read already, by their paths."""
        self._target, given = target, target.schedule_paths
        self._is_option = bool(target.options.schedule)
        self._source = "option schedule" if self._is_option else "NNAPI_SHIM_SCHEDULE"
        # Unlike Path's, this test does not raise for a text that is too long for a path.
        is_one_file = self._is_option or given in files or os.path.exists(given)  # noqa: PTH110
        paths = [given] if is_one_file else given.split(":")
        try:
            self._files = {
                path: parse_schedule(files[path], path) if path in files else read_schedule(path)
                for path in filter(None, paths)
            }
        except ScheduleError as error:
            raise OptionError(f"{self._source}: {error}") from None

    @property
    def mismatch(self) -> str:
        verb = "is for another model" if len(self._files) == 1 else "are for other models"
        return f"{self._source}: {' and '.join(self._files)} {verb}"

    def choices_for(self, subgraph: Subgraph) -> Mapping[int, Choice] | None:
        """By node index. None if the variable has nothing for this subgraph."""
        for path, schedule in self._files.items():
            if (choices := schedule.get(subgraph.digest)) is not None:
                return self._checked(choices, subgraph, f"{self._source}: {path}")
        if self._is_option:
            raise OptionError(self.mismatch)
        return None

    def has_choices(self, subgraph: Subgraph) -> bool:
        return any(schedule.get(subgraph.digest) for schedule in self._files.values())

    def _checked(
        self, choices: Mapping[int, Choice], subgraph: Subgraph, title: str
    ) -> Mapping[int, Choice]:
        indices = {node.index for node in subgraph.nodes}
        for index, (device, _) in choices.items():
            if index not in indices:
                raise OptionError(f"{title} is damaged: the model has no node {index}")
            if device not in (CPU, GPU):
                raise OptionError(f"{title} puts node {index} on {device!r}, not {CPU} or {GPU}")
        on_cpu = {index: choice for index, choice in choices.items() if choice.device == CPU}
        if self._target.device_name == CPU:
            return on_cpu
        if len(on_cpu) < len(choices):
            self._target.device(GPU, f"{title} needs a GPU, unless the device is set to {CPU}")
        return choices
