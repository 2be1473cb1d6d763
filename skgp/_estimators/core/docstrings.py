"""The parts of the estimators' docstrings that they share."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from inspect import cleandoc
from textwrap import fill
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class", bound=type)

# Each parameter's type and meaning. Its default comes from the class.
_PARAMETERS = {
    "function_set": (
        "sequence of str or Primitive",
        "The operators: any of add, sub, mul, div, square, sqrt, log, log10, log2, exp, sin, cos, "
        "tan, asin, acos, atan, sinh, cosh, tanh, erf, abs, neg, pow, min, max, logistic, lt (<) "
        "and gt (>). A Primitive puts the fit on a slower path.",
    ),
    "const_range": ("(float, float) or None", "The range of random constants; None for none."),
    "loss": (
        '{"rmse", "mae", "canberra", "quantile", "huber"} or callable',
        "What to minimise. A callable is ``loss(y_true, y_pred, sample_weight) -> float``, and "
        "its weights have a mean of 1.",
    ),
    "quantile": ("float", 'The quantile that ``loss="quantile"`` predicts.'),
    "weighted_fitness": (
        "bool",
        "Search on the loss with each row divided by 1 + its number of close neighbours with far "
        "outputs. See :func:`skgp.measures.weighted_fitness`.",
    ),
    "gbc_delta": (
        '"auto" or float',
        "Rows are close below this share of the largest distance between rows. "
        '"auto" gives a row about ten neighbours.',
    ),
    "gbc_epsilon": (
        "float",
        "Outputs are far apart from this share of the target's range upwards.",
    ),
    "linear_scaling": ("bool", "Judge each program as ``a + b * program``, by least squares."),
    "interval_guard": (
        "bool",
        "Rank last any program that interval arithmetic cannot show to be finite within the ranges "
        "of the training features.",
    ),
    "clip": (
        '"auto" or bool',
        '"auto" holds predictions within the range of the training target, widened by half on each '
        "side but not past 0, unless the formula is a law, a very close fit, or short and smooth. "
        "It leaves the search as it is, and ``expression_.limits`` has the limits. True clips to "
        "the range itself, in the search and by four nodes of the formula. False does neither.",
    ),
    "generations": (
        "int or None",
        "The generations after the initial one, counted over warm starts. None runs until another "
        "budget ends.",
    ),
    "max_evaluations": (
        "int or None",
        "The most individuals to evaluate, counted over warm starts. Copies do not count.",
    ),
    "max_time": (
        "float or None",
        "Seconds for one call of ``fit``, compiling aside. A fit that it ends is not repeatable, "
        "and on a very large table its ``pareto_front_`` may lack some members.",
    ),
    "stopping_loss": ("float or None", "Stop once the best training loss is this low."),
    "validation_fraction": (
        "float or None",
        "The share of the rows to hold out for ``history_['validation_loss']``. ``X_val`` takes "
        "its place when ``fit`` gets one.",
    ),
    "warm_start": ("bool", "Go on from the last fit, whose models are evaluated anew."),
    "n_jobs": (
        "int or None",
        "Threads: None is one, and -1 is one per core. They help from about 10,000 rows, and never "
        "change the result.",
    ),
    "verbose": ("int", "From 1, show a progress bar with the best loss, size and formula."),
    "random_state": (
        "int, RandomState, Generator or None",
        "An int makes fits repeat. None follows ``numpy.random.seed``.",
    ),
    "population_size": ("int", "The individuals in a generation."),
    "selection": (
        '{"tournament", "rank", "exponential_rank", "proportional", "lexicase"} or callable',
        "How parents are drawn. A callable is ``selection(population, n, rng)``: it takes a "
        ":class:`Population` and a NumPy ``Generator``, and returns the indices of ``n`` parents.",
    ),
    "rank_pressure": (
        "float or None",
        'Under "rank", the expected draws of the best for each one of an average individual, from '
        '1 to 2. Under "exponential_rank", the ratio of the chances of neighbouring ranks, between '
        "0 and 1. None draws in proportion to the rank, or takes ``exp(-4 / population_size)``.",
    ),
    "tournament_size": ("int", "The entrants of a tournament."),
    "lexicographic": ("bool", "Break ties in a tournament in favour of the smaller program."),
    "init_method": ('{"half_and_half", "grow", "full"}', "The shape of the initial trees."),
    "init_depth": ("(int, int)", "The range of their depths. A lone leaf has depth 0."),
    "max_depth": ("int or None", "The depth limit of a program, before scaling and clipping."),
    "max_size": ("int or None", "The most nodes in a formula, scaling and clipping included."),
    "p_reproduction": ("float", "The chance that a parent is copied unchanged."),
    "p_mutation": ("float", "The chance that any other is mutated, and not crossed."),
    "crossover": (
        '{"subtree", "size_fair", "one_point"}, callable or dict',
        "The kind of crossover, or a dict of kinds and their shares. A callable is "
        "``crossover(parent, donor, rng)``: it takes two :class:`Expression` and a NumPy "
        "``Generator``, and returns the child.",
    ),
    "mutation": (
        '{"subtree", "point", "swap", "hoist", "shrink", "constant"}, callable or dict',
        "The kind of mutation, or a dict of kinds and their shares. A callable is "
        "``mutation(parent, rng)``.",
    ),
    "local_search": (
        "int",
        "Levenberg-Marquardt steps on the constants of the fittest fifth of the children, "
        "which keep them and pass them on. Their summands get weights. "
        "Each step counts as an evaluation.",
    ),
    "genealogy": (
        "bool",
        "Keep ``genealogy_``: a dict of arrays with a row for each individual that entered a "
        "population. It has ``generation``, ``parent`` and ``donor`` (rows, or -1), ``operator``, "
        "``size`` and ``loss``. ``population_.ids`` points into it.",
    ),
    "mutation_depth": ("int", "The depth limit of the random trees that mutation makes."),
    "optimize_constants": ("bool", "Polish the constants of the reported models under the loss."),
    "max_attempts": (
        "int",
        "The children that a generation may breed for each place. Then the best of the rejected "
        "fill it up.",
    ),
    "initial_expressions": (
        "sequence of str or Expression, or None",
        "Programs to put in the initial population.",
    ),
}

_ATTRIBUTES = """
expression_ : Expression
    The fitted formula.
