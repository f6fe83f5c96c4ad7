"""A script for test_scripts.py. Each task must give in a worker what it gives here."""

import dataclasses
import functools
import threading
import typing
import wsgiref.util
from collections.abc import Callable
lazy import colorsys
lazy import xml.dom.minidom
lazy import xml.etree.ElementTree
lazy from fractions import Fraction

lazy import not_installed

import farm

if typing.TYPE_CHECKING:
    from not_installed import Frame

UNPICKLABLE = threading.Lock()  # No task uses it, so it must stay behind.
NOTHING = sentinel("NOTHING")
Metres = typing.NewType("Metres", float)
type Tree[T] = T | list[Tree[T]]


@dataclasses.dataclass
class Node:
    value: Tree[Metres]
    next: Node | None = None
    frame: Frame = None


class Settings:
    steps: int = 3


class Pair(typing.NamedTuple):
    frame: Frame


def traced[**P, R: Frame](function: Callable[P, R]) -> Callable[P, R]:
    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        return function(*arguments, **keywords)

    return call


@traced
def annotated(frame: Frame, *, scale: int = 2) -> list[Frame]:
    return [frame] * scale


def optional(_):
    try:
        return not_installed.answer
    except ImportError as error:
        return type(error), str(error)


TASKS = [
    lambda _: (colorsys.rgb_to_hsv(1, 0, 0), Fraction(1, 3)),
    lambda _: xml.dom.minidom.parseString("<a/>").toxml() + xml.etree.ElementTree.XML("<b/>").tag,
    lambda _: (lambda: wsgiref.util.guess_scheme({}))(),
    optional,
    annotated,
    lambda _: traced(abs)(-1),
    lambda _: (Node(Metres(1), Node(2)), Pair(1)),
    lambda _: typing.get_type_hints(Settings),
    lambda item: (item is NOTHING, NOTHING, Tree, Metres),
    lambda _: Tree.__value__.__args__[1].__args__[0].__origin__ is Tree,
]
for number, task in enumerate(TASKS):
    assert farm.map(task, [NOTHING]) == [task(NOTHING)], number
print("all agree")
