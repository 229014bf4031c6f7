"""The code of the steps for means of several numbers."""

import numpy as np

from dpcli.core.public_random import child_seed, uniforms
from dpcli.core.steps.vectors import (
    Absolute,
    JointCell,
    ProjectionSigns,
    Rotate,
    directions,
    rotation,
)
from dpcli.core.units import Floats, Ints
from dpcli.privacy.steps.dispatch import apply


@apply.register(Absolute)
def _absolute(step: Absolute, data: Floats, owners: Ints) -> Floats:
    return np.abs(data)


@apply.register(Rotate)
def _rotate(step: Rotate, data: Floats, owners: Ints) -> Floats:
    return data @ rotation(step.seed, data.shape[1])


@apply.register(ProjectionSigns)
def _projection_signs(step: ProjectionSigns, data: Floats, owners: Ints) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", data, data))
    symbols = np.zeros(len(data))
    for bit in range(step.count):
        ahead = np.einsum("ij,ij->i", data, directions(step.seed, bit, owners, data.shape[1])) > 0
        kept = 2 * uniforms(child_seed(step.seed, f"turn {bit}"), owners) - 1 < lengths
        symbols += (ahead == kept) * 2.0**bit
    return symbols[:, None]


@apply.register(JointCell)
def _joint_cell(step: JointCell, data: Floats, owners: Ints) -> Floats:
    return (data * float(step.count) ** np.arange(data.shape[1])).sum(axis=1, keepdims=True)
