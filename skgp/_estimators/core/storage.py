"""The stored form of an estimator: its parameters, plain arrays, and skgp's public classes."""

from typing import Any, Self

from sklearn.utils import Bunch

from ..._inference.stored import plain, restored
from .deferred import catch_up
from .formats import FORMAT, added_parameters, renumbered
from .migration import with_fitted_models
from .stored_callbacks import with_callbacks_parameter

_FRONTS = "pareto_front_", "rivals_"
_WITH_RECORDS = "_checkpoint", "_fitted_", "curve_", *_FRONTS


class StorageMixin:
    """Copying and pickling. Both leave out the run of a fit that is under way."""

    def __copy__(self) -> Self:
        # Callbacks take a copy each generation, which should not pass through the stored form.
        twin = object.__new__(type(self))
        twin.__dict__.update(self._without_run())
        return twin

    def __getstate__(self) -> dict[str, Any]:
        catch_up(self)
        state = self._without_run()
        state |= {name: plain(state[name]) for name in state.keys() & _WITH_RECORDS}
        return state | {"_format": FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if (found := state.pop("_format")) > FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {found}, but this skgp reads up "
                f"to format {FORMAT}. Upgrade skgp to load it."
            )
        if found < 3:
            state |= renumbered({name: v for name, v in state.items() if name.startswith("_")})
        state |= {name: restored(state[name], Bunch) for name in state.keys() & _WITH_RECORDS}
        if found < 4:
            state = with_fitted_models(state)
            state = with_callbacks_parameter(state)
            for name in state.keys() & _FRONTS:
                state[name] = [Bunch(**record) for record in state[name]]
        self.__dict__.update(added_parameters(type(self)) | state)

    def _without_run(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k != "_run"}
