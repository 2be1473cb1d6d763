"""When kernels are compiled anew, and who is told."""

import io
import sys
from importlib import import_module, invalidate_caches

import pytest

from skgp._estimators.core import hooks
from skgp._kernels.jit import _stamp

SOURCES = {
    "__init__": "",
    "top": "from . import middle\nfrom .numbers import (\n    ONE as UNIT,  # A remark.\n)\n",
    "middle": "from .bottom import helper\n",
    "bottom": "def helper(): pass\n",
    "numbers": "ONE = 1\nTWO = 2\n",
    "unrelated": "",
}


@pytest.mark.parametrize(
    ("name", "addition", "matters"),
    [
        ("top", "# More.", True),
        ("middle", "# More.", True),
        ("bottom", "# More.", True),
        ("numbers", "ONE = 10", True),
        ("numbers", "TWO = 20", False),
        ("unrelated", "# More.", False),
    ],
)
def test_a_stamp_follows_what_its_module_imports(name, addition, matters, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    stamps = []
    for version, sources in enumerate([SOURCES, SOURCES | {name: SOURCES[name] + addition}]):
        package = tmp_path / f"{tmp_path.name}_{version}"
        package.mkdir()
        for module, source in sources.items():
            (package / f"{module}.py").write_text(source)
        invalidate_caches()
        stamps.append(_stamp(import_module(f"{package.name}.top")))
    assert (stamps[0] != stamps[1]) == matters


@pytest.mark.parametrize("where", ["terminal", "notebook", "verbose", "pipe"])
def test_compiling_is_announced_once_to_someone_who_watches(where, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: where == "terminal"
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    if where == "notebook":
        monkeypatch.setitem(sys.modules, "ipykernel", sys)
    hooks._say_once.cache_clear()
    for _ in range(2):
        hooks.announce_compilation(where == "verbose")
    assert stream.getvalue().count("Compiling") == (where != "pipe")
