"""The steps for least squares treat each unit alone, whatever the values."""

import numpy as np
import pytest
from scipy.interpolate import BSpline

from dpcli.core.units import Entries, Rows
from dpcli.privacy.steps import regression as steps
from dpcli.privacy.steps.basic import Columns
from dpcli.privacy.steps.step import summarise

SCALED = steps.Standardise((0, 1, 2), (-np.inf,) * 3, (np.inf,) * 3, (0.5,) * 3, (2.0,) * 3)
TIMED = steps.Standardise((0, 2), (-np.inf,) * 2, (np.inf,) * 2, (0.0,) * 2, (1.0,) * 2)
SCORES = steps.Scores((0.1, 0.2, 0.3))
SUMMARIES = [
    (SCALED, steps.Downweight(0.3), steps.Products((0, 1, 1), (0, 1, 3))),
    (SCALED, steps.Mix(tuple(np.arange(16.0))), SCORES),
    (SCALED, steps.Logistic((0.1, 0.2, 0.3)), steps.Products((0, 1, 1), (0, 1, 3))),
    (SCALED, SCORES, steps.NormBins(1, (0.1, 0.2, 0.4))),
    (SCALED, SCORES, steps.NormBins(2, (0.1, 0.2, 0.4))),
    (SCALED, steps.Leanings((0.1, 0.2, 0.3), (1,))),
    (TIMED, steps.Splines(6), steps.Scores((0.1,) * 6)),
    (steps.RowCells(1, (-0.5, 0.5)),),
    (Columns((0, 1)), steps.WithSquares()),
]
OTHERS = np.random.default_rng(0).normal(size=(6, 3))


def numbers(summary, values, counts):
    with np.errstate(all="ignore"):
        found = summarise(summary, Rows(values, np.array(counts)), np.zeros(len(counts), int))
    if not isinstance(found, Entries):
        return found
    dense = np.zeros(found.shape)
    dense[found.unit, found.key] = found.value
    return dense


@pytest.mark.parametrize("summary", SUMMARIES)
@pytest.mark.parametrize("value", [0, 1e308, np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("rows", [1, 1000])
def test_one_unit_changes_nothing_of_the_others(summary, value, rows):
    alone = numbers(summary, OTHERS, [1, 2, 3])
    values = np.vstack([OTHERS[:3], np.full((rows, 3), value), OTHERS[3:]])
    beside = numbers(summary, values, [1, 2, rows, 3])
    np.testing.assert_allclose(beside[[0, 1, 3]], alone, rtol=1e-12)


@pytest.mark.parametrize("power", [1, 2])
def test_a_shell_holds_the_vector_and_fills_the_unit_ball(power):
    radii = np.array([0.5, 1, 2, 4, 8])
    found = numbers((Columns((0, 1, 2)), steps.NormBins(power, tuple(radii))), OTHERS, [1] * 6)
    assert np.linalg.norm(found, power, axis=1) == pytest.approx(1)
    assert radii @ found.reshape(6, 5, 4)[..., :3] == pytest.approx(OTHERS)


@pytest.mark.parametrize("terms", [1, 2, 3, 4, 9])
def test_splines_are_scipys(terms):
    times = np.linspace(-1, 1, 41)
    known = BSpline.design_matrix(times, *steps.spline_knots(terms)).toarray()
    assert steps.spline_basis(times, terms) == pytest.approx(known)
