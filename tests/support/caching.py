"""Telling whether the delegate has needed Python."""

from contextlib import contextmanager
from unittest import mock

import nnapi_shim
from nnapi_shim.tflite import callbacks
from tests.support.tflite import litert


@contextmanager
def python_calls():
    """The names of the steps that Python is asked for meanwhile, once each."""
    calls = set()

    def spy(owner, name):
        real = getattr(owner, name)
        return mock.patch.object(owner, name, lambda *a: calls.add(name) or real(*a))

    with (
        spy(callbacks.Plugin, "__init__"),
        spy(callbacks.Plugin, "claim"),
        spy(callbacks.Kernel, "specialize"),
    ):
        yield calls


def open_cached(content, folder, host=litert, threads=1, **options):
    """Unlike `open_delegated` it asks for no reports, which only Python could give."""
    interpreter = host.Interpreter(
        model_content=content,
        num_threads=threads,
        experimental_op_resolver_type=host.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        experimental_delegates=[nnapi_shim.load_delegate(cache_dir=folder, **options)],
    )
    interpreter.allocate_tensors()
    return interpreter


def overwrite(file, contents):
    """In place, as root can. Anyone else has to make a compiled file writable first."""
    file.chmod(0o600)
    file.write_bytes(contents)


def stored_bytes(folder):
    return sum(file.stat().st_size for file in folder.iterdir())
