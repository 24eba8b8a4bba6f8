"""Linear discriminant functions, and the geometry of their decision surfaces."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._utils.arrays import Array, Rows, dense
from .._utils.threads import tiles
from .discriminant import Discriminant
from .label_validation import positions
from .multiclass import Split, make_splits
from .ties import ROUNDING


def linear_values(X: Rows, coef: Rows, intercept: Array) -> Array:
    """Return X @ coef.T + intercept in float64."""
    weights, height = coef.T, 10**6 // max(coef.size, 1)
    if not isinstance(coef, np.ndarray):
        values = dense(X @ weights)
    elif not isinstance(X, np.ndarray):
        values = X @ weights
    elif len(coef) > 1 and 16 <= height < len(X):
        # With AVX-512, OpenBLAS skips repacking its operands for products of up to a
        # million terms. For 784 features and 10 classes, that halves the time.
        X, weights = dense(X), np.ascontiguousarray(weights)
        values = np.empty((len(X), len(coef)))
        for tile in tiles(len(X), height):
            np.matmul(X[tile], weights, out=values[tile])
    else:
        values = dense(X) @ weights
    values += intercept
    return values


def offset_rounding(intercept: Array) -> Array:
    """Return the rounding error of linear functions on rows far from the origin."""
    # Near a boundary, the other terms add up to as much as the intercept. The cap
    # keeps a width below 0.002, even for the infinite intercept of a class of no prior.
    return ROUNDING * np.minimum(np.abs(intercept), 1e12)


def linear_attributes(functions: Array) -> dict[str, Array]:
    """Return `coef_` and `intercept_`, given weights with the intercept last."""
    coef = np.array(functions[:, :-1], order="F")
    return {"coef_": coef, "intercept_": functions[:, -1].copy()}


def _is_linear(estimator: Any) -> bool:
    return getattr(estimator, "kernel", "linear") == "linear"


class LinearMixin(Discriminant):
    """For a model whose functions are `X @ coef_.T + intercept_`, in the user's units.

    An SVM has these methods only with the linear kernel.
    """

    coef_: Array  # (n_functions, n_features); in Fortran order, to suit sparse rows
    intercept_: Array
    _functions_carry_nan = True

    def _functions(self, X: Rows) -> Array:
        return linear_values(X, self.coef_, self.intercept_)

    def _hyperplanes(self, which: Array | slice) -> tuple[Array, Array]:
        """Return the weights and intercepts of some of the `_functions`."""
        return self.coef_[which], self.intercept_[which]

    def _tie_width(self) -> Array | float:
        return self._resolution + offset_rounding(self.intercept_)

    @available_if(_is_linear)
    def boundary(self, class_a: Any, class_b: Any) -> tuple[Array, float]:
        """Return the hyperplane between two classes.

        Parameters
        ----------
        class_a, class_b : label
            Two different entries of ``classes_``.

        Returns
        -------
        w : ndarray of shape (n_features,)
            The normal vector, pointing to the side of `class_a`.
        b : float
            The offset: ``w @ x + b`` is zero on the boundary.
        """
        self._require_functions()
        if self._indicator_dtype is not None:
            raise ValueError("With several labels a row, each has its own boundary.")
        a, b = positions(self.fitted_classes_, [class_a, class_b]).tolist()
        if a == b:
            raise ValueError(f"A boundary needs two classes; got {class_a!r} twice.")
        mix = np.zeros(self.intercept_.size)
        if self._scheme == "ovo" or self.fitted_classes_.size == 2:
            pairs = make_splits("ovo", self.fitted_classes_.size)
            mix[pairs.index(Split(min(a, b), max(a, b)))] = np.sign(a - b)
        else:
            mix[[a, b]] = 1, -1
        coef, intercept = self._hyperplanes(used := mix.nonzero()[0])
        return mix[used] @ coef, float(mix[used] @ intercept)

    @available_if(_is_linear)
    def signed_distance(
        self, X: ArrayLike, class_a: Any = None, class_b: Any = None
    ) -> Array:
        """Return g(x) / ||w||, the signed distance from each hyperplane.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to measure.
        class_a, class_b : label, default=None
            If given, measure from ``boundary(class_a, class_b)`` alone.

        Returns
        -------
        distances : ndarray of shape (n_samples,) or (n_samples, n_hyperplanes)
            One column per row of ``coef_``, or a vector for a single hyperplane.
        """
        normals, offsets = self._unit_hyperplanes(class_a, class_b)
        which = 0 if offsets.size == 1 else slice(None)
        return self._apply(lambda x: linear_values(x, normals, offsets)[:, which], X)

    @available_if(_is_linear)
    def project(self, X: ArrayLike, class_a: Any = None, class_b: Any = None) -> Array:
        """Return the nearest point of the boundary to each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Rows to project.
        class_a, class_b : label, default=None
            The classes whose boundary is meant. Needed for more than two classes.

        Returns
        -------
        feet : ndarray of shape (n_samples, n_features)
            x - g(x) w / ||w||^2, dense even for sparse rows.
        """
        normals, offsets = self._unit_hyperplanes(class_a, class_b)
        if offsets.size > 1:
            raise ValueError(
                "With more than two classes there are several boundaries; choose one "
                "with project(X, class_a, class_b)."
            )
        return self._apply(
            lambda x: dense(x) - linear_values(x, normals, offsets) * normals, X
        )

    def _unit_hyperplanes(self, class_a: Any, class_b: Any) -> tuple[Array, Array]:
        self._require_functions()
        if class_a is None and class_b is None:
            normals, offsets = self._hyperplanes(slice(None))
        else:
            normal, offset = self.boundary(class_a, class_b)
            normals, offsets = normal[None], np.array([offset])
        # The squares of weights for very small or large units would overflow.
        peaks = np.abs(normals).max(axis=1)
        if not peaks.all():
            raise ValueError("The weights are all zero, so there is no hyperplane.")
        lengths = peaks * np.linalg.norm(normals / peaks[:, None], axis=1)
        return normals / lengths[:, None], offsets / lengths
