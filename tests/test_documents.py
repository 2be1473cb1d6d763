"""The code in the README, the manual and the docstrings runs, and the manual is whole."""

import doctest
import re

import pytest

import skgp
from tests.manual import BLOCK, PAGES, ROOT, outputs_of, script_of

NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")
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


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_and_prints_what_the_page_shows(page):
    blocks = BLOCK.finditer(page.read_text("utf-8"))
    for block, printed in zip(blocks, outputs_of(page), strict=True):
        if block["kind"]:
            assert printed.strip()
        if block["kind"] == "output":
            assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", block["shown"]).split()
            # The last digit may round the other way on another processor.
            assert numbers_in(printed) == pytest.approx(numbers_in(block["shown"]), 0.05, 0.011)


def numbers_in(text):
    return [float(number) for number in NUMBER.findall(text)]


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
