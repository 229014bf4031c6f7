"""Draws figures/transition.svg: where privacy becomes free, as predicted and as measured.

Run `python docs/make_transition.py`. It takes a few minutes, and prints the crossings.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import dpcli
from dpcli.evidence.experiment import parse_experiment
from dpcli.evidence.simulate import simulate
from dpcli.render.figures import figure
from dpcli.render.rate_plot import power_of_ten

ALPHAS = (0.1, 0.3, 1)
# The same estimator at this α stands for no privacy.
NO_PRIVACY = 1e4
GROWTH = 4
# At the smallest sizes both errors may be near that of guessing, which is no crossing.
LEAST_STEPS = 4


@dataclass(frozen=True)
class Case:
    problem: str
    model: str
    along: str  # the size that grows
    sizes: dict
    repeats: int = 20

    @property
    def label(self):
        return f"{self.problem}, {self.model}" + ", in n" * (self.along == "users")

    def predicted(self, alpha):
        (row,) = dpcli.rate(self.problem, model=self.model, alpha=alpha, **self.sizes).rates
        return getattr(row.free_from, self.along)

    def excess(self, alpha, size):
        """What privacy adds to the squared error, over that error without privacy."""
        typed = {name: str(each) for name, each in (self.sizes | {self.along: size}).items()}
        typed["alpha"] = f"{alpha},{NO_PRIVACY}"
        experiment = parse_experiment(self.problem, "auto", self.model, typed)
        private, free = simulate(experiment, self.repeats, seed=1).results
        if private.privacy_error is not None:
            return private.privacy_error**2 / free.mse
        return max(private.mse / free.mse - 1, 0.05)

    def path(self, alpha):
        """Growing sizes and their excess, until it is below 1."""
        sizes, excesses = [], []
        while len(sizes) < LEAST_STEPS or excesses[-1] >= 1:
            sizes.append(round(self.predicted(alpha) * GROWTH ** len(sizes)))
            excesses.append(self.excess(alpha, sizes[-1]))
        return sizes, excesses


CASES = [
    Case("mean", "federated", "rows_per_user", {"users": 10}, 200),
    Case("mean", "item-cdp", "rows_per_user", {"users": 1}, 100),
    Case("mean", "user-cdp", "users", {"rows_per_user": 10}, 100),
    Case("transfer-mean", "federated", "rows_per_user", {"users": 10}, 60),
    Case("regress", "federated", "rows_per_user", {"users": 10, "dim": 5}),
    Case("sparse-regress", "federated", "rows_per_user", {"users": 10, "dim": 16, "sparsity": 2}),
    Case("curve", "federated", "rows_per_user", {"users": 10, "points_per_curve": 4}),
]


def crossing(sizes, excesses):
    """Where the excess passes 1 for the last time, on log scales."""
    last = max((place for place, excess in enumerate(excesses) if excess >= 1), default=None)
    if last is None:
        return sizes[0]
    pair = [last + 1, last]
    return math.exp(np.interp(0, np.log(excesses)[pair], np.log(sizes)[pair]))


def draw_paths(axes, case, paths):
    for index, (alpha, path) in enumerate(paths.items()):
        axes.plot(*path, ".-", color=f"C{index}", label=f"α = {alpha}")
        axes.plot(case.predicted(alpha), 1, "s", color=f"C{index}", markersize=10, fillstyle="none")
        axes.plot(crossing(*path), 1, "o", color=f"C{index}")
    axes.axhline(1, color="gray", linewidth=0.8, zorder=0)
    axes.plot([], [], "s", color="gray", fillstyle="none", label="predicted, 1/α²")
    axes.plot([], [], "o", color="gray", label="measured")
    axes.set(title="A federated mean of 10 sites", xlabel="T, rows a site")
    axes.set_ylabel("noise ÷ sampling error, both squared")
    axes.legend(frameon=False, fontsize="small", loc="lower left")


def draw_crossings(axes, found):
    for (case, paths), marker in zip(found, "osD^vPX", strict=True):
        points = [(case.predicted(alpha), crossing(*path)) for alpha, path in paths.items()]
        print(
            case.label, *(f"{seen:.0f} = {seen / told:.0f} × {told:.3g};" for told, seen in points)
        )
        axes.plot(*np.transpose(points), marker=marker, markersize=5, label=case.label)
    axes.axline((1, 1), (10, 10), color="gray", linestyle="--", label="measured = predicted")
    axes.set(title="Every problem, at α = 1, 0.3 and 0.1")
    axes.set(xlabel="predicted crossing", ylabel="measured crossing")
    axes.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))


def main():
    found = [(case, {alpha: case.path(alpha) for alpha in ALPHAS}) for case in CASES]
    with figure(str(Path(__file__).parent / "figures" / "transition.svg"), (11, 4.4)) as drawing:
        drawing.suptitle("Where privacy stops costing anything (our result, not the papers')")
        left, right = drawing.subplots(1, 2, subplot_kw={"xscale": "log", "yscale": "log"})
        draw_paths(left, *found[0])
        draw_crossings(right, found)
        for axis in (left.xaxis, left.yaxis, right.xaxis, right.yaxis):
            axis.set_major_formatter(lambda place, _: power_of_ten(math.log10(place)))


if __name__ == "__main__":
    main()
