"""A pytest plugin that keeps one set of parameters for each test function, always the same."""

import zlib


def pytest_collection_modifyitems(items):
    kept = {}
    for item in sorted(items, key=lambda item: zlib.crc32(item.nodeid.encode())):
        is_fuzzer = item.path.parent.name == "fuzz"
        kept.setdefault(item if is_fuzzer else (item.path, item.originalname), item)
    items[:] = [item for item in items if item in kept.values()]
