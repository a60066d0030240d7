import numpy as np
import pytest

from unbundle.spec.packets import Packets
from unbundle_sim.regression import assert_same_replies, check_shape


@pytest.mark.parametrize("seed", [0, 1])
def test_random_shapes(seed):
    assert "agree" in check_shape(seed, queries=200)


def test_a_differing_word_is_reported():
    one, other = (Packets.join([np.array([1, 2, last], np.uint32)]) for last in (3, 4))
    assert_same_replies("cycles aside", one, other, skip=1)
    with pytest.raises(AssertionError, match=r"query 0: \[1, 2, 3\] != \[1, 2, 4\]"):
        assert_same_replies("all", one, other)
