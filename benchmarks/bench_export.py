"""Exported models in ONNX Runtime, and the sizes of saved ones."""

import pickle
import warnings

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import SVC, LinearSVC

from sklearn_lindisc import (
    FisherDiscriminant,
    LeastSquaresDiscriminant,
    LinearSupportVectorMachine,
    SupportVectorMachine,
    export,
)

from .datasets import load
from .harness import OURS, Case, table

SETS = "breast_cancer", "digits", "spam", "satellite", "letter", "fashion10k"
# The graphs' speed was not tuned on the first three of these tables.
SETS += "Arrests", "Mode", "Wells", "Default", "DoctorVisits", "email", "NMES1988"
# Calls of microseconds are repeated this often, so that the clock does not count.
REPEATS = 100


def cases(ours, peer, outputs, n_rows):
    """Each graph gives the label and one more output, from float32 rows."""
    import onnxruntime
    import skl2onnx

    for name in SETS:
        X, y, X_test, y_test = load(name)
        X, rows = X.astype(np.float32), X_test[:n_rows].astype(np.float32)
        options = {"zipmap": False}
        with warnings.catch_warnings(action="ignore"):
            graphs = {
                OURS: export.to_onnx(ours.fit(X, y), X, outputs=outputs),
                type(peer).__name__: skl2onnx.to_onnx(
                    peer.fit(X, y), X[:1], options=options
                ),
            }

        def call(graph, rows=rows):
            # Idle threads would spin, and slow the other contender.
            settings = onnxruntime.SessionOptions()
            settings.add_session_config_entry("session.force_spinning_stop", "1")
            session = onnxruntime.InferenceSession(graph.SerializeToString(), settings)
            repeats, feed = range(REPEATS if n_rows == 1 else 1), {"X": rows}
            return lambda: [session.run(None, feed) for _ in repeats][-1]

        def accuracy(found, y_test=y_test):
            return f"({(found[0] == y_test[:n_rows]).mean():.3f})" * (n_rows > 1)

        yield Case(name, {key: call(graph) for key, graph in graphs.items()}, accuracy)


def onnx_runtime():
    for title, ours, peer, second in [
        ("the SVM", SupportVectorMachine(), SVC(), "scores"),
        ("Fisher", FisherDiscriminant(), LinearDiscriminantAnalysis(), "probabilities"),
    ]:
        for n_rows, work in (1, f"one row {REPEATS} times"), (2000, "up to 2,000 rows"):
            found = cases(ours, peer, ["label", second], n_rows)
            table(f"ONNX Runtime: {title}, {work}", found)


def sizes():
    X, y = load("fashion10k")[:2]
    print(
        "\n### Pickled models of 10,000 Fashion images\n\n"
        "| model | whole | compact | scikit-learn's |\n|---|---|---|---|"
    )
    for ours, peer in [
        (FisherDiscriminant(), LinearDiscriminantAnalysis()),
        (LeastSquaresDiscriminant(), RidgeClassifier()),
        (LinearSupportVectorMachine(C=0.001), LinearSVC(C=0.001)),
        (SupportVectorMachine(0.001, "linear", multi_class="ovr"), LinearSVC(C=0.001)),
        (SupportVectorMachine(0.001, "linear"), SVC(C=0.001, kernel="linear")),
    ]:
        models = ours.fit(X, y), export.compact(ours), peer.fit(X, y)
        cells = " | ".join(f"{len(pickle.dumps(each)) / 1e6:.3g} MB" for each in models)
        print(f"| `{ours}` | {cells}, `{type(peer).__name__}` |", flush=True)


SUITES = [onnx_runtime, sizes]
