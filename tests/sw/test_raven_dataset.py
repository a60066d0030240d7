import numpy as np
import pytest
from tests.sw.raven_files import entity, write_problem

from unbundle import UnbundleError
from unbundle.raven.dataset import read_split
from unbundle.raven.scene import LABELS, SIZES

CENTRE = (0.5, 0.5, 1, 1)


def test_the_product_space_is_the_papers():
    assert SIZES == (22, 5, 6, 10)


def test_a_split_has_its_own_panels_with_their_objects(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(16, 160, 160), dtype=np.uint8)
    pair = entity((0.16, 0.83, 0.33, 0.33), 5, 4, 9) + entity((0.5, 0.5, 0.33, 0.33), 1, 0, 2)
    write_problem(tmp_path / "center_single", "RAVEN_0_test", [entity(CENTRE)] * 16)
    write_problem(tmp_path / "center_single", "RAVEN_1_train", [entity(CENTRE)] * 16)
    write_problem(tmp_path / "distribute_nine", "RAVEN_0_test", [pair] * 16, images)

    split = read_split(tmp_path, "test")

    assert split.constellations.tolist() == [0] * 16 + [6] * 16
    assert split.objects[0].tolist() == [[0, 0, 0, 0]] + [[-1] * 4] * 8
    named = [
        [labels[i] for labels, i in zip(LABELS.values(), row, strict=True)]
        for row in split.objects[16, :2]
    ]
    assert named == [
        ["3x3-r1c3", "circle", "size-0.8", "grey-0"],
        ["3x3-r2c2", "triangle", "size-0.4", "grey-196"],
    ]
    assert np.array_equal(split.images([31, 18]), images[[15, 2]])


def test_a_directory_without_problems_is_refused(tmp_path):
    with pytest.raises(UnbundleError, match=r"no RAVEN val problems.*center_single"):
        read_split(tmp_path, "val")


@pytest.mark.parametrize(
    "panels",
    [
        [entity(CENTRE)] * 15,
        [entity(CENTRE, kind=0)] * 16,
        [entity(CENTRE, colour=10)] * 16,
        [entity((0.1, 0.1, 1, 1))] * 16,
        [entity(CENTRE) * 10] * 16,
        ["<Entity />"] * 16,
        ["<Entity"] * 16,
    ],
)
def test_bad_annotations_are_refused_by_name(tmp_path, panels):
    write_problem(tmp_path / "center_single", "RAVEN_7_val", panels)
    with pytest.raises(UnbundleError, match=r"RAVEN_7_val\.xml"):
        read_split(tmp_path, "val")


def test_images_of_another_size_are_refused_by_name(tmp_path):
    images = np.zeros((16, 80, 80), np.uint8)
    write_problem(tmp_path / "center_single", "RAVEN_7_val", [entity(CENTRE)] * 16, images)
    with pytest.raises(UnbundleError, match=r"RAVEN_7_val\.npz"):
        read_split(tmp_path, "val").images([0])
