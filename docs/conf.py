"""Sphinx settings. The build needs no network; readers' browsers fetch MathJax."""

import semifunc

project = "semifunc"
release = semifunc.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "code"
autodoc_typehints = "none"
autodoc_member_order = "groupwise"
napoleon_use_rtype = False
napoleon_custom_sections = [("Attributes", "params_style")]  # it can list several names at once
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"semifunc {release}"
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["style.css"]
