"""Tune a support vector machine on handwritten digits, beside scikit-learn's SVC."""

import time

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from sklearn_lindisc import SupportVectorMachine, SupportVectorMachineCV

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
Cs, gammas = [1, 10, 100], [0.003, 0.01, 0.03]


def scaled(svm):
    return Pipeline([("scale", StandardScaler()), ("svm", svm)])


def searched(svm):
    return GridSearchCV(scaled(svm), {"svm__C": Cs, "svm__gamma": gammas})


def report(name, model):
    start = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - start
    print(f"{name:36}accuracy {model.score(X_test, y_test):.4f} in {seconds:.2f} s")


start = time.perf_counter()
SupportVectorMachineCV(Cs=1, gammas=1).fit(X_train, y_train)
print(f"First fit: {time.perf_counter() - start:.1f} s (compiles once per install)")

report("GridSearchCV, SupportVectorMachine", searched(SupportVectorMachine()))
report("GridSearchCV, SVC", searched(SVC()))
report("SupportVectorMachineCV", scaled(SupportVectorMachineCV(Cs, gammas, cv=5)))
