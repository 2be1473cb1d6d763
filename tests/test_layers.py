"""Imports point down the layers, and take only scikit-learn's public API."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import skgp

ROOT = Path(skgp.__file__).parent
LAYERS = [
    {"_operators", "_optional", "_curves"},
    {"_kernels"},
    {"_losses"},
    {"expression"},
    {"measures"},
    {"_engine"},
    {"_inference"},
    {"_search"},
    {"_estimators"},
    {"callbacks", "scorers", "datasets", "curves"},
    {"plotting", "comparison"},
    {"__init__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
ESTIMATORS = [{"inputs"}, {"core"}, {"explaining"}, {"papers", "sums", "formula", "dynamics"}]


def imports():
    """Each file, with the dotted name of each thing that it imports."""
    for path in sorted(ROOT.rglob("*.py")):
        file = path.relative_to(ROOT).with_suffix("")
        package = ".".join(["skgp", *file.parts[:-1]])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name.split(".")) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), package)
                yield from ((file, [*module.split("."), alias.name]) for alias in node.names)


IMPORTS = list(imports())


def importers(*prefix):
    return {file for file, name in IMPORTS if tuple(name[: len(prefix)]) == prefix}


def test_every_part_of_the_package_has_a_layer():
    assert {path.relative_to(ROOT).with_suffix("").parts[0] for path in ROOT.rglob("*.py")} == set(
        LEVELS
    )


def test_imports_point_down():
    edges = {
        (file.parts[0], name[1] if len(name) > 1 and name[1] in LEVELS else "__init__")
        for file, name in IMPORTS
        if name[0] == "skgp"
    }
    assert ("_search", "_kernels") in edges
    assert {(a, b) for a, b in edges if a != b and LEVELS[b] >= LEVELS[a]} == set()


def test_imports_point_down_among_the_folders_of_the_estimators():
    levels = {part: level for level, parts in enumerate(ESTIMATORS) for part in parts}
    edges = {
        (file.parts[1], name[2])
        for file, name in IMPORTS
        if file.parts[0] == "_estimators" and name[:2] == ["skgp", "_estimators"]
    }
    assert ("core", "inputs") in edges
    assert {(a, b) for a, b in edges if a != b and levels[b] >= levels[a]} == set()


def test_imports_form_no_circle():
    """Those that only a type checker follows count too."""
    modules = {path.relative_to(ROOT).with_suffix("") for path in ROOT.rglob("*.py")}
    needs = {file: set() for file in modules}
    for file, name in IMPORTS:
        if name[0] == "skgp":
            candidates = Path(*name[1:]), Path(*name[1:-1]), Path(*name[1:-1], "__init__")
            needs[file] |= {next(path for path in candidates if path in modules)} - {file}
    assert Path("_estimators/core/fitting") in needs[Path("_estimators/core/base")]
    TopologicalSorter(needs).prepare()


def test_the_two_families_of_searches_do_not_import_each_other():
    for family in ("gp", "sums"):
        inside = {file for file in importers("skgp", "_search", family) if "_search" in file.parts}
        assert {file.parts[1] for file in inside} - {"dynamics"} == {family}


def test_numbas_private_api_stays_in_one_module():
    assert importers("numba", "core") == {Path("_kernels/jit")}


def test_only_scikit_learns_public_names_are_imported():
    names = [name for _, name in IMPORTS if name[0] == "sklearn"]
    assert names
    private = ("_", "externals", "fixes")
    assert [name for name in names if any(part.startswith(private) for part in name)] == []


def test_the_experimental_callback_api_is_not_used():
    assert importers("sklearn", "callback") == set()


def test_the_engine_does_not_import_scikit_learn():
    assert not {file.parts[0] for file in importers("sklearn")} & {
        "_kernels",
        "_engine",
        "_inference",
        "_search",
    }
