"""The boundary to skl2onnx, which is imported only when a model is converted."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .._base.classifier import Classifier
from .._base.param_validation import check_option
from .._utils.arrays import Array, dense
from . import _models
from ._compact import public_estimators
from ._tensor import Emitter, Tensor, side_by_side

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
_ALIAS = "SklearnLindisc"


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

    steps, X = _steps(model), X.tocsr() if sparse.issparse(X) else X
    *before, last = steps
    examples = _examples(X, by_column=isinstance(steps[0], ColumnTransformer))
    request: Any = None, None, None
    if isinstance(last, Classifier):
        rows = _safe_indexing(X, slice(_EXAMPLES)) if before else examples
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
    kinds += [type(last)] * isinstance(last, Classifier)
    pipeline = Pipeline([(f"step{k}", step) for k, step in enumerate(steps)])
    return skl2onnx.convert_sklearn(
        pipeline if before else last,
        type(last).__name__,
        _input_types(examples),
        target_opset=target_opset,
        custom_parsers=dict.fromkeys(kinds, functools.partial(_parse, request)),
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
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "ONNX export needs skl2onnx: pip install 'sklearn-lindisc[onnx]'",
            name="skl2onnx",
        ) from error

    flags: list[Any] = [True, False]
    options = {"zipmap": [*flags, "columns"]}
    options |= dict.fromkeys(("nocl", "raw_scores", "output_class_labels"), flags)
    for kind in public_estimators():
        own = options if issubclass(kind, Classifier) else None
        alias = _ALIAS + ("" if own else "Selector")
        update_registered_converter(kind, alias, _set_shapes, _convert, options=own)


def _steps(model: Any) -> list[Any]:
    """List the steps that rows pass through, out of pipelines and searches."""
    if model is None or isinstance(model, str):
        return []
    check_is_fitted(model)
    if isinstance(model, Pipeline):
        return [own for _, step in model.steps for own in _steps(step)]
    if isinstance(model, FrozenEstimator):
        return _steps(model.estimator)
    if hasattr(model, "best_estimator_") and not isinstance(model, Classifier):
        return _steps(model.best_estimator_)
    return [model]


def _examples(X: Any, by_column: bool) -> Any:
    X = _safe_indexing(X, slice(_EXAMPLES))
    if by_column and hasattr(X, "columns"):
        return X
    X = X[:10].toarray() if sparse.issparse(X) else np.asarray(X)
    if X.dtype == np.float32 or X.dtype.kind == "U" or isinstance(X.flat[0], str):
        return X
    return X.astype(np.float64)


def _input_types(examples: Any) -> list[tuple[str, Any]]:
    if not hasattr(examples, "columns"):
        return [("X", _tensor_type(examples.dtype, [None, *examples.shape[1:]]))]
    columns = ((name, np.asarray(examples[name]).dtype) for name in examples.columns)
    return [(str(name), _tensor_type(dtype, [None, 1])) for name, dtype in columns]


def _tensor_type(dtype: Any, shape: list[Any]) -> Any:
    from skl2onnx.common import data_types as types

    if np.dtype(dtype) == np.float32:
        return types.FloatTensorType(shape)
    kinds = {"f": "Double", "i": "Int64", "u": "Int64", "b": "Boolean"}
    return getattr(types, kinds.get(np.dtype(dtype).kind, "String") + "TensorType")(
        shape
    )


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


def _parse(request: Any, scope: Any, model: Any, inputs: Any, **_: Any) -> Any:
    """Declare the outputs of the last step, or the projection of an earlier one."""
    last, names, rows = request
    operator = scope.declare_local_operator(_ALIAS, model)
    operator.inputs = inputs
    operator.request = (names, rows) if model is last else (["transform"], None)
    for name in names if model is last else ["projected"]:
        kind = _tensor_type(np.float64, [])  # until `_set_shapes` knows the input's
        operator.outputs.append(scope.declare_local_variable(name, kind))
    return operator.outputs


def _request(operator: Any) -> tuple[list[str], Array | None]:
    """Return the names of an operator's outputs, and examples of its input."""
    usual = (
        ["code", "per class"]
        if isinstance(operator.raw_operator, Classifier)
        else ["transform"]
    )
    return getattr(operator, "request", (usual, None))


