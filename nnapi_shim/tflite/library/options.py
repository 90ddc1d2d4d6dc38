"""The delegate's options, which a host passes as text. Most have the names of Google's."""

from collections.abc import Callable, Mapping
from enum import IntEnum
from typing import Annotated, Any, get_args

from nnapi_shim._enums import PreferenceCode, PriorityCode
from nnapi_shim._record import Record


class OptionError(Exception):
    """The message names the option and what it may be."""


def _one_of(choices: Mapping[str, object]) -> Callable[[str], object]:
    def parse(text: str) -> object:
        if text.lower() not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return choices[text.lower()]

    return parse


def _code(codes: type[IntEnum], **others: None) -> Callable[[str], object]:
    """Takes a member's name or, as Google's struct does, its number."""
    by_name = _one_of(others | {name.lower(): code for name, code in codes.__members__.items()})
    by_number = {str(code.value): code for code in codes}
    return lambda text: by_number[text] if text in by_number else by_name(text)


def _integer(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.removeprefix("-").isdecimal() and lowest <= int(text) <= highest):
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return int(text)

    return parse


_FLAG = _one_of(
    dict.fromkeys(["true", "1", "yes", "on"], True)
    | dict.fromkeys(["false", "0", "no", "off"], False)
)
_NANOSECONDS = _integer(0, 2**64 - 1)
_PREFERENCE = _code(PreferenceCode, undefined=None)


class Options(Record):
    """docs/delegate.md says what each does. An empty text or a limit of 0 means none."""

    accelerator_name: Annotated[str, str] = ""
    allow_dynamic_dimensions: Annotated[bool | None, _FLAG] = None
    allow_fp16: Annotated[bool, _FLAG] = False
    cache_dir: Annotated[str | None, str] = ""  # None leaves it to NNAPI_SHIM_CACHE_DIR.
    disallow_nnapi_cpu: Annotated[bool, _FLAG] = False
    execution_preference: Annotated[PreferenceCode | None, _PREFERENCE] = None
    execution_priority: Annotated[PriorityCode | None, _code(PriorityCode)] = None
    max_compilation_timeout_duration_ns: Annotated[int, _NANOSECONDS] = 0
    max_execution_cache_size: Annotated[int, _integer(0, 1024)] = 4
    max_execution_loop_timeout_duration_ns: Annotated[int, _NANOSECONDS] = 0
    max_execution_timeout_duration_ns: Annotated[int, _NANOSECONDS] = 0
    max_number_delegated_partitions: Annotated[int, _integer(-1, 2**31 - 1)] = 0
    model_token: Annotated[str, str] = ""
    nnapi_library: Annotated[str, str] = ""
    num_threads: Annotated[int, _integer(-1, 1024)] = 0
    schedule: Annotated[str | None, str] = None  # Unless it is given, NNAPI_SHIM_SCHEDULE applies.
    use_burst_computation: Annotated[bool, _FLAG] = False


def parse_options(texts: Mapping[str, str]) -> Options:
    parsers = {name: get_args(hint)[1] for name, hint in Options.__annotations__.items()}
    values: dict[str, Any] = {"cache_dir": None}
    for name, text in texts.items():
        if name not in parsers:
            raise OptionError(f"unknown option {name!r}; the options are {', '.join(parsers)}")
        try:
            values[name] = parsers[name](text)
        except ValueError as expected:
            raise OptionError(f"option {name} is {text!r}; it must be {expected}") from None
    return Options(**values)
