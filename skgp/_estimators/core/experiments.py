"""What the two regressors share for experiments: the parameters of their noise, and clusters."""

from numbers import Integral

from ..._inference.noise.clusters import Clustered
from ..inputs.experiment import NOISES
from .constants import ConstantsMixin
from .parameters import NONE, Rule, one_of

EXPERIMENT_RULES = {
    "noise": one_of(list(NOISES)),
    "cluster": Rule(
        lambda value: isinstance(value, str | Integral) and not isinstance(value, bool),
        '"auto", or the name or position of a column',
    )
    | NONE,
}


class ClusterMixin(ConstantsMixin):
    @property
    def cluster_(self) -> str | int | None:
        """The column whose labels share an error: its name, or else its position. Or None."""
        noises = self._fitted("cluster_").noises.values()
        columns = [n.correlation.column for n in noises if isinstance(n.correlation, Clustered)]
        if not columns:
            return None
        names = getattr(self, "feature_names_in_", None)
        return columns[0] if names is None else str(names[columns[0]])
