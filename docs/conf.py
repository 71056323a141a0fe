"""The Sphinx configuration. Build the manual with `make docs`."""

import sys
from pathlib import Path

import mindcast

sys.path.insert(0, str(Path(__file__).with_name("_extensions")))

project = "mindcast"
release = mindcast.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "generated_reference",
]
smartquotes = False  # it would turn --option into a dash, and curl the quotes of TOML values
myst_heading_anchors = 3
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
numpydoc_validation_checks = {
    "GL06",  # unknown section
    "GL07",  # sections in the wrong order
    "GL08",  # no docstring
    "PR02",  # a documented parameter that does not exist
    "PR03",  # parameters in the wrong order
    "PR07",  # a parameter without a description
}

html_theme = "furo"
html_title = f"mindcast {release}"
html_show_copyright = False
