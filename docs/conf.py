"""Sphinx settings. Build with `sphinx-build -W docs docs/_build`."""

import sklearn_lindisc

project = "sklearn-lindisc"
author = "the sklearn-lindisc developers"
release = sklearn_lindisc.__version__

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, CallbackSupportMixin, ValueError",
}
autodoc_typehints = "none"
napoleon_use_ivar = True
# Without this, the underscore that ends a fitted attribute would be read as a link.
strip_signature_backslash = True
html_theme_options = {"page_width": "1100px"}


def skip_generic(app, what, name, member, skip, options):
    # These come from scikit-learn, with references into its own manual.
    generic = name.endswith("_request") or name in (
        "get_metadata_routing",
        "set_output",
    )
    return True if generic else None


def check_attribute_names(app, doctree, page):
    if page == "api" and "dual_objective_ (" not in " ".join(doctree.astext().split()):
        raise ValueError("The reference has lost the underscores of fitted attributes.")


def setup(app):
    app.connect("doctree-resolved", check_attribute_names)
    app.connect("autodoc-skip-member", skip_generic)
