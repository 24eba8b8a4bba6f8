"""Every example and every Python snippet of the manual runs."""

import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import sklearn_lindisc

matplotlib.use("agg")

ROOT = Path(__file__).parent.parent
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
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
    [p for p in PAGES if SNIPPET.search(p.read_text("utf-8"))],
    ids=lambda p: p.name,
)
def test_snippets_run(page):
    namespace = {"__name__": "__main__"}
    for snippet in SNIPPET.findall(page.read_text("utf-8")):
        exec(compile(snippet, page.name, "exec"), namespace)


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    modules = sklearn_lindisc, sklearn_lindisc.stats, sklearn_lindisc.export
    names = {name for module in modules for name in module.__all__} - {
        "stats",
        "export",
    }
    assert [name for name in names if f" {name}\n" not in reference] == []
