"""Classify text: the names of Unicode's characters, by their general category."""

import unicodedata

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split

from sklearn_lindisc import LinearSupportVectorMachine

# Python ships these, so there is nothing to download.
KINDS = {"L": "letter", "M": "mark", "N": "number", "P": "punctuation", "S": "symbol"}
characters = [c for c in map(chr, range(0x3400)) if unicodedata.category(c)[0] in KINDS]
names = [unicodedata.name(c) for c in characters]
kinds = [KINDS[unicodedata.category(c)[0]] for c in characters]
train, test, y_train, y_test = train_test_split(names, kinds, random_state=0)

words = TfidfVectorizer(ngram_range=(1, 2)).fit(train)
X_train, X_test = words.transform(train), words.transform(test)
model = LinearSupportVectorMachine(probability=True).fit(X_train, y_train)
print(f"accuracy {model.score(X_test, y_test):.3f}, gap {model.duality_gap_.max():.0e}")
for name, p in zip(test[:3], model.predict_proba(X_test[:3]), strict=True):
    print(f"{name}: {model.classes_[p.argmax()]} ({p.max():.2f})")

# The L1 penalty keeps only the words that matter.
short = LinearSupportVectorMachine("l1").fit(X_train, y_train)
print(f"{np.count_nonzero(short.coef_)} of {short.coef_.size} weights are not zero")
for kind, weights in zip(short.classes_, short.coef_, strict=True):
    print(kind, words.get_feature_names_out()[weights.argsort()[:-5:-1]])
