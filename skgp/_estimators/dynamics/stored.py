"""What a fitted system keeps for its forecasts. It is plain data, and the keys are its format."""

from typing import Any, NamedTuple, TypedDict

import numpy as np


class Checkpoint(NamedTuple):
    """A fitted point of a run, from which a forecast can start. It is stored as a dict."""

    time: float
    # The states and then the constants; and the factor of their covariance.
    values: np.ndarray
    factor: np.ndarray


class RunRecord(TypedDict):
    # The checkpoints at the start of each piece, and the one at the last time.
    anchors: list[dict[str, Any]]
    end: dict[str, Any]
    # The time of the first row, which may come after the start.
    first_time: float
    last_inputs: np.ndarray


class SystemRecord(TypedDict):
    # The fields of ``ColumnRoles``.
    layout: dict[str, Any]
    # The measured states come first.
    states: tuple[str, ...]
    n_measured: int
    # Whether y was a vector.
    is_vector: bool
    # The fields of ``System``, with the codes and the numbers of each rate.
    rates: list[tuple[np.ndarray, ...]]
    n_variables: int
    is_by_run: tuple[bool, ...]
    # Of the states; and for a checkpoint's values, the least scales of finite-difference steps.
    sizes: np.ndarray
    magnitudes: np.ndarray
    runs: list[RunRecord]
    # Of the longest run.
    duration: float
    n_times: int
    # The constants, of which one by run counts for each run.
    n_parameters: int
    # Whether the data leaves each state undetermined.
    open_states: np.ndarray
    is_in_pieces: bool
    # The fields of each ``Listed``.
    rivals: list[tuple[Any, ...]]
