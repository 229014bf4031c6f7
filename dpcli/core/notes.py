"""What a release says about itself, as records. Only `str` makes a sentence of one."""

from dataclasses import dataclass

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


SWAMPED = warning(
    "noise-dominates",
    "noise dominates this estimate. More users, a larger --alpha, tighter --bounds or a model with "
    "more trust would help.",
)
