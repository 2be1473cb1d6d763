"""The code in the README, the manual and the docstrings runs, and the manual is whole."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skgp

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
MODULES = [
    skgp,
    skgp.callbacks,
    skgp.curves,
    skgp.datasets,
    skgp.measures,
    skgp.plotting,
    skgp.scorers,
]

# These classes name their public module as their own, so doctest takes them for imports.
MOVED = [
    item
    for module in (skgp, skgp.callbacks)
    for item in (getattr(module, name) for name in module.__all__)
    if isinstance(item, type) and item not in (skgp.Expression, skgp.Primitive)
]


def script_of(page):
    """The page's blocks, on the lines that they have in the page."""
    text, script = page.read_text("utf-8"), ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path):
    script = tmp_path / f"page_{page.stem}.py"
    script.write_text(script_of(page), "utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("cls", MOVED, ids=lambda cls: cls.__name__)
def test_the_example_of_a_class_runs(cls):
    example = doctest.DocTestParser().get_doctest(cls.__doc__, {}, cls.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner(verbose=False).run(example)
    assert attempted and not failed


def test_the_reference_lists_every_public_name():
    listed = set((ROOT / "docs" / "api.rst").read_text("utf-8").split())
    public = {
        f"{module.__name__}.{name}".removeprefix("skgp.")
        for module in MODULES
        for name in module.__all__
        if getattr(module, name) not in MODULES
    }
    assert public - listed == set()
