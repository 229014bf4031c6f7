"""The mean of the users' means in another library: run_peer.py NAME FILE LO HI ALPHA REPEATS.

Runs in the peers' own environment. As an expert would, it first reduces each user to one clipped
mean with polars, so that the protected unit is the user, and it takes the number of users as
public wherever the library allows that.
"""

import sys

import polars as pl


def opendp(means, lo, hi, alpha):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    domain = dp.vector_domain(dp.atom_domain(bounds=(lo, hi)), size=len(means))
    mean = (domain, dp.symmetric_distance()) >> dp.t.then_mean()
    # Replacing one user is a symmetric distance of 2.
    private = dp.binary_search_chain(lambda scale: mean >> dp.m.then_laplace(scale), 2, alpha)
    return lambda: private(means.to_list())


def diffprivlib(means, lo, hi, alpha):
    from diffprivlib.tools import mean

    return lambda: mean(means.to_numpy(), epsilon=alpha, bounds=(lo, hi))


def python_dp(means, lo, hi, alpha):
    from pydp.algorithms.laplacian import BoundedMean

    return lambda: BoundedMean(alpha, 0, lo, hi, dtype="float").quick_result(means.to_list())


def pipeline_dp(means, lo, hi, alpha):
    import pipeline_dp as dp

    def release():
        accountant = dp.NaiveBudgetAccountant(total_epsilon=alpha, total_delta=0)
        wanted = dp.AggregateParams(
            metrics=[dp.Metrics.MEAN],
            noise_kind=dp.NoiseKind.LAPLACE,
            max_partitions_contributed=1,
            max_contributions_per_partition=1,
            min_value=lo,
            max_value=hi,
            contribution_bounds_already_enforced=True,
        )
        extractors = dp.DataExtractors(partition_extractor=lambda _: 0, value_extractor=float)
        engine = dp.DPEngine(accountant, dp.LocalBackend())
        result = engine.aggregate(means.to_list(), wanted, extractors, public_partitions=[0])
        accountant.compute_budgets()
        return next(iter(result))[1].mean

    return release


def pure_ldp(means, lo, hi, alpha):
    """It estimates frequencies, so each user rounds at random to a bound and sends that bit."""
    import numpy as np
    from pure_ldp.frequency_oracles.direct_encoding import DEClient, DEServer

    def release():
        client, server = DEClient(alpha, 2), DEServer(alpha, 2)
        for high in np.random.default_rng().uniform(lo, hi, len(means)) < means.to_numpy():
            server.aggregate(client.privatise(1 + int(high)))
        return lo + (hi - lo) * server.estimate(2, suppress_warnings=True) / len(means)

    return release


PEERS = {peer.__name__: peer for peer in (opendp, diffprivlib, python_dp, pipeline_dp, pure_ldp)}


def main(name, path, lo, hi, alpha, repeats):
    lo, hi = float(lo), float(hi)
    clipped = pl.col("x").cast(pl.Float64).clip(lo, hi)
    means = pl.scan_csv(path).group_by("id").agg(clipped.mean()).collect()["x"].clip(lo, hi)
    release = PEERS[name](means, lo, hi, float(alpha))
    for _ in range(int(repeats)):
        print(release())


if __name__ == "__main__":
    main(*sys.argv[1:])
