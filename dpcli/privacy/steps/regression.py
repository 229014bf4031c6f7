"""The code of the steps for least squares."""

import numpy as np

from dpcli.core.steps.regression import (
    Downweight,
    Leanings,
    Mix,
    Products,
    RowCells,
    Scores,
    Shells,
    Splines,
    Standardise,
    WithSquares,
    spline_basis,
)
from dpcli.core.units import Entries, Floats, Ints, Rows
from dpcli.privacy.steps.dispatch import apply


@apply.register(Standardise)
def _standardise(step: Standardise, data: Rows, owners: Ints) -> Rows:
    # Stored column by column, as the steps that follow read it.
    rows = np.ones((len(data.values), len(step.columns) + 1), order="F")
    rows[:, 1:] = data.values[:, list(step.columns)]
    values = rows[:, 1:]
    np.clip(values, step.lo, step.hi, out=values)
    values -= step.centre
    values /= step.scale
    return Rows(rows, data.counts)


@apply.register(Downweight)
def _downweight(step: Downweight, data: Rows, owners: Ints) -> Rows:
    lengths = np.linalg.norm(data.values[:, 1:-1], axis=1, keepdims=True)
    return Rows(data.values / np.maximum(lengths / step.radius, 1), data.counts)


@apply.register(Splines)
def _splines(step: Splines, data: Rows, owners: Ints) -> Rows:
    basis = spline_basis(data.values[:, 1], step.terms)
    return Rows(np.concatenate([basis, data.values[:, 2:]], axis=1), data.counts)


@apply.register(Products)
def _products(step: Products, data: Rows | Floats, owners: Ints) -> Floats:
    rows = _as_rows(data)
    columns = np.asfortranarray(rows.values).T
    # One product at a time, so that memory grows with the units and not with their rows.
    means = np.empty((len(step.left), len(rows.counts)))
    starts = _starts(rows)
    for index, (left, right) in enumerate(zip(step.left, step.right, strict=True)):
        means[index] = _unit_means(columns[left] * columns[right], starts, rows.counts)
    return means.T


@apply.register(Scores)
def _scores(step: Scores, data: Rows, owners: Ints) -> Floats:
    residuals = _residuals(data, step.coefficients)
    return _unit_means(data.values[:, :-1] * residuals, _starts(data), data.counts[:, None])


@apply.register(Leanings)
def _leanings(step: Leanings, data: Rows, owners: Ints) -> Floats:
    signed = data.values[:, 1:-1] * np.sign(_residuals(data, step.coefficients))
    means = _unit_means(signed, _starts(data), data.counts[:, None])
    means[:, list(step.left_out)] = 0
    sizes = np.sqrt(np.einsum("ij,ij->i", means, means) / means.shape[1])
    return means / np.where(sizes > 0, sizes, 1)[:, None]


@apply.register(Mix)
def _mix(step: Mix, data: Rows | Floats, owners: Ints) -> Rows | Floats:
    values = _as_rows(data).values
    mixed = (np.reshape(step.matrix, (values.shape[1], values.shape[1])) @ values.T).T
    return Rows(mixed, data.counts) if isinstance(data, Rows) else mixed


@apply.register(Shells)
def _shells(step: Shells, data: Floats, owners: Ints) -> Entries:
    units, width = len(data), data.shape[1] + 1
    lengths = np.linalg.norm(data, step.power, axis=1)
    shell = np.searchsorted(step.radii[:-1], lengths)
    radius = np.array(step.radii)[shell]
    blocks = np.empty((units, width))
    blocks[:, :-1] = data / radius[:, None]
    blocks[:, -1] = np.maximum(1 - (lengths / radius) ** step.power, 0) ** (1 / step.power)
    keys = shell[:, None] * width + np.arange(width)
    shape = (units, len(step.radii) * width)
    return Entries(np.arange(units).repeat(width), keys.ravel(), blocks.ravel(), shape)


@apply.register(RowCells)
def _row_cells(step: RowCells, data: Rows | Floats, owners: Ints) -> Entries:
    data = _as_rows(data)
    units, cells = len(data.counts), len(step.edges) + 1
    cell = np.searchsorted(step.edges, data.values[:, step.column], side="right")
    places = np.repeat(np.arange(units) * cells, data.counts) + cell
    places, rows = np.unique(places, return_counts=True)
    unit, key = np.divmod(places, cells)
    return Entries(unit, key, rows / data.counts[unit], (units, cells))


@apply.register(WithSquares)
def _with_squares(step: WithSquares, data: Floats, owners: Ints) -> Floats:
    clipped = np.clip(data, -1, 1)
    return np.concatenate([clipped, (1 - clipped**2) / 2], axis=1)


def _as_rows(data: Rows | Floats) -> Rows:
    return data if isinstance(data, Rows) else Rows(data, np.ones(len(data), np.int64))


def _residuals(data: Rows, coefficients: tuple[float, ...]) -> Floats:
    return (data.values[:, -1] - data.values[:, :-1] @ np.array(coefficients))[:, None]


def _starts(data: Rows) -> Ints:
    return np.cumsum(data.counts) - data.counts


def _unit_means(values: Floats, starts: Ints, counts: Ints) -> Floats:
    return values if len(values) == len(starts) else np.add.reduceat(values, starts) / counts
