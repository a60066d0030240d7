"""The decoder against NumPy baselines that are told the term count, on random problem classes."""

import numpy as np
from benchmarks.differential import MAX_ACCURACY_LOSS, MAX_FALSE_FRACTION, compare_classes


def test_the_decoder_is_as_accurate_as_the_baselines():
    comparisons = list(compare_classes(range(40)))
    assert len(comparisons) >= 25
    less_accurate = [each for each in comparisons if each.accuracy_loss > MAX_ACCURACY_LOSS]
    overconfident = [each for each in comparisons if each.false_fraction > MAX_FALSE_FRACTION]
    assert less_accurate == overconfident == []
    assert np.mean([each.accuracy_loss for each in comparisons]) < 0.01
