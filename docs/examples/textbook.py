"""The worked examples of a pattern-recognition course, step by step."""

import numpy as np
from sklearn.datasets import load_iris

from sklearn_lindisc import (
    FisherDiscriminant,
    FixedIncrementPerceptron,
    GeneralizedDiscriminant,
    SupportVectorMachine,
    check_separability,
)

np.set_printoptions(precision=7, suppress=True)

square = [[0, 0], [0, 1], [1, 0], [1, 1]]
rule = FixedIncrementPerceptron(shuffle=False, standardize=False, store_path=True)
rule.fit(square, [1, 1, 0, 0])
print("Perceptron: (w1, w2, b) after each correction", rule.path_, sep="\n")

xor = check_separability(square, [0, 1, 1, 0])
print("\nXOR is separable:", xor.separable, "- both hulls contain", xor.witness)

svm = SupportVectorMachine(kernel="linear", C=np.inf)
svm.fit([[0, 0], [1, 0], [2, 0], [0, 2]], [1, 1, 0, 0])
print("\nHard margin: w =", svm.coef_[0], "b =", svm.intercept_, "width", svm.margin_)
print("Rows", svm.support_, "have the multipliers", abs(svm.dual_coef_[0]))

X, y = load_iris(return_X_y=True)
fisher = FisherDiscriminant().fit(X[:100], y[:100])
print("\nFisher (1936), setosa against versicolor:", fisher.direction_)
print(f"Criterion: {fisher.criterion_:.4f}")

x = np.arange(-3.0, 4.0)
interval = GeneralizedDiscriminant(svm, degree=2).fit(x[:, None], abs(x - 0.5) > 1)
print("\nOutside an interval:", {k: round(v, 6) for k, v in interval.terms_.items()})
