"""`nnapi-shim golden`: inputs, and reference answers to them, as Samsung's ONE stores them."""

from pathlib import Path
from typing import Annotated

import typer

from nnapi_shim.cli._console import InputError, print_json, print_row
from nnapi_shim.cli._files import write_files
from nnapi_shim.cli._models import blaming, identity, open_model, print_heading
from nnapi_shim.cli._options import (
    DelegateOptions,
    DeviceOption,
    InputOption,
    IntegersOption,
    JsonOption,
    LibraryOption,
    ModelArgument,
    ScaleOption,
    SeedOption,
    SignatureOption,
    ThreadsOption,
    parse_integers,
)
from nnapi_shim.cli._settings import settle

INPUT_FILE, EXPECTED_FILE = "input.h5", "expected.h5"


def golden(
    model: ModelArgument,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="Made if it is not there.")
    ],
    inputs: InputOption = None,
    scale: ScaleOption = None,
    seed: SeedOption = 0,
    integers: IntegersOption = None,
    signature: SignatureOption = None,
    device: DeviceOption = None,
    library: LibraryOption = None,
    threads: ThreadsOption = None,
    option: DelegateOptions = None,
    as_json: JsonOption = False,
) -> None:
    """Write input.h5 and expected.h5 from reference kernels, as Samsung's ONE reads them.

    The fast kernels take no part, so the device and its options are checked and change nothing.
    """
    from nnapi_shim.cli._feeds import single_feed
    from nnapi_shim.toolkit.data.arrays import as_hdf5
    from nnapi_shim.toolkit.data.ends import type_text

    settle(device, library, threads, option)
    source = open_model(model, signature)
    # ONE runs a model at the sizes in its file.
    feeds = single_feed(source, inputs, scale, seed, parse_integers(integers, inputs), open_size=1)
    with blaming(model):
        kernels, expected = feeds.source.own_answer(feeds.values[0])
        names = [end.name for end in source.outputs()]
        contents = {
            folder / INPUT_FILE: as_hdf5([fed.end.name for fed in feeds.runs[0]], feeds.values[0]),
            folder / EXPECTED_FILE: as_hdf5(names, expected),
        }
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    write_files(contents)

    outputs = list(zip(names, expected, strict=True))
    if as_json:
        print_json(
            {
                **identity(source),
                "kernels": kernels,
                "files": list(map(str, contents)),
                "inputs": [fed.as_json() for fed in feeds.runs[0]],
                "outputs": [
                    {"name": n, "dtype": v.dtype.name, "shape": v.shape} for n, v in outputs
                ],
            }
        )
        return
    print_heading(source)
    feeds.print()
    for name, value in outputs:
        print_row("output", f"{name}  {type_text(value.dtype, value.shape)}")
    print_row("kernels", f"TFLite's {kernels} ones" if source.is_delegated else kernels)
    print_row("saved", ", ".join(map(str, contents)))
