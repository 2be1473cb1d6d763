"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

import skgp

project = "skgp"
release = skgp.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False

html_theme = "furo"
html_title = f"skgp {release}"
html_show_copyright = False
