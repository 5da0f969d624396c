import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import fcmseg
from fcmseg import plot

IRIS = load_iris().data


@pytest.fixture(autouse=True)
def no_window():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def test_a_point_halfway_gets_half_of_each_color():
    model = fcmseg.cluster([0, 0, 4, 4], 2)
    dots, centers = plot.points([0, 2], model).collections
    blue, orange = np.array(to_rgb("tab:blue")), np.array(to_rgb("tab:orange"))
    assert_allclose(dots.get_facecolors()[:, :3], [blue, (blue + orange) / 2])
    assert centers.get_offsets().tolist() == [[0, 0], [4, 0]]


def test_an_outlier_fades_to_gray():
    model = fcmseg.cluster([0, 1, 10, 11], 2, method="pcm")
    assert np.ptp(plot.points([1000], model).collections[0].get_facecolors()[0, :3]) < 1e-3


def test_column_names_stay_text():
    table = pd.DataFrame(IRIS[:, :2], columns=[r"$\spend$", "visits"])
    ax = plot.points(table, fcmseg.cluster(table, 2))
    ax.figure.canvas.draw()
    assert (ax.get_xlabel(), ax.get_ylabel()) == tuple(table)


def test_a_large_table_is_thinned():
    X = np.random.default_rng(0).random((30_000, 3))
    assert len(plot.points(X, fcmseg.cluster(X, 12)).collections[0].get_offsets()) == 20_000


def test_paths_follow_the_history():
    model = fcmseg.cluster(IRIS[:, 2:], init=IRIS[:2, 2:] + np.eye(2), tol=0, max_iter=6)
    second = plot.paths(IRIS[:, 2:], model).lines[1]
    assert_allclose(second.get_xydata(), [step.centers[1] for step in model.history])


def test_hulls_leave_out_inner_points_and_allow_flat_clusters():
    X = [[0, 0], [0, 2], [2, 0], [2, 2], [1, 1], [20, 0], [21, 0], [22, 0]]
    square, line = plot.hulls(X, fcmseg.cluster(X, 2)).patches
    assert set(map(tuple, square.get_xy())) == {(0, 0), (0, 2), (2, 0), (2, 2)}
    assert line.get_xy()[:, 0].min() == 20


@pytest.mark.parametrize(("fit", "mean"), [(fcmseg.cluster, 0.549518), (fcmseg.fanny, 0.535419)])
def test_silhouettes_show_their_mean(fit, mean):
    ax = plot.silhouettes(IRIS, fit(IRIS, 3))
    assert ax.lines[0].get_ydata()[0] == pytest.approx(mean, abs=1e-6)
    assert sum(len(stairs.get_data().values) for stairs in ax.patches) == 150


def test_validity_rings_the_best_of_each_index():
    figure = plot.validity(fcmseg.choose_c(IRIS, range(1, 6)))
    rings = {ax.get_title(): ax.lines[1].get_xdata()[0] for ax in figure.axes}
    assert (rings["score ↑"], rings["xie beni ↓"], rings["silhouette ↑"]) == (3, 2, 2)


def test_colors_run_together_as_m_grows():
    crisp, fuzzy = plot.fuzzifiers(IRIS, 3, [1.1, 3]).axes
    variety = [ax.collections[0].get_facecolors().std(axis=0).sum() for ax in (crisp, fuzzy)]
    assert variety[0] > 1.5 * variety[1]


def test_a_segmentation_shows_its_colors():
    picture = np.repeat(np.uint8([[[255, 0, 0], [0, 0, 255]]]), 20, axis=1).repeat(30, axis=0)
    sheet = plot.segmentation(fcmseg.segment(picture, c=2, channel_axis=-1)).images[0].get_array()
    assert (sheet[..., :3] == (1, 0, 0)).all(axis=-1).mean() > 0.01


def test_the_first_component_rises_with_the_feature_that_leads_it():
    across = plot.points(IRIS, fcmseg.cluster(IRIS, 3)).collections[0].get_offsets()[:, 0]
    assert np.corrcoef(across, IRIS[:, 2])[0, 1] > 0.99


def test_many_clusters_get_few_ticks():
    assert len(plot.silhouettes(IRIS, fcmseg.cluster(IRIS, 30)).get_xticks()) == 10


def test_the_wrong_kind_of_result_is_named():
    with pytest.raises(TypeError, match="not FuzzyPartition"):
        plot.paths(IRIS, fcmseg.fanny(IRIS, 3))
    with pytest.raises(TypeError, match="choose_c returned, not Model"):
        plot.validity(fcmseg.cluster(IRIS, 3))
