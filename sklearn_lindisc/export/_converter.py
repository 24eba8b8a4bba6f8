"""The three functions that skl2onnx asks of a converter: parse, set shapes, convert.

Besides the outputs that `to_onnx` offers, skl2onnx's own two are "code", a label that
is an integer or a string, and "per class", the probabilities or else the scores.
"""

from typing import Any

import numpy as np

from .._base.classifier import Classifier
from .._utils.arrays import Array
from . import _models, _shapes
from ._tensor import Emitter, Tensor, side_by_side

ALIAS = "SklearnLindisc"


def tensor_type(dtype: Any, shape: list[Any]) -> Any:
    from skl2onnx.common import data_types as types

    if np.dtype(dtype) == np.float32:
        return types.FloatTensorType(shape)
    kinds = {"f": "Double", "i": "Int64", "u": "Int64", "b": "Boolean"}
    return getattr(types, kinds.get(np.dtype(dtype).kind, "String") + "TensorType")(
        shape
    )


def parse(request: Any, scope: Any, model: Any, inputs: Any, **_: Any) -> Any:
    """Declare the outputs of the last step, or the projection of an earlier one."""
    from skl2onnx.common.data_types import FloatTensorType

    last, names, rows = request
    operator = scope.declare_local_operator(ALIAS, model)
    operator.inputs = inputs
    is_single = any(isinstance(each.type, FloatTensorType) for each in inputs)
    operator.request = (names, rows) if model is last else (["transform"], None)
    for name in names if model is last else ["projected"]:
        # The next step's parser may read this type, before `set_shapes` completes it.
        kind = tensor_type(np.float32 if is_single else np.float64, [None, None])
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


def set_shapes(operator: Any) -> None:
    model, real = operator.raw_operator, _input(operator).dtype
    for name, output in zip(_request(operator)[0], operator.outputs, strict=True):
        dtype, shape = _form(model, name, real)
        output.type = tensor_type(dtype, [None, *shape])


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


def convert(scope: Any, operator: Any, container: Any) -> None:
    model, (names, rows), x = (
        operator.raw_operator,
        _request(operator),
        _input(operator),
    )
    emitter = Emitter(scope, container)
    found = _models.decide(model, x, rows) if names != ["transform"] else None
    fused = _fused(model, names, found)
    for name, output in zip(names, operator.outputs, strict=True):
        if (
            name == "per class"
            and container.get_options(model, {"raw_scores": False})["raw_scores"]
        ):
            name = "raw"
        tensor = fused.get(name) or _result(model, name, found, x, rows)
        is_real = name not in ("label", "code", "rejected")
        emitter.output(tensor.astype(x.dtype) if is_real else tensor, output.full_name)


def _fused(model: Any, names: list[str], found: Any) -> dict[str, Tensor]:
    """Return those outputs of a linear model that can come from a single operator."""
    # With both scores and probabilities, the product would be computed twice.
    if "label" not in names or {"scores", "probabilities"} <= set(names):
        return {}
    if model._indicator_dtype is not None:
        return {}
    c, p = model.classes_.size, found.probabilities
    is_softmax = "probabilities" in names and p.op == "Softmax"
    columns = p.inputs[0] if is_softmax else _models.per_class(found.scores, c)
    link = "SOFTMAX" if is_softmax else "NONE"
    if is_softmax and c == 2:  # the runtime's logistic is the faster of the two
        columns, link = columns.inputs[0] * [-1.0, 1.0], "LOGISTIC"
    both = _shapes.in_one_step(columns, _labels(model, "label"), link)
    if both is None:
        return {}
    if is_softmax:
        return {"label": both[0], "probabilities": both[1]}
    return {"label": both[0]} | {"scores": both[1] if c > 2 else both[1].take(1)}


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
    if name != "raw" and found.probabilities is not None:
        return found.probabilities
    # For two classes, skl2onnx expects the score and its negative.
    two = model.classes_.size == 2 and not several
    return found.scores * [-1.0, 1.0] if two else columns
