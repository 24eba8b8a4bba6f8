"""The support vector machines to compare with."""

import numpy as np
from scipy import sparse
from sklearn.svm import SVC

# Megabytes, as this package has by default.
CACHE = 512


class LibSVM:
    """LIBSVM's own Python interface, behind `fit` and `predict`."""

    def __init__(self, C, kernel, gamma, options=""):
        kind = ["linear", "poly", "rbf"].index(kernel)
        self.options = f"-q -c {C} -t {kind} -g {gamma} -m {CACHE} {options}"

    def fit(self, X, y):
        from libsvm import svmutil

        self.model = svmutil.svm_train(y, sparse.csr_matrix(X), self.options)
        return self

    def _predict(self, X, options):
        from libsvm import svmutil

        return svmutil.svm_predict([], sparse.csr_matrix(X), self.model, options)

    def predict(self, X):
        return np.array(self._predict(X, "-q")[0])

    def predict_proba(self, X):
        columns = np.argsort(self.model.get_labels())
        return np.array(self._predict(X, "-q -b 1")[2])[:, columns]


class LibLinear:
    """LIBLINEAR's own Python interface, on `LinearSVC`'s problem. y may be a matrix."""

    def fit(self, X, y):
        from liblinear import liblinearutil

        # It would sort the caller's indices in place, and so speed up the others.
        if getattr(self, "given", None) is not X:
            self.given, self.rows = X, X.sorted_indices()
        X, self.several = self.rows, y.ndim == 2
        self.models = [
            liblinearutil.train(column, X, "-q -s 1 -B 1")
            for column in (y.T if self.several else [y])
        ]
        return self

    def predict(self, X):
        from liblinear import liblinearutil

        found = [liblinearutil.predict([], X, m, "-q")[0] for m in self.models]
        return np.transpose(found) if self.several else np.array(found[0])


def svm_peers(data, C=1.0, kernel="rbf", gamma=None):
    """Return SVC, intelex and LIBSVM, by default at this package's gamma="scale"."""
    from sklearnex.svm import SVC as IntelexSVC

    from . import warm  # noqa: F401

    if gamma is None:
        X = data.X
        squares = X.multiply(X) if sparse.issparse(X) else X**2
        gamma = 1 / float(squares.mean(axis=0).sum() - np.square(X.mean(axis=0)).sum())
    return {
        "SVC": SVC(C=C, kernel=kernel, gamma=gamma, cache_size=CACHE),
        "intelex": IntelexSVC(C=C, kernel=kernel, gamma=gamma, cache_size=CACHE),
        "LIBSVM": LibSVM(C, kernel, gamma),
    }
