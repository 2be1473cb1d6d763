"""The outcome of a comparison: its statistics, table and box plot."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from skgp._optional import require

Floats = NDArray[np.float64]

_SCORES = {"median": "median", "lower_quartile": "25%", "upper_quartile": "75%", "worst": "worst"}


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Comparison:
    """Scores of several regressors on the same splits, as :func:`compare` returns them.

    Printed, it is a table with the best median first.

    Parameters
    ----------
    scores : dict of str to ndarray of shape (n_splits,)
        Each regressor's test score on each split.
    sizes : dict of str to ndarray of shape (n_splits,)
        The size of each fitted formula. NaN for a model that has none.
    fit_times : dict of str to ndarray of shape (n_splits,)
        The seconds that each fit took.
    scoring : str
        The name of the score.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skgp.comparison import compare
    >>> result = compare({"ridge": Ridge()}, *load_diabetes(return_X_y=True), cv=5, verbose=0)
    >>> result.scores["ridge"].round(2).tolist()
    [0.32, 0.44, 0.42, 0.42, 0.44]
    """

    scores: dict[str, Floats]
    sizes: dict[str, Floats]
    fit_times: dict[str, Floats]
    scoring: str

    @property
    def summary(self) -> dict[str, list[Any]]:
        """The table as columns, ready for ``DataFrame(...)``, with the best median first.

        The keys are ``name``, ``median``, ``lower_quartile``, ``upper_quartile``, ``worst``,
        and the medians ``size`` and ``fit_time``.
        """
        names = list(self.scores)
        scores = np.array([self.scores[name] for name in names])
        columns = {
            "median": np.median(scores, axis=1),
            "lower_quartile": _quantile(scores, 0.25),
            "upper_quartile": _quantile(scores, 0.75),
            "worst": scores.min(axis=1),
            "size": np.median([self.sizes[name] for name in names], axis=1),
            "fit_time": np.median([self.fit_times[name] for name in names], axis=1),
        }
        order = np.argsort(-columns["median"], kind="stable")
        ranked = {key: column[order].tolist() for key, column in columns.items()}
        return {"name": [names[row] for row in order], **ranked}

    @property
    def kruskal_pvalue(self) -> float:
        """The Kruskal-Wallis p-value that all score alike, the baseline included."""
        samples = list(self._testable().values())
        if len(samples) < 2:
            return float("nan")
        return 1.0 if _all_equal(*samples) else float(stats.kruskal(*samples).pvalue)

    @property
    def mann_whitney_pvalues(self) -> dict[tuple[str, str], float]:
        """Two-sided Mann-Whitney p-values times the number of pairs (Bonferroni), at most 1.

        The keys are pairs of names, in either order. A regressor with a NaN score is left out
        of the tests, and its p-values are NaN.
        """
        samples = self._testable()
        n_tests = len(samples) * (len(samples) - 1) // 2
        pvalues = {}
        for a, b in combinations(self.scores, 2):
            if a not in samples or b not in samples:
                pvalue = float("nan")
            elif _all_equal(samples[a], samples[b]):
                pvalue = 1.0
            else:
                pvalue = min(1.0, n_tests * float(stats.mannwhitneyu(samples[a], samples[b])[1]))
            pvalues[a, b] = pvalues[b, a] = pvalue
        return pvalues

    def plot(self, ax: Any = None, **boxplot_kw: Any) -> Any:
        """Draw a box plot of the finite scores, with the best median on top.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        **boxplot_kw
            Passed to ``Axes.boxplot``, such as ``showfliers=False``.

        Returns
        -------
        matplotlib Axes
        """
        if ax is None:
            _, ax = require("matplotlib.pyplot", "plot").subplots(layout="constrained")
        names = self.summary["name"][::-1]
        finite = [self.scores[name][np.isfinite(self.scores[name])] for name in names]
        ax.boxplot(finite, orientation="horizontal", **boxplot_kw)
        ax.set_yticks(ax.get_yticks(), names, parse_math=False)
        ax.set_xlabel(f"test {self.scoring} (greater is better)", parse_math=False)
        ax.grid(axis="x", alpha=0.3)
        return ax

    def __repr__(self) -> str:
        summary, pvalues = self.summary, self.mann_whitney_pvalues
        names = summary["name"]
        columns = [["", *(" ".join(name.splitlines()) for name in names)]]
        # Scores share the decimals that give the largest median four digits, so that they line up.
        largest = max((abs(m) for m in summary["median"] if 0 < abs(m) < np.inf), default=1.0)
        decimals = max(0, 3 - int(np.floor(np.log10(largest))))
        for key, heading in _SCORES.items():
            columns.append([heading, *(_cell(score, f".{decimals}f") for score in summary[key])])
        columns += [
            ["size", *(_cell(size, "g") for size in summary["size"])],
            ["seconds", *(_cell(seconds, ".3f") for seconds in summary["fit_time"])],
            ["p vs best", "-", *(_cell(pvalues[names[0], name], ".2g") for name in names[1:])],
        ]

        widths = [max(map(len, column)) for column in columns]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
            for name, *cells in zip(*columns, strict=True)
        ]
        title = f"Test {self.scoring} on {len(self.scores[names[0]])} splits (greater is better)"
        tests = (
            f"Kruskal-Wallis p = {self.kruskal_pvalue:.2g}. "
            "p vs best: Mann-Whitney, Bonferroni-corrected."
        )
        return "\n".join([title, *lines, tests])

    def _testable(self) -> dict[str, Floats]:
        return {name: row for name, row in self.scores.items() if not np.isnan(row).any()}


def _quantile(scores: Floats, share: float) -> Floats:
    """Row-wise quantiles, with -inf where NumPy's interpolation would turn it into NaN."""
    lower = np.quantile(scores, share, axis=1, method="lower")
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(lower), lower, np.quantile(scores, share, axis=1))


def _all_equal(*samples: Floats) -> bool:
    """Whether there is no spread at all, where SciPy's rank tests are undefined."""
    return len(np.unique(np.concatenate(samples))) == 1


def _cell(value: float, style: str) -> str:
    if np.isnan(value):
        return "-"
    text = format(value, style)
    return text if len(text) <= 10 else f"{value:.3e}"
