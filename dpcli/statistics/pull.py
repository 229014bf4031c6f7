"""How the title of a least-squares fit names what the run did to it."""

from dpcli.statistics.common import Common


def fit_limits(common: Common, capped: bool, penalty: str | None) -> str | None:
    pull = f"a limit on any one {'user' if common.by_user else 'row'}'s pull" if capped else None
    named = " and ".join(filter(None, [penalty, pull]))
    return f"with {named}" if named else None
