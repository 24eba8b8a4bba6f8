"""Every example and every Python snippet of the manual runs."""

import inspect
import re
import runpy
from pathlib import Path

import matplotlib
import pytest
from sklearn.base import clone
from support import blobs, every_estimator

import sklearn_lindisc

matplotlib.use("agg")

ROOT = Path(__file__).parent.parent
# A snippet, and what the page says that it prints.
SHOWN = re.compile(
    r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE
)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "quickstart",
            r"SupportVectorMachine +accuracy 0\.98.*\n.*SVC +accuracy 0\.98",
        ),
        ("textbook", r"(?s)\[-2\. +0\. +1\.\].*w = \[-2\. -2\.\].*1\.0534"),
        ("text", r"accuracy 0\.9[5-9]"),
        ("data_frame", r"accuracy +0\.9[6-9]"),
    ],
)
def test_example(script, expected, capsys):
    runpy.run_path(ROOT / "docs" / "examples" / f"{script}.py")
    assert re.search(expected, capsys.readouterr().out)


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if SHOWN.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_snippets_print_what_is_shown(page, capsys):
    namespace = {"__name__": "__main__"}
    for snippet, shown in SHOWN.findall(page.read_text("utf-8")):
        exec(compile(snippet, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or printed.split() == shown.split()


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    modules = sklearn_lindisc, sklearn_lindisc.stats, sklearn_lindisc.export
    names = {name for module in modules for name in module.__all__} - {
        "stats",
        "export",
    }
    assert [name for name in names if f" {name}\n" not in reference] == []


@every_estimator()
def test_a_docstring_lists_every_fitted_attribute(estimator):
    text = "\n    ".join(inspect.getdoc(estimator).splitlines())
    listed = set(re.findall(r"\w+_\b", " ".join(re.findall(r"(?m)^    \S.* : ", text))))
    for n_classes in 2, 3:
        fitted = vars(clone(estimator).fit(*blobs(n_classes=n_classes)))
        assert {name for name in fitted if re.fullmatch(r"[a-z]\w*_", name)} <= listed
    assert all(
        f"\n    {part}\n" in text for part in ("See Also", "References", "Examples")
    )
