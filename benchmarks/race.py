"""Runs `nnapi-shim bench` on a set of models. Any other option is passed on to it.

python -m benchmarks.race --threads 1 2            # the benchmark set of the test data
python -m benchmarks.race --generated              # the networks of networks.py
python -m benchmarks.race --only int8 --starts 0   # those with this in their names, speed alone
"""

import argparse
import json
import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.networks import NETWORKS, write_network
from nnapi_shim import cli

CHECKOUT = Path(__file__).resolve().parents[1]
MODELS = Path(os.environ.get("NNAPI_SHIM_TESTDATA", CHECKOUT.parent / "shared")) / "models"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--generated", action="store_true", help="race the generated networks")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PART", help="of names")
    arguments, options = parser.parse_known_args()
    try:
        names = list(NETWORKS) if arguments.generated else [e["file"] for e in benchmark_set()]
    except OSError as error:
        parser.error(f"{error}; set NNAPI_SHIM_TESTDATA")
    names = [name for name in names if any(part in name for part in arguments.only)]
    if not names:
        parser.error("no model of the set has such a name")
    with tempfile.TemporaryDirectory() as folder:
        paths = [write_network(n, Path(folder)) if n in NETWORKS else MODELS / n for n in names]
        cli.main(["bench", *map(str, paths), *options])


def benchmark_set() -> list[dict[str, Any]]:
    """The entries of the test data's manifest."""
    manifest = json.loads((MODELS / "manifest.json").read_text("utf-8"))
    return [entry for entry in manifest if entry["bench"]]


if __name__ == "__main__":
    main()
