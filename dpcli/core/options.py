"""Options as the fields of a dataclass, from which flags, keywords and help all follow."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from dpcli.core.errors import UsageError, check_choice
from dpcli.core.numbers import Number, check_quotable

DATA, PRIVACY, METHOD, OUTPUT, READING = "Data", "Privacy", "Method", "Output", "Reading the file"
INFERENCE = "Population"

Names = str | Sequence[str] | None
# Takes the flag and what was given, and returns the value to use.
Check = Callable[[str, Any], Any]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def text(flag: str, given: Any) -> str:
    return of_type(str, "text")(flag, given)


def of_type(kind: Any, wanted: str) -> Check:
    def check(flag: str, given: Any) -> Any:
        if not isinstance(given, kind):
            raise UsageError(f"{flag} takes {wanted}, not {type(given).__name__}.")
        return given

    return check


@dataclass(frozen=True)
class Option:
    metavar: str
    panel: str  # of the help
    help: str
    check: Check = text  # of each item, where there may be several
    number: Number | None = None  # in place of `check`
    choices: Sequence[str] = ()  # likewise
    repeatable: bool = False
    all_at_once: bool = False  # `check` takes all of a repeatable option, and not each item
    alias: str = ""
    # Like `check`, but is also given a reader of files of keys, and puts the keys in their place.
    read_lists: Callable[[str, Any, Any], Any] | None = None
    not_in_study: str = ""  # why `study open` has no use for it

    def checked(self, flag: str, given: Any) -> Any:
        check_quotable(flag, given)
        if not self.repeatable or self.all_at_once:
            return self._item(flag, given)
        return tuple(self._item(flag, each) for each in items_of(given))

    def _item(self, flag: str, given: Any) -> Any:
        if self.choices:
            return check_choice(flag, text(flag, given), self.choices)
        return (self.number.check if self.number else self.check)(flag, given)


def items_of(given: Any) -> Iterable[Any]:
    """Those of a repeatable option, which may be given as one."""
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return given if several else [given]


def as_given(flag: str, given: Any) -> Any:
    """For an option that has a parser of its own."""
    return given


def option(metavar: str, panel: str, help: str, default: Any = None, **details: Any) -> Any:
    return field(default=default, metadata={Option: Option(metavar, panel, help, **details)})


def switch(panel: str, help: str, not_in_study: str = "") -> Any:
    """A flag that takes no value."""
    return option("", panel, help, check=of_type(bool, "True or False"), not_in_study=not_in_study)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each option as it is made. None is the same as leaving one out."""

    def __post_init__(self) -> None:
        for name, (declared, default) in self.declared().items():
            given = getattr(self, name)
            value = default if given is None else declared.checked(flag(name), given)
            object.__setattr__(self, name, value)

    @classmethod
    def declared(cls) -> dict[str, tuple[Option, Any]]:
        """The options that have a flag, each with its default."""
        found = (each for each in fields(cls) if Option in each.metadata)
        return {each.name: (each.metadata[Option], each.default) for each in found}

    def given(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.declared()}
        return {name: value for name, value in values.items() if value is not None}


def as_names(names: Names) -> tuple[str, ...]:
    """A repeatable option, which Python callers may give as one string."""
    return (names,) if isinstance(names, str) else tuple(names or ())
