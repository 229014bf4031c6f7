"""The step by which a unit measures its own part in a test of independence."""

import numpy as np

from dpcli.core.errors import require
from dpcli.core.units import Entries, Floats, Ints
from dpcli.privacy.steps.step import Numbers, Step
from dpcli.privacy.steps.totals import unit_totals


class Misfit(Step, frozen=True):
    """The squared length of the vector times `weights`, less its square along each direction.

    `directions` holds them one after another, each as long as `weights`.
    """

    weights: Numbers
    directions: Numbers

    does = "measures how far that lies from a public pattern"

    def check(self) -> None:
        require(len(self.directions) <= len(self.weights) ** 2, "a step has too many directions")

    def apply(self, data: Entries, owners: Ints) -> Floats:
        width = data.shape[1]
        weighted = data.value * np.reshape(self.weights, width)[data.key]
        squares = unit_totals(weighted**2, data)
        for direction in np.reshape(self.directions, (-1, width)):
            squares -= unit_totals(weighted * direction[data.key], data) ** 2
        return squares[:, None]
