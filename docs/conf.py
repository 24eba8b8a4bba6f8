"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`."""

import sklearn_lindisc

project = "sklearn-lindisc"
author = "the sklearn-lindisc developers"
release = sklearn_lindisc.__version__

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, CallbackSupportMixin, ValueError",
}
autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme_options = {"page_width": "1100px"}


def skip_routing_setters(app, what, name, member, skip, options):
    # scikit-learn generates these, with references into its own manual.
    return True if name.startswith("set_") and name.endswith("_request") else None


def setup(app):
    app.connect("autodoc-skip-member", skip_routing_setters)
