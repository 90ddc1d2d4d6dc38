"""Lists the public surface of this build, one fact to a line.

python -m tests.released.surface >> tests/released/surface.txt adds what is new to the record.
"""

import enum
import inspect
import re
import subprocess
from pathlib import Path

import typer.main

import nnapi_shim
from nnapi_shim import client, train
from nnapi_shim._enums import EXTENSION_BASE
from nnapi_shim.cli._app import app
from nnapi_shim.tflite.library.options import Options

MADE_BY_THE_LIBRARY = (client.Device, client.Event, client.Memory, client.Operand)
EXTENDED = (client.OperandCode, client.OperationCode)  # Only NNAPI's own codes are public.
RECORDED = set((Path(__file__).parent / "surface.txt").read_text().splitlines())


def symbols():
    for library in (nnapi_shim.library_path(), nnapi_shim.delegate_path()):
        command = ["nm", "--dynamic", "--defined-only", library]
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        yield from (f"{library.name} {name}" for name in re.findall(r" T (\S+)", table))


def variables():
    names = re.findall(rb"\0(NNAPI_SHIM_[A-Z_]+)(?=\0)", nnapi_shim.library_path().read_bytes())
    return (f"variable {name.decode()}" for name in names if name != b"NNAPI_SHIM_PRIVATE")


def parameters(name, function):
    """A line for each, so that a new one that is optional changes no line."""
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for position, parameter in enumerate(given):
        place = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else position
        yield f"{name}({place}: {parameter.replace(annotation=parameter.empty)})"


def python_names(name, value):
    yield name
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(name, value)
    elif isinstance(value, enum.EnumMeta):
        for key, item in value.__members__.items():
            if value not in EXTENDED or item < EXTENSION_BASE:
                yield f"{name}.{key} = {item.value}"
    elif inspect.isclass(value):
        if value not in MADE_BY_THE_LIBRARY:
            yield from parameters(name, value)
        for base in value.__mro__:
            if base.__module__.startswith("nnapi_shim"):
                for key in (*inspect.get_annotations(base), *vars(base)):
                    if not key.startswith("_"):
                        yield from python_names(f"{name}.{key}", getattr(value, key, None))


def commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"nnapi-shim {name}"
        for parameter in command.params:
            if parameter.param_type_name == "option":
                flags = [*parameter.opts, *parameter.secondary_opts]
                yield from (f"nnapi-shim {name} {flag}" for flag in flags)


def surface():
    facts = {*symbols(), *variables(), *commands()}
    facts.update(f"option {name}={value!r}" for name, value in vars(Options()).items())
    for module in (nnapi_shim, client, train):
        for name in module.__all__:
            facts.update(python_names(f"{module.__name__}.{name}", getattr(module, name)))
    return facts


if __name__ == "__main__":
    for fact in sorted(surface() - RECORDED):
        print(fact)
