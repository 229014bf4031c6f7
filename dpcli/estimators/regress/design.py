"""A least-squares problem as the sites are to see it, with limits on what one row can add."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dpcli.core.bounds import Bounds
from dpcli.core.steps import Summary
from dpcli.core.steps.regression import Products, Standardise
from dpcli.core.units import Floats, Ints
from dpcli.estimators.regress.spans import Span
from dpcli.estimators.regress.sums import Envelope, as_tuple

# A feature's window is this many times what was seen of it. Rows beyond it only lose weight.
FEATURE_MARGIN = 1.4
# A response is clipped, which does bias the fit. So its window is wider, and is used only where
# it is far narrower than the bounds.
RESPONSE_MARGIN, WIDEST_RESPONSE_WINDOW = 2.5, 0.5
# No feature is scaled to reach farther than this, or a rare one would set the noise for all.
LONGEST_REACH = 3.0
# Units times products in one query. The party that answers holds a few arrays of this size.
MOST_NUMBERS = 2**23


@dataclass(frozen=True)
class Response:
    """The response, in units in which its window is [-1, 1]."""

    window: Bounds
    reach: float  # of its bounds: 1 where they are the window
    variance: float  # a rough one
    lump: bool

    @classmethod
    def of(cls, span: Span) -> "Response":
        window = span.widened(RESPONSE_MARGIN)
        if window.width > WIDEST_RESPONSE_WINDOW * span.bounds.width:
            window = span.bounds
        half = window.width / 2
        reach = max(abs(end - window.centre) for end in span.bounds) / half
        narrowed = window != span.bounds
        return cls(window, reach if narrowed else 1.0, (span.spread / half) ** 2, span.lump)


@dataclass(frozen=True)
class Design:
    rows: Summary  # turns each row into its terms and then its response
    response: Response
    terms: Envelope  # holds every row's terms
    blocks: list[tuple[Products, Envelope]]  # the terms' products, in queries of modest size
    # For each term, its largest size inside the bounds, before the row loses any weight.
    extremes: Floats
    # Whether the terms are splines, which touch few rows each and are best left unmixed.
    local: bool = False
    weighted: bool = False  # whether some rows inside the bounds may lose weight

    @property
    def size(self) -> int:
        return len(self.extremes)


def scaled_rows(spans: Sequence[Span], features: Sequence[int]) -> Standardise:
    """An intercept and these features, centred and scaled. The last span is the response's."""
    chosen = [spans[index] for index in features]
    centre = np.array([span.mean for span in chosen])
    far = _farthest([span.widened(FEATURE_MARGIN) for span in chosen], centre)
    scale = np.maximum([span.spread for span in chosen], far / LONGEST_REACH)
    reach, window = far / scale, Response.of(spans[-1]).window
    looked = any(span.seen != span.bounds for span in chosen)
    clipped = [span.bounds for span in (*chosen, spans[-1])]
    return Standardise(
        columns=(*features, len(spans) - 1),
        lo=tuple(each.lo for each in clipped),
        hi=tuple(each.hi for each in clipped),
        centre=(*as_tuple(centre), window.centre),
        scale=(*as_tuple(scale), window.width / 2),
        reach=as_tuple(reach),
        radius=_radius(reach) if looked else float(np.linalg.norm(reach)),
    )


def linear_design(spans: Sequence[Span], features: Sequence[int], units: int) -> Design:
    step, response = scaled_rows(spans, features), Response.of(spans[-1])
    reach, radius = np.array(step.reach), step.radius
    bounds = [spans[index].bounds for index in features]
    extremes = _farthest(bounds, np.array(step.centre[:-1])) / step.scale[:-1]
    l1_norm = 1 + min(reach.sum(), math.sqrt(len(reach)) * radius)
    l2_norm, reach = math.hypot(1, radius), np.append(1, reach)
    blocks = [
        (block, _products_envelope(block, reach, l1_norm, l2_norm))
        for block in product_blocks(*np.triu_indices(len(reach)), units)
    ]
    terms = Envelope.around_zero(len(reach), l1_norm, l2_norm)
    weighted = bool(np.linalg.norm(extremes) > radius * (1 + 1e-9))
    return Design((step,), response, terms, blocks, np.append(1, extremes), weighted=weighted)


def product_blocks(left: Ints, right: Ints, units: int) -> list[Products]:
    """These products, in as few queries as memory allows."""
    count = min(math.ceil(len(left) * units / MOST_NUMBERS), math.ceil(math.sqrt(len(left) * 2)))
    parts = zip(np.array_split(left, count), np.array_split(right, count), strict=True)
    return [Products(tuple(lefts.tolist()), tuple(rights.tolist())) for lefts, rights in parts]


def to_data_units(step: Standardise) -> tuple[Floats, Floats]:
    """The matrix and the offset that turn coefficients into those for the columns as they are."""
    centre, scale = np.array(step.centre), np.array(step.scale)
    matrix = np.diag(scale[-1] / np.append(1, scale[:-1]))
    matrix[0, 1:] = -centre[:-1] * np.diag(matrix)[1:]
    return matrix, np.append(centre[-1], np.zeros(len(centre) - 1))


def _farthest(ranges: Sequence[Bounds], centre: Floats) -> Floats:
    return np.abs(np.array(ranges) - centre[:, None]).max(axis=1)


def _radius(reach: Floats) -> float:
    """Room for two features at their reach while the others are a little larger than usual."""
    squares = np.sort(reach**2)
    others = max(len(reach) - 2, 0)
    return math.sqrt(min(squares.sum(), squares[-2:].sum() + 1.5 * others + math.sqrt(8 * others)))


def _products_envelope(block: Products, reach: Floats, l1_norm: float, l2_norm: float) -> Envelope:
    """The tighter of two limits: each term within its reach, or all within their norms."""
    left, right = np.array(block.left), np.array(block.right)
    square = left == right
    # A square is never negative, so it varies by half as much about the middle of its range.
    sizes = reach[left] * reach[right] / np.where(square, 2, 1)
    centre = np.where(square, sizes, 0)
    offset = float(centre.sum()), float(np.linalg.norm(centre))
    l1_scale = min(sizes.sum(), (l1_norm**2 + l2_norm**2) / 2 + offset[0])
    # In ℓ₂ the centre lies at an acute angle to every vector of products.
    in_box, in_ball = np.linalg.norm(sizes), math.hypot(l2_norm**2, offset[1])
    by_ball = in_ball / np.where(square, 1, math.sqrt(2))
    l2_scale = by_ball if in_ball / math.sqrt(2) < in_box else np.full(len(left), in_box)
    return Envelope(centre, np.full(len(left), l1_scale), l2_scale)
