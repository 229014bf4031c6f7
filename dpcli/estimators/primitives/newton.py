"""A Newton step towards the root of the units' summed scores, from noisy totals."""

from dataclasses import dataclass

import numpy as np

from dpcli.core.units import Floats, Ints

# The Gram matrix's noise counts in proportion to the true step, whose square may exceed the one
# that was seen by this many variances. As in Fieller's method, this widens a weak fit's interval.
UNSEEN_STEP = 3.0
# Keeps the condition number within what floats can invert.
SMALLEST_EIGENVALUE = 1e-10


@dataclass(frozen=True)
class Equations:
    """gram · step = score, but for noise that was drawn after the step's start was chosen.

    Each array may start with an axis of sites.
    """

    gram: Floats  # minus the slope of the score; symmetric, and so is its noise
    score: Floats
    gram_variances: Floats
    score_variances: Floats

    @property
    def gram_noise(self) -> Floats:
        """The most that the Gram matrix's noise usually moves a vector of length 1."""
        return np.sqrt(self.gram_variances.sum(axis=-1).max(axis=-1))

    def per_unit(self, units: Ints | int) -> "Equations":
        """From totals. The sizes need not be right, as they divide both sides."""
        each = np.array(units, float)[..., None]
        return Equations(
            self.gram / each[..., None],
            self.score / each,
            self.gram_variances / each[..., None] ** 2,
            self.score_variances / each**2,
        )

    def noise(self, steps: Floats) -> Floats:
        """The covariance of the two sides' errors. `steps` is the true step times its transpose."""
        identity, variances = np.eye(steps.shape[-1]), self.gram_variances
        own = self.score_variances + times(variances, np.diagonal(steps, axis1=-2, axis2=-1))
        return identity * own[..., None] + (1 - identity) * variances * steps


@dataclass(frozen=True)
class Step:
    """Where noise hides a direction, this is the step under a ridge that lifts it to `floor`."""

    move: Floats
    covariance: Floats  # of the noise in `move`
    gram: Floats  # with the ridge, so positive definite
    inverse: Floats
    floor: Floats
    held_back: Floats  # turns the step without a ridge into the part that the ridge keeps back


def newton_step(equations: Equations) -> Step:
    """The error is inverse · (the score's noise − the Gram matrix's noise · the true step)."""
    sizes, axes = np.linalg.eigh(equations.gram)
    # At this floor, the allowance for an unseen step at most doubles a variance.
    floor = np.maximum(
        (2 * UNSEEN_STEP) ** 0.5 * equations.gram_noise, SMALLEST_EIGENVALUE * sizes[..., -1]
    )
    raised = np.maximum(sizes, floor[..., None])

    def matrix(eigenvalues: Floats) -> Floats:
        return (axes * eigenvalues[..., None, :]) @ axes.swapaxes(-2, -1)

    inverse, variances = matrix(1 / raised), equations.gram_variances
    move, identity = times(inverse, equations.score), np.eye(sizes.shape[-1])
    # The step's squares and their variances each depend on the other, in a linear way.
    feedback = UNSEEN_STEP * inverse**2
    seen = move**2 + times(feedback, equations.score_variances)
    squares = np.linalg.solve(identity - feedback @ variances, seen[..., None])[..., 0]
    steps = np.where(identity, squares[..., None], move[..., :, None] * move[..., None, :])
    covariance = inverse @ equations.noise(steps) @ inverse
    held_back = matrix(1 - np.maximum(sizes, 0) / raised)
    return Step(move, covariance, matrix(raised), inverse, floor, held_back)


def times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
