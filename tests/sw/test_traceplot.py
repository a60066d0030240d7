import numpy as np
import pytest
from matplotlib import pyplot
from tests.sw.handmade import refused

import unbundle as ub

BOOKS = ub.Codebooks.random((40, 3), 256, seed=0, labels=[None, ["$\\a$", "b", "c"]])
DECODER = ub.Decoder(BOOKS)


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def test_each_term_of_the_answer_rises_to_its_weight():
    figure = ub.plot_trace(DECODER, BOOKS.encode([(31, 0), (7, 1), (20, 2)]))
    figure.canvas.draw()
    similarities, weights = figure.axes
    assert similarities.collections[0].get_array().sum() >= 40 * 3
    last = {line.get_label(): line.get_ydata()[-1] for line in weights.lines[1:]}
    assert last == pytest.approx({"(31, \\$\\a\\$)": 1, "(7, b)": 1, "(20, c)": 1}, abs=0.3)


def test_a_zero_query_plots_and_a_batch_is_refused():
    assert ub.plot_trace(DECODER, np.zeros(256)).axes[0].get_title() == "exact: 0 terms"
    with refused("one query"):
        ub.plot_trace(DECODER, np.zeros((2, 256)))
