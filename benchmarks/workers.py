"""The memory of several processes that run one model: stock, with no cache, and on a warm one.

python -m benchmarks.workers MODEL.tflite [--workers 8]

A page that processes share is divided among them, so the sums count it once.
"""

import argparse
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.report import markdown_table

_WORKER = """
import sys
from ai_edge_litert.interpreter import Interpreter

model, *folders = sys.argv[1:]
delegates = [__import__("nnapi_shim").load_delegate(cache_dir=each) for each in folders]
interpreter = Interpreter(model, experimental_delegates=delegates)
interpreter.allocate_tensors()
for each in interpreter.get_input_details():
    interpreter.tensor(each["index"])()[...] = 0
interpreter.invoke()
print("nnapi_shim.compiler" in sys.modules, flush=True)
sys.stdin.read()
"""


def _bytes_held(process: int) -> Counter[str]:
    held, is_cache = Counter[str](), False
    for first, *rest in map(str.split, Path(f"/proc/{process}/smaps").read_text().splitlines()):
        if not first.endswith(":"):
            is_cache = rest[-1].endswith(".nnapi-shim")
        elif first == "Pss:":
            held.update(dict.fromkeys(["all", "cache"][: 1 + is_cache], int(rest[0]) << 10))
    return held


def measure(model: Path, count: int, *folder: str) -> Counter[str]:
    """The bytes of `all` and of the `cache`, and how many workers have imported the `compiler`.

    With no folder they run stock LiteRT, and with an empty one the delegate has no cache.
    """
    command = [sys.executable, "-c", _WORKER, str(model), *folder]
    total, workers = Counter[str](), []
    try:
        for _ in range(count):
            worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            workers.append(worker)
            if not (answer := worker.stdout and worker.stdout.readline()):
                sys.exit(f"{model.name} could not be run")
            total["compiler"] += answer == b"True\n"
        for worker in workers:
            total.update(_bytes_held(worker.pid))
    finally:
        for worker in workers:
            worker.communicate()
    return total


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--workers", type=int, default=8)
    arguments = parser.parse_args(words)
    with tempfile.TemporaryDirectory() as folder:
        measure(arguments.model, 1, folder)
        stored = sum(file.stat().st_size for file in Path(folder).iterdir())
        sides = {"Stock": (), "No cache": ("",), "Warm cache": (folder,)}
        found = {name: measure(arguments.model, arguments.workers, *s) for name, s in sides.items()}
    rows = [
        [name, *(f"{held[part] / 1e6:.0f}" for part in ("all", "cache")), str(held["compiler"])]
        for name, held in found.items()
    ]
    print(markdown_table(["Workers", "MB in all", "MB of the cache", "With the compiler"], rows))
    print(f"\nThe cache has {stored / 1e6:.0f} MB.")


if __name__ == "__main__":
    main()
