"""Packages whose modules, one for each family of operations, register what they define."""

import importlib
import sys
from collections.abc import Iterator, MutableMapping
from itertools import chain
from operator import methodcaller
from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


def _modules(package: str) -> Iterator[str]:
    import pkgutil  # Most processes never come here.

    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        yield module.name


def import_all(package: str) -> None:
    for module in _modules(package):
        importlib.import_module(f"{package}.{module}")


class Registry(MutableMapping[_K, _V]):
    """What a package's modules declare. They are imported only until what is wanted is found."""

    def __init__(self, package: str, *common: str) -> None:
        """`common` names the modules to try first, in order. It is a matter of speed alone."""
        self._package, self._common = package, common
        self._declared: dict[_K, _V] = {}
        # Only from modules that have run to their end: another thread may be importing one.
        self._ready: dict[_K, _V] = {}

    def declare(self, key: _K, value: _V) -> None:
        """It may come twice: a module runs again if Ctrl-C or a lack of memory ended its import."""
        self._declared[key] = value

    def _find(self, key: _K) -> dict[_K, _V]:
        if self._ready is self._declared:
            return self._ready
        modules = chain(self._common, _modules(self._package))
        while key not in self._declared and (module := next(modules, None)):
            importlib.import_module(f"{self._package}.{module}")
        declared = dict(self._declared)
        if key not in declared:
            return self._all()
        for name in filter(methodcaller("startswith", f"{self._package}."), list(sys.modules)):
            importlib.import_module(name)  # Waits for any thread that is still running it.
        self._ready = declared
        return declared

    def _all(self) -> dict[_K, _V]:
        if self._ready is not self._declared:
            import_all(self._package)
            self._ready = self._declared
        return self._ready

    def __getitem__(self, key: _K) -> _V:
        return (self._ready if key in self._ready else self._find(key))[key]

    def __setitem__(self, key: _K, value: _V) -> None:
        self._all()[key] = value

    def __delitem__(self, key: _K) -> None:
        del self._all()[key]

    def __iter__(self) -> Iterator[_K]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())
