"""The steps by which a unit turns its own data into the numbers that a query asks about."""

from dpcli.privacy.steps.basic import (
    Cell,
    Columns,
    Excess,
    Filled,
    GridCell,
    Holding,
    Level,
    Norm,
    OneHot,
    Parity,
    Power,
    Present,
    Rescale,
    Shrink,
)
from dpcli.privacy.steps.density import AnyRow, Bins, Cosines, Knots, RowQuantiles, Smear
from dpcli.privacy.steps.groups import (
    Amounts,
    Clipped,
    Halves,
    OverallMean,
    Residuals,
    Scatter,
    Sides,
    Terms,
    WithNegatives,
    WithValue,
)
from dpcli.privacy.steps.independence import Misfit
from dpcli.privacy.steps.ranks import CappedRanks, Distances, OneGroup, RankPaths, Ranks, RankSize
from dpcli.privacy.steps.regression import (
    Downweight,
    Leanings,
    Logistic,
    Mix,
    NormBins,
    Products,
    RowCells,
    Scores,
    Splines,
    Standardise,
    WithSquares,
)
from dpcli.privacy.steps.sparse import Draw, Marks, Pick, Sketch, SparseCell, Subset, WithRest
from dpcli.privacy.steps.vectors import JointCell, ProjectionSigns, Rotate

# The steps that a message may name.
AnyStep = (
    Columns
    | Holding
    | Rescale
    | Shrink
    | Norm
    | Filled
    | Present
    | Power
    | Excess
    | Cell
    | GridCell
    | Level
    | Parity
    | OneHot
    | Rotate
    | ProjectionSigns
    | JointCell
    | Subset
    | Marks
    | Sketch
    | Draw
    | Pick
    | SparseCell
    | WithRest
    | RowQuantiles
    | Bins
    | Cosines
    | Knots
    | Smear
    | AnyRow
    | Standardise
    | Downweight
    | Splines
    | Products
    | Scores
    | Leanings
    | Logistic
    | Mix
    | NormBins
    | RowCells
    | WithSquares
    | WithValue
    | Amounts
    | WithNegatives
    | Residuals
    | Clipped
    | Halves
    | Scatter
    | OverallMean
    | Sides
    | Terms
    | OneGroup
    | Distances
    | Ranks
    | CappedRanks
    | RankPaths
    | RankSize
    | Misfit
)
