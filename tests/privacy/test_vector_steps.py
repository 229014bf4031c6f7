"""The steps for vectors and densities: what they compute, and that each unit stands alone."""

import numpy as np
import pytest

from dpcli.core.units import Entries, Rows
from dpcli.privacy.steps.basic import Power
from dpcli.privacy.steps.density import (
    AnyRow,
    Bins,
    Cosines,
    Knots,
    RowQuantiles,
    Smear,
    bin_centres,
)
from dpcli.privacy.steps.step import summarise
from dpcli.privacy.steps.vectors import JointCell, ProjectionSigns, Rotate, directions, rotation

BINS = Bins(0.0, 1.0, 64)
ODD = [np.inf, -np.inf, np.nan, 1e300, 0.0, 0.5]


def run(summary, data):
    units = len(data.counts) if isinstance(data, Rows) else len(data)
    with np.errstate(all="ignore"):
        output = summarise(summary, data, np.arange(units))
    if not isinstance(output, Entries):
        return output
    assert np.all(np.diff(output.unit * output.shape[1] + output.key) > 0)
    dense = np.zeros(output.shape)
    dense[output.unit, output.key] = output.value
    return dense


def rows(*units):
    return Rows(np.concatenate(units)[:, None].astype(float), np.array([len(u) for u in units]))


@pytest.mark.parametrize("step", [Power(1), Rotate(1), ProjectionSigns(3, 1), JointCell(4)])
@pytest.mark.parametrize("odd", ODD)
def test_one_vector_changes_no_other(step, odd):
    data = np.random.default_rng(0).normal(size=(6, 3))
    changed = data.copy()
    changed[2] = odd
    before, after = run((step,), data), run((step,), changed)
    assert np.delete(before, 2, 0).tobytes() == np.delete(after, 2, 0).tobytes()


@pytest.mark.parametrize(
    "summary",
    [
        (BINS,),
        (BINS, Cosines(9)),
        (BINS, Knots(7)),
        (BINS, Smear(1)),
        (BINS, Smear(7)),
        (AnyRow(1),),
        (RowQuantiles((-3.0, 0.0, 0.5, 1.0, 9.0)),),
    ],
)
@pytest.mark.parametrize("odd", [*([value] for value in ODD), ODD, np.linspace(-1, 2, 10_000)])
def test_one_units_rows_change_no_other(summary, odd):
    before = run(summary, rows([0.1], [0.7], [0.999]))
    after = run(summary, rows([0.1], odd, [0.999]))
    assert before[::2].tobytes() == after[::2].tobytes()


def test_row_quantiles_are_each_units_own():
    found = run((RowQuantiles((0.0, 0.5, 1.0)),), rows([3, -1, 2], [7], [5, 9, 4, 8, 6]))
    assert found.tolist() == [[-1, 2, 3], [7, 7, 7], [4, 6, 9]]


def test_any_row_is_each_of_a_units_own_alike():
    found = run((AnyRow(1),), rows(*[[3, -1, 2]] * 3000))
    values, counts = np.unique(found, return_counts=True)
    assert values.tolist() == [-1, 2, 3]
    assert counts == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize("order", [0, 1, 5, 8])
def test_smearing_damps_a_cosine_alike_wherever_the_value_lies(order):
    values = bin_centres(64)
    shares = run((BINS, Smear(16)), rows(*values[:, None]))
    found, wave = shares @ np.cos(np.pi * order * bin_centres(16)), np.cos(np.pi * order * values)
    assert shares.min() >= 0
    assert found == pytest.approx(wave * (found[0] / wave[0] if order else 1), abs=3e-4)


def test_cosines_are_the_mean_over_a_units_rows():
    random = np.random.default_rng(0)
    units = [random.random(random.integers(1, 9)) for _ in range(600)]
    expected = [np.sqrt(2) * np.cos(np.pi * np.outer(u, [1, 2, 3])).mean(axis=0) for u in units]
    found = run((Bins(0.0, 1.0, 4096), Cosines(3)), rows(*units))
    assert found == pytest.approx(np.array(expected), abs=2e-3)


def test_knots_keep_mass_and_centre_of_mass():
    shares = run((Bins(0.0, 1.0, 4096), Knots(5)), rows([0.1, 0.15, 0.3], [2.0], [-1, 0.5]))
    assert shares.sum(axis=1) == pytest.approx(1)
    assert shares @ np.linspace(0, 1, 6) == pytest.approx([0.55 / 3, 1, 0.25], abs=1e-3)


@pytest.mark.parametrize(("vector", "pulled_in"), [([0.3, -0.4], [0.3, -0.4]), ([0, 5], [0, 1])])
def test_signed_directions_point_along_the_vector(vector, pulled_in):
    users = np.arange(100_000)
    symbols = run((ProjectionSigns(2, 7),), np.tile(vector, (len(users), 1))).astype(int)
    for bit in range(2):
        signed = directions(7, bit, users, 2) * (2 * (symbols >> bit & 1) - 1)
        # On a circle the mean size of a coordinate is 2/π.
        assert signed.mean(axis=0) * np.pi / 2 == pytest.approx(pulled_in, abs=0.012)


def test_a_rotation_keeps_lengths():
    assert rotation(3, 9) @ rotation(3, 9).T == pytest.approx(np.eye(9))
