"""Comparing draws with a law."""

import numpy as np
from scipy import stats

# Every test is seeded, so this is only the chance that a change of seed would fail one.
LEVEL = 1e-4


def counts_fit(counts, weights):
    """Pearson's test of counts against weights in any scale."""
    expected = np.asarray(weights, float) * np.sum(counts) / np.sum(weights)
    return stats.chisquare(counts, expected).pvalue > LEVEL


def draws_fit(draws, cdf, edges):
    """Pearson's test on the classes (-∞, edges[0]], (edges[0], edges[1]], ..., (edges[-1], ∞)."""
    counts = np.bincount(np.searchsorted(edges, draws), minlength=len(edges) + 1)
    return counts_fit(counts, np.diff([0, *cdf(edges), 1]))
