"""Immutable dataclasses and named tuples that are quick to define and to make.

`@dataclass(frozen=True)` compiles six methods at import, and then sets each field through a call.
`typing.NamedTuple` compiles a constructor and every annotation. Even `collections.namedtuple`, or
the initialiser of `dataclass` alone, would add 4% to the instructions of a small model's start.
"""

from collections import namedtuple
from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from operator import attrgetter
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform
else:  # Python 3.10 lacks it, and it only informs type checkers.

    def dataclass_transform(**_):
        return lambda cls: cls


__all__ = ["NamedTuple", "Record"]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record:
    """A subclass is a dataclass, which the type checker keeps from being changed.

    With `eq=False` a record equals only itself. `__post_init__` may add attributes.
    """

    _compared: ClassVar[Any]  # Gives a record's class and fields.

    def __init_subclass__(cls, *, eq: bool = True, kw_only: bool = False) -> None:
        super().__init_subclass__()
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or `dataclass` would take long to write one.
        made: Any = dataclass(init=False, eq=False, repr=False, kw_only=kw_only)(cls)
        made._compared = attrgetter("__class__", *(f.name for f in fields(made) if f.compare))
        if not eq:
            made.__eq__, made.__hash__ = object.__eq__, object.__hash__
        made.__init__ = Record.__init__

    def __init__(self, *values: object, **named: object) -> None:
        """The first record of a class compiles the initialiser of all the others."""
        cls: Any = type(self)
        cls.__init__ = _initializer(cls)
        cls.__init__(self, *values, **named)

    def __eq__(self, other: object) -> bool:
        if self is other or type(other) is not type(self):
            return self is other
        return bool(self._compared(self) == self._compared(other))

    def __hash__(self) -> int:
        return hash(self._compared(self))

    def __repr__(self) -> str:
        cls: Any = type(self)
        shown = (f"{f.name}={getattr(self, f.name)!r}" for f in fields(cls) if f.repr)
        return f"{cls.__name__}({', '.join(shown)})"


def _initializer(cls: Any) -> Any:
    scope: dict[str, Any] = {"_fields": cls.__dataclass_fields__, "_MISSING": MISSING}
    positional: list[str] = []
    named: list[str] = []
    body = []
    for each in fields(cls):
        name = parameter = value = each.name
        if each.default_factory is not MISSING:
            value = f"_fields[{name!r}].default_factory() if {name} is _MISSING else {name}"
        if each.default is not MISSING or each.default_factory is not MISSING:
            parameter += f"=_fields[{name!r}].default"
        (named if each.kw_only else positional).append(parameter)
        body.append(f"self.{name} = {value}")
    body.append("self.__post_init__()" if hasattr(cls, "__post_init__") else "pass")
    parameters = ["self", *positional, *(["*", *named] if named else [])]
    exec(f"def __init__({', '.join(parameters)}): {'; '.join(body)}", scope)
    scope["__init__"].__qualname__ = f"{cls.__name__}.__init__"
    return scope["__init__"]


class _Tuple(tuple[Any, ...]):
    __slots__ = ()
    _fields: ClassVar[tuple[str, ...]]

    @classmethod
    def _make(cls, values: Iterable[object]) -> Any:
        return cls(*values)  # type: ignore[arg-type]

    def _replace(self, **changes: object) -> Any:
        changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
        if changes:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(changes)}")
        return changed

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in self._asdict().items())
        return f"{type(self).__name__}({', '.join(shown)})"


_FieldGetter: Any = type(vars(namedtuple("_Sample", "field"))["field"])


@cache
def _constructor_code(count: int) -> CodeType:
    """Classes with as many fields share it, each under its own names."""
    names = "".join(f"_{i}," for i in range(count))
    function: FunctionType = eval(f"lambda _cls, {names}: _new(_cls, ({names}))")
    return function.__code__


class _TupleMaker(type):
    def __new__(cls, name: str, _bases: tuple[type, ...], body: dict[str, Any]) -> Any:
        made: Any = type(name, (_Tuple,), body | {"__slots__": ()})
        names = made._fields = tuple(made.__annotations__)
        setattr(made, "__match_args__", names)  # noqa: B010  mypy forbids the assignment.
        code = _constructor_code(len(names)).replace(co_varnames=("_cls", *names))
        defaults = tuple(body[each] for each in names if each in body)
        made.__new__ = FunctionType(code, {"_new": tuple.__new__}, name, defaults)
        for position, each in enumerate(names):
            setattr(made, each, _FieldGetter(position, None))
        return made


if TYPE_CHECKING:
    from typing import NamedTuple
else:
    NamedTuple = type.__new__(_TupleMaker, "NamedTuple", (), {})
