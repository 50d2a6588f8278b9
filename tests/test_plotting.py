import numpy as np
import pytest
from matplotlib import pyplot as plt

from bsfnum import BezierModel, BezierSpace, Ensemble, Points, Samples
from bsfnum.plotting import (
    plot_curve,
    plot_pareto_front,
    plot_regression_band,
    plot_reliability,
    plot_ternary,
)
from tests.inputs import MIXED_CELLS, line, noisy_samples, random_committee, random_model

LINE, TRIANGLE = BezierSpace.simplex(1, degree=1), BezierSpace.simplex(2, degree=1)


@pytest.fixture(autouse=True)
def drawn_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def labelled(ax):
    return {label: artist for artist, label in zip(*ax.get_legend_handles_labels(), strict=True)}


def test_curve_shows_members_mean_observations_and_queries():
    committee = Ensemble(BezierModel(LINE, [[0, 0], [9, slope]]) for slope in (1, 3))
    given, samples = plt.subplots()[1], Samples(line([0.25]), [[5, 7]])
    ax = plot_curve(committee, samples, {"next": line([0.5])}, output=1, ax=given)
    assert ax is given
    for curve, slope in zip(ax.lines, (1, 3, 2), strict=False):
        np.testing.assert_allclose(curve.get_ydata(), slope * curve.get_xdata())
    assert labelled(ax)["observations"].get_offsets().tolist() == [[0.25, 7]]
    assert labelled(ax)["next"].get_offsets().tolist() == [[0.5, 1]]


def test_a_point_on_a_face_is_drawn_where_it_lies():
    space = BezierSpace.glued([["a", "b"]], degree=1)
    ax = plot_curve(BezierModel(space, [2, 5]), queries=Points.from_cells(space, {"b": [[1]]}))
    assert labelled(ax)["queries"].get_offsets().tolist() == [[1, 5]]


@pytest.mark.parametrize(
    ("quantity", "expected"), [("prediction", lambda t: 2 * t), ("disagreement", np.square)]
)
def test_ternary_colours_follow_the_height_of_the_top_corner(quantity, expected):
    committee = Ensemble(BezierModel(TRIANGLE, [0, 0, top]) for top in (1, 3))
    ax = plot_ternary(committee, queries=[[0, 1, 0]], quantity=quantity, resolution=5)
    mesh = ax.collections[0]
    heights = mesh._triangulation.y / (3**0.5 / 2)
    np.testing.assert_allclose(mesh.get_array(), expected(heights), atol=1e-12)
    assert len(mesh._triangulation.triangles) == 25
    assert labelled(ax)["queries"].get_offsets().tolist() == [[1, 0]]


def test_labels_stay_text():
    names = [r"$\oops$", "from $5 to $9", "_base"]
    queries = {name: [[1, 0, 0]] for name in names}
    ax = plot_ternary(random_model(TRIANGLE), queries=queries, labels=names)
    for texts in ax.texts, ax.get_legend().get_texts():
        assert [text.get_text() for text in texts] == names
        assert not any(text.get_parse_math() for text in texts)


@pytest.mark.parametrize("outputs", [2, 3])
@pytest.mark.parametrize(
    "space",
    [
        BezierSpace.simplex(0, degree=1),
        BezierSpace.simplex(1, degree=3),
        BezierSpace.simploid((1, 1), degree=2),
        BezierSpace.glued([[0, 1, 2], [2, 3]], degree=2),
        BezierSpace.glued(MIXED_CELLS, degree=1),
    ],
)
def test_front_shows_its_control_net(space, outputs):
    model = random_model(space, outputs)
    ax = plot_pareto_front(model, noisy_samples(space, 5, outputs), resolution=4)
    marks = labelled(ax)["control points"]
    drawn = marks.get_data_3d() if outputs == 3 else marks.get_data()
    assert np.array_equal(np.transpose(drawn), model.coefficients.detach())
    if outputs == 2 and space.n_controls > 1:
        net = model.coefficients.detach()[space.adjacency()]
        assert np.array_equal(ax.collections[-1].get_segments(), net)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot_curve(random_model(TRIANGLE)), "dimension 1"),
        (lambda: plot_curve(random_model(LINE), output=2), "output 2 is not among"),
        (lambda: plot_curve(random_model(LINE), noisy_samples(LINE, 3, 1)), "1 output"),
        (lambda: plot_ternary(random_model(TRIANGLE), quantity="disagreement"), "two members"),
        (lambda: plot_ternary(random_committee(TRIANGLE), quantity="variance"), "quantity must"),
        (lambda: plot_ternary(random_model(TRIANGLE), labels=["a"]), "3 names"),
        (lambda: plot_pareto_front(random_model(LINE, 1)), "two or three outputs"),
        (lambda: plot_pareto_front(random_model(LINE, 3), ax=plt.subplots()[1]), "3-D axes"),
    ],
)
def test_bad_input(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_reliability_marks_only_the_filled_bins():
    ax = plot_reliability([[0.95, 0.05]] * 4 + [[0.45, 0.55]], [0, 0, 0, 1, 1], n_bins=10)
    np.testing.assert_allclose(labelled(ax)["ECE 0.250"].get_xydata(), [[0.55, 1], [0.95, 0.75]])


def test_a_band_is_drawn_in_order_of_x():
    ax = plot_regression_band([[2], [0], [1]], [5, 3, 4], [4, 2, 3], [6, 4, 5], observed=([1], [9]))
    assert labelled(ax)["mean"].get_xydata().tolist() == [[0, 3], [1, 4], [2, 5]]
    assert labelled(ax)["interval"].get_paths()[0].get_extents().bounds == (0, 2, 2, 4)
    with pytest.raises(ValueError, match="low has shape"):
        plot_regression_band([0, 1], [0, 1], [0], [1, 2])
