"""A typer group that starts sooner."""

from collections.abc import Sequence
from typing import Any

from typer.core import TyperGroup


class QuickGroup(TyperGroup):
    """Hands a line straight to the command it names. Parsing it here would import pydantic."""

    def main(  # type: ignore[override]
        self, args: Sequence[str], prog_name: str, **settings: Any
    ) -> Any:
        if args and args[0] in self.commands:
            return self.commands[args[0]].main(args[1:], f"{prog_name} {args[0]}", **settings)
        return super().main(args, prog_name, **settings)
