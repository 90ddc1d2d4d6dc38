"""Classifies many photos over a pool of processes, each with an interpreter of its own.

For throughput, give each process one thread: decoding the photos then runs in parallel too.
"""

import argparse
import multiprocessing
from functools import cache, partial
from pathlib import Path

from classify import Classifier


@cache  # An interpreter cannot be pickled, so each worker makes its own, once.
def classifier(model, labels):
    return Classifier(model, labels, threads=1)


def label_of(model, labels, photo):
    [(label, _)] = classifier(model, labels).best(photo, 1)
    return label


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("labels", type=Path, help="a line for each class")
    parser.add_argument("photos", type=Path, nargs="+")
    parser.add_argument("--processes", type=int, help="by default, one for each core")
    arguments = parser.parse_args()

    work = partial(label_of, arguments.model, arguments.labels)
    with multiprocessing.Pool(arguments.processes) as pool:
        for photo, label in zip(arguments.photos, pool.imap(work, arguments.photos), strict=True):
            print(f"{photo}: {label}")


if __name__ == "__main__":
    main()
