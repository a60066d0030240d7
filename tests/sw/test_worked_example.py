"""Every number in the worked example of docs/algorithms.md is the reference's."""

import re
from pathlib import Path

import numpy as np

from unbundle.model.reference.controller import compute_shrinkage, decode
from unbundle.spec.events import Signal
from unbundle.spec.settings import Round, Settings
from unbundle.spec.shape import UNIT, Shape

PAGE = (Path(__file__).parents[2] / "docs" / "algorithms.md").read_text("utf-8")


def parse_vector(name):
    elements = re.search(rf"(?m)^{name}  (.*)", PAGE)[1].split()
    return np.array([int(each + "1" if each in "+-" else each) for each in elements])


def parse_table_rows(start):
    lines = re.findall(rf"(?m)^\| {start} \|.*", PAGE)
    return [[int(number) for number in re.findall(r"-?\d+", line)] for line in lines]


def test_the_worked_example():
    a, b = books = [np.array([parse_vector(f"{book}{i}") for i in range(3)]) for book in "ab"]
    query, shape = parse_vector("q"), Shape.default((3, 3), 16)
    assert np.array_equal(query, a[0] * b[1] + a[1] * b[2] + a[2] * b[0])

    observed = {signal: [] for signal in Signal}
    settings = Settings(table=9, budget=9, unit=1, block=1)
    only_round = Round(admit=3, shrinkage=32, gain=32)
    answer = decode(
        shape, books, settings, [only_round], UNIT * query, lambda s, v: observed[s].append(v)
    )
    assert answer.table == dict.fromkeys([(0, 1), (1, 2), (2, 0)], UNIT)
    assert parse_table_rows(r"a\d") == [
        [i, *row] for i, row in enumerate(observed[Signal.SIMILARITY][:3])
    ]

    # A round measures mean|r|, and then four overlaps.
    mean_abs_residuals, overlaps = (
        observed[Signal.MEAN][::5],
        np.delete(observed[Signal.MEAN], np.s_[::5]),
    )
    assert "mean|r| is {}, {} and {},".format(*mean_abs_residuals) in PAGE
    updates, weights = [], {}
    for index, (key, weight) in enumerate(observed[Signal.WEIGHT]):
        shrinkage = compute_shrinkage(shape, only_round, mean_abs_residuals[index // 4])
        updates.append(
            [1 + index // 4, shrinkage, *key, weights.get(key, 0), overlaps[index], weight]
        )
        weights[key] = weight
    assert parse_table_rows(r"\d") == updates
