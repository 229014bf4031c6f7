"""From each group's measures to the query's rows: arithmetic, HAVING, ORDER BY and LIMIT."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpcli.core.bounds import LARGEST_BOUND
from dpcli.core.periods import written
from dpcli.core.release import Estimate
from dpcli.core.units import Floats
from dpcli.expressions.record import Expression, Type
from dpcli.expressions.relations import names_in
from dpcli.run.query.selected import Selected
from dpcli.tables.query_rows import Key, computed

# An expression of several measures is tried in this many directions, and along its slope.
DIRECTIONS = 48
STEPS = 16  # along the slope: the least of ABS lies between the ends
Typed = Callable[[Expression, Type | None], Expression]


@dataclass(frozen=True)
class Results:
    """A value of each measure for each group. Without privacy there is nothing else."""

    found: Selected
    typed: Typed
    zone: str | None
    groups: Sequence[Key]
    values: Mapping[Expression, Sequence[Any]]
    estimates: Mapping[Expression, Sequence[Estimate]]

    def table(self) -> tuple[list[bool], list[list[Any]], list[Estimate]]:
        """Which columns are noisy, the rows, and the estimates."""
        names = [name for name, _ in self.found.outputs]
        outputs = [self.typed(value, None) for _, value in self.found.outputs]
        measured = names_in(*self.values)
        noisy = [each.type == Type.NUMBER and bool(names_in(each) & measured) for each in outputs]
        columns = self._computed(outputs, self._given())
        errors = {
            at: self._errors(each)
            for at, each in enumerate(outputs)
            if noisy[at] and self.estimates
        }
        rows, estimates = [], []
        for place in self._places():
            cells = [
                _cell(values[place], each.type, is_noisy)
                for values, each, is_noisy in zip(columns, outputs, noisy, strict=True)
            ]
            group = {
                name: _as_key(cell)
                for name, cell, is_noisy in zip(names, cells, noisy, strict=True)
                if not is_noisy
            }
            ends: list[Any] = []
            for at in (at for at in range(len(outputs)) if noisy[at]):
                error, lo, hi, lost = (
                    errors[at][place].tolist() if errors else (0, cells[at], cells[at], 0)
                )
                if cells[at] is None and errors:  # a noisy divisor came to 0
                    cells[at] = min(max(0.0, lo), hi)
                ends += [lo, hi]
                if cells[at] is not None:
                    interval, own = (lo, hi), self.estimates.get(outputs[at])
                    estimates.append(
                        Estimate(
                            name=names[at],
                            estimate=cells[at],
                            std_error=error,
                            interval=interval,
                            worst_case_interval=interval,
                            bounds=own[place].bounds if own else None,
                            cap=own[place].cap if own else None,
                            group=group or None,
                            lost=bool(lost),
                        )
                    )
            rows.append([*cells, *ends])
        return noisy, rows, estimates

    def _given(self) -> dict[Expression, Sequence[Any]]:
        keys = {key: [group[at] for group in self.groups] for at, key in enumerate(self.found.keys)}
        return {**keys, **self.values}

    def _computed(
        self, wanted: Sequence[Expression], given: Mapping[Expression, Any]
    ) -> list[list[Any]]:
        return computed(wanted, given, self.zone)

    def _places(self) -> list[int]:
        places, given = list(range(len(self.groups))), self._given()
        for passed in self._computed(
            [self.typed(each, Type.TRUTH) for each in self.found.having], given
        ):
            places = [each for each in places if passed[each]]
        for value, descending, blanks_first in reversed(self.found.order):
            (values,) = self._computed([self.typed(value, None)], given)
            blank = [each for each in places if values[each] is None]
            known = sorted(
                (each for each in places if values[each] is not None),
                key=values.__getitem__,
                reverse=descending,
            )
            places = blank + known if blanks_first else known + blank
        return places[self.found.window]

    def _errors(self, output: Expression) -> Floats:
        """(groups, 4): the error, the least and the most within the measures' noise, and if lost.

        The measures' noises are independent, so their intervals are the axes of an ellipsoid.
        """
        used = [each for each in self.estimates if names_in(each) <= names_in(output)]
        figures = np.array(
            [
                [(e.estimate, e.std_error, *e.interval, bool(e.lost)) for e in self.estimates[each]]
                for each in used
            ],
            float,
        ).reshape(len(used), -1, 5)
        centre, error, lo, hi, lost = figures.transpose(2, 0, 1)  # each (measures, groups)
        if output in self.estimates:
            return np.column_stack([error[0], lo[0], hi[0], lost[0]])

        def at(expression: Expression, moves: Floats) -> Floats:
            """(points, groups), for moves of (points, measures, groups or 1)."""
            points = centre + moves * np.where(moves < 0, centre - lo, hi - centre)
            given = {key: list(values) * len(moves) for key, values in self._given().items()}
            given |= {each: points[:, place].ravel().tolist() for place, each in enumerate(used)}
            return np.array(self._computed([expression], given)[0], float).reshape(len(moves), -1)

        axes = np.eye(len(used))[:, :, None]
        # Over about one standard error each way, since ROUND has no slope at a point.
        slopes = np.nan_to_num(at(output, axes / 2) - at(output, -axes / 2)) * 2
        along = slopes / np.maximum(np.linalg.norm(slopes, axis=0), 1e-300)
        around = np.random.default_rng(0).normal(size=(DIRECTIONS * (len(used) > 1), len(used), 1))
        around /= np.linalg.norm(around, axis=1, keepdims=True)
        inside = np.linspace(1, 0, STEPS, endpoint=False)[:, None, None]
        moves = np.concatenate([each + 0 * along for each in (inside * along, axes, around)])
        moves = np.concatenate([0 * moves[:1], moves, -moves])
        tried = at(output, moves)
        weak = np.isnan(tried).any(axis=0)
        for divisor in (node.operands[1] for node in output.walk() if node.operator in ("/", "//")):
            signs = np.sign(at(divisor, moves))
            weak |= signs.min(axis=0) != signs.max(axis=0)
        ends = np.where(
            weak, [[-LARGEST_BOUND], [LARGEST_BOUND]], [tried.min(axis=0), tried.max(axis=0)]
        )
        spread = np.linalg.norm(slopes * error / np.maximum(hi - lo, 1e-300), axis=0)
        # A lost measure that is known to be about 0 may still leave a clear figure.
        unclear = (lo > 0) | (hi < 0) | ((ends[0] <= 0) & (ends[1] >= 0))
        is_lost = weak | lost.all(axis=0) | (unclear & (lost > 0)).any(axis=0)
        return np.column_stack([np.where(weak, LARGEST_BOUND, spread), *ends, is_lost])


def _cell(value: Any, kind: Type | None, is_noisy: bool) -> Any:
    if value is None or is_noisy or kind in (Type.TEXT, Type.TRUTH):
        return value
    if kind == Type.TIME:
        return written(value)
    if not np.isfinite(value):
        return str(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _as_key(cell: Any) -> str:
    return "" if cell is None else str(cell).lower() if isinstance(cell, bool) else str(cell)
