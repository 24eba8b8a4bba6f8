"""The boundary to skl2onnx, which is imported only when a model is converted."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from .._base.classifier import Classifier
from .._base.param_validation import check_option
from .._utils.arrays import Array, dense
from ._compact import public_estimators
from ._converter import ALIAS, convert, parse, set_shapes, tensor_type
from ._models import steps_of

# Rows that are looked at to choose an origin and a precision.
_EXAMPLES = 200
# Each output, and the method whose result it is.
_METHODS = {
    "label": "predict",
    "scores": "decision_function",
    "probabilities": "predict_proba",
    "transform": "transform",
    "rejected": "rejected",
}


def to_onnx(
    model: Any, X: Any, *, outputs: Sequence[str] | None = None, target_opset: int = 17
) -> Any:
    """Convert a fitted classifier to an ONNX graph. It needs the extra ``onnx``.

    Parameters
    ----------
    model : estimator
        A classifier of this package, alone, at the end of a pipeline, or in a search.
        skl2onnx converts the other steps.
    X : array-like of shape (n_samples, n_features)
        Some typical rows. The graph takes and gives float32 if they are that, and else
        float64. Its input is "X" or, before a ``ColumnTransformer``, one for each
        column of a data frame.
    outputs : list of str, default=None
        Those to give, in order. None means all that the model has of "label", "scores",
        "probabilities", "transform" and "rejected". Fewer are faster.
    target_opset : int, default=17
        The version of ONNX's operators, from 13 on.

    Returns
    -------
    graph : onnx.ModelProto
        ``graph.SerializeToString()`` is the content of a ``.onnx`` file.

    See Also
    --------
    register_converters : For calling skl2onnx yourself.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from sklearn_lindisc import FisherDiscriminant, export
    >>> X, y = [[0.0], [1.0], [3.0], [4.0]], ["low", "low", "high", "high"]
    >>> graph = export.to_onnx(FisherDiscriminant().fit(X, y), X)
    >>> InferenceSession(graph.SerializeToString()).run(["label"], {"X": [[3.5]]})
    [array(['high'], dtype=object)]
    """
    register_converters()
    import skl2onnx

    steps, X = steps_of(model), X.tocsr() if sparse.issparse(X) else X
    *before, last = steps
    examples = _examples(X, by_column=isinstance(steps[0], ColumnTransformer))
    request: Any = None, None, None
    if isinstance(last, Classifier):
        rows = _safe_indexing(X, slice(_EXAMPLES)) if before else examples
        if hasattr(X, "columns") and not before:  # the graph goes by their order
            validate_data(last, X, reset=False, skip_check_array=True)
        for step in before:
            rows = step.transform(rows)
        request = (
            last,
            _output_names(last, outputs),
            _numbers(rows, last.n_features_in_),
        )
    elif outputs is not None:
        raise ValueError("outputs can be chosen only for a classifier of this package.")
    kinds = [kind for kind in public_estimators() if hasattr(kind, "transform")]
    kinds += [type(step) for step in steps if isinstance(step, Classifier)]
    pipeline = Pipeline([(f"step{k}", step) for k, step in enumerate(steps)])
    return skl2onnx.convert_sklearn(
        pipeline if before else last,
        type(last).__name__,
        _input_types(examples),
        target_opset=target_opset,
        custom_parsers=dict.fromkeys(kinds, functools.partial(parse, request)),
    )


def register_converters() -> None:
    """Add this package's estimators to skl2onnx's registry, as :func:`to_onnx` does.

    ``skl2onnx.to_onnx`` then takes them wherever it takes scikit-learn's, as in a
    ``VotingClassifier``. A classifier there has skl2onnx's two outputs: the label, and
    the probabilities or else a score for each class.

    Examples
    --------
    >>> import numpy as np, skl2onnx
    >>> from sklearn_lindisc import FisherDiscriminant, export
    >>> export.register_converters()
    >>> X = np.array([[0.0], [1], [3], [4]])
    >>> graph = skl2onnx.to_onnx(FisherDiscriminant().fit(X, [0, 0, 1, 1]), X)
    >>> [output.name for output in graph.graph.output]
    ['output_label', 'output_probability']
    """
    try:
        from skl2onnx import update_registered_converter
    except ImportError as error:
        raise ImportError(
            "ONNX export needs skl2onnx, and a scikit-learn that it supports: "
            "pip install 'sklearn-lindisc[onnx]'",
            name="skl2onnx",
        ) from error

    flags: list[Any] = [True, False]
    options = {"zipmap": [*flags, "columns"]}
    options |= dict.fromkeys(("nocl", "raw_scores", "output_class_labels"), flags)
    for kind in public_estimators():
        own = options if issubclass(kind, Classifier) else None
        alias = ALIAS + ("" if own else "Selector")
        update_registered_converter(kind, alias, set_shapes, convert, options=own)


def _examples(X: Any, by_column: bool) -> Any:
    X = _safe_indexing(X, slice(_EXAMPLES))
    if by_column and hasattr(X, "columns"):
        return X
    X = X[:10].toarray() if sparse.issparse(X) else np.asarray(X)
    if (
        X.dtype == np.float32
        or X.dtype.kind == "U"
        or any(isinstance(x, str) for x in X.flat[:1])
    ):
        return X
    return X.astype(np.float64)


def _input_types(examples: Any) -> list[tuple[str, Any]]:
    if not hasattr(examples, "columns"):
        return [("X", tensor_type(examples.dtype, [None, *examples.shape[1:]]))]
    columns = ((name, np.asarray(examples[name]).dtype) for name in examples.columns)
    return [(str(name), tensor_type(dtype, [None, 1])) for name, dtype in columns]


def _numbers(rows: Any, width: int) -> Array | None:
    """Return the rows that reach the classifier, if they are finite numbers."""
    rows = dense(rows[:10]) if sparse.issparse(rows) else np.asarray(rows, np.float64)
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(
            f"X must give the model rows of {width} features; got {rows.shape}."
        )
    return rows if rows.size and np.isfinite(rows).all() else None


def _output_names(model: Any, outputs: Sequence[str] | None) -> list[str]:
    offered = [name for name, method in _METHODS.items() if hasattr(model, method)]
    names = (
        offered
        if outputs is None
        else [outputs]
        if isinstance(outputs, str)
        else outputs
    )
    for name in names or [""]:
        check_option("Each of outputs", name, offered)
    return list(dict.fromkeys(names))
