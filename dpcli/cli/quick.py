"""Typer commands and groups that start sooner.

Typer converts options through pydantic, whose import takes as long as reading two million rows.
"""

from collections.abc import Sequence
from typing import Any

from typer.core import TyperCommand, TyperGroup

from dpcli.core.errors import UsageError


class QuickGroup(TyperGroup):
    """Hands a line straight to the command that it names."""

    def main(  # type: ignore[override]
        self, args: Sequence[str], prog_name: str, **settings: Any
    ) -> Any:
        if args and args[0] in self.commands:
            return self.commands[args[0]].main(args[1:], f"{prog_name} {args[0]}", **settings)
        return super().main(args, prog_name, **settings)


class QuickCommand(TyperCommand):
    """Converts the options itself. Help, completion and missing arguments are left to typer."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        found, extra, _ = self.make_parser(ctx).parse_args(list(args))
        given = {name: text for name, text in found.items() if text not in (None, ())}
        required = {each.name for each in self.params if each.required}
        own = {each.name for each in self.params}
        if ctx.resilient_parsing or extra or not required <= given.keys() <= own:
            return super().parse_args(ctx, args)
        ctx.params = {each.name: _convert(each, given.get(each.name or "")) for each in self.params}
        return []


def _convert(param: Any, text: Any) -> Any:
    """Text, lists of text and flags come from the parser ready for use."""
    kind, flag = param.type_descriptor.annotation, param.opts[0]
    if text is None:
        return param.default
    if kind == list[float]:
        return [_number(flag, each, float) for each in text]
    return _number(flag, text, kind) if kind in (int, float) else text


def _number(flag: str, text: str, kind: type) -> Any:
    try:
        if kind is int and text.isdecimal():
            return int(text)
        number = float(text)
        if kind is float or number.is_integer():
            return kind(number)
    except ValueError:
        pass
    raise UsageError(f"{flag} must be a {'whole ' * (kind is int)}number, not '{text}'.")
