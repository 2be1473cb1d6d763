"""Sphinx settings. Build with ``sphinx-build -W docs docs/_build``."""

import re

import skgp

project = "skgp"
release = skgp.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_build", "_templates"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_typehints = "none"
numpydoc_show_class_members = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples/gallery",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}

html_theme = "furo"
html_title = f"skgp {release}"
html_show_copyright = False
html_static_path = ["_static"]
html_css_files = ["skgp.css"]


def link_to_gallery(app, name, source):
    """In the repository a link leads to an example's script, and on the site to its page."""
    text = source[0].replace("../examples/gallery/README.rst", "gallery/index.rst")
    source[0] = re.sub(r"\.\./examples/gallery/(\w+)\.py", r"gallery/\1.rst", text)


def setup(app):
    app.connect("source-read", link_to_gallery)
