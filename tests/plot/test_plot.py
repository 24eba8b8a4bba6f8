import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs

import sklearn_lindisc as ld
from sklearn_lindisc import FisherDiscriminant as Fisher
from sklearn_lindisc import SupportVectorMachine as SVM
from sklearn_lindisc.plot import (
    DiscriminantDisplay,
    ProjectionDisplay,
    SearchDisplay,
    TrainingDisplay,
)

X2, y2 = make_blobs([50, 25], centers=[[0, 0], [3, 1.5]], random_state=0)
X3, y3 = make_blobs(60, centers=[[0, 0], [5, 1], [2, 5]], random_state=0)
X4, y4 = load_iris(return_X_y=True)


@pytest.fixture(autouse=True)
def _off_screen():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def regions(model, X=X2, y=y2, **options):
    options.setdefault("grid_resolution", 100)
    return DiscriminantDisplay.from_estimator(model.fit(X, y), X, y, **options)


def projection(model, X=X2, y=y2, **options):
    return ProjectionDisplay.from_estimator(model.fit(X, y), X, y, **options)


def training(model, X=X2, y=y2, **options):
    return TrainingDisplay.from_estimator(model.fit(X, y), X, y, **options)


def vertices(collection):
    return np.vstack(collection.get_segments())


def nodes(display):
    return np.column_stack([display.xx0.ravel(), display.xx1.ravel()])


def texts(items):
    return [item.get_text() for item in items]


def cuts(display, name="threshold"):
    return [line.get_xdata()[0] for line in display.thresholds_[name]]


def test_the_package_does_not_import_matplotlib_and_the_module_names_the_extra():
    code = (
        "import sys; sys.modules['matplotlib'] = None; import sklearn_lindisc; "
        "print('imported'); import sklearn_lindisc.plot"
    )
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "imported" in run.stdout
    assert "sklearn-lindisc[plot]" in run.stderr


