"""A typer command that starts sooner."""

from collections.abc import Callable
from typing import Any

from typer.core import TyperCommand

CONVERTERS: dict[Any, Callable[[Any], Any]] = {
    str: str,
    bool: bool,
    int: int,
    float: float,
    list[str]: list,
}


class QuickCommand(TyperCommand):
    """Converts plain options itself, and leaves help, completion and every mistake to typer.

    Typer converts through pydantic, whose import takes as long as reading two million rows.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given, extra, _ = self.make_parser(ctx).parse_args(list(args))
        own = {param.name for param in self.params}
        if not (ctx.resilient_parsing or extra or given.keys() - own):
            try:
                ctx.params = {each.name: _convert(each, given) for each in self.params}
                return []
            except (AttributeError, KeyError, ValueError):
                pass
        return super().parse_args(ctx, args)


def _convert(param: Any, given: dict[str, Any]) -> Any:
    convert = CONVERTERS[param.type_descriptor.annotation]
    if (text := given.get(param.name)) not in (None, ()):
        return convert(text)
    if param.required:
        raise ValueError(param.name)
    return param.default
