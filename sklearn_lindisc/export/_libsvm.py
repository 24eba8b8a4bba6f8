"""LIBSVM's model file (Chang and Lin, 2011).

It is one-vs-one. Each class lists its vectors, and each vector has a coefficient for
every other class. A pair's function is the sum over both its classes' vectors, less
rho, and is positive for the class that is listed first.
"""

import os
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from .._base.sparse_coef import has_weights, weights_of
from .._utils.arrays import Array, Rows
from ..linear_svm import LinearSupportVectorMachine
from ..reduced_svm import ReducedSupportVectorMachine
from ..svm import SupportVectorMachine
from ..svm_cv import SupportVectorMachineCV

_Machine = (
    SupportVectorMachine | LinearSupportVectorMachine | ReducedSupportVectorMachine
)


def to_libsvm(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a support vector machine as a model file for LIBSVM's ``svm-predict``.

    LIBSVM gives the model's labels, with one exception. If one-vs-one votes are tied,
    it takes the first class where this package takes the most confident.

    Parameters
    ----------
    model : estimator
        Any of the fitted support vector machines. Its labels must be whole numbers that
        fit 32 bits.
    path : str or path
        The file to write.

    See Also
    --------
    to_onnx : For any labels, any classifier, and pipelines.

    References
    ----------
    - C.-C. Chang and C.-J. Lin, "LIBSVM: a library for support vector machines", 2011.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn_lindisc import SupportVectorMachine, export
    >>> model = SupportVectorMachine().fit([[0], [1], [3], [4]], [0, 0, 1, 1])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     export.to_libsvm(model, path := pathlib.Path(folder, "svm.model"))
    ...     print(path.read_text().splitlines()[:2])
    ['svm_type c_svc', 'kernel_type rbf']
    """
    model = _machine_of(model)
    labels, header = _labels(model.fitted_classes_), _kernel_lines(model)
    vectors, functions = _functions(model)
    if model._is_calibrated:  # LIBSVM's votes then follow the sigmoids, as ours do
        functions = sparse.diags_array(model.sigmoid_coef_) @ functions
    intercepts, c = model._calibrate(model.intercept_), labels.size
    if c == 2:  # listed in this order, the scores keep their sign
        labels, pairs, rho = labels[::-1], functions, -intercepts
    elif model._scheme == "ovo":
        pairs, rho = -functions, intercepts
    else:  # the class of the highest score wins all its pairs
        first, second = np.triu_indices(c, 1)
        pairs, rho = None, intercepts[second] - intercepts[first]
    blocks = _blocks(model, functions, pairs)
    header |= {"nr_class": [c], "total_sv": [sum(len(coef) for _, coef in blocks)]}
    header |= {"rho": rho.tolist(), "label": labels.tolist()}
    if model._is_calibrated and pairs is not None:
        header |= {"probA": [-1] * rho.size, "probB": [0] * rho.size}
    header |= {"nr_sv": [len(coef) for _, coef in blocks], "SV": []}
    lines = [" ".join(map(str, [key, *values])) for key, values in header.items()]
    start = 0 if header["kernel_type"] == ["precomputed"] else 1
    for rows, coef in blocks:
        lines += _vector_lines(vectors[rows], coef, start)
    Path(path).write_text("\n".join(lines) + "\n", "ascii", newline="\n")


def _machine_of(model: Any) -> Any:
    if isinstance(model, SupportVectorMachineCV):
        model._require_functions()
        model = model.best_estimator_
    if not isinstance(model, _Machine):
        raise TypeError(
            "LIBSVM's format holds only a support vector machine, and not a "
            f"{type(model).__name__}. Use to_onnx or, for a pipeline, pass its last "
            "step and give svm-predict the transformed rows."
        )
    model._require_functions()
    if model._indicator_dtype is not None:
        raise ValueError("LIBSVM's format holds one label a row. Use to_onnx.")
    return model


def _labels(classes: Array) -> Array:
    if classes.dtype.kind in "biuf" and np.abs(classes.astype(float)).max() < 2**31:
        return classes.astype(np.int64)
    raise ValueError(
        "LIBSVM's labels are 32-bit integers, and this model has "
        f"{classes[[0, -1]].tolist()}. Fit on LabelEncoder().fit_transform(y), or use "
        "to_onnx, which keeps any labels."
    )


def _kernel_lines(model: Any) -> dict[str, list[Any]]:
    kernel, *values = ("linear",) if has_weights(model) else model._kernel
    if callable(kernel):
        raise ValueError(
            "LIBSVM's format cannot hold a callable kernel. Fit with "
            "kernel='precomputed', and give svm-predict the kernel's values."
        )
    given = dict(zip(("gamma", "degree", "coef0"), values, strict=False))
    needed = {"rbf": ["gamma"], "poly": list(given), "sigmoid": ["gamma", "coef0"]}
    name = "polynomial" if kernel == "poly" else kernel
    return {"svm_type": ["c_svc"], "kernel_type": [name]} | {
        key: [given[key]] for key in needed.get(kernel, [])
    }


def _functions(model: Any) -> tuple[Rows, Rows]:
    """Return some vectors, and each function's coefficients on them, both sparse."""
    if has_weights(model):
        # The weights stand in for the support vectors, whose sum would lose digits.
        weights = sparse.csr_array(weights_of(model))
        return weights, sparse.eye_array(weights.shape[0], format="csr")
    if isinstance(model, ReducedSupportVectorMachine):
        return sparse.csr_array(model.basis_vectors_), sparse.csr_array(
            model.dual_coef_
        )
    vectors, coef = model.support_vectors_, sparse.coo_array(model.dual_coef_)
    if model._kernel[0] == "precomputed":
        vectors = model.support_[:, None] + 1
    if model._scheme == "ovo":
        c, own = model.n_support_.size, model._support_codes()[coef.col]
        pair = _pair_numbers(c)[own, coef.row + (coef.row >= own)]
        coef = sparse.coo_array(
            (coef.data, (pair, coef.col)), (c * (c - 1) // 2, coef.shape[1])
        )
    return sparse.csr_array(vectors), coef.tocsr()


def _pair_numbers(c: int) -> Array:
    numbers = np.zeros((c, c), np.intp)
    numbers[np.triu_indices(c, 1)] = np.arange(c * (c - 1) // 2)
    return numbers + numbers.T


def _blocks(
    model: Any, functions: Rows, pairs: Rows | None
) -> list[tuple[Array, Array]]:
    """Return, for each class, its vectors and their (n, c - 1) coefficients."""
    c, blocks = model.fitted_classes_.size, []
    numbers = _pair_numbers(c)
    for k in range(c):
        others = np.delete(np.arange(c), k)
        if pairs is None:
            coef = np.sign(others - k)[:, None] * functions[[k]].toarray()
        elif hasattr(model, "n_support_") and not has_weights(model):
            own = model._support_codes() == (1 - k if c == 2 else k)
            coef = pairs[numbers[k, others]].toarray() * own
        else:  # vectors of no class go with the first of their pair
            coef = pairs[numbers[k, others]].toarray() * (others > k)[:, None]
        used = np.flatnonzero(coef.any(axis=0))
        blocks.append((used, coef[:, used].T))
    return blocks


def _vector_lines(vectors: Rows, coef: Array, start: int) -> list[str]:
    columns, values = (vectors.indices + start).tolist(), vectors.data.tolist()
    entries = [f"{j}:{value}" for j, value in zip(columns, values, strict=True)]
    ends = zip(vectors.indptr[:-1], vectors.indptr[1:], coef.tolist(), strict=True)
    return [" ".join([*map(str, own), *entries[a:b]]) + " " for a, b, own in ends]