pareto_front_ : list of Bunch
    Records with ``size``, ``loss`` and ``expression``, over the whole run, by rising size.
history_ : dict of ndarray
    A row per generation: ``generation``, ``evaluations``, ``best_loss``, ``best_fitness``,
    ``mean_loss``, ``best_size``, ``mean_size``, ``seconds``, ``validation_loss`` where there
    is validation data, and the columns of the method and of measure callbacks.
population_ : Population
    The last generation.
n_generations_ : int
    The generations made after the initial one.
n_evaluations_ : int
    The individuals evaluated.
validation_indices_ : ndarray of int
    The rows that ``validation_fraction`` held out.
stop_reason_ : str
    The parameter that ended the run, or "exact", "converged", "callback" or "interrupt".
n_features_in_ : int
    The number of features seen in ``fit``.
feature_names_in_ : ndarray of str
    Their names, if ``X`` had names that are all text.
"""


@dataclass_transform(kw_only_default=True, eq_default=False)
def estimator(**added: tuple[str, str]) -> Callable[[_Class], _Class]:
    """Make the class a dataclass, and put its parameters and attributes in its docstring.

    ``added`` has the type and meaning of the parameters that it adds, or gives another sense.
    """

    def decorate(cls: _Class) -> _Class:
        dataclass(kw_only=True, eq=False, repr=False)(cls)
        cls._parameter_docs = added  # type: ignore[attr-defined]
        docs = dict(_PARAMETERS)
        for base in reversed(cls.__mro__):
            docs |= vars(base).get("_parameter_docs", {})
        lines = ["Parameters", "----------"]
        for field in fields(cls):
            kind, meaning = docs[field.name]
            lines.append(f"{field.name} : {kind}, default={field.default!r}")
            lines.append(fill(meaning, 92, initial_indent="    ", subsequent_indent="    "))
        shared = "\n".join([*lines, "", "Attributes", "----------" + _ATTRIBUTES, "Examples"])
        cls.__doc__ = cleandoc(cls.__doc__ or "").replace("Examples", shared, 1)
        return cls

    return decorate
