"""What a release says about itself, as records. Only `str` makes a sentence of one."""

from dataclasses import dataclass

from dpcli.core.wording import percent

WARNING = "Warning: "


@dataclass(frozen=True)
class Note:
    code: str
    text: str
    is_warning: bool = False  # it then reaches the user in every format

    def __str__(self) -> str:
        return WARNING * self.is_warning + self.text


def warning(code: str, text: str) -> Note:
    return Note(code, text, is_warning=True)


@dataclass(frozen=True)
class Stage:
    """A part of a method, and what it spent: units under a local model, and otherwise α."""

    action: str
    units: int | None = None
    noun: str = ""  # what the units are called
    alpha: float | None = None
    opening: str = ""  # stands before what was spent

    def __str__(self) -> str:
        spent = "" if self.alpha is None else f"α = {self.alpha:.3g}"
        if self.units is not None:
            spent = f"{self.units:,} {self.noun}".rstrip()
        if self.opening:
            return f"{self.opening} {spent}{self.action}"
        return f"{spent} {self.action}" if spent else self.action


RANGE_SEARCHED = Note(
    "range-searched",
    "The range was found privately, and anything beyond it counts as its edge. Giving --bounds "
    "leaves the whole budget to the estimate.",
)
SWAMPED = warning(
    "noise-dominates",
    "noise dominates this estimate. More users, a larger --alpha, tighter --bounds or a model with "
    "more trust would help.",
)


def range_doubtful(outside: float, seen: bool = True) -> Note:
    found = "beyond the range that was found" if seen else "anywhere, as the search saw only zeros"
    return warning(
        "range-doubtful",
        f"about {percent(outside)} of the units, too few for this budget to see, could lie "
        f"{found}. They count as the range's edge, so if they lie far out the true figure is "
        "outside the interval. Give --bounds.",
    )