@pytest.mark.parametrize(
    "model",
    [
        ld.QuadraticDiscriminant(),
        ld.GeneralizedDiscriminant(),
        ld.OneVsOne(Fisher(), rule="coupling"),
        ld.MinimumRisk(Fisher(), [[0, 1, 1], [1, 0, 1], [30, 30, 0]]),
        Fisher(priors=[0.5, 0.5, 0]),
        KNeighborsClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_regions_are_the_predictions_and_points_are_the_rows(model):
    display = regions(model, X3, y3, grid_resolution=40)
    assert_array_equal(
        display.surface_.get_array().ravel(), model.predict(nodes(display))
    )
    for code, points in enumerate(display.scatter_):
        assert_array_equal(points.get_offsets(), X3[y3 == code])
        shade = display.surface_.to_rgba(code)[:3]
        assert_allclose(shade, 0.8 + 0.2 * points.get_facecolor()[0, :3])
    assert np.isfinite(vertices(display.boundary_)).all()
    assert display.normal_ is display.margins_ is display.pieces_ is None


@pytest.mark.parametrize(
    ("scale", "offset", "key"),
    [
        ([1, 1], 0, "normal w"),
        ([1, 2], 1e8, "normal w"),
        ([1e-4, 1e5], 7, "normal (axes rescaled)"),
    ],
)
@pytest.mark.parametrize(
    "model",
    [
        Fisher(),
        make_pipeline(StandardScaler(), ld.OneVsRest(SVM(kernel="linear"))),
        ld.MinimumRisk(Fisher(), [[0, 1], [9, 0]]),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_normal_stands_on_the_boundary_at_a_right_angle(model, scale, offset, key):
    display = regions(model, X2 * scale + offset)
    display.figure_.draw_without_rendering()
    foot, tip = np.array(display.normal_._posA_posB)
    line = vertices(display.boundary_)[[0, -1]]
    a, b, c, d = display.ax_.transData.transform([foot, tip, *line])
    assert abs((b - a) @ (d - c)) < 2e-3 * np.hypot(*b - a) * np.hypot(*d - c)
    step = 0.02 * (tip - foot)
    assert model.predict([foot - step, foot + step]).tolist() == [0, 1]
    assert key in texts(display.legend_.get_texts())


def test_the_normal_is_w_and_a_curved_boundary_has_none():
    model = Fisher()
    assert_allclose(regions(model, X2 * [1, 50]).normal, model.coef_[0])
    assert regions(SVM()).normal_ is None


def test_the_boundary_follows_a_moved_threshold():
    model = FixedThresholdClassifier(Fisher(), threshold=0.95)
    line = vertices(regions(model, grid_resolution=300).boundary_)
    assert_allclose(model.predict_proba(line)[:, 1], 0.95, atol=0.01)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_margins_and_support_vectors_through_a_search_and_a_pipeline(form):
    pipeline = make_pipeline(StandardScaler(with_mean=False), SVM())
    search = GridSearchCV(pipeline, {"supportvectormachine__C": [1, 10]}, cv=2)
    X = X2 * [1, 100]
    display = regions(search, form(X))
    assert_allclose(search.decision_function(vertices(display.boundary_)), 0, atol=0.01)
    levels = search.decision_function(vertices(display.margins_))
    assert_allclose(np.abs(levels), 1, atol=0.01)
    assert levels.min() < 0 < levels.max()
    expected = np.unique(X[search.best_estimator_[-1].support_], axis=0)
    assert_allclose(display.support_vectors_.get_offsets(), expected, rtol=1e-6)


@pytest.mark.parametrize("wrap", [lambda svm: svm, ld.OneVsOne])
def test_margins_of_many_classes_outline_where_a_class_clears_them_all(wrap):
    display = regions(wrap(SVM(kernel="linear")), X3, y3, grid_resolution=200)
    svm, line = SVM(kernel="linear").fit(X3, y3), vertices(display.margins_)
    for point, own in zip(line[::20], svm.predict(line[::20]), strict=True):
        planes = [svm.boundary(own, other) for other in {0, 1, 2} - {own}]
        assert min(w @ point + b for w, b in planes) == pytest.approx(1, abs=0.03)
    assert len(display.support_vectors_.get_offsets()) == svm.support_.size


def test_pieces_are_drawn_where_the_two_highest_tie():
    model = make_pipeline(StandardScaler(), ld.PiecewiseLinearDiscriminant(3))
    line = vertices(regions(model, grid_resolution=200).pieces_)
    values = model[0].transform(line) @ model[1].coef_.T + model[1].intercept_
    second, best = np.sort(values)[:, -2:].T
    assert np.median(best - second) < 1e-9
    assert np.abs(model.decision_function(line)).max() > 1  # also inside a class


def test_ambiguous_and_rejected_regions_are_hatched_differently():
    model = ld.RejectOption(ld.OneVsRest(ld.LeastSquaresDiscriminant()), 0.3)
    display = regions(make_pipeline("passthrough", model), X3, y3, grid_resolution=30)
    inner = np.column_stack(
        [xx[1:-1, 1:-1].ravel() for xx in (display.xx0, display.xx1)]
    )
    for area, mask in [
        (display.ambiguous_, model.estimator_.ambiguous(inner)),
        (display.rejected_, model.rejected(inner)),
    ]:
        # Every ring that encloses a point, outline or hole, flips it.
        rings = area.get_paths()[0].to_polygons()
        depth = sum(
            plt.Polygon(ring).get_path().contains_points(inner) for ring in rings
        )
        assert_array_equal(depth % 2, mask)
        assert area.get_facecolor()[0, 3] < 1
    assert display.ambiguous_.hatches != display.rejected_.hatches
    assert texts(display.legend_.get_texts())[-2:] == ["ambiguous", "rejected"]


def test_many_classes_have_distinct_looks_and_a_legend_inside_the_figure():
    X, y = make_blobs(150, centers=30, random_state=0)
    display = regions(Fisher(), X, y)
    looks = {
        (points.get_facecolor().tobytes(), points.get_paths()[0].vertices.tobytes())
        for points in display.scatter_
    }
    assert len(looks) == 30
    display.figure_.draw_without_rendering()
    assert display.legend_.get_window_extent().x1 <= display.figure_.bbox.x1


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("draw", [regions, projection, training])
@pytest.mark.filterwarnings("error")
def test_text_shows_as_typed(draw, frame):
    X = frame({"$a$": X2[:, 0], "$5_a or $6": X2[:, 1]})
    labels = ["$^$", "_other"]
    model = ld.HoKashyap(store_path=True) if draw is training else Fisher()
    figure = draw(model, X, np.array(labels)[y2]).figure_
    figure.draw_without_rendering()
    # What matplotlib hands to the renderer, and whether as a formula.
    shown = {text._preprocess_math(text.get_text()) for text in figure.findobj(Text)}
    wanted = labels if draw is projection else [*labels, *X.columns]
    assert {(text, False) for text in wanted} <= shown


def test_plot_draws_again_on_given_axes_and_keeps_their_labels():
    model = Fisher().fit(X2, y2 == 1)
    display = DiscriminantDisplay.from_estimator(model, X2, grid_resolution=20)
    assert texts(display.legend_.get_texts()) == ["False", "True", "normal w"]
    assert display.scatter_ == []
    figure, ax = plt.subplots()
    ax.set_xlabel("mine")
    assert display.plot(ax, legend=False) is display
    assert (display.ax_, display.figure_, display.boundary_.axes) == (ax, figure, ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()) == ("mine", "x1", None)


def test_thresholds_of_each_rule_lie_where_the_formulas_put_them():
    model = Fisher()
    display = projection(model, compare=["midpoint", "mean"])
    z = model.transform(X2)[:, 0]
    low, high = z[y2 == 0].mean(), z[y2 == 1].mean()
    assert_allclose(cuts(display, "midpoint"), [(low + high) / 2])
    assert_allclose(cuts(display, "mean"), [z.mean()], atol=1e-9)
    assert_allclose(cuts(display), [(low + high) / 2 + np.log(2) / (high - low)])
    assert [h.get_data().values.sum() for h in display.histograms_] == [50, 25]
    assert_allclose(display.scatter_[1].get_offsets()[:, 0], z[y2 == 1])


def test_the_projection_follows_costs_and_rejection():
    labels = np.array(["a", "b"])[y2]
    rule = ld.RejectOption(ld.MinimumRisk(Fisher(), [[0, 1], [20, 0]]), 0.8)
    model = make_pipeline(StandardScaler(), rule)
    display = projection(model, X2, labels)
    z = display.projected[:, 0]
    assert_array_equal(z > cuts(display)[0], model.predict(X2) == "b")
    ((low, high),) = display.rejected
    rejected = rule.rejected(model[0].transform(X2))
    assert rejected.any()
    assert_array_equal((low < z) & (z < high), rejected)
    assert "rejected" in texts(display.legend_.get_texts())


def test_three_classes_on_one_axis_have_two_thresholds():
    model = Fisher()
    display = projection(model, X4[:, 2:3], y4)
    bands = np.digitize(display.projected[:, 0], cuts(display))
    assert len(set(zip(bands, model.predict(X4[:, 2:3]), strict=True))) == 3
    assert len(cuts(display)) == 2


@pytest.mark.parametrize("model", [Fisher(), ld.KernelFisherDiscriminant()])
def test_regions_on_two_axes_agree_with_the_model(model):
    display = projection(model, X4, y4)
    Z, plane = model.transform(X4), display.regions
    assert_allclose(display.scatter_[2].get_offsets(), Z[y4 == 2])
    columns = np.abs(plane.xx0[0] - Z[:, :1]).argmin(axis=1)
    rows = np.abs(plane.xx1[:, 0] - Z[:, 1:]).argmin(axis=1)
    assert_array_equal(plane.response[rows, columns], model.predict(X4))
    assert display.ax_.get_ylabel().startswith("Fisher axis 2 (")


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Fisher(1), y4),
        (Fisher(), np.arange(150) // 30),
        (make_pipeline(Fisher(), KNeighborsClassifier()), y4),
    ],
)
def test_no_boundary_is_drawn_where_the_axes_do_not_decide(model, y):
    display = projection(model, X4, y)
    assert (display.regions, display.thresholds_) == (None, {})
    assert sum(len(points.get_offsets()) for points in display.scatter_) == 150


def test_the_textbook_path():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 1, 0, 0]
    rule = ld.FixedIncrementPerceptron(
        shuffle=False, standardize=False, store_path=True
    )
    display = training(rule, X, y)
    assert_array_equal(display.lines_[0].get_xdata(), [1, 2, 3, 4])
    assert_array_equal(display.lines_[0].get_ydata(), rule.criterion_curve_)
    assert_array_equal(display.corrections_ax_.patches[0].get_data()[0], [2, 2, 1, 0])
    assert display.path_[0].get_segments() == []  # (0, 0, 1) has no boundary
    for lines, x in zip(display.path_[1:], [0, 1, 0, 0.5], strict=True):
        assert_allclose(vertices(lines)[:, 0], x, atol=1e-9)
    assert_allclose(vertices(display.boundary_)[:, 0], 0.5)


@pytest.mark.parametrize("wrapped", [False, True])
def test_the_path_of_one_problem_through_a_pipeline(wrapped):
    rule = ld.WidrowHoff(store_path=True, multi_class="ovo")
    model = make_pipeline(StandardScaler(), ld.OneVsOne(rule) if wrapped else rule)
    display = training(model, X3, np.array(list("abc"))[y3], problem=1, max_lines=5)
    path = model[1].estimators_[1].path_ if wrapped else rule.path_[1]
    numbers = list(display.path)
    assert (numbers[0], len(numbers), numbers[-1]) == (1, 5, len(path))
    line = model[0].transform(vertices(display.path_[-1]))
    assert_allclose(line @ path[-1, :2] + path[-1, 2], 0, atol=1e-9)
    assert texts(display.ax_.get_legend().get_texts()) == ["b vs a", "c vs a", "c vs b"]
    assert display.path_ax_.get_title() == "c vs a"


def test_a_linear_machine_has_one_curve_and_all_its_borders():
    rule = ld.LinearMachine(store_path=True)
    display = training(rule, X3, y3, ax=plt.subplots(1, 2)[1])
    scores = np.sort(rule.decision_function(vertices(display.boundary_)))
    assert np.median(scores[:, -1] - scores[:, -2]) < 1e-9
    assert (len(display.lines_), len(display.boundary_.get_segments())) == (1, 3)
    assert (len(display.path), max(display.path)) == (3, rule.n_updates_)


def test_the_criterion_alone_needs_no_path_and_no_plane():
    display = TrainingDisplay.from_estimator(ld.HoKashyap().fit(X4, y4))
    assert display.path_ax_ is None
    assert texts(display.ax_.get_legend().get_texts())[2] == "2 vs rest"


def test_both_searches_give_the_same_sorted_map():
    Cs, gammas = [1000, 0.01, 1], [10, 0.1]
    ours = ld.SupportVectorMachineCV(Cs, gammas, cv=3).fit(X2, y2)
    grid = {"supportvectormachine__C": Cs, "supportvectormachine__gamma": gammas}
    theirs = GridSearchCV(make_pipeline(SVM()), grid, cv=3).fit(X2, y2)
    expected = theirs.cv_results_["mean_test_score"].reshape(3, 2)[[1, 2, 0], ::-1].T
    for search in (make_pipeline(ours), theirs):
        display = SearchDisplay.from_estimator(search)
        assert_allclose(display.im_.get_array(), expected)
        assert texts(display.ax_.get_xticklabels()) == ["0.01", "1", "1000"]
        assert texts(display.ax_.get_yticklabels()) == ["0.1", "10"]
        column, row = display.best_.get_center().round().astype(int)
        assert (display.Cs[column], display.gammas[row]) == (ours.C_, ours.gamma_)


def test_a_linear_search_is_a_curve_with_its_failed_cell_marked():
    search = ld.SupportVectorMachineCV([0.1, 1, np.inf], kernel="linear")
    with pytest.warns(FitFailedWarning):
        search.fit(X4[50:, :2], y4[50:])
    display = SearchDisplay.from_estimator(search)
    scores = np.asarray(display.line_.get_ydata(), float)
    assert_allclose(scores, search.cv_results_["mean_test_score"])
    assert texts(display.ax_.get_xticklabels()) == ["0.1", "1", "inf"]
    assert [(t.get_position()[0], t.get_text()) for t in display.ax_.texts] == [
        (2, "n/a")
    ]


def test_a_ragged_search_with_other_parameters_and_several_scorers():
    grid = [
        {"C": [1], "gamma": ["scale", 0.5], "class_weight": [None, {0: 1, 1: 1e3}]},
        {"C": [1.0001], "kernel": ["linear"]},
    ]
    scoring = {"$r$": "recall", "right": "accuracy"}
    search = GridSearchCV(SVM(), grid, scoring=scoring, refit=False, cv=2).fit(X2, y2)
    with pytest.raises(ValueError, match="metric must be one of"):
        SearchDisplay.from_estimator(search)
    display = SearchDisplay.from_estimator(search, metric="$r$")
    means = search.cv_results_["mean_test_$r$"]
    expected = [
        [means[1:4:2].max(), np.nan],
        [np.nan, means[4]],
        [means[:3:2].max(), np.nan],
    ]
    assert_allclose(display.im_.get_array().filled(np.nan), expected)
    assert texts(display.ax_.get_xticklabels()) == ["1", "1.0001"]
    assert texts(display.ax_.get_yticklabels()) == ["0.5", "none", "scale"]
    assert texts(display.ax_.texts).count("n/a") == 3
    label = display.im_.colorbar.ax.get_ylabel()
    assert label == r"mean test \$r\$ (best over other parameters)"


def _other_rows():
    model = Fisher().fit(X2, y2)
    ProjectionDisplay.from_estimator(model, X2[:40], y2[:40], compare=["mean"])


def _labels(y):
    DiscriminantDisplay.from_estimator(Fisher().fit(X2, y2), X2, y, grid_resolution=9)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: DiscriminantDisplay.from_estimator(SVM(), X2), NotFittedError, "fit"),
        (lambda: regions(Ridge()), TypeError, "fitted classifier"),
        (lambda: regions(Fisher(), X4, y4), ValueError, "1 or 2 features"),
        (lambda: regions(Fisher(), grid_resolution=1), ValueError, "grid_resolution"),
        (lambda: _labels(y2 + 1), ValueError, r"labels \[2\] are not in"),
        (lambda: _labels(y2[:9]), ValueError, "75 rows, but y has 9"),
        (lambda: projection(SVM()), TypeError, "no discriminant axes"),
        (lambda: projection(Fisher(), X3, y3, compare=["mean"]), ValueError, "two"),
        (_other_rows, ValueError, "another axis"),
        (lambda: training(Fisher()), TypeError, "no criterion_curve_"),
        (lambda: training(ld.HoKashyap()), ValueError, "store_path=True"),
        (lambda: training(ld.HoKashyap(), problem=1), ValueError, "problem must"),
        (
            lambda: training(ld.HoKashyap(store_path=True), ax=plt.gca()),
            ValueError,
            "two Axes",
        ),
        (lambda: SearchDisplay.from_estimator(SVM().fit(X2, y2)), TypeError, "no such"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_weightless_class_is_drawn_without_a_region():
    machine = SVM().fit(X3, y3, y3 > 0)
    assert DiscriminantDisplay.from_estimator(machine, X3, y3).response.min() == 1
    ProjectionDisplay.from_estimator(Fisher().fit(X3, y3, y3 > 0), X3, y3)
    labels = np.r_[-1, y3[1:]]
    rule = ld.FixedIncrementPerceptron().fit(X3, labels, labels >= 0)
    assert TrainingDisplay.from_estimator(rule).names[0] == "0 vs rest"


def test_a_biplot_shows_the_structure_coefficients_and_the_centroids():
    frame = pd.DataFrame(X4, columns=["a", "$b$", "_c", "d"]).assign(same=0.1)
    model = make_pipeline(StandardScaler(), Fisher(shrinkage=0, unbiased=True)).fit(
        frame, y4
    )
    display = ProjectionDisplay.from_estimator(
        model, frame, y4, arrows=True, means=True
    )
    tables = ld.stats.report(frame, y4)
    names, tips = zip(*display.arrows, strict=True)
    assert names == ("a", "$b$", "_c", "d")
    assert_allclose(tips, tables.structure_coefficients, atol=1e-9)
    assert_allclose(display.means_.get_offsets(), tables.centroids, atol=1e-9)
    assert r"\$b\$" in [name.get_text() for name in display.arrows_]
    assert (
        len(ProjectionDisplay.from_estimator(model, frame, y4, arrows=2).arrows_) == 2
    )


@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_ellipses_hold_their_share_of_the_rows(n_classes):
    X, y = blobs(n=1500 * n_classes, d=5, n_classes=n_classes)
    model = Fisher().fit(X, y)
    display = ProjectionDisplay.from_estimator(model, X, y, ellipses="rows", level=0.8)
    own, outline = display.projected[y == 1], display.ellipses[1]
    if n_classes == 2:
        inside = (outline[0] < own) & (own < outline[1])
    else:
        inside = display.ellipses_[1].get_path().contains_points(own)
    assert abs(inside.mean() - 0.8) < 0.03
    display = ProjectionDisplay.from_estimator(model, X, y, ellipses="means", level=0.8)
    assert_allclose(
        np.ptp(outline, axis=0) / np.ptp(display.ellipses[1], axis=0), 1501**0.5
    )


def test_shading_follows_the_probability():
    model = Fisher().fit(X2, y2)
    display = DiscriminantDisplay.from_estimator(
        model, X2, y2, shade=True, grid_resolution=30
    )
    nodes = np.column_stack([display.xx0.ravel(), display.xx1.ravel()])
    chances = model.predict_proba(nodes).max(axis=1)
    assert_allclose(display.probability.ravel(), chances)
    lightness = display.surface_.get_array().reshape(-1, 3).mean(axis=1)
    assert lightness[chances.argmin()] > 0.97 > 0.85 > lightness[chances.argmax()]
    with pytest.raises(ValueError, match="probability=True"):
        DiscriminantDisplay.from_estimator(SVM().fit(X2, y2), X2, shade=True)


def test_one_feature_shows_the_function_and_its_roots():
    X, y = pd.DataFrame({"size": [-9.0, -6, -1, 0, 1, 6, 9]}), [0, 0, 1, 1, 1, 0, 0]
    model = ld.QuadraticDiscriminant().fit(X, y)
    display = DiscriminantDisplay.from_estimator(model, X, y)
    cuts = pd.DataFrame({"size": [line[0, 0] for line in display.boundary]})
    assert_allclose(model.decision_function(cuts), [0, 0], atol=1e-8)
    x, curve = display.curves_[0].get_data()
    assert_allclose(curve, model.decision_function(pd.DataFrame({"size": x})))
    assert display.ax_.get_xlabel() == "size"
    shaded = DiscriminantDisplay.from_estimator(model, X, shade=True)
    assert_allclose(shaded.curves.sum(axis=1), 1)


@pytest.mark.parametrize("n_axes", [1, 2])
def test_a_tiny_class_keeps_its_colour_and_does_not_stretch_the_view(n_axes):
    X, y = blobs(n=60, n_classes=3)
    y[:3] = 3
    model = Fisher(n_components=n_axes).fit(X, y)
    display = ProjectionDisplay.from_estimator(
        model, X, y, means=True, ellipses="rows", level=0.999
    )
    span = np.ptp(display.projected[:, 0])
    assert np.ptp(display.ax_.get_xlim()) < 3 * span < np.ptp(display.ellipses[3][:, 0])
    assert len(np.unique(display.means_.get_facecolors(), axis=0)) == 4
