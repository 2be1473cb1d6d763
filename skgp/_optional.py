"""Import of the optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import an optional module, or raise an ImportError that names the extra holding it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"This needs {package}, which comes with skgp's '{extra}' extra. Run "
            f"`pip install '.[{extra}]'` in a checkout of skgp, or `pip install {package}`."
        ) from error
