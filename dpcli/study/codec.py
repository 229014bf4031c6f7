"""Dataclasses to JSON values and back, by their annotations. Decoding trusts nothing."""

import pkgutil
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass
from fractions import Fraction
from functools import cache
from importlib import import_module
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from dpcli.core import steps
from dpcli.core.mechanisms import Mechanism
from dpcli.core.request import Layout
from dpcli.core.steps import Step

Kind = TypeVar("Kind")

# Long enough for any δ that a float holds. No exponent, which could stand for endless digits.
FRACTION = re.compile(r"[0-9]{1,400}(/[1-9][0-9]{0,400})?")
LARGEST_FLOAT = 1.7976931348623157e308
EXACT_IN_A_FLOAT = 2**53


class MalformedError(Exception):
    """Says where a value is wrong, and never quotes it."""


def step_kinds() -> Iterator[type[Step]]:
    """Every step that this release defines. A search that stops early loads fewer modules."""
    for name in _step_modules():
        yield from _steps_in(name)


@cache
def _step_modules() -> list[str]:
    return [f"{steps.__name__}.{each.name}" for each in pkgutil.iter_modules(steps.__path__)]


@cache
def _steps_in(name: str) -> list[type[Step]]:
    return [
        kind
        for kind in vars(import_module(name)).values()
        if isinstance(kind, type) and issubclass(kind, Step) and kind.__module__ == name
    ]


def encode(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Fraction):
        return str(value)
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return value  # a mapping in a message holds JSON already
    if not is_dataclass(value):
        return value.item()  # one of numpy's numbers
    tag = {"type": type(value).__name__} if isinstance(value, Step | Mechanism | Layout) else {}
    return tag | {field.name: encode(getattr(value, field.name)) for field in fields(value)}


def decode(kind: type[Kind], value: Any) -> Kind:
    return _decode(kind, value, "")


def _decode(hint: Any, value: Any, place: str) -> Any:
    origin, parts = get_origin(hint), get_args(hint)
    if hint is Any:
        return value
    if hint is Step:
        return _tagged(step_kinds(), value, place)
    if origin in (Union, UnionType):
        if value is None and NoneType in parts:
            return None
        kinds = tuple(part for part in parts if part is not NoneType)
        return _tagged(kinds, value, place) if kinds[1:] else _decode(kinds[0], value, place)
    if origin is Literal:
        _require(value in parts, place, f"one of {', '.join(map(str, parts))}")
        return value
    if origin is dict:
        _require(isinstance(value, dict), place, "an object")
        return value
    if origin in (tuple, list):
        return origin(_items(parts if origin is tuple else (*parts, ...), value, place))
    if is_dataclass(hint):
        return _record(hint, value, place)
    if issubclass(hint, tuple):
        return hint(*_items(tuple(hints_of(hint).values()), value, place))
    return _scalar(hint, value, place)


def _items(hints: tuple[Any, ...], value: Any, place: str) -> list[Any]:
    _require(isinstance(value, list), place, "a list")
    if hints[-1] is not ...:
        _require(len(value) == len(hints), place, f"a list of {len(hints)}")
        return [_decode(hint, item, place) for hint, item in zip(hints, value, strict=True)]
    # Long lists of positions and ids are checked at once.
    alike = hints[0] in (int, str) and set(map(type, value)) <= {hints[0]}
    if alike and (hints[0] is int or "".join(value).isascii()):
        return value
    return [_decode(hints[0], item, place) for item in value]


def _scalar(hint: type, value: Any, place: str) -> Any:
    if hint is Fraction:
        _require(type(value) is str and FRACTION.fullmatch(value), place, 'text such as "1/2"')
        return Fraction(value)
    if hint is float:
        _require(type(value) in (int, float) and abs(value) <= LARGEST_FLOAT, place, "a number")
        return value if abs(value) < EXACT_IN_A_FLOAT else float(value)
    _require(type(value) is hint, place, {int: "a whole number", str: "text"}.get(hint, "a flag"))
    if hint is str and not value.isascii():
        _require(value.encode(errors="replace").decode() == value, place, "valid Unicode")
    return value


def _tagged(kinds: Iterable[Any], value: Any, place: str) -> Any:
    _require(isinstance(value, dict), place, "an object")
    for kind in kinds:
        if kind.__name__ == value.get("type"):
            return _record(kind, {name: value[name] for name in value.keys() - {"type"}}, place)
    raise MalformedError(f"'{place}' has a type that is unknown or not allowed")


def _record(kind: Any, value: Any, place: str) -> Any:
    _require(isinstance(value, dict), place, "an object")
    hints, inside = hints_of(kind), f"{place}." if place else ""
    _require(value.keys() <= hints.keys(), place, "free of unknown fields")
    for field in fields(kind):
        optional = field.default is not MISSING or field.default_factory is not MISSING
        _require(optional or field.name in value, inside + field.name, "present")
    return kind(**{name: _decode(hints[name], value[name], inside + name) for name in value})


@cache
def hints_of(kind: type) -> Mapping[str, Any]:
    return get_type_hints(kind)


def _require(holds: object, place: str, wanted: str) -> None:
    if not holds:
        raise MalformedError(f"{repr(place) if place else 'the file'} must be {wanted}")
