"""Minimax rates. Standard library only, so that looking one up is quick."""

from dpcli.rates.lookup import Rate, minimax_rate
from dpcli.rates.sizes import Sizes

__all__ = ["Rate", "Sizes", "minimax_rate"]
