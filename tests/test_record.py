import pickle
from dataclasses import asdict, field, replace

import pytest

from nnapi_shim._record import NamedTuple, Record


class Point(Record):
    x: int
    y: int = 2
    tags: tuple = field(default_factory=tuple, repr=False)

    def __post_init__(self):
        self.total = self.x + self.y


class Named(Point, kw_only=True):
    name: str


class Unique(Record, eq=False):
    x: int


def test_a_record_is_a_dataclass():
    point = replace(Point(1), y=5)
    assert (asdict(point), point.total) == ({"x": 1, "y": 5, "tags": ()}, 6)
    assert repr(point) == "Point(x=1, y=5)"


def test_a_subclass_has_its_own_fields_whichever_is_made_first():
    assert Point(1).y == Named(1, name="a").y == 2
    for wrong in (lambda: Named(1, 2, (), "a"), lambda: Point(1, name="a"), Point):
        with pytest.raises(TypeError):
            wrong()


def test_records_are_equal_by_class_and_value():
    assert len({Point(1), Point(1, 2), Point(2), Named(1, name="a")}) == 3
    assert len({Unique(1), Unique(1)}) == 2


class Box(NamedTuple):
    width: int
    height: int = 2

    @property
    def area(self):
        return self.width * self.height


def test_a_named_tuple_is_as_the_standard_one():
    box = Box(height=3, width=4)
    assert (box, box.area, Box(5), repr(box)) == ((4, 3), 12, (5, 2), "Box(width=4, height=3)")
    assert box._replace(height=1)._asdict() == {"width": 4, "height": 1}
    assert Box._make([4, 3]) == box
    assert type(pickle.loads(pickle.dumps(box))) is Box
    match box:
        case Box(width, height):
            assert (width, height) == box
    for misuse in (Box, lambda: box._replace(depth=1)):
        with pytest.raises(TypeError):
            misuse()
    with pytest.raises(AttributeError):
        box.width = 1
