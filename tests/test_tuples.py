import copy
import pickle
import typing

import pytest

from nnapi_shim._tuples import NamedTuple


class Span(NamedTuple):
    start: int
    stop: int = 9

    @property
    def size(self):
        return self.stop - self.start


class Pair(NamedTuple):
    left: int
    right: int


def test_it_behaves_as_the_standard_one():
    class Standard(typing.NamedTuple):
        start: int
        stop: int = 9

    for use in (
        lambda cls: cls(1),
        lambda cls: cls(stop=3, start=2).stop,
        lambda cls: cls(1, 2)._replace(start=0)._asdict(),
        lambda cls: hash(cls._make([4, 5])),
        lambda cls: (cls._fields, cls.__match_args__),
        lambda cls: repr(copy.deepcopy(cls(1))).removeprefix(cls.__name__),
    ):
        assert use(Span) == use(Standard)
    assert pickle.loads(pickle.dumps(Span(2))).size == 7


def test_classes_that_share_a_constructor_keep_their_own_fields():
    assert Pair(right=2, left=1) == (1, 2)
    for wrong in (lambda: Pair(1), lambda: Pair(1, stop=2), lambda: Span(1)._replace(left=0)):
        with pytest.raises(TypeError):
            wrong()
    with pytest.raises(AttributeError):
        Span(1).start = 2
