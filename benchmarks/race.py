"""Runs `nnapi-shim bench` on a set of models. Any other option is passed on to it.

python -m benchmarks.race --threads 1 2            # the benchmark set of the test data
python -m benchmarks.race --generated              # the networks of networks.py
python -m benchmarks.race --modern [FOLDER...]     # its modern set and these, every signature
python -m benchmarks.race --only int8 --starts 0   # those with this in their names, speed alone
"""

import argparse
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.networks import NETWORKS, write_network
from nnapi_shim import cli

CHECKOUT = Path(__file__).resolve().parents[1]
TEST_DATA = Path(os.environ.get("NNAPI_SHIM_TESTDATA", CHECKOUT.parent / "shared"))
MODELS, MODERN = TEST_DATA / "models", TEST_DATA / "modern"


def main(words: list[str] | None = None) -> None:
    parser = model_parser(__doc__)
    arguments, options = parser.parse_known_args(words)
    if arguments.modern is not None and not any(o.startswith("--signature") for o in options):
        options += ["--signature", "*"]
    with chosen_models(parser, arguments) as paths:
        cli.main(["bench", *map(str, paths), *options])


def model_parser(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    sets = parser.add_mutually_exclusive_group()
    sets.add_argument("--generated", action="store_true", help="race the generated networks")
    sets.add_argument("--modern", nargs="*", type=Path, metavar="FOLDER", help="and the modern set")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    return parser


@contextmanager
def chosen_models(
    parser: argparse.ArgumentParser, arguments: argparse.Namespace
) -> Iterator[list[Path]]:
    try:
        if arguments.modern is not None:
            paths = modern_models(arguments.modern)
        elif arguments.generated:
            paths = list(map(Path, NETWORKS))
        else:
            paths = benchmark_models()
    except OSError as error:
        parser.error(f"{error}; is NNAPI_SHIM_TESTDATA set?")
    paths = [path for path in paths if any(part in path.name for part in arguments.only)]
    if not paths:
        parser.error("no model of the set has such a name")
    with tempfile.TemporaryDirectory() as folder:
        yield [write_network(p.name, Path(folder)) for p in paths] if arguments.generated else paths


def benchmark_models() -> list[Path]:
    return [MODELS / entry["file"] for entry in benchmark_set()]


def modern_models(more_folders: list[Path]) -> list[Path]:
    files = (path for folder in (MODERN, *more_folders) for path in sorted(folder.iterdir()))
    return [path for path in files if path.suffix == ".tflite"]


def benchmark_set() -> list[dict[str, Any]]:
    """The entries of the test data's manifest."""
    manifest = json.loads((MODELS / "manifest.json").read_text("utf-8"))
    return [entry for entry in manifest if entry["bench"]]


if __name__ == "__main__":
    main()