def _input(operator: Any) -> Tensor:
    from skl2onnx.common.data_types import guess_numpy_type

    parts = [
        Tensor(guess_numpy_type(v.type), None, (v.full_name,)) for v in operator.inputs
    ]
    single = {part.dtype for part in parts} - {np.int64} == {np.float32}
    return side_by_side(
        [part.astype(np.float32 if single else np.float64) for part in parts]
    )


def _set_shapes(operator: Any) -> None:
    model, real = operator.raw_operator, _input(operator).dtype
    for name, output in zip(_request(operator)[0], operator.outputs, strict=True):
        dtype, shape = _form(model, name, real)
        output.type = _tensor_type(dtype, [None, *shape])


def _form(model: Any, name: str, real: Any) -> tuple[Any, list[int]]:
    """Return the type of an output, and the shape of one row of it."""
    if name == "transform":
        return real, [model.get_feature_names_out().size]
    c, several = model.classes_.size, model._indicator_dtype is not None
    if name in ("label", "code"):
        return (np.int64, [c]) if several else (_labels(model, name).dtype, [])
    if name == "scores" and _gives_pairs(model):
        return real, [len(model._splits())]
    forms = {"rejected": (np.bool_, []), "scores": (real, [c] * (c > 2 or several))}
    return forms.get(name, (real, [c]))


def _gives_pairs(model: Any) -> bool:
    return (
        getattr(model, "decision_function_shape", "") == "ovo"
        and len(model._splits()) > 1
    )


def _labels(model: Any, name: str) -> Array:
    """Return the classes in a type of ONNX's. skl2onnx itself has only two."""
    classes = model.classes_
    if all(isinstance(label, str) for label in classes.tolist()):
        return classes.astype(object)
    if classes.dtype.kind in "bf" and name == "label":
        return classes.astype(np.float64) if classes.dtype.kind == "f" else classes
    if classes.dtype.kind not in "biuf" or classes.max() >= 2**63:
        raise ValueError(
            f"ONNX has no type for the label {classes.tolist()[-1]!r}. Fit on "
            "strings, or on LabelEncoder().fit_transform(y)."
        )
    return classes.astype(np.int64)


def _convert(scope: Any, operator: Any, container: Any) -> None:
    model, (names, rows), x = (
        operator.raw_operator,
        _request(operator),
        _input(operator),
    )
    emitter = Emitter(scope, container)
    found = _models.decide(model, x, rows) if names != ["transform"] else None
    for name, output in zip(names, operator.outputs, strict=True):
        if (
            name == "per class"
            and container.get_options(model, {"raw_scores": False})["raw_scores"]
        ):
            name = "raw"
        tensor = _result(model, name, found, x, rows)
        is_real = name not in ("label", "code", "rejected")
        emitter.output(tensor.astype(x.dtype) if is_real else tensor, output.full_name)


def _result(model: Any, name: str, found: Any, x: Tensor, rows: Array | None) -> Tensor:
    if name == "transform":
        return _models.transform(model, x, rows)
    several = model._indicator_dtype is not None
    columns = (
        found.scores
        if several
        else _models.per_class(found.scores, model.classes_.size)
    )
    if name in ("label", "code"):
        if several:
            return (columns * -1.0).less(0.0).astype(np.int64)
        codes = Tensor(np.int64, "ArgMax", (columns,), {"axis": 1, "keepdims": 0})
        labels = _labels(model, name)
        plain = labels.dtype == np.int64 and np.array_equal(
            labels, np.arange(labels.size)
        )
        return codes if plain else Tensor(labels.dtype, "Gather", (labels, codes))
    if name == "rejected":
        return _models.rejected(model, found.scores)
    if name == "scores" and _gives_pairs(model):
        return _models.functions(model, x, rows) * -1.0
    if name == "scores":
        return (
            found.scores.reshape()
            if model.classes_.size == 2 and not several
            else found.scores
        )
    return (
        columns if name == "raw" or found.probabilities is None else found.probabilities
    )
