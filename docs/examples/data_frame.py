"""From a data frame to a tuned, saved and reloaded model. Needs pandas."""

import tempfile
from pathlib import Path

import joblib
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_lindisc import RejectOption, SupportVectorMachineCV

table = load_breast_cancer(as_frame=True)
diagnosis = table.target.map(dict(enumerate(table.target_names))).astype("category")
X_train, X_test, y_train, y_test = train_test_split(
    table.data, diagnosis, stratify=diagnosis, random_state=0
)

search = SupportVectorMachineCV(scoring="balanced_accuracy", class_weight="balanced")
model = RejectOption(make_pipeline(StandardScaler(), search), margin=0.25)
model.fit(X_train, y_train)
print("Chosen:", model.estimator_[-1].best_params_)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "diagnosis.joblib"
    joblib.dump(model, path)
    reloaded = joblib.load(path)

kept = ~reloaded.rejected(X_test)
print(f"{(~kept).sum()} of {len(kept)} test rows are too close to call. The others:")
print(classification_report(y_test[kept], reloaded.predict(X_test[kept])))
