"""DynamicsRegressor: differential equations from trajectories."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ..._engine.budget import Budget
from ..._engine.variation import Breeder
from ..._inference.page import Summary
from ..._inference.summary import Listed, summarise
from ..._kernels.jit import watching
from ..._operators import CODES
from ..._search.dynamics.attempts import n_rounds
from ..._search.dynamics.finalists import finalists
from ..._search.dynamics.holes import Propose, Sum, WeakProblem
from ..._search.dynamics.search import find
from ..._search.sums.schedule import Turn
from ...expression._names import brief, spell
from ..core.alphabet import make_alphabet
from ..core.constants import ConstantsMixin, checked_coverage
from ..core.fitting import _all_or_nothing, _draw_seed
from ..core.hooks import announce_compilation
from ..core.parameters import NONE, RULES, Rule, check_parameters, instance, one_of, several, whole
from ..core.storage import StorageMixin
from . import forecast, measurements
from .given_equations import read_equations, read_limits
from .measurements import ColumnRoles
from .record import named, recorded, written
from .stored import SystemRecord

_COLUMN = instance(str | int | np.integer, "a column's name or position")
_TEXTS = Rule(
    lambda v: isinstance(v, Mapping) and all(isinstance(x, str) for x in (*v, *v.values())),
    "a dict of texts by the names of states",
)
_BY_NAME = instance(Mapping, "a dict by the names of constants") | NONE
_RULES = RULES | {
    "time": _COLUMN,
    "run": _COLUMN | NONE,
    "equations": _TEXTS | NONE,
    "start": instance(Mapping, "a dict by the names of states and of the time") | NONE,
    "order": whole(1, 2),
    "initial": _BY_NAME,
    "bounds": _BY_NAME,
    "noise": one_of(["constant", "relative", "power", "auto"]),
    "function_set": several(one_of(CODES)),
    "max_size": whole(1, 1_000),
}
# Of max_time, the share for finding finalists and the share by which the choice ends.
_SEARCHING = 0.5
_CHOOSING = 0.85


@dataclass(eq=False, repr=False, kw_only=True)
class DynamicsRegressor(ConstantsMixin, RegressorMixin, StorageMixin, BaseEstimator):
    """Find or fit ordinary differential equations, from noisy trajectories.

    Terms are found in the weak form, which differentiates no noise. The choice among them, and all
    constants, go by the integrated trajectories. No starting values are needed.

    Parameters
    ----------
    time : str or int, default=0
        The column of ``X`` that holds the time, by name or position.
    run : str, int or None, default=None
        The column that tells several runs apart. Any further column is a known input, which is
        linear between times. Two rows of one time with different inputs are a jump: the first
        holds up to that time, and the second from it.
    equations : dict of str to str, default=None
        The rate of each state, as a template. An unknown name is a constant, ``a[run]`` has a value
        for each run, and the call of an unknown name is a hole to be found. A measured state that
        is left out is searched for, and a state that is not in ``y`` is hidden. The columns of
        arrays are ``x0``, ``x1``, ... and ``y0``, ``y1``, ...
    start : dict of str to float, default=None
        Known values at the start of every run, by state, and under the name of the time when that
        is. By default a run starts at its first row. Other starting values are fitted.
    order : {1, 2}, default=1
        With 2, each measured state ``x`` has a hidden velocity ``x_dot``. The rate of that is
        searched for, or given in ``equations``.
    initial : dict of str to float, default=None
        Values to start some or all of the given constants from, beside the drawn ones. Their
        minimum is the result unless another is better. ``"a"`` is for all runs, and
        ``"a[S1]"`` for one.
    bounds : dict of str to (low, high), default=None
        Limits of given constants, by the same names, with None for an open end.
    noise : {"auto", "constant", "relative", "power"}, default="auto"
        How a state's standard deviation follows its size. Each state has its own level. "auto"
        chooses for each by description length, and is plain least squares if the scatter is even.
    function_set : sequence of str
        The operators of the terms that are searched for.
    max_size : int, default=64
        The most nodes in a rate that is searched for.
    generations : int or None, default=30
        The most generations of the search for each rate or hole. It ends once it stops gaining.
    max_evaluations : int or None, default=None
        The formulas that those searches evaluate between them.
    max_time : float or None, default=None
        Seconds for the search and the choice. The fit of the chosen system is always finished.
    random_state : int, RandomState, Generator or None, default=None
        An int makes fits repeat.
    verbose : int, default=0
        From 1, show a progress bar.

    Attributes
    ----------
    equations_ : dict of str to Expression
        The rate of each state: the measured ones in the order of ``y``, and then the hidden ones.
    starts_ : dict
        The time and the states at the start, like ``start``. With ``run``, one such dict by label.
    constants_ : dict of str to float
        The fitted constants. Those that were found are ``c0``, ``c1``, ...
    standard_errors_ : dict of str to float
        Their standard errors; ``inf`` for one that the data does not determine.
    start_errors_ : dict
        Those of ``starts_``, in its layout; 0 for what was given.
    covariance_ : ndarray of shape (n_constants, n_constants)
        The covariance of the constants.
    verdict_ : {"exact", "law", "undecided", "approximation", "none"}
        How far the equations explain the data.
    noise_ : dict of str to str
        The kind of noise of each measured state.
    log_likelihood_, aic_, bic_ : float
        For comparing fits of the same data.
    n_features_in_ : int
        The number of columns of ``X``.
    feature_names_in_ : ndarray of str
        Their names, if ``X`` had names that are all text.

    Examples
    --------
    >>> import numpy as np
    >>> from skgp import DynamicsRegressor
    >>> t = np.linspace(0, 10, 40)
    >>> cells = 50 / (1 + 24 * np.exp(-0.8 * t)) + np.random.default_rng(0).normal(0, 0.5, 40)
    >>> model = DynamicsRegressor(equations={"y0": "r*y0*(1 - y0/K)"}, random_state=0)
    >>> model = model.fit(t[:, None], cells)
    >>> print(f"{model.constants_['r']:.1f}, {model.predict([[30]])[0]:.0f}")
    0.8, 50
    """

    time: str | int = 0
    run: str | int | None = None
    equations: Mapping[str, str] | None = None
    start: Mapping[str, float] | None = None
    order: int = 1
    initial: Mapping[str, float] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    noise: str = "auto"
    function_set: Sequence[str] = ("add", "sub", "mul", "div", "square", "log", "exp", "sin", "cos")
    max_size: int = 64
    generations: int | None = 30
    max_evaluations: int | None = None
    max_time: float | None = None
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    verbose: int = 0

    def fit(self, X: ArrayLike, y: ArrayLike, *, sigma: Any = None) -> Self:
        """Find and fit the equations. After an error the estimator holds what it held before.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The time, the run and any inputs. Times may be uneven, unsorted and repeated.
        y : array-like of shape (n_samples,) or (n_samples, n_measured)
            The measured states, with NaN for gaps.
        sigma : float, dict or array-like, default=None
            The standard deviation of the noise: for all, by state, or of the shape of ``y``.

        Returns
        -------
        self
            The fitted estimator.
        """
        check_parameters(self, _RULES)
        if sigma is not None and self.noise in ("relative", "power"):
            raise ValueError(f"sigma gives the noise itself, so noise cannot be {self.noise!r}.")
        if self.generations is None and self.max_evaluations is None and self.max_time is None:
            raise ValueError("Set at least one of generations, max_evaluations and max_time.")
        budget = Budget(max_time=self.max_time and _CHOOSING * self.max_time)
        with (
            _all_or_nothing(self),
            np.errstate(all="ignore"),
            watching(budget.excuse, lambda: announce_compilation(self.verbose)),
            tqdm(desc="Rates searched", disable=not self.verbose) as progress,
        ):
            table = measurements.table_of(self, X, reset=True)
            layout = measurements.layout_of(table, self.time, self.run)
            rows = measurements.runs_and_inputs(table, layout)
            names, values, is_vector = measurements.measured_states(y, table.n_rows)
            deviations = measurements.checked_deviations(sigma, names, values)
            given = read_equations(
                self.equations or {}, names, layout, set(self.start or ()), self.order
            )
            time = layout.names[layout.time]
            start = measurements.checked_start(self.start or {}, given.states, time)
            limits = read_limits(self.bounds, self.initial, given, layout)
            outer = given.equations.outer
            runs = measurements.assembled(
                layout, *rows, values, deviations, sigma is not None, start, outer, *limits
            )
            rng = np.random.default_rng(_draw_seed(self.random_state))
            noise = self.noise if sigma is None else "constant"
            n_searches = len(given.equations.holes) * n_rounds(given.equations, runs)
            propose = self._proposer(max(1, n_searches), rng, progress)
            codes = frozenset(CODES[name] for name in self.function_set)
            outcome = find(given.equations, runs, propose, noise, self.max_size, codes, budget, rng)
            if outcome is None:
                raise ValueError(
                    "No constants were found at which the equations can be integrated over every "
                    "run: the trajectories blow up or stall. Check their signs, and the start."
                )
            self._record_ = recorded(outcome, given, layout, start[1] is not None, is_vector)
            self.equations_ = written(outcome.reported, given, layout)
            self._fitted_ = named(outcome, given, layout)
            assert self._fitted_.verdict is not None
            self.verdict_ = self._fitted_.verdict.word
        if not self._fitted_.diagnostics.has_converged:
            message = (
                "The fit did not reach a minimum, so its constants are unreliable. The equations "
                "may have more constants than the data can determine."
            )
            warnings.warn(message, stacklevel=2)
        for message in self._open_states():
            warnings.warn(message, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Integrate the fitted runs to these times, which may lie beyond those of ``fit``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in ``fit``. If the equations use inputs, a run's rows must go from its first time
            or from its last.

        Returns
        -------
        ndarray of the shape of y
            The measured states.
        """
        states = self._states(X, with_variances=False)[0]
        return states[:, 0] if self._record_["is_vector"] else states

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Give the R² of the trajectories, as the mean over the states, without the gaps.

        Parameters
        ----------
        X, y : array-like
            As in ``fit``.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row.

        Returns
        -------
        float
        """
        states = self._states(X, with_variances=False)[0]
        values = measurements.like_fitted(
            y, len(states), self._record_["states"][: states.shape[1]]
        )
        weights = np.ones(len(values)) if sample_weight is None else np.asarray(sample_weight)
        scores = [
            r2_score(true[seen], fitted[seen], sample_weight=weights[seen])
            for true, fitted, seen in zip(values.T, states.T, np.isfinite(values.T), strict=True)
            if seen.any()
        ]
        return float(np.mean(scores))

    def predict_interval(
        self, X: ArrayLike, coverage: float = 0.9, *, of: str = "observation", sigma: Any = None
    ) -> np.ndarray:
        """Give a band around ``predict``, from the errors of the constants and the starts.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            As in ``predict``.
        coverage : float, default=0.9
            The share to cover, between 0 and 1.
        of : {"observation", "curve"}, default="observation"
            A new measurement with its noise, or the trajectory itself.
        sigma : float, dict or array-like, default=None
            The noise of the new measurements. It is needed if ``fit`` got ``sigma``.

        Returns
        -------
        ndarray of the shape of y, with a last axis of 2
            The lower and the upper end.
        """
        record = self._record()
        if of not in ("observation", "curve"):
            raise ValueError(f"of must be 'observation' or 'curve', not {of!r:.80}.")
        noises = list(self._fitted_.noises.values())
        if of == "observation" and sigma is None and noises[0].has_sigma:
            raise ValueError("fit was given sigma, so the new measurements need theirs too.")
        reach = self._quantile(coverage)
        states, variances = self._states(X, True)
        if of == "observation" and sigma is None:
            for state, noise in enumerate(noises):
                variances[:, state] += (noise.scale * noise.deviations(states[:, state])) ** 2
        elif of == "observation":
            names = record["states"][: record["n_measured"]]
            variances += measurements.checked_deviations(sigma, names, states) ** 2
        widths = np.nan_to_num(reach * np.sqrt(variances), nan=np.inf, posinf=np.inf)
        bands = np.stack([states - widths, states + widths], axis=-1)
        return bands[:, 0] if record["is_vector"] else bands

    def predict_rates(self, states: ArrayLike) -> np.ndarray:
        """Evaluate the right-hand sides.

        Parameters
        ----------
        states : array-like of shape (n_samples, n_variables)
            A frame with the columns that the equations use, or an array with those of
            ``equations_[state].feature_names``: all the states, and then the inputs.

        Returns
        -------
        ndarray of shape (n_samples, n_states)
            In the order of ``equations_``.
        """
        self._record()
        return np.column_stack([rate.predict(states) for rate in self.equations_.values()])

    def simulate(self, start: Any, times: ArrayLike, inputs: Any = None) -> np.ndarray:
        """Integrate from a new start.

        Parameters
        ----------
        start : dict or array-like of shape (n_states,)
            Every state, hidden ones too. A dict may also give the time of the start, which is
            otherwise the earliest of ``times``; and a run's label, for constants by run, which
            otherwise take their means.
        times : array-like of shape (n_times,)
            In any order.
        inputs : dict, frame or array-like of shape (n_times, n_inputs), default=None
            The known inputs at those times, if the equations use any.

        Returns
        -------
        ndarray of shape (n_times, n_states)
            All the states, in the order of ``equations_``.
        """
        record = self._record()
        layout = ColumnRoles(**record["layout"])
        states = record["states"]
        system = forecast.system_of(record)
        run = None if layout.run is None else layout.names[layout.run]
        if not hasattr(start, "keys"):
            if np.size(start) != len(states):
                raise ValueError(f"start needs a value for each of {brief(states)}.")
            start = zip(states, np.ravel(start).tolist(), strict=True)
        start = dict(start)
        runs = record["runs"]
        if run in start:
            if (label := start.pop(run)) not in layout.labels:
                raise ValueError(f"The run {label!r} is not one of {brief(layout.labels)}.")
            runs = [runs[layout.labels.index(label)]]
        values, opening = measurements.checked_start(start, states, layout.names[layout.time])
        if np.isnan(values).any():
            raise ValueError(f"start lacks the state {states[np.isnan(values).argmax()]!r}.")
        rows = measurements.simulated_inputs(inputs, times, layout, forecast.used_inputs(system))
        course, places = measurements.by_time(rows)
        constants = np.mean([kept["end"]["values"][len(states) :] for kept in runs], axis=0)
        opening = course[0, -1] if opening is None else opening
        copies = np.append(values, constants)[:, None]
        path = forecast.solved(record, system, copies, opening, course[:, -1], course)
        return path[places, :, 0]

    def summary(self) -> Summary:
        """Report the verdict, the equations, the constants with their errors, and the noise.

        Returns
        -------
        str
            Text, which a notebook shows as HTML.
        """
        record = self._record()
        time = spell(record["layout"]["names"][record["layout"]["time"]])
        lines = [f"d({spell(state)})/d({time}) = {rate}" for state, rate in self.equations_.items()]
        remarks = self._open_states()
        if record["is_in_pieces"]:
            remarks.append(
                "The system magnifies a change of its start over 10,000 times, so each run is "
                "followed in pieces that join. A forecast goes on from the last."
            )
        rivals = [Listed(*rival) for rival in record["rivals"]]
        return summarise(self._fitted_, lines, (), rivals, remarks)

    @property
    def starts_(self) -> dict[Any, Any]:
        """The time and the states at the start; with ``run``, by label."""
        record = self._record()
        times = [run["anchors"][0]["time"] for run in record["runs"]]
        return self._by_start(self._fitted_.parameters.values, times)

    @property
    def start_errors_(self) -> dict[Any, Any]:
        """The standard errors of ``starts_``."""
        errors = self._covariance("start_errors_").standard_errors
        return self._by_start(errors, [0.0] * len(self._record_["runs"]))

    @property
    def noise_(self) -> dict[str, str]:
        """The kind of noise of each measured state."""
        return dict(self._fitted("noise_").weightings)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "equations_")

    def __sklearn_tags__(self) -> Tags:
        tags: Any = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        # scikit-learn's tables are no trajectories.
        tags.regressor_tags.poor_score = True
        return tags

    def _proposer(self, n: int, rng: np.random.Generator, progress: tqdm) -> Propose:
        """The budgets are shared among the ``n`` searches of one attempt. Others get the rest."""
        whole = Budget(self.max_evaluations, self.max_time)
        progress.reset(n)

        def propose(problem: WeakProblem) -> list[Sum]:
            share = self.max_evaluations and whole.affordable(max(1, self.max_evaluations // n))
            budget = Budget(share, _SEARCHING * min(whole.max_time / n, whole.seconds_left))
            alphabet = make_alphabet(self.function_set, problem.X.shape[1], (-1.0, 1.0))
            turn = Turn(Breeder(rng.integers(2**63, size=1, dtype=np.uint64), alphabet), budget)
            with watching(budget.excuse, lambda: None), watching(whole.excuse, lambda: None):
                found = finalists(
                    problem,
                    self.max_size,
                    np.inf if self.generations is None else self.generations,
                    turn,
                )
            whole.evaluations += budget.evaluations
            progress.total = max(progress.total, progress.n + 1)
            progress.update()
            return found

        return propose

    def _record(self) -> SystemRecord:
        check_is_fitted(self)
        return self._record_

    def _quantile(self, coverage: float) -> float:
        """The half-width of a band, in standard errors."""
        covariance = self._covariance("predict_interval")
        quantile = covariance.quantile(checked_coverage(coverage))
        return quantile if covariance.df > 0 else np.inf

    def _states(self, X: ArrayLike, with_variances: bool) -> np.ndarray:
        """The measured states, and their variances."""
        record = self._record()
        table = measurements.table_of(self, X, reset=False)
        run_of, inputs = measurements.runs_and_inputs(table, ColumnRoles(**record["layout"]))
        found = np.empty((2, len(inputs), len(record["states"])))
        for run, rows in measurements.rows_by_run(run_of).items():
            found[:, rows] = forecast.of_run(
                record, record["runs"][run], inputs[rows], with_variances
            )
        return found[..., : record["n_measured"]]

    @property
    def _n_constants(self) -> int:
        return int(self._record_["n_parameters"])

    def _by_start(self, values: np.ndarray, times: list[float]) -> dict[Any, Any]:
        record = self._record_
        layout = ColumnRoles(**self._record_["layout"])
        rows = np.column_stack([times, values[record["n_parameters"] :].reshape(len(times), -1)])
        names = layout.names[layout.time], *record["states"]
        starts = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
        return starts[0] if layout.run is None else dict(zip(layout.labels, starts, strict=True))

    def _open_states(self) -> list[str]:
        pairs = zip(self._record_["states"], self._record_["open_states"], strict=True)
        return [
            f"The data does not determine the hidden state {state!r}: other values of it fit as "
            "well. Give its value in start, or fix a constant that trades against it."
            for state, is_open in pairs
            if is_open
        ]
